"""Record batches as a broker would send them, made by aiokafka's writer."""

import asyncio
import struct
from contextlib import closing

from aiokafka.conn import create_conn
from aiokafka.protocol.produce import ProduceRequest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from google_crc32c import value as crc32c

from stream.kafka.wire.record_batches import committed_batches
from stream.kafka.wire.records import unpack

APPEND_TIME, TRANSACTIONAL, CONTROL = 0x08, 0x10, 0x20
HEADER_BYTES = 61


def batch_of(records, base_offset=0, codec=0, flags=0, producer=-1, epoch=0):
    builder = DefaultRecordBatchBuilder(2, codec, 0, producer, 0, 0, batch_size=1 << 30)
    for offset, record in enumerate(records):
        headers = list(record.headers or ())
        builder.append(offset, record.timestamp or 0, record.key, record.value, headers)
    batch = builder.build()
    struct.pack_into(">q", batch, 0, base_offset)
    struct.pack_into(">i", batch, 12, epoch)
    batch[22] |= flags
    return sealed(batch)


def sealed(batch):
    """With its length and checksum put right."""
    batch = bytearray(batch)
    struct.pack_into(">i", batch, 8, len(batch) - 12)
    struct.pack_into(">I", batch, 17, crc32c(bytes(batch[21:])))
    return bytes(batch)


def unpacked(data, first_wanted=0, aborted=()):
    batches = committed_batches(data, 3, first_wanted, aborted)
    return unpack("topic", [batch.decompressed() for batch in batches])


def messages_of(records):
    return unpacked(batch_of(records)).messages


def produce_batch(bootstrap, topic, batch):
    """To partition 0 of a lone broker, for what no client would write."""

    async def send():
        host, port = bootstrap.split(":")
        with closing(await create_conn(host, int(port))) as connection:
            return await connection.send(ProduceRequest(None, -1, 10_000, [(topic, [(0, batch)])]))

    [(_, [(_, error_code, *_)])] = asyncio.run(send()).topics
    assert error_code == 0
