"""How training's time and memory, and the model's size, grow with the table.

    python -m bench.growth [--full | --terms [TIMES]]

Tables are joined.csv, resampled with noise. Each runs in a process of its own, whose peak memory
includes the table. `--full` adds 100 times the hosts, and the paper's recipe. `--terms` trains
on hosts made in the same way from the records of seo2017: 29 times as many, or about 100,000.
"""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

from bench.timing import data_folder, print_table, timed
from spamicity.model.forest import LEAF
from trainer.data.labelled import LabelledHosts
from trainer.data.reading import read_labelled
from trainer.settings import Settings
from trainer.training import train

NOISE = 0.1
BYTES_CHANGED = 0.03
PAPER_GENERATIONS = 5


class Case(NamedTuple):
    recipe: str = "default"
    hosts: int = 1
    """Times the table's own, as is `features`."""
    features: int = 1
    spam_kept: float = 1
    terms: bool = False


QUICK = [Case(), Case(hosts=10), Case(features=10), Case(hosts=10, spam_kept=0.02)]
FULL = [*QUICK, Case(hosts=100)]
FULL += [case._replace(recipe="paper") for case in FULL]


def grown(table: LabelledHosts, case: Case) -> LabelledHosts:
    """Each copy of a host has a domain of its own, so accuracy on these tables means nothing."""
    rng = np.random.default_rng(0)
    rows = rng.integers(len(table.is_spam), size=len(table.is_spam) * case.hosts)
    rows = rows[~table.is_spam[rows] | (rng.random(len(rows)) < case.spam_kept)]
    features = np.tile(table.features, case.features)[rows]
    for block in np.array_split(features, case.hosts):
        block *= np.exp(NOISE * rng.standard_normal(block.shape, np.float32))
    return LabelledHosts(
        names=tuple(f"{name}_{copy}" for copy in range(case.features) for name in table.names),
        features=features,
        is_spam=table.is_spam[rows],
        hosts=tuple(f"www.site-{number}.co.uk" for number in range(len(rows))),
        terms=table.terms and tuple(with_typos(table.terms[row], rng) for row in rows),
    )


def with_typos(terms: bytes, rng: np.random.Generator) -> bytes:
    """Change about one token in ten, so that the vocabulary grows as a real one does."""
    text = np.frombuffer(terms, np.uint8).copy()
    places = rng.integers(len(text), size=int(BYTES_CHANGED * len(text)))
    is_kept = text == ord(" ")
    for colon in np.flatnonzero(text == ord(":")):
        is_kept[max(colon - len("markup"), 0) : colon + 1] = True
    places = places[~is_kept[places]]
    text[places] = rng.integers(ord("a"), ord("z"), size=len(places))
    return text.tobytes()


def measure(case: Case) -> list[str]:
    if case.terms:
        from bench import page_accuracy  # Its libraries would add to the other cases' memory.

        original = page_accuracy.table_of(page_accuracy.read("seo2017"))
    else:
        original = read_labelled([data_folder() / "uk2007/joined.csv"])
    generations = PAPER_GENERATIONS if case.recipe == "paper" else None
    settings = Settings(recipe=case.recipe, generations=generations)
    warm_up = Settings(recipe=case.recipe, generations=1, threshold=0)
    train(original.take(np.argsort(~original.is_spam, kind="stable")[:600]), warm_up)
    table, models = grown(original, case), []
    timing = timed(lambda: models.append(train(table, settings)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    forest = models[0].forest
    sizes = [len(table.is_spam), table.is_spam.sum(), len(table.names), timing.wall, timing.cpu]
    sizes += [megabytes, len(forest.roots), (forest.feature != LEAF).sum()]
    return [case.recipe, *(f"{size:,.0f}" for size in sizes)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    parser.add_argument("--terms", type=int, nargs="?", const=29, metavar="TIMES")
    options = parser.parse_args()
    cases = FULL if options.full else QUICK
    if options.terms:
        cases = [Case(hosts=options.terms, terms=True)]
    header = ["recipe", "hosts", "spam", "features", "s", "CPU s", "peak MB", "trees", "splits"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print_table(header, pool.map(measure, cases))
    if cases is FULL:
        print(f"The paper's search ran for {PAPER_GENERATIONS} generations.")


if __name__ == "__main__":
    main()
