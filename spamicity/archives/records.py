"""Split a WARC or ARC file into records, and go on at the next record after damage.

The WARC libraries stop at a wrong length, a bare line feed or a damaged record, all of which real
collections have.
"""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from spamicity.archives.compression import TRUNCATED, Damage, Read, decompress
from spamicity.pages import MAX_PAGE_BYTES

MAX_HEADER_BYTES = 1 << 18
MAX_BLOCK_BYTES = 2 * MAX_PAGE_BYTES
"""The rest of a longer block is skipped. This leaves room for HTTP's headers and chunks."""

_MAX_START_BYTES = 1 << 14
_END_OF_FILE = Damage("")
_NO_RECORD = Damage("is damaged (it has bytes that are not a record)")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_NOT_BLANK = re.compile(rb"[^\s\0]")


class Record(NamedTuple):
    headers: dict[str, str]
    """The WARC headers, by their names in lower case."""
    block: bytes
    flaw: str = ""
    """This is `wrong_length` or `missing_segment` if the block may not be exact."""


class _Format(NamedTuple):
    record_start: re.Pattern[bytes]
    header_end: re.Pattern[bytes]
    block_end: re.Pattern[bytes]
    parse_header: Callable[[str], dict[str, str]]


def _warc_headers(text: str) -> dict[str, str]:
    headers = {}
    for line in text.replace("\r", "").replace("\n ", " ").replace("\n\t", " ").split("\n"):
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    return headers


def _arc_headers(line: str) -> dict[str, str]:
    """Translate an ARC header, which is `URL IP-address date type ... length`."""
    fields = re.match(r"(.+?) \S+ (\d{8})(\d{4,6})\d* .* (\d+)\s*$", line)
    if not fields:
        return {}
    url, day, time, length = fields.groups()
    return {
        "warc-type": "response" if url.lower().startswith("http") else "metadata",
        "warc-target-uri": url,
        "warc-date": f"{day}T{time}Z",
        "content-length": length,
    }


_WARC = _Format(
    re.compile(rb"WARC/\d\.\d\d?\r?\n"),
    _BLANK_LINE,
    re.compile(rb"\r?\n\r?\n"),
    _warc_headers,
)
_ARC = _Format(
    re.compile(rb"(?m)^[a-zA-Z]{1,10}:[^\n]{1,8192}? \S{1,45} \d{12,16} [^\n]{1,999} \d+\r?\n"),
    re.compile(rb"\n"),
    re.compile(rb"\r?\n"),
    _arc_headers,
)


class _Buffer:
    """Holds the decompressed bytes ahead of the reader. It does not look past damage."""

    def __init__(self, read: Read) -> None:
        self._pieces = decompress(read)
        self.data = b""
        self.position = 0
        self.stop: Damage | None = None
        """Why no more bytes come, once that is known."""

    def fill(self, size: int) -> bool:
        """Make so many bytes available from the position, and tell whether there were enough."""
        available = len(self.data) - self.position
        if available >= size or self.stop:
            return available >= size
        pieces = [self.data[self.position :]] if available else []
        goal = max(size, 2 * available)  # Doubling keeps the copying linear.
        while available < goal and not self.stop:
            piece = next(self._pieces, _END_OF_FILE)
            if isinstance(piece, Damage):
                self.stop = piece
            else:
                pieces.append(piece)
                available += len(piece)
        self.data, self.position = b"".join(pieces), 0
        return available >= size

    def take(self, size: int) -> bytes:
        """Move past bytes that are available, and return them."""
        taken = self.data[self.position : self.position + size]
        self.position += len(taken)
        return taken

    def skip(self, size: int) -> bool:
        """Move past any number of bytes, and tell whether there were enough."""
        while size and self.fill(1):
            size -= len(self.take(size))
        return not size

    def search(self, pattern: re.Pattern[bytes], limit: int) -> re.Match[bytes] | None:
        """Find a pattern in the next `limit` bytes, without moving."""
        while True:
            found = pattern.search(self.data, self.position, self.position + limit)
            available = len(self.data) - self.position
            if found or available >= limit or not self.fill(available + 1):
                return found

    def skip_to(self, pattern: re.Pattern[bytes]) -> bool:
        """Move to a pattern, or else to the stop, and tell whether it was found."""
        while True:
            found = self.search(pattern, MAX_HEADER_BYTES)
            if found:
                self.position = found.start()
                return True
            if not self.fill(MAX_HEADER_BYTES):
                self.position = len(self.data)
                return False
            self.position += MAX_HEADER_BYTES - _MAX_START_BYTES


def starts_like_archive(read: Read) -> bool:
    """Tell whether a file may be WARC or ARC. One that is cut or damaged at its start may be."""
    buffer = _Buffer(read)
    buffer.fill(_MAX_START_BYTES)
    start = buffer.data.lstrip()
    return b"WARC/".startswith(start[:5]) or bool(_ARC.record_start.match(start))


