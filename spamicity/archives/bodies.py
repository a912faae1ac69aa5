"""From an HTTP body as a crawler stored it to the HTML that a browser would have read."""

import codecs
import io
import re
import zlib
from contextlib import suppress
from typing import NamedTuple

from fastwarc.stream_io import BrotliReader, ZstdReader
from resiliparse.parse.encoding import detect_encoding, map_encoding_to_html5

MAX_PAGE_BYTES = 2 << 20
_MAX_CODINGS = 3
_SNIFFED_CHARACTERS = 1024

_ZLIB_OR_GZIP, _BARE_DEFLATE = zlib.MAX_WBITS | 32, -zlib.MAX_WBITS
_ZLIB_FORMATS = {
    "gzip": [_ZLIB_OR_GZIP],
    "x-gzip": [_ZLIB_OR_GZIP],
    "deflate": [_ZLIB_OR_GZIP, _BARE_DEFLATE],
}
_READERS = {"br": BrotliReader, "zstd": ZstdReader}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
# Browsers read these labels as wider character sets than Python does.
_WIDER = {"shift_jis": "cp932", "gbk": "gb18030", "euc_kr": "cp949", "big5": "big5hkscs"}

_match_chunk_size = re.compile(rb"(?:\r?\n)?([0-9a-fA-F]{1,8}) *(?:;[^\n]*)?\r?\n").match
_find_charset = re.compile(r"""charset\s*=\s*["']?([\w:.-]+)""", re.IGNORECASE).search
_find_html_tag = re.compile(r"<(?:!doctype html|html|head|title|body)", re.IGNORECASE).search


class Body(NamedTuple):
    stored: bytes
    content_type: str
    codings: str
    """The content and transfer codings, in the order in which the server applied them."""


def html_of(body: Body) -> str | None:
    """The first MAX_PAGE_BYTES of the page, or None if it is not HTML after all."""
    data = body.stored
    for coding in reversed(re.findall(r"[\w-]+", body.codings.lower())[-_MAX_CODINGS:]):
        decoded = _decoded(data, coding)
        data = data if decoded is None else decoded  # Some crawlers decode, and keep the header.
    data = data[:MAX_PAGE_BYTES]
    html = data.decode(_character_set(data, body.content_type), errors="replace")
    start = html[:_SNIFFED_CHARACTERS]
    is_html = _find_html_tag(start) or (body.content_type and "\0" not in start)
    return html if is_html else None


def _decoded(data: bytes, coding: str) -> bytes | None:
    """As much as can be decoded, since crawlers cut long bodies anywhere. Else None."""
    if coding == "chunked":
        return _joined_chunks(data) if _match_chunk_size(data) else None
    for window_bits in _ZLIB_FORMATS.get(coding, ()):
        with suppress(zlib.error):
            return zlib.decompressobj(window_bits).decompress(data, MAX_PAGE_BYTES)
    decoded = bytearray()
    if coding in _READERS:
        with suppress(OSError), _READERS[coding](io.BytesIO(data)) as reader:
            while len(decoded) < MAX_PAGE_BYTES and (piece := reader.read(io.DEFAULT_BUFFER_SIZE)):
                decoded += piece
    return bytes(decoded) or None


def _joined_chunks(data: bytes) -> bytes:
    joined, at = bytearray(), 0
    while (line := _match_chunk_size(data, at)) and (size := int(line[1], 16)):
        at = line.end() + size
        joined += data[line.end() : at]
    return bytes(joined)


def _character_set(data: bytes, content_type: str) -> str:
    """By byte order mark, HTTP header, being valid UTF-8, meta tag, or else a guess."""
    for mark, name in _BYTE_ORDER_MARKS.items():
        if data.startswith(mark):
            return name
    label = _find_charset(content_type)
    declared = map_encoding_to_html5(label[1], fallback_utf8=False) if label else None
    if not declared and _is_utf8_beyond_ascii(data):  # The guesser misses it on short pages.
        return "utf-8"
    name = declared or detect_encoding(data, from_html_meta=True) or "utf-8"
    if name.startswith("utf-16") and b"\0" not in data:  # Its tags would be full of them.
        return "utf-8"
    return _WIDER.get(name, name)


def _is_utf8_beyond_ascii(data: bytes) -> bool:
    with suppress(UnicodeDecodeError):
        return not codecs.getincrementaldecoder("utf-8")().decode(data).isascii()
    return False
