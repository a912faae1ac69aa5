"""Check beside the session that Kafka answers, that the topics are sound, and how far we lag."""

import asyncio
import logging
import time
from contextlib import suppress

from aiokafka import AIOKafkaClient
from aiokafka.errors import KafkaError

from spamicity.errors import SpamicityError
from stream.kafka.connection import KafkaSettings, TopicSettings, deadline, no_answer
from stream.kafka.topic_checks import Problem, mend_settings, replication_problems
from stream.kafka.topics import TopicRecreated, admin_client, ensure_topics, service_topics
from stream.kafka.wire import admin
from stream.service.session import ServiceState, Session

_SECONDS_BETWEEN_CHECKS = 2
_SECONDS_BETWEEN_SETTINGS_CHECKS = 10
_SECONDS_TO_ANSWER = 3
_ROLES = "input", "verdicts", "dead_letters"

log = logging.getLogger(__name__)


class BrokerMonitor:
    """Outlives sessions, so that it notices a topic that was replaced between two of them."""

    def __init__(self, topics: TopicSettings, state: ServiceState) -> None:
        self._names, self._needed = topics, service_topics(topics)
        self._metrics, self._health = state.metrics, state.health
        self._topics: dict[str, admin.TopicInfo] = {}
        self._problems: set[Problem] = set()
        self._throttled_seconds = 0.0

    @property
    def input_topic(self) -> admin.TopicInfo:
        return self._topics[self._names.input_topic]

    async def prepare_topics(self, kafka: KafkaSettings) -> None:
        """Create and mend the topics before a session, and note which ones it will use."""
        topics = await ensure_topics(kafka, self._needed)
        self._note_replaced(topics)
        self._topics = topics
        async with admin_client(kafka) as client, deadline(kafka, "check the topics"):
            await self._check_settings(client)

    async def run(self, kafka: KafkaSettings, client: AIOKafkaClient, session: Session) -> None:
        """Raise when the session must end. An idle consumer would notice no outage by itself.

        The client is the producer's, so that the producer learns of partitions that were added.
        """
        reached_at = checked_at = time.monotonic()
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_CHECKS)
            self._count_throttling(kafka)
            self._health.broker_reached = await self._check_topics(client)
            if not self._health.broker_reached:
                if time.monotonic() - reached_at > kafka.broker_timeout:
                    raise no_answer(kafka, "check the topics")
                continue
            reached_at = time.monotonic()
            if await self.report_lag(client, session) == 0 and session.joined:
                self._health.note_progress()
            if reached_at - checked_at > _SECONDS_BETWEEN_SETTINGS_CHECKS:
                checked_at = reached_at
                with suppress(KafkaError, TimeoutError):
                    async with asyncio.timeout(_SECONDS_TO_ANSWER):
                        await self._check_settings(client)

    async def report_lag(self, client: AIOKafkaClient, session: Session) -> int | None:
        """Set the lag gauges, and return their total. It is None if some leader does not answer."""
        topic, held = self._names.input_topic, session.offsets.acknowledged
        leaders = {n: leader for n, leader in self.input_topic.leaders.items() if n in held}
        try:
            async with asyncio.timeout(_SECONDS_TO_ANSWER):
                ends = await admin.end_offsets(client, topic, leaders)
        except (KafkaError, TimeoutError):
            return None
        done = session.offsets.acknowledged
        lags = {number: max(ends[number] - done[number].offset, 0) for number in ends.keys() & done}
        self._metrics.lag.clear()
        for partition, lag in lags.items():
            self._metrics.lag.labels(topic, partition).set(lag)
        return sum(lags.values())

    async def _check_topics(self, client: AIOKafkaClient) -> bool:
        """Say whether Kafka answers, and raise if a topic is not the one that we began with."""
        try:
            async with asyncio.timeout(_SECONDS_TO_ANSWER):
                topics = (await admin.describe(client, self._needed)).topics
        except (KafkaError, TimeoutError):
            return False
        for name, before in self._topics.items():
            if name not in topics or topics[name].id != before.id:
                raise TopicRecreated(f"{name} was deleted while it was in use")
        self._topics = topics
        client.force_metadata_update()
        return True

    def _note_replaced(self, topics: dict[str, admin.TopicInfo]) -> None:
        for name, role in zip(self._needed, _ROLES, strict=True):
            if name in self._topics and topics[name].id != self._topics[name].id:
                self._metrics.topics_recreated.labels(role).inc()
                log.error("a topic was made again; what it held is gone", extra={"topic": name})

    async def _check_settings(self, client: AIOKafkaClient) -> None:
        problems = replication_problems(await admin.describe(client, self._needed))
        for topic, needed in self._needed.items():
            problems += await mend_settings(client, topic, needed)
        self._metrics.topic_misconfigured.clear()
        for problem in problems:
            self._metrics.topic_misconfigured.labels(problem.topic, problem.setting).set(1)
            is_of_letters = problem.topic == self._names.dead_letter_topic
            if is_of_letters and problem.setting == "cleanup.policy":
                raise SpamicityError(
                    f"{problem.topic} is compacted, so it would drop dead letters: "
                    "set its cleanup.policy to delete"
                )
            if problem not in self._problems:
                log.warning("a topic's setting is unsafe", extra=problem._asdict())
        self._problems = set(problems)

    def _count_throttling(self, kafka: KafkaSettings) -> None:
        """Count the time lost to a quota. Waiting one out is progress, as no restart would help."""
        status = kafka.status
        self._metrics.throttled.inc(status.throttled_seconds - self._throttled_seconds)
        self._throttled_seconds = status.throttled_seconds
        if time.monotonic() < status.throttled_until:
            self._health.note_progress()
