"""What a WARC file captured: pages, redirects, revisits, and pages that are gone."""

import gzip
import io
import re
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType

from spamicity.archives.bodies import MAX_PAGE_BYTES, Body
from spamicity.archives.urls import Address, address_of, redirect_target
from spamicity.errors import SpamicityError

_GZIP_MAGIC = b"\x1f\x8b"
_WARC_MAGIC = b"WARC/"
_MAX_HEADER_BYTES = 1 << 18
_MAX_STORED_BYTES = 2 * MAX_PAGE_BYTES  # Leaves room for the framing of chunks.
_CAPTURING_TYPES = (WarcRecordType.response, WarcRecordType.resource, WarcRecordType.revisit)
_REDIRECTS = (301, 302, 303, 307, 308)
_GONE = (404, 410)
_INTERIM, _MOST_INTERIM_RESPONSES = (100, 102, 103), 8
_HTTP_BLOCK = "application/http"
_CUT_SHORT = "is truncated"
# Heritrix adds .open until it has closed a file. Other compression is taken up to be refused.
_has_archive_ending = re.compile(r"\.warc(?:\.(?:gz|zst|xz|bz2|lz4))?(?:\.open)?$", re.I).search
_is_html_type = re.compile(r"\s*(?:text/html|application/xhtml\+xml)", re.IGNORECASE).match


class DamagedArchive(Exception):
    """Raised once the whole records before the damage have been yielded."""


class Capture(NamedTuple):
    kind: Literal["page", "redirect", "revisit", "gone"]
    address: Address
    date: float
    digest: str | None
    """The crawler's digest of the payload, by which a revisit names its original."""
    body: Body | None = None
    target: Address | None = None


def find_archives(paths: Iterable[Path]) -> list[Path]:
    """The files named and those in the folders named. A wrong one is refused before any work."""
    archives: dict[Path, Path] = {}
    for path in paths:
        files = [path]
        if path.is_dir():
            files = sorted(filter(_is_named_as_archive, path.rglob("*")))
        if not files:
            raise SpamicityError(f"{path} holds no .warc or .warc.gz file: name the archives")
        for file in files:
            _check_is_warc(file)
            archives.setdefault(file.resolve(), file)
    return list(archives.values())


def read_captures(path: Path) -> Iterator[tuple[int, Capture]]:
    """Each with its record's number in the file. Raises DamagedArchive."""
    for number, record in enumerate(_records(path)):
        capture = _capture(record)
        record.consume()
        if not _header(record, "Content-Length") or record.reader.tell() < record.content_length:
            raise DamagedArchive(_CUT_SHORT)
        if capture:
            yield number, capture


def read_bodies(path: Path, numbers: Iterable[int]) -> Iterator[Body]:
    """The pages in the records with these numbers, which may repeat but never fall."""
    with closing(_records(path)) as records:
        at, capture = -1, None
        for number in numbers:
            if at < number:
                record = None
                with suppress(DamagedArchive):
                    record = next(islice(records, number - at - 1, None), None)
                at, capture = number, None if record is None else _capture(record)
            if not capture or not capture.body:
                raise SpamicityError(
                    f"{path} changed while it was read: run again once it is whole"
                )
            yield capture.body


class _Unzipped:
    """A file for FastWARC, whose own gzip reader takes a cut stream for a whole one.

    A fault ends the stream and is kept, so that all that came before it is still parsed.
    """

    def __init__(self, file: io.BufferedReader) -> None:
        is_zipped = _GZIP_MAGIC.startswith(file.peek()[:2])
        self._stream = gzip.GzipFile(fileobj=file) if is_zipped else file
        self._position = 0
        self.fault: str | None = None if file.peek()[1:] else _CUT_SHORT

    def read(self, size: int = -1) -> bytes:
        data = b""
        try:
            data = b"" if self.fault else self._stream.read1(size)
        except EOFError:
            self.fault = _CUT_SHORT
        except (gzip.BadGzipFile, zlib.error) as error:
            self.fault = f"is damaged ({error})"
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position


