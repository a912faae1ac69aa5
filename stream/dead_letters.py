"""A dead letter: the record as it came, with headers that say why and from where."""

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


def dead_letter(record: Record, reject: Reject, max_bytes: int) -> Outgoing:
    """What does not fit is left out and named, for `replay` to fetch from the source."""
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


def _size(letter: Outgoing) -> int:
    key, value, headers = letter
    parts = [key, value, *(name.encode() for name, _ in headers), *(text for _, text in headers)]
    overhead = BATCH_OVERHEAD_BYTES + _HEADER_OVERHEAD_BYTES * len(headers)
    return overhead + sum(len(part) for part in parts if part)
