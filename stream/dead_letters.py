"""Write and read dead letters: a record as it came, with headers that say why and from where."""

from typing import NamedTuple

from spamicity.verdicts import Reject
from stream.kafka.delivery import BATCH_OVERHEAD_BYTES, Outgoing
from stream.kafka.wire.records import Record

REASON = "spamicity.reason"
DETAIL = "spamicity.detail"
TOPIC = "spamicity.topic"
PARTITION = "spamicity.partition"
OFFSET = "spamicity.offset"
TIMESTAMP = "spamicity.timestamp"
OMITTED = "spamicity.omitted"

_HEADER_OVERHEAD_BYTES = 10


class Source(NamedTuple):
    """The input record that a dead letter stands for."""

    topic: str
    partition: int
    offset: int
    timestamp: int
    message: Outgoing
    is_whole: bool
    """False if the letter had no room for all of the record."""


def dead_letter(record: Record, reject: Reject, max_bytes: int) -> Outgoing:
    """Make a record's letter. What does not fit is left out and named, for `replay` to fetch."""
    notes = {
        REASON: reject.reason,
        DETAIL: reject.detail,
        TOPIC: record.topic,
        PARTITION: record.partition,
        OFFSET: record.offset,
        TIMESTAMP: record.timestamp,
    }
    added: list[tuple[str, bytes | None]] = [
        (name, str(note).encode(errors="replace")) for name, note in notes.items()
    ]
    fullest_first: list[Outgoing] = [
        (record.key, record.value, [*record.headers, *added]),
        (record.key, None, [*record.headers, *added, (OMITTED, b"value")]),
    ]
    barest: Outgoing = (None, None, [*added, (OMITTED, b"key,value,headers")])
    return next((letter for letter in fullest_first if _size(letter) <= max_bytes), barest)


def source_of(letter: Record) -> Source | None:
    """Take a dead letter apart, or return None if the record is not one."""
    # The service's headers come last, so that ones of the same name in the record lose to them.
    names = [name for name, _ in letter.headers]
    try:
        first_added = len(names) - 1 - names[::-1].index(REASON)
        notes = {name: text or b"" for name, text in letter.headers[first_added:]}
        partition, offset, timestamp = (int(notes[name]) for name in (PARTITION, OFFSET, TIMESTAMP))
        topic = notes[TOPIC].decode()
    except (KeyError, ValueError):
        return None
    if not all(0 <= number < 2**63 for number in (partition, offset, timestamp)):
        return None
    message: Outgoing = letter.key, letter.value, list(letter.headers[:first_added])
    return Source(topic, partition, offset, timestamp, message, OMITTED not in notes)


def _size(letter: Outgoing) -> int:
    key, value, headers = letter
    parts = [key, value, *(name.encode() for name, _ in headers), *(text for _, text in headers)]
    overhead = BATCH_OVERHEAD_BYTES + _HEADER_OVERHEAD_BYTES * len(headers)
    return overhead + sum(len(part) for part in parts if part)
