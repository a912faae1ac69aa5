"""How much spam a model catches after some answers in `review`, and after as many at random.

    python -m bench.review_curve [--starts 10] [--answers 50 100 200] [--table FILE] [--labels FILE]

A set's true labels play the person. Each start holds out one of five folds, grouped by domain, and
begins from 5 spam hosts of the others. The model learns after every 10 answers.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

from bench.few_labels import labelled_only
from bench.timing import data_folder, print_table
from spamicity.tables import Request
from spamicity_cli.main import run
from trainer.data import splits
from trainer.data.labelled import LabelledHosts, LabelSource
from trainer.data.labels import Label
from trainer.data.reading import read_labelled
from trainer.measure.assessment import score_hosts
from trainer.review.answers import AnswerFile
from trainer.review.crawl import Crawl, Host, TableFile
from trainer.review.session import Session
from trainer.settings import Settings
from trainer.training import train

KNOWN_SPAM, ANSWERS_A_ROUND = 5, 10


def asked_by_review(table: LabelledHosts, known: np.ndarray, answers: int, file: Path) -> list[int]:
    """Answer a session's queue, and return the rows in the order in which it asked."""
    terms = table.terms or [b""] * len(table.is_spam)
    hosts = list(map(Host, table.hosts, [table.names] * len(terms), table.features, terms))
    row_of = {host: row for row, host in enumerate(hosts)}
    labels = {hosts[row].name: Label(True, LabelSource.FILE) for row in known}
    shuffled = [hosts[row] for row in np.argsort(splits.host_keys(table))]
    crawl = Crawl(TableFile(file, Request()), len(hosts), shuffled, labels, set())
    session = Session(crawl, AnswerFile(file), Settings.max_fpr)
    while len(session.history) < answers:
        session.learn()
        for host in session.upcoming(ANSWERS_A_ROUND):
            session.answer(host, "spam" if table.is_spam[row_of[host]] else "normal")
    return [row_of[given.host] for given in session.history]


def one_start(table: LabelledHosts, start: int, options: argparse.Namespace, folder: Path):
    """Yield each way of labelling, with its spam labels and the held-out hosts that it blocks."""
    repeat, fold = divmod(start, splits.FOLDS)
    groups, rng = splits.groups(table), np.random.default_rng([options.seed, start, 1])
    folds = splits.folds(
        table.is_spam, groups, splits.FOLDS, np.random.default_rng([options.seed, repeat])
    )
    crawl, new = table.take(splits.rest(folds[fold], len(groups))), table.take(folds[fold])
    known = rng.choice(np.flatnonzero(crawl.is_spam), KNOWN_SPAM, replace=False)
    orders = {
        "review": asked_by_review(crawl, known, max(options.answers), folder / f"{start}.csv"),
        "random": rng.permutation(splits.rest(known, len(crawl.is_spam))),
    }
    cases = {"every host": crawl}
    for name, order in orders.items():
        for count in options.answers if name in options.queues else ():
            labelled = np.isin(np.arange(len(crawl.is_spam)), [*known, *order[:count]])
            cases[f"{name}, {count} answers"] = labelled_only(crawl, labelled, LabelSource.FILE)
    for name, labelled in cases.items():
        model = train(labelled, Settings(selector=options.selector, jobs=1))
        blocked = score_hosts(model, new, groups[folds[fold]]).blocked
        yield name, labelled.is_spam.sum(), blocked[new.is_spam], blocked[~new.is_spam]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=10)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--answers", type=int, nargs="+", default=[50, 100, 200])
    parser.add_argument("--queues", nargs="+", default=["review", "random"])
    parser.add_argument("--selector", default=Settings.selector)
    parser.add_argument("--table", type=Path, help="by default, seo2017 is extracted")
    parser.add_argument("--labels", type=Path, nargs="*")
    options, results = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory() as name:
        folder, path, labels = Path(name), options.table, options.labels
        if path is None:
            pages, path = data_folder() / "pages", folder / "hosts.parquet"
            run(["extract", str(pages / "seo2017.warc.gz"), "--output", str(path)])
            labels = [pages / "seo2017-labels.txt"]
        table = read_labelled([path], labels=labels)
        for start in range(options.starts):
            for case, found, spam, normal in one_start(table, start, options, folder):
                results[case].append((found, spam.sum(), len(spam), normal.sum(), len(normal)))
                print(f"start {start}, {case}:", *results[case][-1], flush=True)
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
