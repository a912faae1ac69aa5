"""Keep each host's latest verdict in SQLite, with the offsets that it was read up to.

Batches pass in and out as one JSON text. sqlite3 gives up the GIL at every row, so a row at a time
would make the thread that writes and the thread that answers wait on each other.
"""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self

import msgspec
from filelock import FileLock, Timeout

from spamicity.errors import SpamicityError
from spamicity.verdicts import Verdict
from stream.verdicts.format import Entry
from stream.verdicts.latest import Latest, LatestLabel

_FILE_NAME = "verdicts.sqlite"
_WRITER_CACHE_KIB = 32 * 1024
_MAPPED_BYTES = 256 << 20
_FEWEST_HOSTS_TO_MAP = 100
_SCHEMA = """
    -- `name` is the host written backwards, so that the hosts of a domain are adjacent.
    CREATE TABLE IF NOT EXISTS hosts (name TEXT PRIMARY KEY, spam_at INTEGER, stored TEXT)
        WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS spam ON hosts (spam_at) WHERE spam_at IS NOT NULL;
    CREATE INDEX IF NOT EXISTS with_port ON hosts (name) WHERE instr(name, ':');
    -- The spam hosts of a topic that was deleted.
    CREATE TABLE IF NOT EXISTS lost (name TEXT PRIMARY KEY, spam_at INTEGER) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS progress (id INTEGER PRIMARY KEY, json BLOB);
"""
_SELECT = """
    SELECT group_concat(key), group_concat(stored)
    FROM json_each(?) CROSS JOIN hosts ON name = value
"""
_INSERT = """
    INSERT OR REPLACE INTO hosts
    SELECT key, json_extract(value, '$[0]'), json_extract(value, '$[1]')
    FROM json_each(?) ORDER BY key
"""


class StoreInUse(SpamicityError):
    """Another process has the store open."""


class Stored(LatestLabel, frozen=True, gc=False, array_like=True):
    """A host's latest label with its whole verdict, which is None after a tombstone."""

    verdict: Verdict | None

    @classmethod
    def of(cls, entry: Entry) -> Self:
        label = entry.verdict.label if entry.verdict else None
        return cls(entry.observed_at, entry.partition, label, entry.recorded_at, entry.verdict)


class Progress(msgspec.Struct, frozen=True):
    """How much of the topic the store holds. It is saved in one transaction with the hosts."""

    topic_id: str | None = None
    offsets: dict[int, int] = {}
    """The next offset to read in each partition."""
    is_complete: bool = False
    """Whether the topic has ever been read to its end."""
    current_at: float = 0
    """The Unix time at which the topic's end was last reached, or else the first read began."""
    records: int = 0
    verdicts: int = 0
    unreadable: int = 0
    empty_offsets: int = 0
    """The offsets that held no record, as counted when the end was last reached."""
    hosts: int = 0
    """The hosts that have a verdict."""


_decode_stored = msgspec.json.Decoder(Stored).decode
_decode_found = msgspec.json.Decoder(tuple[list[int], list[Stored]]).decode


