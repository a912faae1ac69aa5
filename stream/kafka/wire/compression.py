"""Decompress a record batch in bounded memory."""

from collections.abc import Callable, Iterator
from typing import Any

import cramjam
import numpy as np

MAX_EXPANDED_BYTES = 32 << 20

_USUAL_BYTES = 2 << 20
_XERIAL_MAGIC, _XERIAL_HEADER_BYTES = b"\x82SNAPPY\0", 16
_BUFFER_IS_FULL = "failed to write whole buffer"


def decompress(codec: int, payload: bytes | memoryview) -> bytes | None:
    """Return the expanded bytes, or None if they pass the limit. Bad data raises ValueError."""
    if codec not in _DECODERS:
        raise ValueError(f"codec {codec} is unknown")
    for room in (_USUAL_BYTES, MAX_EXPANDED_BYTES):
        buffer = np.empty(room, np.uint8).data  # Its pages cost nothing until they are written.
        try:
            size = _DECODERS[codec](payload, buffer)
        except (cramjam.DecompressionError, BufferError) as error:
            if _BUFFER_IS_FULL not in str(error):
                raise ValueError(error) from None
        else:
            return bytes(buffer[:size])
    return None


def _snappy_into(payload: bytes | memoryview, buffer: memoryview) -> int:
    size = 0
    for block in _snappy_blocks(memoryview(payload)):
        if size + cramjam.snappy.decompress_raw_len(block) > len(buffer):
            raise BufferError(_BUFFER_IS_FULL)
        size += cramjam.snappy.decompress_raw_into(block, buffer[size:])
    return size


def _snappy_blocks(payload: memoryview) -> Iterator[memoryview]:
    """Split the framing of Java's Xerial library. librdkafka writes one bare block instead."""
    if payload[: len(_XERIAL_MAGIC)] != _XERIAL_MAGIC:
        yield payload
        return
    rest = payload[_XERIAL_HEADER_BYTES:]
    while rest:
        end = 4 + int.from_bytes(rest[:4])
        yield rest[4:end]
        rest = rest[end:]


_DECODERS: dict[int, Callable[[Any, Any], int]] = {
    1: cramjam.gzip.decompress_into,
    2: _snappy_into,
    3: cramjam.lz4.decompress_into,
    4: cramjam.zstd.decompress_into,
}
