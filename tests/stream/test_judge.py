import asyncio
import threading
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from prometheus_client.openmetrics import exposition, parser

from spamicity import PackedEncoder, Registry
from spamicity.model import drift
from spamicity.records.json_record import encode_record
from spamicity.scorer import Scorer
from spamicity.verdicts import Reject
from stream.service import layouts
from stream.service.judge import Judge
from stream.service.layouts import Layouts
from stream.service.metrics import Metrics
from stream.service.outcomes import OutcomeCounter
from stream.service.reload import Models
from stream.timestamps import TimeFault
from tests.kafka.batches import batch_of, unpacked
from tests.kafka.clients import Record
from tests.kafka.verdict_topic import DAY, NOW
from tests.models import voting_model

ROWS = np.random.default_rng(0).random((2000, 5), np.float32)


class Bench:
    def __init__(self, registry):
        self.metrics = Metrics()
        self.models = Models(registry, "none", self.metrics)
        self.models.refresh()
        self._judge = Judge(self.models, Layouts(registry), None, self.metrics)

    def judge(self, records):
        return asyncio.run(self._judge.records(unpacked(batch_of(records)))).outcomes

    def value(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"spamicity_{name}", labels)


@pytest.fixture
def registry(tmp_path):
    model, registry = voting_model(), Registry(tmp_path)
    registry.publish(replace(model, reference=drift.reference(model, ROWS)))
    return registry


def as_records(rows):
    return [Record(None, encode_record("h.example", "abcd", row[:4])) for row in rows]


def test_a_shadow_that_raises_is_counted_and_changes_no_verdict(registry, monkeypatch):
    expected = Bench(registry).judge(as_records(ROWS[:50]))
    registry.set_shadow(registry.publish(voting_model(2)).manifest.version)
    bench = Bench(registry)
    monkeypatch.setattr(bench.models.shadow.scorer, "with_overrides", None)
    assert bench.judge(as_records(ROWS[:50])) == expected
    assert bench.value("shadow_failures_total") == 1


@pytest.mark.parametrize(
    ("timestamp", "fault", "age"),
    [
        (NOW - 5000, None, 5000),
        (NOW // 1000 - 5, "seconds", 5000 + NOW % 1000),
        (NOW * 1000, "future", 0),
        (-1, "missing", 0),
        (NOW - 31 * DAY, "old", 31 * DAY),
    ],
    ids=["good", "seconds", "future", "missing", "old"],  # Every worker must see the same names.
)
def test_a_bad_timestamp_is_mended_counted_and_logged(
    registry, monkeypatch, caplog, timestamp, fault, age
):
    monkeypatch.setattr("stream.service.judge.now_in_ms", lambda: NOW)
    bench = Bench(registry)
    for _ in range(2):
        [verdict] = bench.judge([as_records(ROWS[:1])[0]._replace(timestamp=timestamp)])
    assert verdict.observed_at == NOW - age
    counts = {name: bench.value("bad_timestamps_total", fault=name) for name in get_args(TimeFault)}
    assert {name: count for name, count in counts.items() if count} == ({fault: 2} if fault else {})
    warnings = [line for line in caplog.records if line.levelname == "WARNING"]
    assert [line.example for line in warnings] == ([timestamp] if fault else [])


def test_a_record_unlike_training_is_counted_and_logged_with_its_feature(registry, caplog):
    metrics, rows = Metrics(), np.float32([[0, 1, 0, 1]])
    judgement = Scorer(registry.load()).judge_table("abcd", rows, ["a.example"])
    judgement.outcomes[0], judgement.scored[0] = Reject("out_of_range", "'b' is too large"), False
    OutcomeCounter(metrics).add(judgement, np.array([NOW]), NOW / 1000)
    labels = {"reason": "out_of_range"}
    assert metrics.registry.get_sample_value("spamicity_dead_letters_total", labels) == 1
    assert (caplog.records[-1].records, caplog.records[-1].detail) == (1, "'b' is too large")


def test_the_metrics_are_valid_openmetrics():
    text = exposition.generate_latest(Metrics().registry).decode()
    assert "spamicity_score" in [
        family.name for family in parser.text_string_to_metric_families(text)
    ]


def test_the_drift_gauges_name_a_feature_whose_scale_changed(registry):
    bench = Bench(registry)
    bench.judge(as_records(ROWS * np.float32([1, 1000, 1, 1, 1])))
    assert [name for name in "abcd" if bench.value("feature_drift", feature=name) > 0.25] == ["b"]
    assert bench.value("feature_missing_ratio", feature="b") == 0


def test_a_hanging_registry_spares_known_layouts_and_is_asked_only_once(registry, monkeypatch):
    known, unknown = PackedEncoder("abcd"), PackedEncoder("dcba")
    registry.save_layout(known.layout)
    bench, asked, back = Bench(registry), [], threading.Event()
    monkeypatch.setattr(layouts, "_SECONDS_TO_WAIT", 0.05)
    monkeypatch.setattr(registry, "layout_ids", lambda: asked.append(1) or (back.wait() and set()))
    records = [Record(*encoder.encode("h.example", [1, 1, 1, 1])) for encoder in (known, unknown)]
    for _ in range(3):
        verdict, reject = bench.judge(records)
        assert (verdict.label, reject.reason) == ("spam", "unknown_layout")
    back.set()
    assert len(asked) == 1
