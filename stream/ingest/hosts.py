"""The second step: merge summaries into each host's state, and write the records that change.

A host's first record is written at once. Later ones wait for the next commit, and are written
before it. So a crash loses none, and needs no timer: what was not committed is read again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

import msgspec
from xxhash import xxh3_64_intdigest

from spamicity.archives.output import json_of
from spamicity.pages import BadSummary, HostSummary, record_of
from stream.ingest.metrics import IngestMetrics

WriteRecord = Callable[[str, bytes | None, int], None]
"""Takes a host, its record or None if it no longer has one, and a time in milliseconds."""

_KEY = b"s"
_NO_RECORD = 0
_LONGEST_REFRESH = timedelta(days=1)


class Store(Protocol):
    """One host's part of the state store. It can be used until the next commit."""

    def get_bytes(self, key: bytes) -> bytes | None: ...

    def set_bytes(self, key: bytes, value: bytes, ttl: timedelta) -> None: ...


class _State(msgspec.Struct, array_like=True, gc=False):
    summary: HostSummary
    digest: int = _NO_RECORD
    """The hash of the last record that was written."""
    written_at: int = 0
    """That record's timestamp."""


@dataclass(slots=True)
class _OpenHost:
    """A host that has had a page since the last commit."""

    store: Store
    state: _State
    seen_at: int
    stored: HostSummary | None
    """The summary in the store."""
    written: HostSummary | None
    """The summary that the last record stands for."""


_encode_state = msgspec.msgpack.Encoder().encode
_decode_state = msgspec.msgpack.Decoder(_State).decode


class Hosts:
    def __init__(self, write: WriteRecord, forget_after: timedelta, metrics: IngestMetrics) -> None:
        self._write, self._forget_after, self._metrics = write, forget_after, metrics
        self._refresh_ms = min(_LONGEST_REFRESH, forget_after / 10) // timedelta(milliseconds=1)
        self._open: dict[str, _OpenHost] = {}

    def add(self, encoded: bytes | None, timestamp: int, store: Store) -> None:
        """Merge a summary into its host's. Timestamps must not fall from one to the next."""
        try:
            summary = HostSummary.from_bytes(encoded or b"")
        except BadSummary:
            self._metrics.bad_summaries.inc()
            return
        host = self._open.get(summary.host)
        if host is None:
            host = self._open[summary.host] = self._load(summary, store)
        if host.state.summary is not summary:
            host.state.summary = host.state.summary.merge(summary)
        host.seen_at = max(host.seen_at, timestamp)
        if host.state.digest == _NO_RECORD and summary.pages:
            self._write_record(host)

    def flush(self) -> None:
        """Write the records and states that changed. Call it before each commit."""
        for host in self._open.values():
            # Verdicts and states expire, so a host that is still crawled must renew both.
            is_stale = host.seen_at - host.state.written_at > self._refresh_ms
            if is_stale or host.state.summary != host.written:
                self._write_record(host, even_if_same=is_stale)
            if is_stale or host.state.summary != host.stored:
                host.store.set_bytes(_KEY, _encode_state(host.state), self._forget_after)
        self._open.clear()

    def _load(self, first: HostSummary, store: Store) -> _OpenHost:
        stored = store.get_bytes(_KEY)
        if stored is not None:
            try:
                state = _decode_state(stored)
                return _OpenHost(store, state, 0, state.summary, state.summary)
            except msgspec.DecodeError:
                self._metrics.bad_summaries.inc()
        self._metrics.new_hosts.inc()
        return _OpenHost(store, _State(first), 0, None, None)

    def _write_record(self, host: _OpenHost, even_if_same: bool = False) -> None:
        state = host.state
        host.written = state.summary
        record = record_of(state.summary)
        value = json_of(record) if record else None
        digest = xxh3_64_intdigest(value) if value else _NO_RECORD
        if digest == state.digest and not (even_if_same and value):
            return
        # `serve` lets the latest time win. This one comes from the summaries, not from a clock,
        # so a record that is made again after a crash cannot replace a fuller one.
        state.written_at = max(host.seen_at, state.written_at + 1)
        state.digest = digest
        self._write(state.summary.host, value, state.written_at)
        self._metrics.records.inc()
