"""`spamicity extract` without its Kafka options, which take 0.2 s to load.

The entry point runs `extract_files` when a command line has only these options.
"""

import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from spamicity.archives import storage
from spamicity.archives.captures import LEFT_OUT, UNREADABLE
from spamicity.archives.extraction import Extraction, default_jobs, extract_hosts, should_read_here
from spamicity.archives.output import write_json_lines, writer_for
from spamicity.archives.sources import Found, find_archives
from spamicity.archives.work_folder import open_work_folder
from spamicity.archives.workers import open_cluster, open_processes
from spamicity.errors import SpamicityError, counted, listed
from spamicity.files import replacing
from spamicity.pages import FEATURE_SET, HostRecord
from spamicity_cli.console import notice, progress_display
from spamicity_cli.main import EXIT_FAILED

_MAX_NAMED_ARCHIVES = 20
_FLAWS = {
    "wrong_length": "the stated length is wrong, so it was read up to the next record",
    "missing_segment": "its later segments do not follow it, so only its start was read",
}

Deliver = Callable[[Iterable[HostRecord]], None]


@Parameter(name="*")
@dataclass(frozen=True)
class ExtractOptions:
    output: Path | None = None
    """A .csv, .jsonl or .parquet file to replace atomically. By default JSON Lines on stdout."""
    jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))] = None
    """Processes to use on this machine. All cores by default."""
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers then do the work."""
    work_dir: str | None = None
    """A folder or s3:// URL for unfinished work, which workers must share. By default TMPDIR."""
    base: str | None = None
    """The folder or URL that the relative paths in a file of paths start from. By default the
    file's own folder, or the nearest one above it that has them."""


def extract_files(archive: list[str], /, *, options: ExtractOptions | None = None) -> int:
    """Write the archives' host records to a file or to stdout."""
    options = options or ExtractOptions()
    if options.output:
        return run_extraction(archive, options, _to_file(options.output))
    to_stdout = nullcontext(partial(write_json_lines, sys.stdout.buffer))
    return run_extraction(archive, options, to_stdout)


def run_extraction(
    archive: list[str], options: ExtractOptions, destination: AbstractContextManager[Deliver]
) -> int:
    """Extract, deliver and report, and return the exit status.

    The destination is entered first, so that a bad path or broker is found before the long work.
    """
    cluster, output = options.cluster, options.output
    if cluster and options.jobs:
        raise SpamicityError("the cluster's workers set the number of processes: drop --jobs")
    found = find_archives(archive, options.base)
    jobs = options.jobs or default_jobs(found.archives)
    read_here = not cluster and should_read_here(found.archives, jobs)
    run = sorted(map(storage.absolute, archive)), output and str(output.absolute())
    with _sigterm_as_interrupt(), destination as deliver:
        with open_work_folder(options.work_dir, run, notice) as folder:
            pool = open_cluster(cluster, notice) if cluster else open_processes(jobs)
            with pool as workers, progress_display() as progress:
                result = extract_hosts(
                    found.archives, folder, workers, progress, read_here=read_here
                )
            if result.counts["hosts"]:
                deliver(result.records)
        _report(found, result)
        if not result.counts["hosts"]:
            raise SpamicityError("found no HTML page: give archives that hold HTTP responses")
    _check_most_pages_were_read(result.counts)
    return EXIT_FAILED if result.damage else 0


def _report(found: Found, result: Extraction) -> None:
    """Account for every file and every record."""
    counts = result.counts
    for sentence in result.damage[:_MAX_NAMED_ARCHIVES]:
        notice(f"{sentence}: only its whole records were used.")
    notice(f"Archives: {len(found.archives):,}.")
    if result.resumed_archives:
        notice(f"  {result.resumed_archives:,} had been read by an earlier run")
    if result.damage:
        notice(f"  {len(result.damage):,} truncated or damaged")
    if found.other_files:
        names = listed(found.other_files, 3)
        notice(f"Files left out, as they are not named like archives: {names}.")
    used = [
        counted(counts["pages"], "page"),
        counted(counts["revisits"] - counts["no_original"], "revisit"),
        f"{counts['removals']:,} redirected or gone",
    ]
    notice(f"Records used: {', '.join(used)}.")
    for heading, reasons in [
        ("Records used despite a fault", _FLAWS),
        ("Records that could not be read", UNREADABLE),
        ("Records left out", LEFT_OUT),
    ]:
        met = [reason for reason in reasons if counts[reason]]
        if met:
            notice(f"{heading}: {sum(counts[reason] for reason in met):,}.")
        for reason in met:
            notice(f"  {counts[reason]:,} {reason}: {reasons[reason]}")
    if counts["hosts_without_page"]:
        notice(f"Hosts left out, as they have no readable page: {counts['hosts_without_page']:,}.")
    notice(f"Hosts extracted: {counts['hosts']:,}. Feature set: {FEATURE_SET}.")


def _check_most_pages_were_read(counts: Counter[str]) -> None:
    lost = sum(counts[reason] for reason in UNREADABLE)
    if lost > counts["pages"]:
        raise SpamicityError(
            f"most pages could not be read ({lost:,} of {lost + counts['pages']:,}), "
            "so the records are incomplete: see the reasons above"
        )


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """Treat SIGTERM like Ctrl-C, so that unfinished files are removed."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `timeout` sends it twice.
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


@contextmanager
def _to_file(path: Path) -> Iterator[Deliver]:
    write = writer_for(path)
    with replacing(path) as file:
        yield partial(write, file)
