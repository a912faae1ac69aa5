"""Every capture of a crawl, in a scratch SQLite file, so that memory does not grow with pages.

Each choice here goes by content, never by the order of files or records.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from spamicity.archives.archive import Capture
from spamicity.archives.urls import distance_from_root
from spamicity.errors import SpamicityError

_CAPTURES_A_WRITE = 2000
_SECONDS_TO_WAIT_FOR_OTHER_WORKERS = 600
_STEPS_BETWEEN_SIGNAL_CHECKS = 100_000

_SCHEMA = """
CREATE TABLE IF NOT EXISTS captures
    (kind, host, path, distance, lot, date, digest, target, checksum, file, record);
CREATE TABLE IF NOT EXISTS measures (page INTEGER PRIMARY KEY, features);
"""

_CHOOSE = """
-- A revisit is a capture of the page that has its digest, under whichever address.
INSERT INTO captures
SELECT 'page', host, path, distance, lot, date, NULL, NULL,
    original.checksum, original.file, original.record
FROM captures JOIN (
    SELECT digest, min(checksum) AS checksum, file, record FROM captures
    WHERE kind = 'page' AND digest IN (SELECT digest FROM captures WHERE kind = 'revisit')
    GROUP BY digest
) AS original USING (digest)
WHERE kind = 'revisit';

-- One capture an address: its latest. A page outranks what came within a day of it, as one crawl
-- can meet several answers at one address, and any redirect that only changes the scheme.
CREATE TABLE latest AS SELECT * FROM (
    SELECT kind, host, path, distance, lot, target, file, record, row_number() OVER (
        PARTITION BY host, path
        ORDER BY target IS path, date + 86400 * (kind = 'page') DESC, kind, checksum, target
    ) AS age
    FROM captures WHERE kind != 'revisit'
) WHERE age = 1;
CREATE UNIQUE INDEX addresses ON latest (host, path);

-- The page that the root redirects to stands in for the root.
WITH RECURSIVE hops (host, path, count) AS (
    SELECT host, target, 1 FROM latest WHERE path = '/' AND target IS NOT NULL
    UNION ALL
    SELECT host, target, count + 1 FROM hops JOIN latest USING (host, path) WHERE count < 10
)
UPDATE latest SET distance = 0 WHERE (host, path) IN (SELECT host, path FROM hops);

CREATE TABLE hosts (host PRIMARY KEY, pages, redirects);
INSERT INTO hosts
SELECT host, sum(kind = 'page'), sum(kind = 'redirect') FROM latest GROUP BY host;

-- The home page takes a host's first place, and the other places go by lot.
CREATE TABLE chosen AS SELECT host, lot, file, record, place FROM (
    SELECT *, row_number() OVER (PARTITION BY host ORDER BY nearness > 1, lot, path) AS place
    FROM (
        SELECT *, row_number() OVER (
            PARTITION BY host ORDER BY distance, length(path), path
        ) AS nearness
        FROM latest WHERE kind = 'page'
    )
) WHERE place <= {max_pages:d};
"""


class Page(NamedTuple):
    id: int
    host: str
    file: int
    record: int


class MeasuredHost(NamedTuple):
    host: str
    page_count: int
    redirects: int
    measures: bytes
    """Of all its measured pages, the home page first."""


class Catalogue:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, file: int, captures: Iterable[tuple[int, Capture]]) -> None:
        """Several processes may add at once. If `captures` raises, those before it are kept."""
        rows = []
        try:
            for record, capture in captures:
                rows.append((*_columns(capture), file, record))
                if len(rows) == _CAPTURES_A_WRITE:
                    self._insert(rows)
                    rows = []
        finally:
            self._insert(rows)

    def choose_pages(self, max_pages: int) -> None:
        """Call once, after all captures are added."""
        self._database.executescript(_CHOOSE.format(max_pages=max_pages))

    def pages(self, limit: int, max_place: int) -> tuple[int, Iterator[Page]]:
        """How many chosen pages, and each in the order of the archives.

        A limit keeps each host's first page, then each host's second, and so on. -1 is none.
        """
        pages = "SELECT rowid AS id, host, file, record FROM chosen WHERE place <= ? "
        pages += "ORDER BY place, lot, host LIMIT ?"
        values = max_place, limit
        (count,) = self._database.execute(f"SELECT count(*) FROM ({pages})", values).fetchone()
        rows = self._database.execute(f"SELECT * FROM ({pages}) ORDER BY file, record", values)
        return count, map(Page._make, rows)

    def add_measures(self, measures: Iterable[tuple[int, bytes]]) -> None:
        """By page id."""
        self._database.executemany("REPLACE INTO measures VALUES (?, ?)", measures)

    def count_hosts(self) -> tuple[int, int]:
        """Those with a measured page, and all that were seen."""
        measured, seen = self._database.execute(
            "SELECT count(DISTINCT host), (SELECT count(*) FROM hosts) "
            "FROM measures JOIN chosen ON chosen.rowid = page"
        ).fetchone()
        return measured, seen

    def measured_hosts(self) -> Iterator[MeasuredHost]:
        """In the order of their names."""
        rows = self._database.execute(
            "SELECT host, pages, redirects, features FROM measures "
            "JOIN chosen ON chosen.rowid = page JOIN hosts USING (host) ORDER BY host, place"
        )
        for (host, page_count, redirects), pages in groupby(rows, lambda row: row[:3]):
            yield MeasuredHost(host, page_count, redirects, b"".join(row[3] for row in pages))

    def _insert(self, rows: list[tuple[object, ...]]) -> None:
        with self._database:
            self._database.executemany("INSERT INTO captures VALUES (?,?,?,?,?,?,?,?,?,?,?)", rows)


@contextmanager
def open_catalogue(path: Path) -> Iterator[Catalogue]:
    try:
        with closing(sqlite3.connect(path, _SECONDS_TO_WAIT_FOR_OTHER_WORKERS)) as database:
            # Python sees Ctrl-C only while it runs, and one statement can take minutes.
            database.set_progress_handler(lambda: None, _STEPS_BETWEEN_SIGNAL_CHECKS)
            database.executescript(f"PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; {_SCHEMA}")
            yield Catalogue(database)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_INTERRUPT:
            raise KeyboardInterrupt from None
        raise SpamicityError(
            f"cannot keep the list of pages in {path.parent} ({error}): "
            "set TMPDIR to a local folder with more room"
        ) from None


def _columns(capture: Capture) -> tuple[object, ...]:
    kind, (host, path), date, digest, body, target = capture
    lot = zlib.crc32(f"{host}{path}".encode())
    target_path = target.path if target and target.host == host else None
    checksum = body and zlib.crc32(body.stored, zlib.crc32(repr(body[1:]).encode()))
    return kind, host, path, distance_from_root(path), lot, date, digest, target_path, checksum
