"""How much spam a model catches after some answers in `review`, and after as many at random.

    python -m bench.review_curve [--starts 10] [--answers 50 100 200] [--table FILE] [--labels FILE]

A set's true labels play the person. Each start holds out one of five folds, grouped by domain, and
begins from 5 spam hosts of the others. The model learns after every 25 answers.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.timing import data_folder, print_table
from spamicity.tables import Request
from spamicity_cli.main import run
from trainer.data import splits
from trainer.data.labelled import LabelledHosts, LabelSource, UnlabelledHosts
from trainer.data.labels import Label
from trainer.data.reading import read_labelled
from trainer.measure.assessment import score_hosts
from trainer.review.answers import AnswerFile
from trainer.review.crawl import Crawl, Host, TableFile
from trainer.review.session import Session
from trainer.settings import Settings
from trainer.training import train

KNOWN_SPAM, ANSWERS_A_ROUND = 5, 25


def labelled_only(table: LabelledHosts, rows: Sequence[int], source: LabelSource) -> LabelledHosts:
    """Take away the labels of all but these rows."""
    known = np.isin(np.arange(len(table.is_spam)), rows)
    rest = table.take(~known)
    return replace(
        table.take(known),
        sources=np.full(known.sum(), source, np.int8),
        unlabelled=UnlabelledHosts(rest.features, rest.hosts, rest.terms),
    )


def asked_by_review(table: LabelledHosts, known: np.ndarray, answers: int) -> list[int]:
    """Answer a session's queue, and return the rows in the order in which it asked."""
    terms = table.terms or [b""] * len(table.is_spam)
    hosts = list(map(Host, table.hosts, [table.names] * len(terms), table.features, terms))
    row_of = {host: row for row, host in enumerate(hosts)}
    labels = {hosts[row].name: Label(True, LabelSource.FILE) for row in known}
    shuffled = [hosts[row] for row in np.argsort(splits.host_keys(table))]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "answers.csv"
        crawl = Crawl(TableFile(file, Request()), len(hosts), shuffled, labels, set())
        session = Session(crawl, AnswerFile(file), Settings.max_fpr)
        while len(session.history) < answers:
            session.learn()
            for host in session.upcoming(ANSWERS_A_ROUND):
                session.answer(host, "spam" if table.is_spam[row_of[host]] else "normal")
    return [row_of[given.host] for given in session.history]


def labellings(crawl: LabelledHosts, start: int, options: argparse.Namespace):
    """Yield the name of each way of labelling, and the crawl with only those labels."""
    rng, rows = np.random.default_rng([options.seed, start, 1]), np.arange(len(crawl.is_spam))
    known = rng.choice(rows[crawl.is_spam], KNOWN_SPAM, replace=False)
    for queue in options.queues:
        if queue == "review":
            order = asked_by_review(crawl, known, max(options.answers))
        else:
            order = rng.permutation(np.delete(rows, known))
        for count in options.answers:
            labelled = [*known, *order[:count]]
            yield f"{queue}, {count} answers", labelled_only(crawl, labelled, LabelSource.FILE)


def trials(table: LabelledHosts, options: argparse.Namespace):
    """Yield each start and way of labelling, with its spam labels and its held-out counts."""
    groups, rng = splits.groups(table), np.random.default_rng(options.seed)
    folds = splits.folds(table.is_spam, groups, splits.FOLDS, rng)

    def counts(labelled: LabelledHosts, held_out: np.ndarray) -> tuple[int, ...]:
        model, new = train(labelled, Settings(jobs=1)), table.take(held_out)
        blocked = score_hosts(model, new, groups[held_out]).blocked
        spam, normal = blocked[new.is_spam], blocked[~new.is_spam]
        return labelled.is_spam.sum(), spam.sum(), len(spam), normal.sum(), len(normal)

    for fold, held_out in enumerate(folds[: options.starts]):
        crawl = table.take(splits.rest(held_out, len(groups)))
        with_every_label = counts(crawl, held_out)
        for start in range(fold, options.starts, splits.FOLDS):
            yield start, "every host", with_every_label
            for case, labelled in labellings(crawl, start, options):
                yield start, case, counts(labelled, held_out)


def add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--table", type=Path, help="by default, seo2017 is extracted")
    parser.add_argument("--labels", type=Path, nargs="*")


def table_and_labels(options: argparse.Namespace, folder: Path) -> tuple[Path, list[Path]]:
    if options.table:
        return options.table, options.labels
    pages, path = data_folder() / "pages", folder / "hosts.parquet"
    run(["extract", str(pages / "seo2017.warc.gz"), "--output", str(path)])
    return path, [pages / "seo2017-labels.txt"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=10)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--answers", type=int, nargs="+", default=[50, 100, 200])
    parser.add_argument("--queues", nargs="+", default=["review", "random"])
    add_table_options(parser)
    options, results = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        path, labels = table_and_labels(options, Path(folder))
        table = read_labelled([path], labels=labels)
    for start, case, counts in trials(table, options):
        results[case].append(counts)
        print(f"start {start}, {case}:", *counts, file=sys.stderr)
    totals = {case: np.sum(counts, axis=0) for case, counts in results.items()}
    print_table(
        ["labels", "spam labels", "spam caught", "of the full model's", "normal blocked"],
        [
            (
                case,
                f"{found / options.starts:.0f}",
                f"{caught / spam:.0%} ({caught} of {spam})",
                f"{caught / totals['every host'][1]:.0%}",
                f"{blocked / normal:.2%} ({blocked} of {normal:,})",
            )
            for case, (found, caught, spam, blocked, normal) in totals.items()
        ],
    )


if __name__ == "__main__":
    main()
