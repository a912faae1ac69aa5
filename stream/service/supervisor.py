"""Hold one session with Kafka after another, until told to stop."""

import asyncio
import logging
import threading
from dataclasses import replace

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError, MessageSizeTooLargeError

from spamicity.errors import SpamicityError
from stream.kafka.connection import BrokerUnreachable, KafkaSettings, check_connection, deadline
from stream.kafka.delivery import new_producer
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.topics import DEFAULT_MAX_MESSAGE_BYTES, max_message_bytes
from stream.service.broker import KafkaSink, KafkaSource
from stream.service.broker_monitor import BrokerMonitor
from stream.service.publisher import Publisher
from stream.service.session import ServiceState, Session
from stream.service.settings import Config

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.25, 5.0
_SECONDS_BETWEEN_LOOKS_AT_STOP = 0.1
_SECONDS_TO_LEAVE = 2
_SMALLEST_BATCH_BYTES = 4096

log = logging.getLogger(__name__)


class Supervisor:
    """Starts a new session, with new clients, after each fault."""

    def __init__(self, config: Config, state: ServiceState) -> None:
        self._config, self._state = config, state
        self._monitor = BrokerMonitor(config.topics, state)
        self._latest: Session | None = None
        self._in_session = False
        self._pause = 0.0
        self._assumed_limit = DEFAULT_MAX_MESSAGE_BYTES

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                run_then_abandon(self._until_stopped(stop))
            except (SpamicityError, KafkaError, OSError) as fault:
                self._survive(fault)
        if self._latest and self._latest.offsets.has_uncommitted_work:
            raise SpamicityError("stopped with work uncommitted; it will be read again, not lost")

    def _survive(self, fault: Exception) -> None:
        """Prepare to try again, unless this is a refusal at the start, which the user must mend."""
        if not (self._latest or isinstance(fault, BrokerUnreachable)):
            raise fault
        if isinstance(fault.__context__, MessageSizeTooLargeError):
            self._assumed_limit = max(self._assumed_limit // 2, _SMALLEST_BATCH_BYTES)
        self._pause = min(max(2 * self._pause, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        self._state.metrics.reconnects.inc()
        log.error("session with Kafka failed", extra={"error": str(fault) or repr(fault)})

    async def _until_stopped(self, stop: threading.Event) -> None:
        stopping = asyncio.Event()
        work = asyncio.create_task(self._connect_and_serve(stopping))
        while not (work.done() or stop.is_set()):
            await asyncio.wait([work], timeout=_SECONDS_BETWEEN_LOOKS_AT_STOP)
        if self._in_session:
            log.info("stopping")
            stopping.set()
            await asyncio.wait([work], timeout=self._config.serve.shutdown_timeout)
        if work.done():
            work.result()

    async def _connect_and_serve(self, stopping: asyncio.Event) -> None:
        await asyncio.sleep(self._pause)
        config = replace(self._config, kafka=await self._reach_broker())
        kafka, topics = config.kafka, config.topics
        await self._monitor.prepare_topics(kafka)
        verdict_bytes, letter_bytes = [
            await max_message_bytes(kafka, topic, self._assumed_limit)
            for topic in (topics.output_topic, topics.dead_letter_topic)
        ]
        batch_bytes = max(min(verdict_bytes, letter_bytes), _SMALLEST_BATCH_BYTES)
        consumer, producer = _new_consumer(config), new_producer(kafka, batch_bytes)
        source = KafkaSource(consumer, kafka, topics.input_topic, self._monitor.input_topic.id)
        sink = KafkaSink(Publisher(producer, topics, letter_bytes), kafka)
        session = Session(source, sink, self._state, config.serve.session_timeout)
        try:
            async with deadline(kafka, "connect"):
                await producer.start()
                await consumer.start()
            self._latest, self._in_session = session, True
            self._state.health.broker_reached = True
            log.info("connected", extra={"topic": topics.input_topic})
            await session.run(stopping, self._monitor.run(kafka, producer.client, session))
        except Exception:
            # A session that fails at once would otherwise never report its lag.
            await self._monitor.report_lag(producer.client, session)
            raise
        finally:
            self._in_session = self._state.health.broker_reached = False
            self._pause = 0 if session.has_delivered else self._pause
            await _leave(consumer, producer)

    async def _reach_broker(self) -> KafkaSettings:
        try:
            return await check_connection(self._config.kafka)
        except BrokerUnreachable:
            # Restarting the process would not bring the broker back.
            self._state.health.note_progress()
            self._state.metrics.lag.clear()
            raise


def _new_consumer(config: Config) -> AIOKafkaConsumer:
    session_ms = int(config.serve.session_timeout * 1000)
    return config.kafka.new_client(
        AIOKafkaConsumer,
        group_id=config.serve.group,
        enable_auto_commit=False,
        isolation_level="read_committed",
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=min(session_ms // 5, 1000),
        # This is long enough for every member to finish its batches, or give up on them.
        rebalance_timeout_ms=int(config.kafka.broker_timeout * 1000) + session_ms,
        request_timeout_ms=int(config.kafka.broker_timeout * 1000) + session_ms + 5000,
        metadata_max_age_ms=session_ms,  # Added partitions are then soon read.
    )


async def _leave(consumer: AIOKafkaConsumer, producer: AIOKafkaProducer) -> None:
    """Leave the group, to spare the others a wait. Without a broker, neither client ever stops."""
    stops = [asyncio.create_task(client.stop()) for client in (consumer, producer)]
    await asyncio.wait(stops, timeout=_SECONDS_TO_LEAVE)
