"""`spamicity demo`"""

import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec
import numpy as np

from spamicity.records.json_record import encode_record
from spamicity.registry import Registry
from spamicity.verdicts import LABELS, Verdict
from spamicity_cli.console import notice, progress_display
from spamicity_cli.kafka_options import KafkaOptions
from spamicity_cli.options import TableOptions
from stream.demo import run_demo_stream
from stream.kafka.connection import KafkaSettings, check_connection
from stream.kafka.delivery import Outgoing
from stream.kafka.event_loop import run_then_abandon
from stream.service.logs import log_as_json
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.data.synthetic import synthetic_hosts
from trainer.measure import evaluation
from trainer.settings import Settings
from trainer.training import train

_SYNTHETIC_HOSTS = 6000
_MOST_STREAMED = 2000


def demo(
    *, data: Path | None = None, tables: TableOptions = TableOptions(), kafka: KafkaOptions = None
) -> None:
    """Train two models, stream hosts through the service, and swap the model on the way.

    Without --bootstrap it runs on an embedded broker. With it, it uses topics of its own.

    Parameters
    ----------
    data
        A labelled table to use in place of synthetic hosts.
    """
    with ExitStack() as stack:
        if kafka is None:
            from stream.kafka.embedded import embedded_broker

            # Not validated, so that the environment's settings for a real cluster stay out of it.
            kafka = KafkaSettings.model_construct(bootstrap=stack.enter_context(embedded_broker()))
        run_then_abandon(check_connection(kafka))
        table = _hosts(data, tables)
        registry = Registry(stack.enter_context(tempfile.TemporaryDirectory()))
        _, second = [_train(table, registry, seed) for seed in (1, 2)]
        reserved = splits.is_reserved(table, Settings().reserve)
        held_out = table.take(np.flatnonzero(reserved)[:_MOST_STREAMED])

        notice(f"Streaming {len(held_out.is_spam):,} reserved hosts and one broken record.")
        log_as_json("warning")
        messages = [
            (b"broken.example", b'{"host": "broken.example", "feat', []),
            *_records(held_out),
        ]
        verdicts, dead_letters = run_demo_stream(kafka, registry, messages, next_model=second)
    _report(held_out, verdicts, dead_letters)


def _hosts(data: Path | None, tables: TableOptions) -> LabelledHosts:
    if data:
        return tables.read([data])
    print(f"These {_SYNTHETIC_HOSTS:,} hosts are synthetic: the figures say nothing of the web.\n")
    return synthetic_hosts(_SYNTHETIC_HOSTS, seed=0)


def _train(table: LabelledHosts, registry: Registry, seed: int) -> str:
    notice(f"Training model {seed} of 2. The very first run also compiles the kernels.")
    with progress_display() as progress:
        manifest = registry.publish(train(table, Settings(seed=seed), progress)).manifest
    print(f"Model {manifest.version}", flush=True)
    if manifest.validation:
        print(evaluation.describe(manifest.validation), end="\n\n", flush=True)
    return manifest.version


def _records(table: LabelledHosts) -> Iterator[Outgoing]:
    """The id is the row, which finds a verdict's true label."""
    for row, values in enumerate(table.features):
        host = table.hosts[row] if table.hosts else f"row-{row}"
        yield host.encode(), encode_record(host, table.names, values, row, table.feature_set), []


def _report(table: LabelledHosts, verdicts: list[Verdict], dead_letters: list[str]) -> None:
    latest = {int(verdict.id or 0): verdict for verdict in verdicts}
    print("Some verdicts, from the topic:")
    for verdict in {(one.model, one.label): one for one in verdicts}.values():
        print(msgspec.json.encode(verdict).decode())
    print()
    for model, count in Counter(verdict.model for verdict in verdicts).items():
        print(f"{count:,} verdicts by model {model}")
    for reason, count in Counter(dead_letters).items():
        print(f"{count:,} dead-lettered as {reason}")
    print(f"\n{'labelled':<10}{'truly spam':>12}{'truly normal':>14}")
    for label in LABELS:
        truth = table.is_spam[[row for row, verdict in latest.items() if verdict.label == label]]
        print(f"{label:<10}{truth.sum():>12,}{(~truth).sum():>14,}")
