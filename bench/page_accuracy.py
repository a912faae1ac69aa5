"""Accuracy on labelled pages, against Waterloo, fastText and tf-idf logistic regression.

    python -m bench.page_accuracy [peers|ablation|tuning] [OPTIONS]

Every method gets the same folds, grouped by domain. `tuning` tries each peer's settings on folds
of its own, and `peers` uses the settings that did best there. So the peers are tuned for each
set of pages, while the default recipe has the same settings for all. `ablation` changes what the
default recipe is told of each host.
"""

import argparse
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from fastwarc.warc import ArchiveIterator
from selectolax.lexbor import LexborHTMLParser
from sklearn.model_selection import ParameterGrid

from bench.folds import cross_validate, lead
from bench.page_peers import Corpus, decoded, fast_text, tf_idf, waterloo
from bench.timing import data_folder, print_table
from spamicity.columns import select
from spamicity.pages import NAMES, Page, records_from_pages
from trainer.data.labelled import LabelledHosts
from trainer.measure.compare import FoldScores, Method, recall_at, recipe_method, summarize
from trainer.settings import Settings

SETS = ("seo2017", "hplt")
TUNING_SEED, FIRST_FOLD_SEED = 0, 100
SETTINGS = Settings(jobs=1)
_HIDING = re.compile(
    r"display\s*:\s*none|visibility\s*:\s*hidden|(left|top|indent)\s*:\s*-\d{3}"
    r"|(font-size|opacity|height|width)\s*:\s*0(px)?\s*(;|$)",
    re.IGNORECASE,
)

PEERS = {
    "Waterloo": waterloo,
    "tf-idf of words": tf_idf,
    "tf-idf of characters": partial(tf_idf, counts="character_counts"),
    "fastText": fast_text,
}
_TF_IDF_GRID = {"c": (10, 100, 1000, 10_000), "weight": ("balanced", None)}
GRIDS = {
    "Waterloo": {"rate": (0.0005, 0.002, 0.008, 0.03, 0.1), "passes": (1, 3, 10)},
    "tf-idf of words": _TF_IDF_GRID,
    "tf-idf of characters": _TF_IDF_GRID,
    "fastText": {"epoch": (3, 10), "extra": (None, "pairs", "subwords")},
}
TUNED = {
    "seo2017": {
        "Waterloo": {"rate": 0.008, "passes": 3},
        "tf-idf of words": {"c": 1000, "weight": "balanced"},
        "tf-idf of characters": {"c": 10_000, "weight": "balanced"},
        "fastText": {"epoch": 3, "extra": None},
    },
    "hplt": {
        "Waterloo": {"rate": 0.008, "passes": 3},
        "tf-idf of words": {"c": 100, "weight": None},
        "tf-idf of characters": {"c": 1000, "weight": "balanced"},
        "fastText": {"epoch": 10, "extra": "subwords"},
    },
}


