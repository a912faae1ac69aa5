"""Small synthetic tables, and reviews of them in this process or as a running command."""

import csv
import io
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

from spamicity.tables import Request
from trainer.data.labels import Labelling
from trainer.data.synthetic import synthetic_hosts
from trainer.review.crawl import TableFile
from trainer.review.session import Session

HOSTILE = (
    "<script>document.title='ran'</script><img src=/fetched onerror=alert(1)>"
    "</h2><a href=/fetched>{{ 7*7 }}</a>\u202e\x1b[2J"
)


def hosts(count=600, seed=0, terms=True, **changes):
    return replace(synthetic_hosts(count, seed, terms=terms), **changes)


def truth(table):
    words = ("spam" if is_spam else "normal" for is_spam in table.is_spam)
    return dict(zip(table.hosts, words, strict=True))


def some_spam(table, count=5):
    return dict([item for item in truth(table).items() if item[1] == "spam"][:count])


def write_rows(path, header, rows, **dialect):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **dialect).writerows([header, *rows])
    return path


def write_table(path, table, **texts):
    """Write the hosts without their labels. Each keyword is a column of text."""
    if table.terms:
        texts = {"terms": [terms.decode() for terms in table.terms]} | texts
    columns = [table.hosts, *table.features.T, *texts.values()]
    return write_rows(path, ["host", *table.names, *texts], zip(*columns, strict=True))


def write_labels(path, labels):
    return write_rows(path, ["host", "label"], labels.items(), lineterminator="\n")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def open_session(folder, table=None, labels=None, disputes=None, **texts):
    """Start a review in this folder. Without a table, go on with the one that is there."""
    if table:
        write_table(folder / "hosts.csv", table, **texts)
    if labels:
        write_labels(folder / "answers.csv", labels)
    file, labelling = (
        TableFile(folder / "hosts.csv", Request()),
        Labelling([folder / "answers.csv"]),
    )
    return Session.open(file, labelling, 0.01, disputes, lambda _: None)


def names(session, count, *place):
    return [host.name for host in session.upcoming(count, *place)]


@contextmanager
def running_review(folder, *options):
    """Yield the process of `spamicity review` and the address that it printed."""
    command = [sys.executable, "-m", "spamicity_cli", "review", folder / "hosts.csv", "--port", "0"]
    command += ["--labels", folder / "answers.csv", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            line = process.stdout.readline()
            assert line.startswith("Open "), process.stderr.read()
            yield process, line.split()[1]
        finally:
            process.kill()
