"""The steps of an extraction. Each makes one part, and may run in any process or machine.

Every choice here goes by the rows' content, never by the order of files, records or workers.
"""

import base64
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import groupby

import msgspec
import numpy as np

from spamicity.archives import storage
from spamicity.archives.captures import Revisit, Skipped, capture_of, payload_digest
from spamicity.archives.compression import Damage
from spamicity.archives.parts import Part, Report, Row, bucket_of, read_parts, sort_rows
from spamicity.archives.records import Record
from spamicity.archives.sources import read_archive
from spamicity.archives.work_folder import WorkFolder
from spamicity.archives.workers import Workers, in_this_process
from spamicity.pages import HostRecord, HostSummary, NotAPage, record_of, summarize
from spamicity.pages.urls import address_of

SECONDS_BEFORE_RETRIES = (1, 5, 25)

_BYTES_A_BATCH = 1 << 19
_RECORDS_A_BATCH = 256
_REVISIT = b"?"
"""A revisit's key is the key of the page that it needs, and then this. So the page sorts first."""
_NAME_BYTES = 16


class _Captured(msgspec.Struct, array_like=True, tag=0, gc=False):
    """The summary of one capture. The other fields let a revisit find it, if it is a page."""

    summary: bytes
    url: str = ""
    fetched_at: float = 0.0
    digest: str = ""


class _Revisited(msgspec.Struct, array_like=True, tag=1, gc=False):
    revisit: Revisit


_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(_Captured | _Revisited).decode
_decode_record = msgspec.msgpack.Decoder(tuple[bytes, dict[str, str]]).decode


def summarize_archive(
    folder: WorkFolder,
    archive: str,
    workers: Workers = in_this_process,
    on_read: Callable[[int], None] = lambda size: None,
) -> Part:
    """Read an archive into a row for each capture, in the bucket of its host.

    The `workers` summarize the pages. `on_read` gets the size of each piece that is read.
    """

    def make_rows(report: Report) -> Iterator[Row]:
        with storage.reading(archive) as read:

            def read_and_tell(size: int) -> bytes:
                data = read(size)
                on_read(len(data))
                return data

            batches = _batches(read_archive(read_and_tell), archive, report)
            for rows, counts in workers(_summarize_records, batches):
                report.counts.update(counts)
                yield from rows

    def attempt() -> Part:
        version = storage.version_of(archive) or uuid.uuid4()  # No version means no reuse.
        return folder.part((archive, version), lambda report: sort_rows(make_rows(report)))

    for seconds in SECONDS_BEFORE_RETRIES:
        with suppress(storage.RemoteError):
            return attempt()
        time.sleep(seconds)
    return attempt()


def merge_parts(folder: WorkFolder, parts: Sequence[Part]) -> Part:
    """Make one part of several, so that the next step needs fewer reads."""
    return folder.part(_inputs("merge", parts), lambda _: sort_rows(read_parts(parts)))


def index_originals(folder: WorkFolder, part: Part) -> Part:
    """File each page and each revisit under the names by which a revisit can refer to a page."""

    def make_rows() -> Iterator[Row]:
        for _, _, value in read_parts([part]):
            row = _decode(value)
            if isinstance(row, _Captured):
                names, suffix = _names(row.digest, row.url, row.fetched_at), b""
            else:
                revisit = row.revisit
                names = _names(revisit.digest, revisit.original_url, revisit.original_fetched_at)
                suffix = _REVISIT
            for name in names:
                yield bucket_of(name), name + suffix, value

    return folder.part(_inputs("index", [part]), lambda _: sort_rows(make_rows()))


def resolve_revisits(folder: WorkFolder, indexes: Sequence[Part], buckets: range) -> Part:
    """Give each revisit the content of its original, at the revisit's own address and time."""

    def make_rows() -> Iterator[Row]:
        by_name = sort_rows(read_parts(indexes, buckets))
        for _, rows in groupby(by_name, lambda row: row[1][:_NAME_BYTES]):
            original = None
            for _, _, value in rows:
                row = _decode(value)
                if isinstance(row, _Captured):
                    original = original or HostSummary.from_bytes(row.summary)
                elif original:
                    summary = original.revisited(row.revisit.url, row.revisit.fetched_at)
                    yield _row(summary.host, _Captured(summary.to_bytes()), row.revisit)

    return folder.part(_inputs("resolve", indexes, buckets), lambda _: sort_rows(make_rows()))


