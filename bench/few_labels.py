"""Whether a model from few labels keeps within --max-fpr, and how much spam it still blocks.

    python -m bench.few_labels [--starts 5] [--hosts 6000]

The hosts are synthetic, so that each model's true rate can be measured on many new ones. From 5
known spam hosts, a linear model picks 200 hosts to answer in rounds of 25.
"""

import argparse
from dataclasses import replace

import numpy as np
from sklearn.linear_model import RidgeClassifier

from bench.timing import print_table
from trainer.data import splits
from trainer.data.labelled import LabelledHosts, LabelSource, UnlabelledHosts
from trainer.data.synthetic import synthetic_hosts
from trainer.measure.assessment import score_hosts
from trainer.settings import Settings
from trainer.training import train

SETTINGS = Settings(selector="none", jobs=1)
SEEDS, ROUNDS, ROUND_SIZE = 5, 8, 25


def crawl(hosts: int, spam_share: float, seed: int) -> LabelledHosts:
    pool, spam = synthetic_hosts(4 * hosts, seed), round(spam_share * hosts)
    rows = [np.flatnonzero(pool.is_spam)[:spam], np.flatnonzero(~pool.is_spam)[: hosts - spam]]
    return pool.take(np.sort(np.concatenate(rows)))


def answered(table: LabelledHosts, rng: np.random.Generator, *, spread: bool) -> np.ndarray:
    """Answer the highest scores first, or spread the answers over all that may be spam."""
    known, inputs = np.zeros(len(table.is_spam), bool), np.log(table.features.astype(float))
    known[rng.choice(np.flatnonzero(table.is_spam), SEEDS, replace=False)] = True
    for done in range(ROUNDS):
        scores = RidgeClassifier().fit(inputs, table.is_spam & known).decision_function(inputs)
        queue = np.flatnonzero(~known)[np.argsort(-scores[~known])]
        normal, depth = np.sort(scores[known & ~table.is_spam])[::-1], ROUND_SIZE
        if spread and len(normal) > 2:
            depth = max(depth, (scores[queue] > normal[2]).sum())
        elif spread:
            depth *= 4 ** (done + 1)
        known[rng.choice(queue[:depth], ROUND_SIZE, replace=False)] = True
    return known


def labelled_only(table: LabelledHosts, known: np.ndarray, source: LabelSource) -> LabelledHosts:
    rest = table.take(~known)
    return replace(
        table.take(known),
        sources=np.full(known.sum(), source, np.int8),
        unlabelled=UnlabelledHosts(rest.features, rest.hosts, rest.terms),
    )


def labellings(table: LabelledHosts, rng: np.random.Generator) -> dict[str, LabelledHosts]:
    listed = table.is_spam & (rng.random(len(table.is_spam)) < 0.5)
    highest, spread = (answered(table, rng, spread=each) for each in (False, True))
    return {
        "every host": table,
        "200 answers, highest first": labelled_only(table, highest, LabelSource.FILE),
        "200 answers, spread": labelled_only(table, spread, LabelSource.FILE),
        "a list of half the spam": labelled_only(table, listed, LabelSource.LIST),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=5)
    parser.add_argument("--hosts", type=int, default=6000)
    options = parser.parse_args()
    new = synthetic_hosts(50_000, seed=10_000)
    groups, results = splits.groups(new), {}
    for share in (0.02, 0.2):
        for start in range(options.starts):
            table = crawl(options.hosts, share, start)
            for name, labelled in labellings(table, np.random.default_rng([start, 1])).items():
                blocked = score_hosts(train(labelled, SETTINGS), new, groups).blocked
                rates = blocked[~new.is_spam].mean(), blocked[new.is_spam].mean()
                results.setdefault((f"{share:.0%}", name), []).append(rates)
    print_table(
        ["spam", "labels", "models within 0.2%", "normal blocked", "spam caught"],
        [
            (
                *case,
                f"{sum(rate <= SETTINGS.max_fpr for rate, _ in rates)} of {len(rates)}",
                f"{np.mean(rates, axis=0)[0]:.3%}",
                f"{np.mean(rates, axis=0)[1]:.1%}",
            )
            for case, rates in results.items()
        ],
    )


if __name__ == "__main__":
    main()
