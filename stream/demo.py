"""Run the real services on topics of their own, feed them, and change the model on the way."""

import asyncio
import tempfile
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from spamicity.registry import Registry
from spamicity.verdicts import Verdict
from stream import dead_letters
from stream.ingest import settings as ingest_settings
from stream.kafka.connection import KafkaSettings, TopicSettings, deadline
from stream.kafka.delivery import Outgoing
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.reading import open_topic
from stream.kafka.topics import TopicConfig, delete_topics, ensure_topics, service_topics
from stream.kafka.wire.records import Record
from stream.kafka.writing import open_writer
from stream.service.settings import Config, ServeSettings
from stream.service.startup import serve
from stream.verdicts.format import entries

_ROUNDS = 10
_SECONDS_A_ROUND = 0.3
_BROKEN_RECORD: Outgoing = (b"broken.example", b'{"host": "broken.example", "feat', [])

_Service = Callable[[threading.Event], None]


class DemoHost(NamedTuple):
    name: str
    record: bytes
    pages: Sequence[bytes] = ()
    """JSON documents. If there are any, they are sent, and `ingest` must make the record."""


def run_demo_stream(
    kafka: KafkaSettings, registry: Registry, hosts: Sequence[DemoHost], next_model: str
) -> tuple[list[Verdict], list[str]]:
    """Give the verdicts in order of time, and the dead letters' reasons. Then delete the topics."""
    name = f"spamicity-demo-{uuid.uuid4().hex[:8]}"
    topics = TopicSettings(
        input_topic=name, output_topic=f"{name}.verdicts", dead_letter_topic=f"{name}.dead"
    )
    # These are not validated, so that the environment's settings for real services stay out.
    settings = ServeSettings.model_construct(
        registry=registry.location, group=name, port=0, explain=True
    )
    services: list[_Service] = [partial(serve, Config(settings, kafka, topics))]
    own_topics, stop = service_topics(topics), threading.Event()
    with ExitStack() as stack:
        if hosts[0].pages:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            ingest, its_topics = _ingest_service(kafka, name, folder)
            services.append(ingest)
            own_topics |= its_topics
        run_then_abandon(ensure_topics(kafka, own_topics))
        stack.callback(lambda: run_then_abandon(delete_topics(kafka, own_topics)))
        threads = stack.enter_context(ThreadPoolExecutor(len(services)))
        stack.callback(stop.set)
        feed = _Feed(kafka, topics, [threads.submit(service, stop) for service in services])
        return run_then_abandon(feed.run(hosts, partial(registry.promote, next_model)))


def _ingest_service(
    kafka: KafkaSettings, name: str, folder: Path
) -> tuple[_Service, dict[str, TopicConfig]]:
    from stream.ingest.running import ingest  # It is slow to load, and --help does not need it.

    settings = ingest_settings.IngestSettings.model_construct(
        pages_topic=f"{name}.pages", input_topic=name, group=name, state_folder=folder
    )
    config = ingest_settings.Config(settings, kafka)
    return partial(ingest, config), config.topics()


@dataclass(frozen=True)
class _Feed:
    kafka: KafkaSettings
    topics: TopicSettings
    services: list[Future[None]]

    async def run(
        self, hosts: Sequence[DemoHost], swap_model: Callable[[], object]
    ) -> tuple[list[Verdict], list[str]]:
        """Send the hosts in rounds, each once the one before it has been judged."""
        input_topic, size = self.topics.input_topic, -(-len(hosts) // _ROUNDS)
        await self._write(input_topic, [_BROKEN_RECORD])
        for number, start in enumerate(range(0, len(hosts), size)):
            if number == _ROUNDS // 3:
                swap_model()
            share = hosts[start : start + size]
            if share[0].pages:
                pages: list[Outgoing] = [
                    (host.name.encode(), page, []) for host in share for page in host.pages
                ]
                await self._write(f"{input_topic}.pages", pages)
            else:
                await self._write(input_topic, [(h.name.encode(), h.record, []) for h in share])
            await self._wait_until_judged(share, complete=False)
        await self._wait_until_judged(hosts, complete=True)

        published = entries(await self._read(self.topics.output_topic))
        in_order = sorted(published, key=lambda entry: entry.observed_at)
        letters = [dict(each.headers) for each in await self._read(self.topics.dead_letter_topic)]
        return (
            [entry.verdict for entry in in_order if entry.verdict],
            [(headers[dead_letters.REASON] or b"").decode() for headers in letters],
        )

    async def _wait_until_judged(self, hosts: Sequence[DemoHost], complete: bool) -> None:
        """Wait until each host has a record, or its complete one, and each record an outcome."""
        async with deadline(self.kafka, "get an outcome for every record"):
            while True:
                await asyncio.sleep(_SECONDS_A_ROUND)
                for service in filter(Future.done, self.services):
                    service.result()
                records = await self._read(self.topics.input_topic)
                if complete:
                    arrived = {each.value for each in records} >= {h.record for h in hosts}
                else:
                    arrived = {each.key for each in records} >= {h.name.encode() for h in hosts}
                verdicts = await self._read(self.topics.output_topic)
                letters = await self._read(self.topics.dead_letter_topic)
                if arrived and len(verdicts) + len(letters) >= len(records):
                    return

    async def _write(self, topic: str, messages: list[Outgoing]) -> None:
        async with open_writer(self.kafka, topic) as writer:
            await writer.write_keyed(messages)

    async def _read(self, topic: str) -> list[Record]:
        async with open_topic(self.kafka, topic) as reader:
            return [record async for run in reader.read({}, await reader.ends()) for record in run]
