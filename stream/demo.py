"""Run the real service on topics of its own, feed it, and change its model on the way."""

import asyncio
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from spamicity.registry import Registry
from spamicity.verdicts import Verdict
from stream import dead_letters
from stream.kafka.connection import KafkaSettings, TopicSettings, deadline
from stream.kafka.delivery import Outgoing
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.reading import TopicReader, open_topic
from stream.kafka.topics import delete_topics, ensure_topics, service_topics
from stream.kafka.wire.records import Record
from stream.kafka.writing import open_writer
from stream.service.settings import Config, ServeSettings
from stream.service.startup import serve
from stream.verdicts.format import entries

_ROUNDS = 20
_SECONDS_A_ROUND = 0.15


def run_demo_stream(
    kafka: KafkaSettings, registry: Registry, messages: Sequence[Outgoing], next_model: str
) -> tuple[list[Verdict], list[str]]:
    """The verdicts in order of time, and the dead letters' reasons. The topics are then deleted."""
    name = f"spamicity-demo-{uuid.uuid4().hex[:8]}"
    topics = TopicSettings(
        input_topic=name, output_topic=f"{name}.verdicts", dead_letter_topic=f"{name}.dead"
    )
    # Not validated, so that the environment's settings for a real service stay out of it.
    settings = ServeSettings.model_construct(registry=registry.location, group=name, port=0)
    config, stop = Config(settings, kafka, topics), threading.Event()
    run_then_abandon(ensure_topics(kafka, service_topics(topics)))
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                service = thread.submit(serve, config, stop)
                return run_then_abandon(_feed(config, service, registry, messages, next_model))
            finally:
                stop.set()
    finally:
        run_then_abandon(delete_topics(kafka, service_topics(topics)))


async def _feed(
    config: Config,
    service: Future[None],
    registry: Registry,
    messages: Sequence[Outgoing],
    next_model: str,
) -> tuple[list[Verdict], list[str]]:
    kafka, topics = config.kafka, config.topics
    size = -(-len(messages) // _ROUNDS)
    async with (
        open_writer(kafka, topics.input_topic) as writer,
        open_topic(kafka, topics.output_topic) as verdict_topic,
        open_topic(kafka, topics.dead_letter_topic) as dead_letter_topic,
    ):
        for number, start in enumerate(range(0, len(messages), size)):
            if number == _ROUNDS // 3:
                registry.promote(next_model)
            await writer.write_keyed(messages[start : start + size])
            await asyncio.sleep(_SECONDS_A_ROUND)
            async with deadline(kafka, "get an outcome for every record"):
                sent = min(start + size, len(messages))
                while await _count(verdict_topic) + await _count(dead_letter_topic) < sent:
                    if service.done():
                        service.result()
                    await asyncio.sleep(_SECONDS_A_ROUND)
        published = sorted(entries(await _all(verdict_topic)), key=lambda entry: entry.observed_at)
        rejected = [dict(letter.headers) for letter in await _all(dead_letter_topic)]
    return (
        [entry.verdict for entry in published if entry.verdict],
        [(headers[dead_letters.REASON] or b"").decode() for headers in rejected],
    )


async def _count(topic: TopicReader) -> int:
    return sum((await topic.ends()).values())


async def _all(topic: TopicReader) -> list[Record]:
    return [record async for run in topic.read({}, await topic.ends()) for record in run]
