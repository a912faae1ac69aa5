"""`spamicity extract`"""

import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from spamicity.archives import storage
from spamicity.archives.extraction import default_jobs, extract_hosts, should_read_here
from spamicity.archives.output import json_of, write_json_lines, writer_for
from spamicity.archives.sources import find_archives
from spamicity.archives.work_folder import open_work_folder
from spamicity.archives.workers import open_cluster, open_processes
from spamicity.errors import SpamicityError
from spamicity.files import replacing
from spamicity.pages import HostRecord, Page, summarize
from spamicity_cli.console import notice, progress_display
from spamicity_cli.extract_counts import check_most_pages_were_read, print_counts
from spamicity_cli.kafka_options import KafkaOptions, run_with_kafka
from spamicity_cli.main import EXIT_FAILED
from stream.kafka.connection import KafkaSettings, TopicSettings, check_connection

_Deliver = Callable[[Iterable[HostRecord]], None]


def extract(
    archive: list[str],
    /,
    *,
    output: Path | None = None,
    topic: Annotated[str | None, Parameter(alias="--input-topic")] = None,
    jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))] = None,
    cluster: str | None = None,
    work_dir: str | None = None,
    base: str | None = None,
    kafka: KafkaOptions = None,
) -> int:
    """Turn web archives into one record a host: JSON Lines on stdout, a file, or Kafka.

    A stopped run resumes when you repeat its command. If an archive is damaged, or if most pages
    cannot be read, the other pages still give records, and the exit status is 1.

    Parameters
    ----------
    archive
        WARC, ARC or WACZ files, folders of them, or files of their paths (.paths or .txt). Each
        may be local, s3:// or https://. Give all of a crawl at once.
    output
        A .csv, .jsonl or .parquet file to replace atomically. By default JSON Lines on stdout.
    topic
        The topic for --bootstrap. By default SPAMICITY_INPUT_TOPIC or host-features.
    jobs
        Processes to use on this machine. All cores by default.
    cluster
        The address of a Dask scheduler, whose workers then do the work.
    work_dir
        A folder or s3:// URL for unfinished work, which all workers must share. By default TMPDIR.
    base
        The folder or URL that the relative paths in a file of paths start from. By default the
        file's own folder, or the nearest one above it that has them.
    """
    if cluster and jobs:
        raise SpamicityError("the cluster's workers set the number of processes: drop --jobs")
    found = find_archives(archive, base)
    jobs = jobs or default_jobs(found.archives)
    read_here = not cluster and should_read_here(found.archives, jobs)
    run = sorted(map(storage.absolute, archive)), output and str(output.absolute())
    with _sigterm_as_interrupt(), _destination(output, kafka, topic) as deliver:
        if not cluster:
            # Kernels are then compiled once for all processes, and before time is estimated.
            summarize(Page("http://warm-up.example/", "<p>"))
        with open_work_folder(work_dir, run, notice) as folder:
            pool = open_cluster(cluster, notice) if cluster else open_processes(jobs)
            with pool as workers, progress_display() as progress:
                result = extract_hosts(
                    found.archives, folder, workers, progress, read_here=read_here
                )
            if result.counts["hosts"]:
                deliver(result.records)
        print_counts(found, result)
        if not result.counts["hosts"]:
            raise SpamicityError("found no HTML page: give archives that hold HTTP responses")
    check_most_pages_were_read(result.counts)
    return EXIT_FAILED if result.damage else 0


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


def _destination(
    output: Path | None, kafka: KafkaSettings | None, topic: str | None
) -> AbstractContextManager[_Deliver]:
    """Choose where records go. Entering the result finds a bad path or broker before the work."""
    if kafka is None and topic is None:
        if output is None:
            return nullcontext(partial(write_json_lines, sys.stdout.buffer))
        return _to_file(output)
    if output:
        raise SpamicityError("records go to --output or to Kafka: drop one of them")
    return _to_kafka(kafka or KafkaSettings(), topic)


@contextmanager
def _to_file(path: Path) -> Iterator[_Deliver]:
    write = writer_for(path)
    with replacing(path) as file:
        yield partial(write, file)


@contextmanager
def _to_kafka(kafka: KafkaSettings, topic: str | None) -> Iterator[_Deliver]:
    # These are slow to load, and most runs write a file.
    from stream.kafka.delivery import Outgoing
    from stream.send import send_records

    name = (TopicSettings() if topic is None else TopicSettings(input_topic=topic)).input_topic

    def message(record: HostRecord) -> Outgoing:
        return record.host.encode(), json_of(record), []

    def send(records: Iterable[HostRecord]) -> None:
        sent = run_with_kafka(send_records(kafka, name, map(message, records)))
        print(f"Records sent to {name}: {sent:,}")

    run_with_kafka(check_connection(kafka))
    yield send
