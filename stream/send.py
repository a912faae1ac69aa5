"""Put a table's rows on the input topic as host records, or pages on the pages topic."""

import codecs
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

import fsspec

from spamicity.errors import SpamicityError
from spamicity.limits import MAX_RECORD_BYTES
from spamicity.records.json_encoder import feature_objects
from spamicity.records.json_record import checked_host, record_around
from spamicity.records.packed import PackedEncoder
from spamicity.registry import Registry
from spamicity.tables.batches import BadRow, Batch, Notice, map_ahead
from spamicity.tables.formats import Chunk, as_batch, read_chunks
from spamicity.tables.json_lines import RecordLines
from spamicity.tables.parts import Paths, files_in, partition_of, tables_in
from spamicity.tables.roles import Request
from spamicity.tables.rows import RowReader, Rows
from spamicity.verdicts import RecordId, Unscorable
from stream.forwarding import hosts_if_finished
from stream.kafka.connection import KafkaSettings, check_connection
from stream.kafka.delivery import Outgoing, warm_delivery
from stream.kafka.topics import INPUT_TOPIC_CONFIG, TopicConfig, ensure_topics
from stream.kafka.writing import open_writer

_BYTES_A_CHUNK = 4 << 20
_MESSAGES_A_CHUNK = 16_384

Encode = Callable[[int, str, RecordId, Mapping[str, str]], Outgoing]
"""Makes the message of one row, from its place, its canonical host, its id and its texts."""
Encoding = Callable[[Rows], Encode]
"""Makes the encoder for some rows."""


def json_encoding(rows: Rows) -> Encode:
    """Make an encoder of JSON records, which name their own text fields."""
    features = feature_objects(rows.names, rows.features)

    def encode(row: int, host: str, id: RecordId, texts: Mapping[str, str]) -> Outgoing:
        return host.encode(), record_around(features[row], host, id, rows.feature_set, texts), []

    return encode


def packed_encoding(registry: Registry) -> Encoding:
    """Make encoders of packed records, and store each one's layout in the registry."""

    @cache
    def encoder_for(
        names: tuple[str, ...], feature_set: str | None, text_names: tuple[str, ...]
    ) -> PackedEncoder:
        encoder = PackedEncoder(names, feature_set, text_names)
        registry.save_layout(encoder.layout)  # Before any record can name it.
        return encoder

    def encoding(rows: Rows) -> Encode:
        encoder = encoder_for(rows.names, rows.feature_set, tuple(rows.texts))

        def encode(row: int, host: str, id: RecordId, texts: Mapping[str, str]) -> Outgoing:
            key, value, headers = encoder.encode(host, rows.features[row], id, texts)
            return key, value, [*headers]

        return encode

    return encoding


def table_records(
    paths: Paths,
    request: Request,
    encoding: Encoding,
    report: Callable[[Path, BadRow], None],
    notice: Notice,
) -> Iterator[Outgoing]:
    """Yield a message for each row, and report in order those that cannot be sent."""

    def prepare(item: tuple[Path, Chunk]) -> tuple[Path, Batch | list[Outgoing]]:
        path, chunk = item
        may_forward = encoding is json_encoding and not (request.host_column or partition_of(path))
        if may_forward and isinstance(chunk, RecordLines):
            hosts = hosts_if_finished(chunk.records)
            if hosts:
                pairs = zip(hosts, chunk.records, strict=True)
                return path, [(host.encode(), record, []) for host, record in pairs]
        return path, as_batch(path, chunk)

    reader = RowReader(request)
    for path, prepared in map_ahead(prepare, read_chunks(files_in(paths), request, notice)):
        if isinstance(prepared, list):
            yield from prepared
        else:
            for rows in reader.rows(path, prepared):
                yield from _encoded(rows, encoding, report)
    for message in reader.notices(" + ".join(tables_in(paths))):
        notice(message)


def page_messages(paths: Iterable[Path]) -> Iterator[Outgoing]:
    """Give each line of JSON Lines files as it is. `ingest` reports those that are no pages."""
    for path in paths:
        with fsspec.open(str(path), compression="infer") as file:
            for number, line in enumerate(file):
                page = line.removeprefix(codecs.BOM_UTF8).strip()
                if page:  # The key only spreads the pages over the partitions.
                    yield b"%d" % number, page, []


async def send_records(
    kafka: KafkaSettings,
    topic: str,
    messages: Iterable[Outgoing],
    config: TopicConfig = INPUT_TOPIC_CONFIG,
) -> int:
    """Stream messages to their keys' partitions, and count them once they are acknowledged.

    A missing topic is created, but only when there is something to put in it.
    """
    kafka = await check_connection(kafka)
    chunks = _chunks(messages)
    chunk = next(chunks, None)
    if not chunk:
        return 0
    await ensure_topics(kafka, {topic: config})
    warm_delivery()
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


def _encoded(
    rows: Rows, encoding: Encoding, report: Callable[[Path, BadRow], None]
) -> Iterator[Outgoing]:
    if rows.lines and not rows.has_names:
        raise SpamicityError(
            f"{rows.path}: no column is named host: name the hosts' column with --host-column"
        )
    bad = list(rows.bad)
    if not rows.names:
        bad += [BadRow(line, "no column holds a numeric feature") for line in rows.lines]
    elif rows.lines:
        encode = encoding(rows)
        ids = rows.ids or [None] * len(rows.lines)
        for row, host in enumerate(rows.hosts):
            texts = {name: cells[row].decode() for name, cells in rows.texts.items() if cells[row]}
            try:
                yield _checked_size(encode(row, checked_host(host), ids[row], texts))
            except Unscorable as error:
                bad.append(BadRow(rows.lines[row], error.reject.detail))
    for bad_row in sorted(bad):
        report(rows.path, bad_row)


def _checked_size(message: Outgoing) -> Outgoing:
    """Refuse one large record here, as the broker's refusal would stop all the others."""
    if len(message[1] or b"") > MAX_RECORD_BYTES:
        raise Unscorable("too_large", f"the record is over the limit of {MAX_RECORD_BYTES:,} bytes")
    return message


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
