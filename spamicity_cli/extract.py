"""`spamicity extract`"""

import shlex
import signal
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from spamicity.archives.archive import find_archives
from spamicity.archives.extraction import Crawl, open_crawl
from spamicity.archives.features import NAMES, HostRow, feature_set
from spamicity.archives.output import write_json_lines, writer_for
from spamicity.archives.word_list import WordList, read_word_list, save_word_list
from spamicity.errors import SpamicityError
from spamicity.files import replacing
from spamicity_cli.console import notice, progress_display
from spamicity_cli.kafka_options import KafkaOptions, run_with_kafka
from spamicity_cli.main import EXIT_FAILED
from stream.kafka.connection import KafkaSettings, TopicSettings, check_connection

_NO_PAGES = "found no HTML page with text: give archives that hold HTTP responses"

_Deliver = Callable[[Iterable[HostRow], str], None]


def extract(
    warc: list[Path],
    /,
    *,
    output: Path | None = None,
    words: Path | None = None,
    topic: Annotated[str | None, Parameter(alias="--input-topic")] = None,
    jobs: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=1024))] = None,
    kafka: KafkaOptions = None,
) -> int:
    """Turn WARC files into one feature record a host: JSON Lines on stdout, a file, or Kafka.

    A truncated archive gives its whole pages, is named, and makes the exit status 1.

    Parameters
    ----------
    warc
        WARC files, plain or gzip, or folders of them. Give all of a crawl at once.
    output
        A .csv, .jsonl or .parquet file to replace atomically. By default JSON Lines on stdout.
    words
        Popular words, one a line, the most popular first. For an existing model, give the list
        that it was trained with. By default one is built from this crawl and saved.
    topic
        The topic for --bootstrap. By default SPAMICITY_INPUT_TOPIC or host-features.
    jobs
        Processes to use. All cores by default.
    """
    archives = find_archives(warc)
    popular = read_word_list(words) if words else None
    destination = _destination(output, kafka, topic, has_words=popular is not None)
    with _sigterm_as_interrupt(), destination as deliver, ExitStack() as open_until_delivered:
        with progress_display() as progress:
            crawl = open_until_delivered.enter_context(open_crawl(archives, jobs, progress))
            for fault in crawl.faults:
                notice(fault)
            popular = popular or _new_word_list(crawl, output.parent if output else Path())
            rows, host_count, hosts_without_pages = crawl.extract(popular)
        if not host_count:
            raise SpamicityError(_NO_PAGES)
        deliver(rows, feature_set(popular))
    notice(f"Hosts extracted: {host_count:,}. Feature set: {feature_set(popular)}.")
    if hosts_without_pages:
        notice(f"Hosts left out, as they have no readable page: {hosts_without_pages:,}.")
    return EXIT_FAILED if crawl.faults else 0


@contextmanager
def _sigterm_as_interrupt() -> Iterator[None]:
    """So that the scratch files, which can take gigabytes, are removed."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # `timeout` sends it twice.
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _new_word_list(crawl: Crawl, folder: Path) -> WordList:
    popular = crawl.popular_words()
    if not popular.words:
        raise SpamicityError(_NO_PAGES)
    saved = shlex.quote(str(save_word_list(popular, folder)))
    notice(f"Keep the word list: later crawls for the same model need --words {saved}")
    return popular


def _destination(
    output: Path | None, kafka: KafkaSettings | None, topic: str | None, *, has_words: bool
) -> AbstractContextManager[_Deliver]:
    """Entering it finds a bad path or broker, before the long work."""
    if kafka is None and topic is None:
        return (
            _to_file(output)
            if output
            else nullcontext(partial(write_json_lines, sys.stdout.buffer))
        )
    if output:
        raise SpamicityError("records go to --output or to Kafka: drop one of them")
    if not has_words:
        raise SpamicityError(
            "a model refuses records made with another word list: "
            "give --words the words-*.txt file that was saved with its training table"
        )
    return _to_kafka(kafka or KafkaSettings(), topic)


@contextmanager
def _to_file(path: Path) -> Iterator[_Deliver]:
    write = writer_for(path)
    with replacing(path) as file:
        yield partial(write, file)


@contextmanager
def _to_kafka(kafka: KafkaSettings, topic: str | None) -> Iterator[_Deliver]:
    # Imported here, as they are slow to load and most runs write a file.
    from stream.send import json_encoding, send_records

    name = (TopicSettings() if topic is None else TopicSettings(input_topic=topic)).input_topic

    def send(rows: Iterable[HostRow], identity: str) -> None:
        encode = json_encoding(NAMES, identity)
        messages = (encode(host, features, None) for host, features in rows)
        print(f"Records sent to {name}: {run_with_kafka(send_records(kafka, name, messages)):,}")

    run_with_kafka(check_connection(kafka))
    yield send
