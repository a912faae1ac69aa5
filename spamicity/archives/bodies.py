"""Undo the HTTP codings of a body, such as chunks and gzip, as a browser would."""

import io
import re
import zlib
from contextlib import suppress

from fastwarc.stream_io import BrotliReader, ZstdReader

from spamicity.archives.compression import GZIP_MAGIC, ZSTD_MAGIC
from spamicity.pages import MAX_PAGE_BYTES

_MAX_BYTES = MAX_PAGE_BYTES + 1  # The extra byte shows that the page was cut.
_MAX_CODINGS = 4
_GZIP_TRAILER_BYTES = 8

_GZIP, _ZLIB, _BARE_DEFLATE = 16 + 15, 15, -15  # These are zlib's `wbits` for each format.
_READERS = {"br": BrotliReader, "zstd": ZstdReader}

_match_chunk_size = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,8}) *(?:;[^\n]*)?\r?\n").match


def decoded_body(data: bytes, codings: str) -> bytes | None:
    """Return the start of a body without its codings, or None if its compression is damaged.

    `codings` lists the content and transfer codings in the order in which they were applied.
    Crawlers cut long bodies anywhere, so a cut body gives as much as can be decoded.
    """
    if not codings:
        return data[:_MAX_BYTES]
    for coding in reversed(re.findall(r"[\w-]+", codings.lower())[-_MAX_CODINGS:]):
        decoded = _decoded(data, coding)
        if decoded is not None:  # Some crawlers decode the body and keep the header.
            data = decoded
    if data.startswith((GZIP_MAGIC, ZSTD_MAGIC)):
        return None
    return data[:_MAX_BYTES]


def _decoded(data: bytes, coding: str) -> bytes | None:
    if coding == "chunked":
        return _joined_chunks(data) if _match_chunk_size(data) else None
    if coding in ("gzip", "x-gzip", "deflate"):
        return _inflated(data, coding)
    decoded = bytearray()
    if coding in _READERS:
        with suppress(OSError), _READERS[coding](io.BytesIO(data)) as reader:
            while len(decoded) < _MAX_BYTES:
                piece = reader.read(io.DEFAULT_BUFFER_SIZE)
                if not piece:
                    break
                decoded += piece
    return bytes(decoded) or None


def _inflated(data: bytes, coding: str) -> bytes | None:
    if data.startswith(GZIP_MAGIC):
        # Browsers show a page whose checksum is wrong, so the second attempt leaves it out.
        attempts = [(_GZIP, data), (_GZIP, data[:-_GZIP_TRAILER_BYTES])]
    elif coding == "deflate":
        attempts = [(_ZLIB, data), (_BARE_DEFLATE, data)]
    else:
        attempts = [(_ZLIB, data)]
    for window_bits, stream in attempts:
        with suppress(zlib.error):
            return zlib.decompressobj(window_bits).decompress(stream, _MAX_BYTES)
    return None


def _joined_chunks(data: bytes) -> bytes:
    joined, position = bytearray(), 0
    while True:
        line = _match_chunk_size(data, position)
        size = int(line[1], 16) if line else 0
        if not line or not size:
            return bytes(joined)
        position = line.end() + size
        joined += data[line.end() : position]
