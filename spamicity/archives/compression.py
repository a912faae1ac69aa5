"""Decompress an archive, and go on at the next gzip member or Zstandard frame after damage.

The gzip and zstd modules stop at the first fault, and they give out a frame's bytes before they
have checked its checksum. So this module drives their decompressors itself, one frame at a time.
"""

import re
import sys
from collections.abc import Callable, Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

from isal import igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Read = Callable[[int], bytes]
"""Returns at most so many bytes, and returns none only at the end of the file."""

_INPUT_BYTES = 1 << 16
_OUTPUT_BYTES = 1 << 18
_HEADER_BYTES = 1 << 12
_MAX_UNCHECKED_BYTES = 8 << 20
_MAX_DICTIONARY_BYTES = 16 << 20

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# https://iipc.github.io/warc-specifications/specifications/warc-zstd/
_DICTIONARY_MAGIC = b"\x5d\x2a\x4d\x18"

_DECOMPRESSION_ERRORS: tuple[Any, ...] = (igzip_lib.IsalError, zstd.ZstdError)


class Damage(NamedTuple):
    """Marks a place where a part of an archive is lost."""

    description: str
    """Completes a sentence that starts with the archive's name."""


TRUNCATED = Damage("is truncated")


class _Codec(NamedTuple):
    new_decompressor: Callable[[], Any]
    frame_start: re.Pattern[bytes]


_GZIP = _Codec(
    partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    re.compile(GZIP_MAGIC + b"\x08[\x00-\x1f]"),
)


def decompress(read: Read) -> Iterator[bytes | Damage]:
    """Yield the bytes of a plain, gzip or Zstandard file in pieces of bounded size."""
    data = _at_least(_HEADER_BYTES, b"", read)
    if len(data) < len(GZIP_MAGIC):
        yield TRUNCATED
    elif data.startswith(GZIP_MAGIC):
        yield from _frames(data, read, _GZIP)
    elif data.startswith((ZSTD_MAGIC, _DICTIONARY_MAGIC)):
        yield from _zstd_frames(data, read)
    else:
        while data:
            yield data
            data = read(_OUTPUT_BYTES)


def _zstd_frames(data: bytes, read: Read) -> Iterator[bytes | Damage]:
    dictionary = None
    if data.startswith(_DICTIONARY_MAGIC):
        end = 8 + min(int.from_bytes(data[4:8], "little"), _MAX_DICTIONARY_BYTES)
        data = _at_least(end, data, read)
        content, data = data[8:end], data[end:]
        try:
            if content.startswith(ZSTD_MAGIC):
                content = zstd.ZstdDecompressor().decompress(content, _MAX_DICTIONARY_BYTES)
            dictionary = zstd.ZstdDict(content)
            zstd.ZstdDecompressor(dictionary)  # This loads the dictionary, and so checks it.
        except (zstd.ZstdError, ValueError):
            yield Damage("has a damaged Zstandard dictionary")
            return
    codec = _Codec(partial(zstd.ZstdDecompressor, dictionary), re.compile(re.escape(ZSTD_MAGIC)))
    yield from _frames(data, read, codec)


def _frames(data: bytes, read: Read, codec: _Codec) -> Iterator[bytes | Damage]:
    while True:
        data = _at_least(_HEADER_BYTES, data, read)
        if not data:
            return
        if data[0] == 0:  # Tapes and some uploaders pad files with zeros.
            data = data.lstrip(b"\0")
        else:
            data = yield from _frame(data, read, codec)


def _frame(data: bytes, read: Read, codec: _Codec) -> Generator[bytes | Damage, None, bytes]:
    """Yield the frame that starts `data`, and return the input that was read beyond it.

    The output is held back until the checksum has passed, unless the frame is very large.
    """
    decompressor = codec.new_decompressor()
    inputs, outputs, held_bytes = [data], [], 0
    while True:
        try:
            output = decompressor.decompress(data, _OUTPUT_BYTES)
        except _DECOMPRESSION_ERRORS as error:
            yield Damage(f"is damaged ({error})")
            return _next_frame(b"".join(inputs)[1:], read, codec)
        outputs.append(output)
        if decompressor.eof:
            yield b"".join(outputs)
            return bytes(decompressor.unused_data)
        held_bytes += len(output) + len(data)
        if held_bytes > _MAX_UNCHECKED_BYTES:
            yield b"".join(outputs)
            inputs, outputs, held_bytes = [], [], 0
        data = b""
        if decompressor.needs_input:
            data = read(_INPUT_BYTES)
            if not data:
                break
            inputs.append(data)
    # A cut frame takes any frames after it for its own rest, and then its output is nonsense.
    rest = _next_frame(b"".join(inputs)[1:], read, codec)
    if not rest:
        yield b"".join(outputs)
    yield TRUNCATED
    return rest


def _next_frame(data: bytes, read: Read, codec: _Codec) -> bytes:
    """Drop the input up to the start of a frame."""
    while True:
        start = codec.frame_start.search(data)
        if start:
            return data[start.start() :]
        more = read(_INPUT_BYTES)
        if not more:
            return b""
        data = data[-len(ZSTD_MAGIC) :] + more


def _at_least(size: int, data: bytes, read: Read) -> bytes:
    """Extend the data to a size, or to the end of the file."""
    while len(data) < size:
        more = read(max(_INPUT_BYTES, size - len(data)))
        if not more:
            break
        data += more
    return data