def read(name: str, hosts: int | None = None, page_bytes: int | None = None) -> Corpus:
    """Read a set of pages, or a sample of its hosts with their pages cut short."""
    folder, pages = data_folder() / "pages", defaultdict(list)
    labels = dict(map(str.split, (folder / f"{name}-labels.txt").read_text().splitlines()))
    if hosts:
        shuffled = np.random.default_rng(0).permutation(list(labels)).tolist()
        spam = [host for host in shuffled if labels[host] == "spam"][: hosts // 10]
        normal = [host for host in shuffled if labels[host] != "spam"][: hosts - len(spam)]
        labels = {host: labels[host] for host in sorted(spam + normal)}
    with (folder / f"{name}.warc.gz").open("rb") as file:
        for record in ArchiveIterator(file):
            url, body = record.headers["WARC-Target-URI"], record.reader.read()[:page_bytes]
            pages[urlsplit(url).netloc].append(Page(url, body, record.headers["Content-Type"]))
    is_spam = np.array([label == "spam" for label in labels.values()])
    return Corpus([pages[host] for host in labels], is_spam)


def table_of(corpus: Corpus) -> LabelledHosts:
    records = [records_from_pages(pages)[0] for pages in corpus.pages]
    return LabelledHosts(
        names=NAMES,
        features=np.array([[r["features"].get(name) for name in NAMES] for r in records], "f4"),
        is_spam=corpus.is_spam,
        hosts=tuple(record["host"] for record in records),
        terms=tuple(record.get("terms", "").encode() for record in records),
    )


def peer_method(peer, settings: dict, whole: LabelledHosts, corpus: Corpus) -> Method:
    def method(table, groups, others):
        return peer(corpus, rows_of(table, whole), rows_of(others, whole), **settings), None

    return method


def changed_method(changed: LabelledHosts) -> Method:
    """Give the default recipe other records of the same hosts, in the same folds."""

    def method(table, groups, others):
        table, others = (
            replace(changed.take(rows_of(part, changed)), is_spam=part.is_spam)
            for part in (table, others)
        )
        return recipe_method(SETTINGS)(table, groups, others)

    return method


def rows_of(part: LabelledHosts, whole: LabelledHosts) -> np.ndarray:
    row_of = {host: row for row, host in enumerate(whole.hosts)}
    return np.array([row_of[host] for host in part.hosts])


def peers(name: str, table: LabelledHosts, corpus: Corpus) -> dict[str, Method]:
    return {peer: peer_method(PEERS[peer], TUNED[name][peer], table, corpus) for peer in PEERS}


def ablations(name: str, table: LabelledHosts, corpus: Corpus) -> dict[str, Method]:
    # Means, spreads and the number of terms all show whether a host has more pages than one.
    first_pages = Corpus([pages[:1] for pages in corpus.pages], corpus.is_spam)
    hidden = np.array([hidden_counts(pages) for pages in corpus.pages], np.float32)
    with_hidden = replace(
        table,
        names=(*table.names, "hidden_characters", "hidden_links"),
        features=np.hstack([table.features, hidden]),
    )
    return {
        "one page a host, and no names": changed_method(without(table_of(first_pages), "^name_")),
        "Waterloo, one page a host": peers(name, table, first_pages)["Waterloo"],
        "without terms": recipe_method(SETTINGS, use_terms=False),
        "without redirects and frames": changed_method(without(table, "redirect|frames")),
        "with hidden text and links": changed_method(with_hidden),
    }


def without(table: LabelledHosts, pattern: str) -> LabelledHosts:
    names = tuple(name for name in table.names if not re.search(pattern, name))
    return replace(table, names=names, features=select(table.features, table.names, names))


def hidden_counts(pages: list[Page]) -> tuple[float, float]:
    """Count the characters and links a page that its attributes and inline styles hide."""
    characters = links = 0
    for page in pages:
        for node in LexborHTMLParser(decoded(page)).css("[style], [hidden]"):
            if "hidden" in node.attrs or _HIDING.search(node.attrs.get("style") or ""):
                characters += len(node.text(strip=True))
                links += len(node.css("a[href]"))
    return characters / len(pages), links / len(pages)


def print_tuning(table: LabelledHosts, corpus: Corpus, chosen: list[str] | None) -> None:
    def rows():
        for peer in chosen or PEERS:
            for settings in ParameterGrid(GRIDS[peer]):
                method = peer_method(PEERS[peer], settings, table, corpus)
                (result,) = summarize({peer: cross_validate(method, table, [TUNING_SEED])})
                yield peer, settings, f"{result.average_precision:.3f}"

    print_table(["method", "settings", "average precision"], rows())


def print_results(by_fold: dict[str, list[FoldScores]]) -> None:
    def rows():
        for result, folds in zip(summarize(by_fold), by_fold.values(), strict=True):
            strict = np.mean([recall_at(fold.is_spam, fold.scores, 0.002) for fold in folds])
            yield (
                result.method,
                f"{result.average_precision:.3f}",
                lead(result.average_precision_difference),
                f"{result.recall_at_1_percent:.3f}",
                lead(result.recall_difference),
                f"{strict:.3f}",
            )

    print_table(["method", "average precision", "lead", "recall at 1%", "lead", "at 0.2%"], rows())
    for result in summarize(by_fold):
        if result.spam_caught is not None:
            shares = (
                f"{result.spam_caught:.1%} of spam, {result.normal_blocked:.3%} of normal hosts"
            )
            print(f"The spam label, {result.method}: {shares}", flush=True)


STUDIES = {"peers": peers, "ablation": ablations}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=[*STUDIES, "tuning"], default="peers")
    parser.add_argument("--set", action="append", choices=SETS, help="may be repeated")
    parser.add_argument("--only", action="append", help="a method; may be repeated")
    parser.add_argument("--hosts", type=int, help="take a sample, of which a tenth is spam")
    parser.add_argument("--page-bytes", type=int, help="cut every page to this length")
    parser.add_argument("--repeats", type=int, default=3, help="times to draw the folds")
    parser.add_argument("--cache", type=Path, help="keep scores here; delete those that go stale")
    options = parser.parse_args()
    seeds = range(FIRST_FOLD_SEED, FIRST_FOLD_SEED + options.repeats)
    for name in options.set or SETS:
        corpus = read(name, options.hosts, options.page_bytes)
        table = table_of(corpus)
        print(f"\n{name}: {len(table.is_spam):,} hosts, {table.is_spam.sum()} spam\n")
        if options.study == "tuning":
            print_tuning(table, corpus, options.only)
            continue
        others = STUDIES[options.study](name, table, corpus)
        methods = {"default recipe": recipe_method(SETTINGS)}
        methods |= {label: others[label] for label in options.only or others}
        by_fold, variant = {}, f"{name}-{options.hosts}-{options.page_bytes}"
        for label, method in methods.items():
            cache = options.cache and options.cache / variant / label
            by_fold[label] = cross_validate(method, table, seeds, cache)
        print_results(by_fold)


if __name__ == "__main__":
    main()
