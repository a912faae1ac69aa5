"""Show the whole path on synthetic sites: `spamicity demo`."""

import logging
import tempfile
from collections import Counter
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import orjson

from spamicity.archives.output import json_of
from spamicity.model.descriptions import describe_reason
from spamicity.pages import FEATURE_SET, NAMES, HostRecord, HostSummary, Page, record_of, summarize
from spamicity.records.json_record import encode_record
from spamicity.records.texts import TERMS
from spamicity.registry import Registry
from spamicity.verdicts import LABELS, Verdict
from spamicity_cli.console import notice, progress_display
from spamicity_cli.kafka_options import KafkaOptions
from spamicity_cli.options import TableOptions
from stream.demo import DemoHost, run_demo_stream
from stream.kafka.connection import KafkaSettings, check_connection
from stream.kafka.event_loop import run_then_abandon
from stream.service.logs import log_as_json
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.data.synthetic_sites import Site, page_documents, synthetic_sites
from trainer.measure import evaluation
from trainer.settings import Settings
from trainer.training import train

_TRAINING_SITES, _STREAMED_SITES = 2500, 500
_MOST_STREAMED_ROWS = 2000
_HOSTS_SHOWN, _REASONS_SHOWN = 3, 3


class _Scenario(NamedTuple):
    training: LabelledHosts
    streamed: list[DemoHost]
    is_spam: dict[str, bool]
    """The true label of each streamed host."""


def demo(
    *, data: Path | None = None, tables: TableOptions = TableOptions(), kafka: KafkaOptions = None
) -> None:
    """Train two models on synthetic sites, and send new sites through `ingest` and `serve`.

    Without --bootstrap it runs on an embedded broker. With it, it uses topics of its own.

    Parameters
    ----------
    data
        A labelled table to use in place of synthetic sites.
    """
    with ExitStack() as stack:
        if kafka is None:
            from stream.kafka.embedded import embedded_broker

            # Not validated, so that the environment's settings for a real cluster stay out of it.
            kafka = KafkaSettings.model_construct(bootstrap=stack.enter_context(embedded_broker()))
        run_then_abandon(check_connection(kafka))
        notice("The very first run also compiles the kernels, which takes most of its time.")
        scenario = _from_table(tables.read([data])) if data else _from_sites()
        registry = Registry(stack.enter_context(tempfile.TemporaryDirectory()))
        _, second = [_train(scenario.training, registry, seed) for seed in (1, 2)]

        notice(f"Streaming {len(scenario.streamed):,} unseen hosts and one broken record.")
        log_as_json("warning")
        logging.captureWarnings(True)  # The stream engine's imports warn.
        verdicts, dead_letters = run_demo_stream(kafka, registry, scenario.streamed, second)
    _report(scenario.is_spam, verdicts, dead_letters)


def _from_sites() -> _Scenario:
    print(f"These {_TRAINING_SITES:,} sites are synthetic: the figures say nothing of the web.\n")
    sites = synthetic_sites(_TRAINING_SITES, seed=0)
    records = list(map(_record_of, sites))
    training = LabelledHosts(
        names=NAMES,
        features=np.stack([record.features for record in records]),
        is_spam=np.array([site.is_spam for site in sites]),
        hosts=tuple(site.host for site in sites),
        feature_set=FEATURE_SET,
        terms=tuple(record.texts[TERMS].encode() for record in records),
    )
    new_sites, streamed = synthetic_sites(_STREAMED_SITES, seed=1), []
    for site in new_sites:
        pages = list(map(orjson.dumps, page_documents([site])))
        streamed.append(DemoHost(site.host, json_of(_record_of(site)), pages))
    return _Scenario(training, streamed, {site.host: site.is_spam for site in new_sites})


def _record_of(site: Site) -> HostRecord:
    summaries = (summarize(Page(page["url"], page["html"])) for page in page_documents([site]))
    record = record_of(reduce(HostSummary.merge, summaries))
    assert record is not None  # Every synthetic site has a page.
    return record


def _from_table(table: LabelledHosts) -> _Scenario:
    reserved = np.flatnonzero(splits.is_reserved(table, Settings().reserve))
    streamed, is_spam = [], {}
    for row in reserved[:_MOST_STREAMED_ROWS].tolist():
        host = table.hosts[row] if table.hosts else f"row-{row}"
        texts = {TERMS: table.terms[row].decode()} if table.terms else {}
        record = encode_record(
            host, table.names, table.features[row], None, table.feature_set, texts
        )
        streamed.append(DemoHost(host, record))
        is_spam[host] = bool(table.is_spam[row])
    return _Scenario(table, streamed, is_spam)


def _train(table: LabelledHosts, registry: Registry, seed: int) -> str:
    notice(f"Training model {seed} of 2.")
    with progress_display() as progress:
        manifest = registry.publish(train(table, Settings(seed=seed), progress)).manifest
    print(f"Model {manifest.version}", flush=True)
    if manifest.validation:
        print(evaluation.describe(manifest.validation), end="\n\n", flush=True)
    return manifest.version


def _report(is_spam: dict[str, bool], verdicts: list[Verdict], dead_letters: list[str]) -> None:
    latest = {verdict.host: verdict for verdict in verdicts}.values()
    print("A verdict, as it is on the topic:")
    print(msgspec.json.encode(min(latest, key=lambda verdict: verdict.spamicity)).decode())
    for verdict in [verdict for verdict in latest if verdict.label == "spam"][:_HOSTS_SHOWN]:
        print(f"\nBlocked {verdict.host}:")
        reasons = [reason for reason in verdict.reasons or () if reason.contribution > 0]
        for reason in reasons[:_REASONS_SHOWN]:
            print(f"  {describe_reason(reason)}")
    print("\nThe model was swapped while the service ran:")
    for model, count in Counter(verdict.model for verdict in verdicts).items():
        print(f"{count:,} verdicts by model {model}")
    for cause, count in Counter(dead_letters).items():
        print(f"{count:,} dead-lettered as {cause}")
    print(f"\n{'labelled':<10}{'truly spam':>12}{'truly normal':>14}")
    counts = Counter((verdict.label, is_spam[verdict.host]) for verdict in latest)
    for label in LABELS:
        print(f"{label:<10}{counts[label, True]:>12,}{counts[label, False]:>14,}")