def _records(path: Path) -> Generator[WarcRecord]:
    with path.open("rb") as file:
        stream = _Unzipped(file)
        try:
            yield from ArchiveIterator(
                stream,  # type: ignore[arg-type]  # Only reading in order needs no seek().
                parse_http=False,
                stream_detect=False,
                max_header_len=_MAX_HEADER_BYTES,
            )
        except OSError as error:
            raise DamagedArchive(stream.fault or f"is truncated or damaged ({error})") from None
        if stream.fault:
            raise DamagedArchive(stream.fault)


def _is_named_as_archive(path: Path) -> bool:
    """macOS leaves a ._NAME beside each file that it copies to another system's disk."""
    return bool(
        _has_archive_ending(path.name) and not path.name.startswith("._") and not path.is_dir()
    )


def _check_is_warc(path: Path) -> None:
    if not path.exists():
        raise SpamicityError(f"there is no file {path}: check the name")
    if not path.is_file():
        raise SpamicityError(f"{path} is a pipe or device, and archives are read twice: save it")
    with path.open("rb") as file:
        start = _Unzipped(file).read(len(b"WARC/0.18\n"))
    if not _WARC_MAGIC.startswith(start[: len(_WARC_MAGIC)]):
        raise SpamicityError(f"{path} is not a WARC file: give WARC files, plain or gzip")
    if b"\n" in start and b"\r\n" not in start:
        raise SpamicityError(
            f"{path} has bare line feeds where WARC needs CR LF, as ClueWeb09 has: "
            "rewrite it with `warcio recompress`"
        )


def _capture(record: WarcRecord) -> Capture | None:
    if record.record_type not in _CAPTURING_TYPES:
        return None
    url = _header(record, "WARC-Target-URI").strip("<>")  # Wget follows a slip in WARC 1.0.
    # Crawlers fetch robots.txt even from hosts that they may not crawl, and many serve it as HTML.
    if not (address := address_of(url)) or address.path == "/robots.txt":
        return None
    facts = address, _date(record), record.headers.get("WARC-Payload-Digest")
    status, headers = _response(final := record)
    for _ in range(_MOST_INTERIM_RESPONSES):
        if status in _INTERIM:
            status, headers = _response(final := _rest_of(final))
    if status in _REDIRECTS:
        return Capture("redirect", *facts, target=redirect_target(url, headers.get("location", "")))
    if status in _GONE:
        return Capture("gone", *facts)
    if record.record_type == WarcRecordType.revisit:
        return Capture("revisit", *facts) if status in (200, 304) else None
    content_type = headers.get("content-type", "")
    if status != 200 or (content_type and not _is_html_type(content_type)):
        return None
    codings = f"{headers.get('content-encoding', '')},{headers.get('transfer-encoding', '')}"
    body = Body(final.reader.read(_MAX_STORED_BYTES), content_type, codings)
    return Capture("page", *facts, body=body)


def _response(record: WarcRecord) -> tuple[int | None, dict[str, str]]:
    """The status, and the headers by their names in lower case."""
    is_response = record.record_type == WarcRecordType.response
    block_type = _header(record, "Content-Type") or (_HTTP_BLOCK if is_response else "unknown")
    record.is_http = block_type.lower().startswith(_HTTP_BLOCK)
    if not record.is_http or not record.content_length:
        return 200, {"content-type": block_type}
    try:
        record.parse_http(auto_decode="none", quirks_mode=True, max_header_len=_MAX_HEADER_BYTES)
    except OSError:  # One server's endless headers must not cost the rest of the archive.
        return None, {}
    headers = record.http_headers
    return headers.status_code, {name.lower(): value for name, value in headers.items()}


def _rest_of(record: WarcRecord) -> WarcRecord:
    """What follows a response such as 103 Early Hints, which crawlers store with the real one."""
    rest = WarcRecord()
    rest.headers["Content-Type"] = _HTTP_BLOCK
    rest.set_bytes_content(record.reader.read(_MAX_STORED_BYTES))
    return rest


def _date(record: WarcRecord) -> float:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(_header(record, "WARC-Date")).timestamp()
    return 0


def _header(record: WarcRecord, name: str) -> str:
    return record.headers.get(name) or ""
