"""Encode a table's rows as host records, and put them on the input topic."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache

import orjson

from spamicity.errors import SpamicityError
from spamicity.kernels import Float32s
from spamicity.records.json_record import checked_host, checked_id, encode_record
from spamicity.records.packed import PackedEncoder
from spamicity.registry import Registry
from spamicity.tables import BadRow, Rows
from spamicity.verdicts import RecordId, Unscorable
from stream.kafka.connection import KafkaSettings, check_connection
from stream.kafka.delivery import Outgoing
from stream.kafka.partitioning import partitions_of
from stream.kafka.topics import INPUT_TOPIC_CONFIG, ensure_topics
from stream.kafka.writing import open_writer

_BYTES_A_CHUNK = 4 << 20
_MESSAGES_A_CHUNK = 16_384


Encode = Callable[[str, Float32s, RecordId], Outgoing]
Encoding = Callable[[tuple[str, ...], str | None], Encode]
"""From column names and a feature set to the encoder of such rows."""


def json_encoding(names: tuple[str, ...], feature_set: str | None) -> Encode:
    """The bytes of `encode_record` in half its time, as the names are written only once."""
    features = b",".join(orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in names)
    template = b"%b" + features + b"}}"

    def encode(host: str, row: Float32s, id: RecordId) -> Outgoing:
        opening = encode_record(host, (), (), id, feature_set).removesuffix(b"}}")
        values = orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
        return host.encode(), template % (opening, *values), []

    return encode


def packed_encoding(registry: Registry) -> Encoding:
    @cache
    def encoder_for(names: tuple[str, ...], feature_set: str | None) -> Encode:
        encoder = PackedEncoder(names, feature_set)
        registry.save_layout(encoder.layout)  # Before any record can name it.

        def encode(host: str, row: Float32s, id: RecordId) -> Outgoing:
            key, value, headers = encoder.encode(host, row, id)
            return key, value, [*headers]

        return encode

    return encoder_for


def table_records(
    chunks: Iterable[Rows], encoding: Encoding, report: Callable[[BadRow], None]
) -> Iterator[Outgoing]:
    """Rows that cannot be sent are reported, in the order of their lines."""
    for rows in chunks:
        bad = list(rows.bad)
        if not rows.names:
            bad += [BadRow(line, "no column holds a numeric feature") for line in rows.lines]
        elif rows.lines:
            encode = encoding(rows.names, rows.feature_set)
            ids = rows.ids or [None] * len(rows.lines)
            for line, host, row, id in zip(rows.lines, rows.hosts, rows.features, ids, strict=True):
                try:
                    yield encode(checked_host(host), row, checked_id(id))
                except Unscorable as error:
                    bad.append(BadRow(line, error.reject.detail))
        for bad_row in sorted(bad):
            report(bad_row)


async def send_records(kafka: KafkaSettings, topic: str, messages: Iterable[Outgoing]) -> int:
    """Stream messages to their keys' partitions, and count them once they are acknowledged.

    A missing topic is created, but only when there is something to put in it.
    """
    kafka = await check_connection(kafka)
    chunks = _chunks(messages)
    if not (chunk := next(chunks, None)):
        return 0
    await ensure_topics(kafka, {topic: INPUT_TOPIC_CONFIG})
    partitions_of([b""], 1)  # Compiling it must not count against the broker's deadline.
    sent = 0
    async with open_writer(kafka, topic) as writer:
        try:
            while chunk:
                await writer.write_keyed(chunk)
                sent += len(chunk)
                chunk = next(chunks, None)
        except SpamicityError as error:
            raise SpamicityError(f"{error} (records acknowledged before this: {sent:,})") from None
    return sent


def _chunks(messages: Iterable[Outgoing]) -> Iterator[list[Outgoing]]:
    chunk: list[Outgoing] = []
    size = 0
    for message in messages:
        chunk.append(message)
        size += len(message[1] or b"")
        if size >= _BYTES_A_CHUNK or len(chunk) >= _MESSAGES_A_CHUNK:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
