"""Table 2 of Karimpour et al. on their own data: three classifiers, with and without selection."""

import argparse
from collections import defaultdict

import numpy as np

from bench import baselines
from bench.figures import mean_and_spread, plot_convergence
from bench.timing import data_folder, print_table
from trainer.data import splits
from trainer.data.reading import read_labelled
from trainer.paper.affinity import f_score
from trainer.search import SELECTORS

CLASSIFIERS = {
    "Bayesian network": baselines.bayesian_network,
    "C4.5": baselines.c45,
    "SVM": baselines.svm,
}
PUBLISHED = {
    "Bayesian network": {"all": (96, 0.854), "GA": (48, 0.876), "ICA": (41, 0.882)},
    "C4.5": {"all": (96, 0.935), "GA": (49, 0.950), "ICA": (56, 0.950)},
    "SVM": {"all": (96, 0.937), "GA": (56, 0.939), "ICA": (61, 0.940)},
}


def split(table, seed):
    """The paper's 2,449 to train and 1,000 to test, nearly; the other 400 give the fitness."""
    rng = np.random.default_rng(seed)
    fifties = splits.folds(table.is_spam, splits.groups(table), 77, rng)
    parts = np.split(rng.permutation(77), [49, 57])
    return [table.take(np.concatenate([fifties[i] for i in part])) for part in parts]


def trial(classifier, training, validation, test, seed, generations):
    """For each way to select: the features kept, their fitness, their test F-score, the history."""
    scores = classifier(training.features, training.is_spam)

    def f_scores(subsets, hosts=validation):
        return np.array([f_score(hosts.is_spam, row) for row in scores(subsets, hosts.features)])

    def outcome(subsets, history=()):
        return subsets.sum(), f_scores(subsets)[0], f_scores(subsets, test)[0], history

    count = len(training.names)
    yield "all", outcome(np.ones((1, count), bool))
    for name in ("GA", "ICA"):
        rng = np.random.default_rng(seed)
        found = SELECTORS[name.lower()](f_scores, count, rng=rng, keep=1, generations=generations)
        yield name, outcome(found.subsets, found.history)


def table_rows(results, all_normal):
    for name, ways in results.items():
        with_all = np.array([tested for _, _, tested, _ in ways["all"]])
        for way, outcomes in ways.items():
            kept, fitness, tested, _ = zip(*outcomes, strict=True)
            published = "{}, {:.3f}".format(*PUBLISHED[name][way])
            gain = "" if way == "all" else mean_and_spread(tested - with_all)
            ours = f"{np.mean(kept):.0f}, {mean_and_spread(tested)}"
            yield name, way, published, ours, gain, mean_and_spread(fitness)
    yield "every host normal", "", "", f"0, {mean_and_spread(all_normal)}", "", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--generations", type=int, default=100)
    parser.add_argument("--svm-generations", type=int, default=10, help="its fits are the slowest")
    parser.add_argument("--plot", metavar="FILE.svg")
    options = parser.parse_args()

    table = read_labelled([data_folder() / "uk2007/content.arff"])
    results, all_normal = defaultdict(lambda: defaultdict(list)), []
    for seed in range(options.seeds):
        parts = split(table, seed)
        all_normal.append(f_score(parts[-1].is_spam, np.zeros(len(parts[-1].is_spam))))
        for name, classifier in CLASSIFIERS.items():
            generations = options.svm_generations if name == "SVM" else options.generations
            for way, outcome in trial(classifier, *parts, seed, generations):
                results[name][way].append(outcome)

    header = ["classifier", "selection", "published: features, F-score", "ours: features, F-score"]
    print_table([*header, "gain over all features", "fitness"], table_rows(results, all_normal))
    if options.plot:
        panels = {
            name: {way: [outcome[-1] for outcome in ways[way]] for way in ("GA", "ICA")}
            for name, ways in results.items()
        }
        plot_convergence(options.plot, "fitness (weighted F-score)", panels)


if __name__ == "__main__":
    main()