def read_records(read: Read) -> Iterator[Record | Damage]:
    """Yield each record of a plain or compressed file, and a Damage for each place of damage.

    A segment is joined to the segment that comes directly before it.
    """
    segment = None
    for record in _stored_records(_Buffer(read)):
        if segment and isinstance(record, Record) and _continues(segment, record):
            block = (segment.block + record.block)[:MAX_BLOCK_BYTES]
            of_segment = {name: text for name, text in record.headers.items() if "segment" in name}
            record = Record(segment.headers | of_segment, block)
        elif segment:
            yield segment._replace(flaw="missing_segment")
        segment = None
        if isinstance(record, Record) and _awaits_segment(record):
            segment = record
        else:
            yield record
    if segment:
        yield segment._replace(flaw="missing_segment")


def _awaits_segment(record: Record) -> bool:
    headers = record.headers
    return (
        "warc-segment-number" in headers
        and "warc-segment-total-length" not in headers
        and headers.get("warc-type") != "continuation"
    )


def _continues(segment: Record, record: Record) -> bool:
    before, after = segment.headers, record.headers
    number = before["warc-segment-number"][:9]
    return (
        after.get("warc-type") == "continuation"
        and after.get("warc-target-uri") == before.get("warc-target-uri")
        and number.isdecimal()
        and after.get("warc-segment-number") == str(int(number) + 1)
    )


def _stored_records(buffer: _Buffer) -> Iterator[Record | Damage]:
    file_format = None
    while True:
        if not buffer.skip_to(_NOT_BLANK):
            if buffer.stop is None or buffer.stop is _END_OF_FILE:
                return
            yield buffer.stop
            buffer.stop = None
            continue
        if file_format is None:
            buffer.fill(_MAX_START_BYTES)
            file_format = _ARC if _ARC.record_start.match(buffer.data, buffer.position) else _WARC
        record = _next_record(buffer, file_format)
        if isinstance(record, Record):
            yield record
        elif buffer.skip_to(file_format.record_start) or buffer.stop is _END_OF_FILE:
            yield record  # Otherwise the damaged frame ahead is the cause, and it is counted next.


def _next_record(buffer: _Buffer, file_format: _Format) -> Record | Damage:
    """Read the record at the position. This always moves forward."""
    header_end = buffer.search(file_format.header_end, MAX_HEADER_BYTES)
    if not header_end:
        is_cut = not buffer.fill(MAX_HEADER_BYTES)
        buffer.take(MAX_HEADER_BYTES)
        return TRUNCATED if is_cut else _NO_RECORD
    if not file_format.record_start.match(buffer.data, buffer.position):
        buffer.take(1)
        return _NO_RECORD
    header = buffer.take(header_end.end() - buffer.position)
    headers = file_format.parse_header(header.decode(errors="replace"))
    stated = headers.get("content-length", "")
    if not stated.isdecimal() or len(stated) > 20:
        return Damage("is damaged (a record has no length)")
    length = int(stated)
    if length > MAX_BLOCK_BYTES:
        buffer.fill(MAX_BLOCK_BYTES)
        block = buffer.take(MAX_BLOCK_BYTES)
        return Record(headers, block) if buffer.skip(length - len(block)) else TRUNCATED
    if _block_ends_at(length, buffer, file_format):
        return Record(headers, buffer.take(length))
    # ClueWeb09, which is WARC/0.18, has lengths that are too long.
    shortest = length - 8 if header.startswith(b"WARC/0.") else length
    mended = _block_up_to_next_record(buffer, file_format, shortest)
    return TRUNCATED if mended is None else Record(headers, mended, "wrong_length")


def _block_ends_at(length: int, buffer: _Buffer, file_format: _Format) -> bool:
    """Tell whether blank lines, the next record or the end of the file come after a length."""
    buffer.fill(length + len(b"\r\n\r\n"))
    if file_format.block_end.match(buffer.data, buffer.position + length):
        return True
    buffer.fill(length + _MAX_START_BYTES)
    end = buffer.position + length
    after = buffer.data[end : end + _MAX_START_BYTES].lstrip(b"\r\n")
    return end <= len(buffer.data) and (not after or bool(file_format.record_start.match(after)))


def _block_up_to_next_record(buffer: _Buffer, file_format: _Format, shortest: int) -> bytes | None:
    """Read a block whose stated length is wrong, or return None if the block was cut.

    A whole block has a blank line after it. The last block of a file must also reach `shortest`.
    """
    start = buffer.search(file_format.record_start, MAX_BLOCK_BYTES)
    block = buffer.take(start.start() - buffer.position if start else MAX_BLOCK_BYTES)
    if block.endswith((b"\n\n", b"\r\n\r\n")) and (start or len(block) > shortest):
        return block.removesuffix(b"\r\n\r\n").removesuffix(b"\n\n")
    return None
