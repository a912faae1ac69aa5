"""Return dead letters to the input topic, without letting an old record bury a newer verdict."""

from collections import Counter
from collections.abc import AsyncIterator, Container, Iterable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from spamicity.records.json_record import UNREADABLE, checked_host
from spamicity.verdicts import Unscorable
from stream import dead_letters
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.kafka.delivery import Outgoing
from stream.kafka.reading import TopicReader, open_topic
from stream.kafka.wire.fetching import Offsets
from stream.kafka.wire.records import Record
from stream.kafka.writing import Placed, TopicWriter, open_writer
from stream.verdicts.latest import LatestLabel, read_latest

Fate = Literal["replayed", "superseded", "deferred", "repeated", "foreign", "expired", "oversized"]
Identity = tuple[int, int, int]


class _Named(msgspec.Struct):
    host: str


_decode_named = msgspec.json.Decoder(_Named).decode


class Original(NamedTuple):
    """The input record behind a dead letter."""

    partition: int
    offset: int
    timestamp: int
    message: Outgoing
    host: str | None

    @property
    def identity(self) -> Identity:
        """A replayed record has a new offset, so a host's record is known by its content."""
        key, value, headers = self.message
        mark = hash((key, value, *headers)) if self.host else self.offset
        return self.partition, self.timestamp, mark


@dataclass
class _Waiting:
    """The input records that are not yet scored, of the hosts that have dead letters."""

    timestamps: dict[str, int] = field(default_factory=dict)
    """Each host's latest."""
    offsets: dict[Identity, int] = field(default_factory=dict)
    """Each record's last."""


@dataclass
class _Triage:
    """Decides each original's fate from what else is known of its host."""

    writer: TopicWriter
    standings: dict[str, LatestLabel]
    waiting: _Waiting
    seen: set[Identity] = field(default_factory=set)

    def fate(self, original: Original) -> Fate:
        _, offset, timestamp, message, host = original
        identity, newest = original.identity, self.waiting.timestamps
        # The service repeats letters after a crash, and a run that lost its place meets old ones.
        if identity in self.seen or self.waiting.offsets.get(identity, offset) > offset:
            return "repeated"
        self.seen.add(identity)
        if host in self.standings and self.standings[host].observed_at >= timestamp:
            return "superseded"
        # Its verdict would come after the newer record's, and compaction would keep the wrong one.
        # It cannot be dropped either, as the newer record may yet fail.
        if host in newest and newest[host] > timestamp:
            return "deferred"
        if not self.writer.fits(message):
            return "oversized"
        if host is not None:
            newest[host] = timestamp
        return "replayed"


async def replay_dead_letters(
    kafka: KafkaSettings, topics: TopicSettings, group: str
) -> Counter[Fate]:
    """Deal with the letters between the last run and this one. `group` is the service's."""
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        own_group = f"{group}.replay.{topics.input_topic}"
        dead = await enter(open_topic(kafka, topics.dead_letter_topic, own_group))
        source = await enter(open_topic(kafka, topics.input_topic, group))
        to_source = await enter(open_writer(kafka, topics.input_topic))
        to_dead = await enter(open_writer(kafka, topics.dead_letter_topic))

        starts, ends = await dead.committed(), await dead.ends()
        hosts = {host async for host in _dead_hosts(dead, source, starts, ends)}
        # In this order, a record that is scored in between is seen twice and not missed.
        waiting = await _waiting(source, hosts) if hosts else _Waiting()
        standings = (await read_latest(kafka, topics.output_topic, hosts))[0] if hosts else {}
        triage = _Triage(to_source, standings, waiting)

        fates: Counter[Fate] = Counter()
        async for letters in dead.read(starts, ends):
            fates += await _replay_run(letters, source, triage, to_dead)
            await dead.commit({letters[-1].partition: letters[-1].offset + 1})
        return fates


async def _replay_run(
    letters: Iterable[Record], source: TopicReader, triage: _Triage, to_dead: TopicWriter
) -> Counter[Fate]:
    fates: Counter[Fate] = Counter()
    replayed, deferred = [], []
    for letter in letters:
        original = await _original(letter, source)
        fate = triage.fate(original) if isinstance(original, Original) else original
        fates[fate] += 1
        if isinstance(original, Original) and fate == "replayed":
            # Its old partition keeps a host's records in order, whatever the producer's hash.
            replayed.append(Placed(original.partition, original.timestamp, original.message))
        elif fate == "deferred":
            deferred.append(Placed(letter.partition, letter.timestamp, _message(letter)))
    await triage.writer.write_placed(replayed)
    if deferred:
        await to_dead.write_placed(deferred)
    return fates


async def _dead_hosts(
    dead: TopicReader, source: TopicReader, starts: Offsets, ends: Offsets
) -> AsyncIterator[str]:
    async for letters in dead.read(starts, ends):
        for letter in letters:
            original = await _original(letter, source)
            if isinstance(original, Original) and original.host:
                yield original.host


async def _waiting(source: TopicReader, hosts: Container[str]) -> _Waiting:
    waiting = _Waiting()
    async for records in source.read(await source.committed(), await source.ends()):
        for record in records:
            if (host := _host_of(record.key, record.value)) and host in hosts:
                place = record.partition, record.offset, record.timestamp
                waiting.offsets[Original(*place, _message(record), host).identity] = record.offset
                waiting.timestamps[host] = max(record.timestamp, waiting.timestamps.get(host, 0))
    return waiting


async def _original(letter: Record, source: TopicReader) -> Original | Fate:
    # The service's headers come last, so that ones of the same name in the record lose to them.
    names = [name for name, _ in letter.headers]
    try:
        first_added = len(names) - 1 - names[::-1].index(dead_letters.REASON)
        notes = dict(letter.headers[first_added:])
        partition, offset, timestamp = (
            int(notes[name] or b"")
            for name in (dead_letters.PARTITION, dead_letters.OFFSET, dead_letters.TIMESTAMP)
        )
    except (KeyError, ValueError):
        return "foreign"
    if notes.get(dead_letters.TOPIC) != source.topic.encode() or min(partition, offset) < 0:
        return "foreign"
    message: Outgoing = (letter.key, letter.value, list(letter.headers[:first_added]))
    if dead_letters.OMITTED in notes:
        record = await source.record_at(partition, offset)
        # Another timestamp means that the topic was made again, and this is another record.
        if record is None or record.timestamp != timestamp:
            return "expired"
        message = _message(record)
    return Original(partition, offset, timestamp, message, _host_of(*message[:2]))


def _message(record: Record) -> Outgoing:
    return record.key, record.value, list(record.headers)


def _host_of(key: bytes | None, value: bytes | None) -> str | None:
    """A JSON record names its own host. Any other has only its key."""
    name = (key or b"").decode(errors="replace")
    with suppress(*UNREADABLE):
        name = _decode_named(value or b"").host
    with suppress(Unscorable):
        return checked_host(name)
    return None
