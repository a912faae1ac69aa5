"""Table II of Lu et al.: on UK2007, and on their UK2006 split with six of their 274 features."""

import argparse
import os
from collections import defaultdict

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from bench import baselines
from bench.figures import mean_and_spread, plot_convergence
from bench.timing import data_folder, print_table
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.data.reading import read_labelled
from trainer.paper import ensemble as paper
from trainer.paper.affinity import Affinity
from trainer.search import SELECTORS

PUBLISHED = {
    "C4.5": (0.7277, 0.7609, 0.7742),
    "bagging": (0.7763, 0.8097, 0.7849),
    "AdaBoost": (0.7509, 0.7849, 0.7931),
    "under-sampling": (0.8358, 0.8712, 0.9135),
    "ICFSUS": (0.8973, 0.9266, 0.9507),
}
JOBS = os.cpu_count()


def uk2007(seeds):
    """Each seed holds out another third of the hosts, by registered domain."""
    table = read_labelled([data_folder() / "uk2007/joined.csv"])
    for seed in range(seeds):
        rng = np.random.default_rng(seed // 3)
        held_out = splits.folds(table.is_spam, splits.groups(table), 3, rng)[seed % 3]
        yield table.take(splits.rest(held_out, len(table.is_spam))), table.take(held_out)


def uk2006(seeds):
    """The published split, the same for every seed."""
    folder = data_folder() / "uk2006"
    features = pd.read_csv(folder / "six-features.csv", index_col="host").drop(columns="hostid")

    def labelled(name):
        labels = pd.read_csv(folder / name, sep=r"\s+", names=["host", "label"])
        labels["host"] = labels["host"].str.removeprefix("http://")
        hosts = labels[labels["label"].isin(["spam", "normal"])].join(features, "host", "inner")
        values = np.ascontiguousarray(hosts[features.columns], np.float32)
        is_spam = (hosts["label"] == "spam").to_numpy()
        return LabelledHosts(tuple(features.columns), values, is_spam, tuple(hosts["host"]))

    return [(labelled("set1-labels.txt"), labelled("set2-labels.txt"))] * seeds


def trial(training, test, seed, generations):
    """Each approach's spamicity for the test hosts, and the search's history."""
    features, is_spam, count = training.features, training.is_spam, len(training.names)
    rng = np.random.default_rng(seed)
    folds = splits.folds(is_spam, splits.groups(training), 5, rng)
    affinity = Affinity(features, is_spam, folds=folds, rng=rng, jobs=JOBS)
    found = SELECTORS["immune"](affinity, count, rng=rng, generations=generations)

    def voted(subsets):
        ensemble = paper.ensemble(features, is_spam, subsets, seed=seed, jobs=JOBS)
        return ensemble.spamicity(test.features)

    return {
        "C4.5": baselines.c45_votes(features, is_spam, test.features),
        "bagging": baselines.bagging(features, is_spam, test.features, rng),
        "AdaBoost": baselines.adaboost(features, is_spam, test.features, rng),
        "under-sampling": voted(np.ones((1, count), bool)),
        "ICFSUS": voted(found.subsets),
    }, found.history


def report(title, pairs, generations):
    results, histories = defaultdict(list), []
    for seed, (training, test) in enumerate(pairs):
        spamicities, history = trial(training, test, seed, generations)
        histories.append(history)
        for name, spamicity in spamicities.items():
            labels = test.is_spam, spamicity > 0
            auc = roc_auc_score(test.is_spam, spamicity)
            results[name].append((accuracy_score(*labels), f1_score(*labels), auc))

    sizes = [f"{len(part.is_spam):,} ({part.is_spam.sum():,} spam)" for part in (training, test)]
    print(f"{title}: the last seed trains on {sizes[0]} and tests on {sizes[1]}\n")
    rows = [
        [name, ", ".join(f"{figure:.3f}" for figure in PUBLISHED[name])]
        + [mean_and_spread(figures) for figures in np.transpose(by_seed)]
        for name, by_seed in results.items()
    ]
    print_table(["approach", "published: accuracy, F1, AUC", "accuracy", "F1", "AUC"], rows)
    gain = np.subtract(results["ICFSUS"], results["under-sampling"])[:, -1]
    print("AUC of ICFSUS less that of under-sampling:", mean_and_spread(gain))
    print("Best affinity:", mean_and_spread([history[-1].best for history in histories]), "\n")
    return {"immune": histories}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--generations", type=int, default=100)
    parser.add_argument("--plot", metavar="FILE.svg")
    options = parser.parse_args()
    panels = {
        title: report(title, pairs(options.seeds), options.generations)
        for title, pairs in (("UK2007", uk2007), ("UK2006, six features", uk2006))
    }
    if options.plot:
        plot_convergence(options.plot, "affinity (AUC)", panels)


if __name__ == "__main__":
    main()
