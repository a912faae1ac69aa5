"""The passes over a crawl: list its pages, count the words of a sample, measure the pages.

This process unpacks the chosen pages and the workers parse them, so one file uses all cores.
"""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, tee
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from spamicity.archives.archive import DamagedArchive, read_bodies, read_captures
from spamicity.archives.bodies import Body, html_of
from spamicity.archives.catalogue import Catalogue, Page, open_catalogue
from spamicity.archives.features import PAGE_FEATURES, HostRow, host_row, page_features
from spamicity.archives.markup import content_of
from spamicity.archives.word_list import WordList, most_popular
from spamicity.archives.words import words_of
from spamicity.archives.workers import Workers, open_workers
from spamicity.jobs import Progress, core_count, silent

MAX_PAGES = 400
# The word list's sample. Its bounds bound the memory of counting, and one large site's say.
SAMPLE_PAGES = 5000
SAMPLE_PAGES_A_HOST = 20
SAMPLE_WORDS_A_PAGE = 2000

_BYTES_A_BATCH = 1 << 19
_PAGES_A_BATCH = 64
_BYTES_WORTH_A_WORKER = 2 << 20

_Batch = list[tuple[Page, Body]]
_Result = TypeVar("_Result")


class Extracted(NamedTuple):
    rows: Iterator[HostRow]
    """In the order of the hosts' names, to be read while the crawl is open."""
    host_count: int
    hosts_without_pages: int


@dataclass(frozen=True)
class Crawl:
    archives: Sequence[Path]
    catalogue: Catalogue
    workers: Workers
    progress: Progress
    faults: list[str] = field(default_factory=list)
    """A line for each archive that could not be read to its end."""

    def popular_words(self) -> WordList:
        counts: Counter[str] = Counter()
        sample = self.catalogue.pages(SAMPLE_PAGES, SAMPLE_PAGES_A_HOST)
        for batch_counts in self._work_on("Counting words", _count_words, *sample):
            counts.update(batch_counts)
        return most_popular(counts)

    def extract(self, popular: WordList) -> Extracted:
        pages = self.catalogue.pages(-1, MAX_PAGES)
        for measures in self._work_on("Measuring pages", partial(_measure, popular), *pages):
            self.catalogue.add_measures(measures)
        measured, seen = self.catalogue.count_hosts()
        return Extracted(self._rows(), measured, seen - measured)

    def _rows(self) -> Iterator[HostRow]:
        for host, page_count, redirects, measures in self.catalogue.measured_hosts():
            pages = np.frombuffer(measures).reshape(-1, len(PAGE_FEATURES))
            yield host_row(host, pages, page_count, redirects)

    def _work_on(
        self, stage: str, work: Callable[[_Batch], _Result], count: int, pages: Iterable[Page]
    ) -> Iterator[_Result]:
        def batches() -> Iterator[_Batch]:
            batch, size = [], 0
            for done, (page, body) in enumerate(self._with_bodies(pages), start=1):
                batch.append((page, body))
                size += len(body.stored)
                if size >= _BYTES_A_BATCH or len(batch) == _PAGES_A_BATCH or done == count:
                    yield batch
                    self.progress(stage, done, count)
                    batch, size = [], 0

        return self.workers(work, batches())

    def _with_bodies(self, pages: Iterable[Page]) -> Iterator[tuple[Page, Body]]:
        for file, group in groupby(pages, lambda page: page.file):
            in_file, wanted = tee(group)
            bodies = read_bodies(self.archives[file], (page.record for page in wanted))
            yield from zip(in_file, bodies, strict=True)


@contextmanager
def open_crawl(
    archives: Sequence[Path], jobs: int | None = None, progress: Progress = silent
) -> Iterator[Crawl]:
    """List the archives' pages and choose those to measure. No result depends on `jobs`."""
    with tempfile.TemporaryDirectory(prefix="spamicity-") as scratch:
        path = Path(scratch, "catalogue")
        with open_catalogue(path) as catalogue, open_workers(jobs or _jobs(archives)) as workers:
            progress("Listing pages", 0, len(archives))
            faults = []
            for fault in workers(partial(_list_pages, path), enumerate(archives)):
                faults.append(fault)
                progress("Listing pages", len(faults), len(archives))
            catalogue.choose_pages(MAX_PAGES)
            yield Crawl(archives, catalogue, workers, progress, sorted(filter(None, faults)))


def _jobs(archives: Sequence[Path]) -> int:
    """All cores, unless the crawl would be done before they had started."""
    size = sum(archive.stat().st_size for archive in archives)
    return min(core_count(), 1 + size // _BYTES_WORTH_A_WORKER)


def _list_pages(catalogue_path: Path, numbered_archive: tuple[int, Path]) -> str | None:
    number, archive = numbered_archive
    with open_catalogue(catalogue_path) as catalogue:
        try:
            catalogue.add(number, read_captures(archive))
        except DamagedArchive as damage:
            return f"{archive} {damage}: only its whole pages up to there were used"
    return None


def _count_words(batch: _Batch) -> Counter[str]:
    counts: Counter[str] = Counter()
    for _, body in batch:
        text = "".join(content_of(html_of(body) or "").text)
        counts.update(words_of(text)[:SAMPLE_WORDS_A_PAGE])
    return counts


def _measure(popular: WordList, batch: _Batch) -> list[tuple[int, bytes]]:
    return [
        (page.id, np.array(page_features(html, page.host, popular), np.float64).tobytes())
        for page, body in batch
        if (html := html_of(body)) is not None
    ]
