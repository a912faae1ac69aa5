"""Write verdicts and tombstones for the verdict topic, and read them from it."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import msgspec
import numpy as np
from msgspec.structs import replace

from spamicity.hosts import BadHost, canonical_host
from spamicity.records.envelopes import UNREADABLE
from spamicity.records.messages import Headers, Messages
from spamicity.verdicts import Verdict
from stream.kafka.delivery import Outgoing
from stream.kafka.wire.records import Record

OBSERVED_AT_HEADER = "observed_at"
"""The time of a tombstone, which has no value to hold it."""
RECORDED_AT_HEADER = "recorded_at"
"""On a correction, the time of the record that was judged. Its `observed_at` may be later."""

_BEFORE_THE_HOST = b'{"host":"'
_encode_lines = msgspec.json.Encoder().encode_lines
_decode_verdict = msgspec.json.Decoder(Verdict).decode


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One record of the verdict topic."""

    host: str
    observed_at: int
    partition: int
    verdict: Verdict | None
    """None for a tombstone."""
    headers: Headers = ()

    @property
    def recorded_at(self) -> int:
        """Give the time of the input record behind this entry. A block expires by this time."""
        if not self.headers:
            return self.observed_at
        return _time_in_header(self.headers, RECORDED_AT_HEADER, self.observed_at)


def verdict_messages(verdicts: Sequence[Verdict]) -> Messages:
    """Encode verdicts into one buffer. Each one's key is the host at the start of its value."""
    messages = Messages.of_lines(_encode_lines(verdicts))
    starts = messages.values[:, 0] + len(_BEFORE_THE_HOST)
    # A canonical host is ASCII, and needs no escapes.
    ends = starts + np.fromiter([len(verdict.host) for verdict in verdicts], np.int64)
    return messages.with_keys(np.column_stack([starts, ends]))


def tombstone(host: str, observed_at: int) -> Outgoing:
    return host.encode(), None, [(OBSERVED_AT_HEADER, str(observed_at).encode())]


def redated(
    host: str,
    verdict: Verdict | None,
    observed_at: int,
    recorded_at: int,
    headers: Mapping[str, bytes | None],
) -> Outgoing:
    """Encode a verdict, or a tombstone for None, that must rank later than its record's time."""
    value = msgspec.json.encode(replace(verdict, observed_at=observed_at)) if verdict else None
    times = {OBSERVED_AT_HEADER: b"%d" % observed_at, RECORDED_AT_HEADER: b"%d" % recorded_at}
    return host.encode(), value, list({**headers, **times}.items())


def entries(records: Iterable[Record], only: Container[str] | None = None) -> Iterator[Entry]:
    """Decode the verdicts and tombstones, of all hosts or of `only`, and skip other records."""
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
    """Date a record. One from another tool may state no time, and counts from its writing."""
    if verdict is not None and verdict.observed_at is not None:
        return verdict.observed_at
    return _time_in_header(record.headers, OBSERVED_AT_HEADER, record.timestamp)


def _time_in_header(headers: Headers, name: str, default: int) -> int:
    with suppress(KeyError, ValueError):
        return int(dict(headers)[name] or b"")
    return default
