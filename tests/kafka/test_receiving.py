"""A connection that receives in place must give what aiokafka's own reading gives."""

import asyncio
import random
import struct
from itertools import pairwise

import pytest
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.admin import ApiVersionResponse_v0
from aiokafka.protocol.fetch import FetchRequest, FetchResponse_v4

from stream.kafka.event_loop import run_then_abandon
from stream.kafka.wire.receiving import FetchViewsRequest, receive_in_place

VERSIONS = ApiVersionResponse_v0(0, [(1, 4, 4)]).encode()
SIZES = (0, 5, 32_767, 32_768, 700_000)
PARTS = [(n, 0, 9, 9, [], random.Random(n).randbytes(size)) for n, size in enumerate(SIZES)]
ANSWER = FetchResponse_v4(0, [("topic", PARTS)]).encode()


def framed(number, body):
    return struct.pack(">ii", len(body) + 4, number) + body


async def fetch_twice(reply, in_place):
    """Ask a server that sends `reply` in small pieces, once it has both requests, and hangs up."""

    async def serve(reader, writer):
        async def read_request():
            await reader.readexactly(int.from_bytes(await reader.readexactly(4)))

        await read_request()
        writer.write(framed(1, VERSIONS))
        await read_request()
        await read_request()
        cuts = sorted([0, 1, 3, *random.Random(0).choices(range(len(reply)), k=50), len(reply)])
        for start, end in pairwise(cuts):
            writer.write(reply[start:end])
            await asyncio.sleep(0.001)
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        connection = await create_conn(*server.sockets[0].getsockname())
        if in_place:
            receive_in_place(connection)
            receive_in_place(connection)
        request = (FetchViewsRequest if in_place else FetchRequest)(1, 1, 1, 1, [])
        answers = [connection.send(request), connection.send(request)]
        return await asyncio.gather(*answers, return_exceptions=True)


@pytest.mark.parametrize("run", [asyncio.run, run_then_abandon])
@pytest.mark.parametrize("in_place", [False, True])
def test_answers_that_come_in_pieces_are_read_whole(run, in_place):
    for answer in run(fetch_twice(framed(2, ANSWER) + framed(3, ANSWER), in_place)):
        assert answer.topics == [("topic", PARTS)]
        assert isinstance(answer.topics[0][1][-1][-1], memoryview) == in_place


@pytest.mark.parametrize("run", [asyncio.run, run_then_abandon])
@pytest.mark.parametrize(
    "second",
    [framed(3, ANSWER)[:-1], framed(3, ANSWER[:-1]), b"\xff" * 9, bytes(9), b""],
    ids=["cut short", "too short inside", "a negative size", "a size of 0", "nothing"],
)
def test_a_broken_answer_fails_its_request_and_spares_the_one_before(run, second):
    first, fault = run(fetch_twice(framed(2, ANSWER) + second, in_place=True))
    assert first.topics == [("topic", PARTS)]
    assert isinstance(fault, KafkaConnectionError)