class Store:
    """A folder that one process has open. Any thread may read it, and one thread writes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._path = folder / _FILE_NAME
        self._lock = FileLock(folder / "lock", thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
            self._writer = self._open_writer()
            self.progress = _saved_progress(self._writer)
        except Timeout:
            raise StoreInUse(f"another lookup is using {folder}: give another --store") from None
        except (OSError, sqlite3.Error) as error:
            self._lock.release()
            raise SpamicityError(
                f"cannot open the store {folder} ({error}): give a writable folder as --store, "
                "or delete a damaged one"
            ) from None
        self._reader = self._connect()
        # Mapping halves the time of a batch. Each write undoes it, which one host cannot repay.
        self._batch_reader = self._connect()
        self._batch_reader.execute(f"PRAGMA mmap_size = {_MAPPED_BYTES}")
        self._reading = threading.Lock()

    def close(self) -> None:
        for connection in (self._reader, self._batch_reader, self._writer):
            connection.close()
        self._lock.release()

    def get(self, hosts: Sequence[str]) -> list[Stored | None]:
        """Return what is stored for each canonical host, in order."""
        with self._reading:
            is_batch = len(hosts) >= _FEWEST_HOSTS_TO_MAP
            return _select(self._batch_reader if is_batch else self._reader, hosts)

    def spam_hosts(self) -> Iterator[tuple[str, LatestLabel]]:
        """Yield the hosts whose latest verdict is spam, however old."""
        return self._spam("SELECT name, spam_at FROM hosts WHERE spam_at IS NOT NULL")

    def count_spam_since(self, oldest: int) -> int:
        query = "SELECT count(*) FROM hosts WHERE spam_at >= ?"
        with closing(self._connect()) as connection:
            return int(connection.execute(query, [oldest]).fetchone()[0])

    def count_spam_outside(self, times: range) -> int:
        query = """
            SELECT (SELECT count(*) FROM hosts WHERE spam_at < ?)
                 + (SELECT count(*) FROM hosts WHERE spam_at >= ?)
        """
        with closing(self._connect()) as connection:
            return int(connection.execute(query, [times.start, times.stop]).fetchone()[0])

    def lost_hosts(self) -> Iterator[tuple[str, LatestLabel]]:
        """Yield the spam hosts of a deleted topic that its successor says nothing of."""
        return self._spam("SELECT * FROM lost WHERE name NOT IN (SELECT name FROM hosts)")

    def hosts_under(
        self, domains: Sequence[str], only_spam: bool = False
    ) -> Iterator[tuple[str, LatestLabel]]:
        """Yield every host at or under these domains, and some others."""
        query = "SELECT name, stored FROM hosts"
        wanted = "AND +spam_at IS NOT NULL" if only_spam else ""  # The plus keeps its index out.
        with closing(self._connect()) as connection:
            for domain in domains:
                bounds = domain[::-1], domain[::-1] + "/"  # The slash follows the dot in ASCII.
                rows = connection.execute(f"{query} WHERE name BETWEEN ? AND ? {wanted}", bounds)
                yield from ((name[::-1], _decode_stored(stored)) for name, stored in rows)
            if domains:
                query += f" INDEXED BY with_port WHERE instr(name, ':') {wanted}"
                rows = connection.execute(query)
                yield from ((name[::-1], _decode_stored(stored)) for name, stored in rows)

    def add(self, entries: Sequence[Entry], partition_count: int, progress: Progress) -> None:
        """Keep the entries that are their hosts' latest, and save the progress with them."""
        hosts = list({entry.host for entry in entries})
        found = zip(hosts, _select(self._writer, hosts), strict=True)
        before = {host: stored for host, stored in found if stored}
        latest = Latest(partition_count)
        latest.standings.update(before)
        newest = {entry.host: Stored.of(entry) for entry in entries if latest.add(entry)}

        rows, host_count = {}, progress.hosts
        for host, stored in newest.items():
            rows[host[::-1]] = stored.recorded_at if stored.label == "spam" else None, stored
            had_verdict = host in before and before[host].verdict is not None
            host_count += (stored.verdict is not None) - had_verdict
        progress = msgspec.structs.replace(progress, hosts=host_count)
        with self._writer:
            self._writer.execute(_INSERT, [msgspec.json.encode(rows).decode()])
            self._save(progress)
        self.progress = progress

    def clear(self, progress: Progress, remember_spam: bool) -> None:
        """Forget every host, so that the topic can be read again from its start."""
        self.progress = msgspec.structs.replace(self.progress, is_complete=False)
        with self._writer:
            self._writer.execute("DELETE FROM lost WHERE name IN (SELECT name FROM hosts)")
            if remember_spam:
                self._writer.execute(
                    "INSERT INTO lost SELECT name, spam_at FROM hosts WHERE spam_at IS NOT NULL"
                )
            self._writer.execute("DELETE FROM hosts")
            self._save(progress)
        self.progress = progress

    def _spam(self, query: str) -> Iterator[tuple[str, LatestLabel]]:
        with closing(self._connect()) as connection:
            for name, spam_at in connection.execute(query):
                yield name[::-1], LatestLabel(spam_at, 0, "spam", spam_at)

    def _save(self, progress: Progress) -> None:
        self._writer.execute("REPLACE INTO progress VALUES (0, ?)", [msgspec.json.encode(progress)])

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._path, check_same_thread=False)

    def _open_writer(self) -> sqlite3.Connection:
        writer = self._connect()
        # A power cut may undo the last transactions, which are then read from the topic again.
        writer.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = NORMAL;
            PRAGMA secure_delete = OFF;
            PRAGMA temp_store = MEMORY;  -- The store may be the only place that can be written.
            PRAGMA cache_size = -{_WRITER_CACHE_KIB};
            {_SCHEMA}
        """)
        return writer


def peek(folder: Path, host: str) -> tuple[Progress, Stored | None]:
    """Read one host from a store that another process may have open. A missing store is empty."""
    address = f"{(folder / _FILE_NAME).resolve().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(address, uri=True)) as connection:
            connection.execute("BEGIN")
            return _saved_progress(connection), _select(connection, [host])[0]
    except sqlite3.Error:
        return Progress(), None


def _saved_progress(connection: sqlite3.Connection) -> Progress:
    saved = connection.execute("SELECT json FROM progress").fetchone()
    return msgspec.json.decode(saved[0], type=Progress) if saved else Progress()


def _select(connection: sqlite3.Connection, hosts: Sequence[str]) -> list[Stored | None]:
    names = msgspec.json.encode([host[::-1] for host in hosts]).decode()
    [(positions, stored)] = connection.execute(_SELECT, [names])
    found: list[Stored | None] = [None] * len(hosts)
    if positions:
        for position, each in zip(*_decode_found(f"[[{positions}],[{stored}]]"), strict=True):
            found[position] = each
    return found
