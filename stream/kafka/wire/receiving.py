"""Receive a broker's answers without copying them.

On its way through asyncio's streams and aiokafka's decoder, a fetch would be copied four times.
"""

import asyncio
import io
from typing import Any, cast

from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.protocol.fetch import FetchRequest

_SIZE_BYTES = 4
_LONGEST_STRING = 32_767


def receive_in_place(connection: AIOKafkaConnection) -> None:
    """Take over the reading of a connection that has no request under way."""
    transport = connection._writer.transport
    if not isinstance(transport.get_protocol(), _FrameProtocol):
        transport.pause_reading()  # uvloop chooses how to read only when it starts to.
        transport.set_protocol(_FrameProtocol(connection))
        transport.resume_reading()


class _FrameProtocol(asyncio.BufferedProtocol):
    """Has the socket fill one buffer for each answer. All other events go on to aiokafka."""

    def __init__(self, connection: AIOKafkaConnection) -> None:
        self._connection, self._streams = connection, connection._protocol
        self._expect(_SIZE_BYTES, is_size=True)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._frame.getbuffer()[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        self._filled += nbytes
        if self._filled < self._size:
            return
        if self._is_size:
            self._expect(int.from_bytes(self._frame.getvalue(), signed=True), is_size=False)
        else:
            # Until this returns, the transport holds the buffer and `getvalue` would copy it.
            asyncio.get_running_loop().call_soon(self._hand_on, self._frame)
            self._expect(_SIZE_BYTES, is_size=True)

    def eof_received(self) -> bool | None:
        return cast(bool | None, self._streams.eof_received())

    def connection_lost(self, exc: Exception | None) -> None:
        self._streams.connection_lost(exc)

    def _hand_on(self, frame: io.BytesIO) -> None:
        try:
            self._connection._handle_frame(frame.getvalue())
        except Exception as error:  # As in aiokafka, this fails every request under way.
            self._connection.close(CloseReason.CONNECTION_BROKEN, error)

    def _expect(self, size: int, is_size: bool) -> None:
        # Unlike a bytearray, this turns into bytes without a copy.
        self._frame = io.BytesIO(bytes(size))
        self._size, self._is_size, self._filled = size, is_size, 0


class FetchViewsRequest(FetchRequest):  # type: ignore[misc]
    """A fetch whose answer holds its large record sets as views of what was received."""

    def prepare(self, versions: dict[int, tuple[int, int]]) -> Any:
        request = super().prepare(versions)
        request.RESPONSE_TYPE = _DecodedAsViews(request.RESPONSE_TYPE)
        return request


class _DecodedAsViews:
    def __init__(self, response_type: Any) -> None:
        self._response_type = response_type

    def decode(self, frame: io.BytesIO) -> Any:
        return self._response_type.decode(_ViewReader(frame))


class _ViewReader:
    def __init__(self, frame: io.BytesIO) -> None:
        self._frame = frame

    def read(self, size: int) -> bytes | memoryview:
        if size <= _LONGEST_STRING:
            return self._frame.read(size)
        end = self._frame.seek(size, io.SEEK_CUR)
        return memoryview(self._frame.getvalue())[end - size : end]