def make_records(folder: WorkFolder, parts: Sequence[Part], buckets: range) -> Part:
    """Merge the summaries of each host in some buckets into its record, in the order of names."""

    def make_rows(report: Report) -> Iterator[Row]:
        by_name = sort_rows((0, key, value) for _, key, value in read_parts(parts, buckets))
        for host, rows in groupby(by_name, lambda row: row[1].partition(b"\0")[0]):
            summary = _merged(rows, report.counts)
            record = record_of(summary) if summary else None
            report.counts["hosts" if record else "hosts_without_page"] += 1
            if record:
                yield 0, host, _encode((record.features.tobytes(), record.texts))

    return folder.part(_inputs("records", parts, buckets), make_rows)


def record_in(row: Row) -> HostRecord:
    """Decode a row that `make_records` made."""
    _, host, value = row
    features, texts = _decode_record(value)
    return HostRecord(host.decode(), np.frombuffer(features, np.float32), texts)


def _batches(
    records: Iterable[Record | Damage], archive: str, report: Report
) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        if isinstance(record, Damage):
            report.counts["damaged"] += 1
            name = storage.without_secrets(archive).encode(errors="replace").decode()
            report.damage = report.damage or f"{name} {record.description}"
            continue
        batch.append(record)
        size += len(record.block)
        if size >= _BYTES_A_BATCH or len(batch) == _RECORDS_A_BATCH:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _summarize_records(records: list[Record]) -> tuple[list[Row], Counter[str]]:
    rows = []
    counts: Counter[str] = Counter()
    for record in records:
        try:
            outcome, row = _summarize_record(record)
        except NotAPage as refusal:
            counts[refusal.reason] += 1
            continue
        rows.append(row)
        counts[outcome] += 1
        if record.flaw:
            counts[record.flaw] += 1
    return rows, counts


def _summarize_record(record: Record) -> tuple[str, Row]:
    """Return what to count a record as, and its row. Raise NotAPage if it has none."""
    capture = capture_of(record)
    if isinstance(capture, Skipped):
        raise NotAPage(capture.reason)
    if isinstance(capture, Revisit):
        address = address_of(capture.url)
        if address is None or address.path == "/robots.txt":
            raise NotAPage("robots_txt" if address else "bad_url")
        return "revisits", _row(address.host, _Revisited(capture), capture)
    summary = summarize(capture)
    if capture.status >= 300:
        return "removals", _row(summary.host, _Captured(summary.to_bytes()))
    page = _Captured(summary.to_bytes(), capture.url, capture.fetched_at, payload_digest(record))
    return "pages", _row(summary.host, page)


def _row(host: str, value: _Captured | _Revisited, revisit: Revisit | None = None) -> Row:
    """Make a row under a host. The page that resolves a revisit sorts directly before it."""
    name = host.encode()
    key = name + b"\0" + _encode(revisit) if revisit else name
    if isinstance(value, _Revisited):
        key += _REVISIT
    return bucket_of(name), key, _encode(value)


def _merged(rows: Iterable[Row], counts: Counter[str]) -> HostSummary | None:
    """Merge a host's sorted rows, and count the revisits among them that found no original."""
    merged = None
    last_captured_key = b""
    for _, key, value in rows:
        row = _decode(value)
        if isinstance(row, _Captured):
            summary = HostSummary.from_bytes(row.summary)
            merged = merged.merge(summary) if merged else summary
            last_captured_key = key
        elif key != last_captured_key + _REVISIT:
            counts["no_original"] += 1
    return merged


def _names(digest: str, url: str, fetched_at: float) -> list[bytes]:
    """Name a page by its digest, and by its address and time."""
    names = [_canonical_digest(digest)] if digest else []
    address = address_of(url) if fetched_at else None
    if address:
        names.append(f"{int(fetched_at)} {address.host}{address.path}")
    return [blake2b(name.encode(), digest_size=_NAME_BYTES).digest() for name in names]


def _canonical_digest(digest: str) -> str:
    """Write a digest in hexadecimal, as some crawlers use that and most use Base32."""
    value = digest.rpartition(":")[2].rstrip("=")
    if len(value) in (26, 32, 52):  # These are the lengths of MD5, SHA-1 and SHA-256 in Base32.
        with suppress(ValueError):
            return base64.b32decode(value + "=" * (-len(value) % 8), casefold=True).hex()
    return value.lower()


def _inputs(step: str, parts: Sequence[Part], buckets: range | None = None) -> object:
    return step, [part.location for part in parts], buckets
