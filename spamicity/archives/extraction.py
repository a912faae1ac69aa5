"""Run the steps over a crawl: summarize each archive, resolve revisits, and make the records.

The result is the same for any number of workers, and whether or not the run was resumed.
"""

import heapq
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

from spamicity.archives import steps, storage
from spamicity.archives.parts import BUCKETS, Part, read_parts
from spamicity.archives.work_folder import WorkFolder
from spamicity.archives.workers import Workers
from spamicity.jobs import Progress, core_count, silent
from spamicity.pages import HostRecord

BYTES_A_PARTITION = 32 << 20
MAX_UNMERGED_PARTS = 512
PARTS_A_MERGE = 32

_BYTES_WORTH_A_PROCESS = 16 << 20
_PROCESSES_ONE_READER_FEEDS = 4
_READING = "Reading archives"

_Job = TypeVar("_Job")


class Extraction(NamedTuple):
    records: Iterator[HostRecord]
    """The records in the order of their hosts. Read them while the work folder is open."""
    counts: Counter[str]
    """The archives' records by outcome, and also `hosts` and `hosts_without_page`."""
    damage: list[str]
    """A sentence for each damaged archive."""
    resumed_archives: int


def extract_hosts(
    archives: Sequence[str],
    folder: WorkFolder,
    workers: Workers,
    progress: Progress = silent,
    *,
    read_here: bool = False,
) -> Extraction:
    """Turn archives into host records.

    Each worker reads whole archives. With `read_here`, this process reads them all, and passes
    their records to the workers.
    """

    def run(stage: str, step: Callable[[_Job], Part], jobs: Sequence[_Job]) -> list[Part]:
        parts: list[Part] = []
        progress(stage, 0, len(jobs))
        for part in workers(step, jobs):
            parts.append(part)
            progress(stage, len(parts), len(jobs))
        return sorted(parts, key=lambda part: part.location)

    def merged(parts: list[Part], most: int) -> list[Part]:
        if len(parts) <= most:
            return parts
        groups = [parts[at : at + PARTS_A_MERGE] for at in range(0, len(parts), PARTS_A_MERGE)]
        return run("Merging", partial(steps.merge_parts, folder), groups)

    if read_here:
        summaries = _read_here(archives, folder, workers, progress)
    else:
        summaries = run(_READING, partial(steps.summarize_archive, folder), archives)
    parts = merged(summaries, MAX_UNMERGED_PARTS)
    if _counts(summaries)["revisits"]:
        indexes = run("Indexing pages", partial(steps.index_originals, folder), parts)
        resolve = partial(steps.resolve_revisits, folder, indexes)
        parts = parts + run("Resolving revisits", resolve, _partitions(indexes))
    records = run("Making records", partial(steps.make_records, folder, parts), _partitions(parts))
    rows = heapq.merge(*(read_parts([part]) for part in merged(records, PARTS_A_MERGE)))
    return Extraction(
        map(steps.record_in, rows),
        _counts(summaries + records),
        sorted(part.report.damage for part in summaries if part.report.damage),
        sum(part.is_reused for part in summaries),
    )


def default_jobs(archives: Sequence[str]) -> int:
    """Choose all cores, unless the crawl would be done before their processes had started."""
    if not all(map(_is_local_file, archives)):
        return core_count()
    size = sum(Path(archive).stat().st_size for archive in archives)
    return min(core_count(), 1 + size // _BYTES_WORTH_A_PROCESS)


def should_read_here(archives: Sequence[str], jobs: int) -> bool:
    """Tell whether there are too few archives to give each process its own, or one is a pipe."""
    if len(archives) < min(jobs, _PROCESSES_ONE_READER_FEEDS) or jobs == 1:
        return True
    return not all(storage.is_remote(archive) or _is_local_file(archive) for archive in archives)


def _is_local_file(archive: str) -> bool:
    return not storage.is_remote(archive) and Path(archive).is_file()


def _read_here(
    archives: Sequence[str], folder: WorkFolder, workers: Workers, progress: Progress
) -> list[Part]:
    # An archive of unknown size counts as one byte, so it shows progress only when it ends.
    sizes = [Path(each).stat().st_size if _is_local_file(each) else 1 for each in archives]
    total = sum(sizes) or 1
    done = end = 0

    def advance(size: int) -> None:
        nonlocal done
        before, done = done, min(done + size, end)
        if 100 * done // total > 100 * before // total:  # Each report is costly to show.
            progress(_READING, done, total)

    parts = []
    for archive, size in zip(archives, sizes, strict=True):
        end += size
        parts.append(steps.summarize_archive(folder, archive, workers, advance))
        advance(size)
    return sorted(parts, key=lambda part: part.location)


def _partitions(parts: Sequence[Part]) -> list[range]:
    """Divide the buckets into ranges, with more ranges for more rows."""
    count = min(BUCKETS, math.ceil((1 + sum(part.row_bytes for part in parts)) / BYTES_A_PARTITION))
    bounds = [BUCKETS * number // count for number in range(count + 1)]
    return [range(start, stop) for start, stop in pairwise(bounds)]


def _counts(parts: Sequence[Part]) -> Counter[str]:
    return sum((part.report.counts for part in parts), Counter())
