"""Whether a model from few labels keeps within --max-fpr, and how much spam it still blocks.

    python -m bench.few_labels [--starts 5] [--hosts 6000]

The hosts are synthetic, so that each model's true rate can be measured on many new ones.
"""

import argparse
import sys
from collections import defaultdict

import numpy as np

from bench.review_curve import KNOWN_SPAM, asked_by_review, labelled_only
from bench.timing import print_table
from trainer.data import splits
from trainer.data.labelled import LabelledHosts, LabelSource
from trainer.data.synthetic import synthetic_hosts
from trainer.measure.assessment import score_hosts
from trainer.settings import Settings
from trainer.training import train

SETTINGS = Settings(selector="none", jobs=1)
ANSWERS = 200


def crawl(hosts: int, spam_share: float, seed: int) -> LabelledHosts:
    pool, spam = synthetic_hosts(4 * hosts, seed), round(spam_share * hosts)
    rows = [np.flatnonzero(pool.is_spam)[:spam], np.flatnonzero(~pool.is_spam)[: hosts - spam]]
    return pool.take(np.sort(np.concatenate(rows)))


def labellings(table: LabelledHosts, rng: np.random.Generator) -> dict[str, LabelledHosts]:
    spam = rng.permutation(np.flatnonzero(table.is_spam))
    answered = [*spam[:KNOWN_SPAM], *asked_by_review(table, spam[:KNOWN_SPAM], ANSWERS)]
    return {
        "every host": table,
        f"{ANSWERS} answers in review": labelled_only(table, answered, LabelSource.FILE),
        "a list of half the spam": labelled_only(table, spam[::2], LabelSource.LIST),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=5)
    parser.add_argument("--hosts", type=int, default=6000)
    options = parser.parse_args()
    new = synthetic_hosts(50_000, seed=10_000)
    groups, results = splits.groups(new), defaultdict(list)
    for start in range(options.starts):
        for share in (0.02, 0.2):
            table = crawl(options.hosts, share, start)
            for name, labelled in labellings(table, np.random.default_rng([start, 1])).items():
                model = train(labelled, SETTINGS)
                blocked = score_hosts(model, new, groups).blocked
                rates = blocked[~new.is_spam].mean(), blocked[new.is_spam].mean()
                results[f"{share:.0%}", name].append((*rates, bool(model.manifest.validation)))
                print(f"start {start}, {share:.0%}, {name}:", *rates, file=sys.stderr)
    rows = []
    for case, trials in results.items():
        rates, recalls, reported = np.transpose(trials)
        within = f"{(rates <= SETTINGS.max_fpr).sum()} of {len(rates)}"
        rows.append(
            (*case, within, f"{rates.mean():.2%}", f"{recalls.mean():.0%}", int(sum(reported)))
        )
    print_table(
        ["spam", "labels", "models within 0.2%", "normal blocked", "spam caught", "with an AUC"],
        rows,
    )


if __name__ == "__main__":
    main()
