"""How verdicts and tombstones are written on the verdict topic, and read from it."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

import msgspec

from spamicity.hosts import BadHost, canonical_host
from spamicity.records.json_record import UNREADABLE
from spamicity.records.messages import Headers
from spamicity.verdicts import Verdict
from stream.kafka.delivery import Outgoing
from stream.kafka.wire.records import Record

OBSERVED_AT_HEADER = "observed_at"
"""A tombstone has no value to hold its time."""

_decode_verdict = msgspec.json.Decoder(Verdict).decode


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One record of the verdict topic."""

    host: str
    observed_at: int
    partition: int
    verdict: Verdict | None
    """None for a tombstone."""
    headers: Headers = ()


def tombstone(host: str, observed_at: int) -> Outgoing:
    return host.encode(), None, [(OBSERVED_AT_HEADER, str(observed_at).encode())]


def entries(records: Iterable[Record], only: Container[str] | None = None) -> Iterator[Entry]:
    """Those records that are verdicts or tombstones of a host, or of one of `only`."""
    for record in records:
        try:
            host = canonical_host((record.key or b"").decode())
            if only is not None and host not in only:
                continue
            verdict = None if record.value is None else _decode_verdict(record.value)
        except (BadHost, *UNREADABLE):
            continue
        yield Entry(host, _observed_at(record, verdict), record.partition, verdict, record.headers)


def _observed_at(record: Record, verdict: Verdict | None) -> int:
    """What other tools write may not say, and then counts from when it was written."""
    if verdict is not None and verdict.observed_at is not None:
        return verdict.observed_at
    with suppress(KeyError, ValueError):
        return int(dict(record.headers)[OBSERVED_AT_HEADER] or b"")
    return record.timestamp
