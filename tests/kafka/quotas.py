"""Set a quota on a real broker, which neither client library can."""

import asyncio
from contextlib import closing

from aiokafka.conn import create_conn
from aiokafka.protocol.api import RequestStruct, Response
from aiokafka.protocol.types import Array, Boolean, Float64, Int16, Int32, Schema, String

_TEXT = String("utf-8")
_ENTITY = Array(("type", _TEXT), ("name", _TEXT))


class _Answer(Response):
    API_KEY, API_VERSION = 49, 0
    _RESULTS = Array(("code", Int16), ("message", _TEXT), ("entity", _ENTITY))
    SCHEMA = Schema(("throttle_time_ms", Int32), ("results", _RESULTS))


class _AlterClientQuotas(RequestStruct):
    API_KEY, API_VERSION, RESPONSE_TYPE = 49, 0, _Answer
    _CHANGES = Array(("key", _TEXT), ("value", Float64), ("remove", Boolean))
    SCHEMA = Schema(
        ("entries", Array(("entity", _ENTITY), ("changes", _CHANGES))), ("validate_only", Boolean)
    )

    def prepare(self, _):
        return self


def limit_user(bootstrap, user, bytes_a_second):
    changes = [(f"{side}_byte_rate", bytes_a_second, False) for side in ("producer", "consumer")]

    async def send():
        host, port = bootstrap.split(":")
        with closing(await create_conn(host, int(port))) as connection:
            return await connection.send(_AlterClientQuotas([([("user", user)], changes)], False))

    [(code, message, _)] = asyncio.run(send()).results
    assert code == 0, message
