import asyncio
import threading
from dataclasses import replace

import numpy as np
import pytest

from spamicity import PackedEncoder, Registry
from spamicity.model import drift
from spamicity.records.json_record import encode_record
from stream.service import layouts
from stream.service.judge import Judge
from stream.service.layouts import Layouts
from stream.service.metrics import Metrics
from stream.service.reload import Models
from tests.kafka.batches import messages_of
from tests.kafka.clients import Record
from tests.models import voting_model

ROWS = np.random.default_rng(0).random((2000, 5), np.float32)


class Bench:
    def __init__(self, registry):
        self.metrics = Metrics()
        self.models = Models(registry, "none", self.metrics)
        self.models.refresh()
        self._judge = Judge(self.models, Layouts(registry), None, self.metrics)

    def judge(self, records):
        return asyncio.run(self._judge(messages_of(records), [0] * len(records))).outcomes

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
