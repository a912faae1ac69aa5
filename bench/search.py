"""`train --recipe paper` against Weka's J48 on the same trees; or, with --growth, larger tables."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from unittest import mock

import numpy as np

from bench.timing import data_folder, interleaved, print_table, spread, timed
from spamicity.model import Ensemble
from tests.trainer import weka
from trainer.data import splits
from trainer.data.reading import read_labelled
from trainer.paper.affinity import Affinity
from trainer.paper.c45 import Grower, grow
from trainer.search import SELECTORS
from trainer.settings import Settings
from trainer.training import train

SAMPLE = 400
MAGNIFIED = np.float32(2**60)
"""An exact change of scale that lifts every gap between values above J48's tolerance."""


def content_file():
    return data_folder() / "uk2007/content.arff"


def megabytes(usage):
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def trees_of_a_training(generations):
    """(features, is_spam, rows, subset) for each tree that is grown, in no particular order."""
    trees = []

    class RecordingGrower(Grower):
        def __init__(self, features, is_spam, rows, cache_bytes=0):
            super().__init__(features, is_spam, rows, cache_bytes)
            self.hosts = features, is_spam, rows

        def _grow(self, subsets):
            trees.extend([(*self.hosts, subset) for subset in subsets])
            return super()._grow(subsets)

    with (
        mock.patch("trainer.paper.affinity.Grower", RecordingGrower),
        mock.patch("trainer.paper.ensemble.Grower", RecordingGrower),
    ):
        train(read_labelled([content_file()]), Settings(recipe="paper", generations=generations))
    return trees


def j48_seconds_a_tree(j48, trees, rng):
    """From a fresh sample, in which every tree of J48's is checked against ours."""
    seconds, differing = 0, 0
    for index in rng.integers(len(trees), size=SAMPLE):
        features, is_spam, rows, subset = trees[index]
        features, others = features[:, subset], rng.integers(len(features), size=200)
        peer = j48(features[rows] * MAGNIFIED, is_spam[rows], features[others] * MAGNIFIED)
        ours = Ensemble(grow(features[rows], is_spam[rows]), "votes").spamicity(features[others])
        seconds += peer.cpu_seconds
        differing += ((ours > 0) != peer.is_spam).any()
    if differing:
        raise SystemExit(f"{differing} of {SAMPLE} trees differ from J48's")
    return seconds / SAMPLE


def run_train(jobs, generations, peaks):
    with tempfile.TemporaryDirectory() as registry:
        options = f"--recipe paper --jobs {jobs} --generations {generations}".split()
        command = [sys.executable, "-m", "spamicity_cli", "train", content_file(), *options]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command, "--registry", registry], **quiet) as process:
            _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"spamicity train {' '.join(options)} failed")
    peaks.append(megabytes(usage))


def against_j48(generations, rounds):
    if not weka.is_installed():
        raise SystemExit(f"This benchmark {weka.NEEDS}")
    # A child's peak memory starts from its parent's, so the recording stays out of this process.
    with ProcessPoolExecutor(1) as pool:
        trees = pool.submit(trees_of_a_training, generations).result()
    rng, j48_totals, peaks = np.random.default_rng(0), [], {1: [], 2: []}
    with weka.running_j48() as j48:
        j48_seconds_a_tree(j48, trees, rng)
        contenders = {jobs: partial(run_train, jobs, generations, peaks[jobs]) for jobs in peaks}
        contenders["J48"] = lambda: j48_totals.append(
            j48_seconds_a_tree(j48, trees, rng) * len(trees)
        )
        timings = interleaved(contenders, rounds)

    print(f"{len(trees):,} trees. Ours is the whole command; J48 only builds the trees.\n")
    rows = [["J48, warm, scaled from a sample", "", spread(j48_totals, ".0f"), "", ""]]
    for jobs in peaks:
        wall, cpu = np.transpose(timings[jobs])
        ratio, peak = spread(j48_totals / cpu), spread(peaks[jobs], ".0f")
        rows.append([f"train --jobs {jobs}", spread(wall), spread(cpu), ratio, peak])
    print_table(["", "wall s", "CPU s", "J48's CPU / ours", "peak MB"], rows)
    gains = [one.wall / two.wall for one, two in zip(timings[1], timings[2], strict=True)]
    print("From the second core:", spread(gains))


def search_on_a_larger_table(more_hosts, more_features, generations):
    """Copies of the real hosts and columns, each with noise of a tenth of its value."""
    table, rng = read_labelled([content_file()]), np.random.default_rng(0)
    features = np.tile(table.features, (more_hosts, more_features))
    features *= 1 + rng.standard_normal(features.shape, np.float32) / 10
    is_spam = np.tile(table.is_spam, more_hosts)
    folds = splits.folds(is_spam, np.tile(splits.groups(table), more_hosts), 5, rng)
    tiny = np.ones((1, 1), np.float32)
    Grower(tiny, is_spam, np.arange(1)).votes(tiny > 0, tiny)  # Loads the kernels.

    def search():
        affinity = Affinity(features, is_spam, folds=folds, rng=rng, jobs=os.cpu_count())
        SELECTORS["immune"](affinity, features.shape[1], rng=rng, generations=generations)

    wall, cpu = timed(search)
    return *features.shape, wall, cpu, megabytes(resource.getrusage(resource.RUSAGE_SELF))


def growth(generations):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        sizes = [1, 10, 1], [1, 1, 10], [generations] * 3
        runs = list(pool.map(search_on_a_larger_table, *sizes))
    rows = [
        [f"{hosts:,}", count, f"{wall:.1f}", f"{cpu:.1f}", f"{cpu / runs[0][3]:.1f}", f"{peak:.0f}"]
        for hosts, count, wall, cpu, peak in runs
    ]
    print(f"The immune search alone, for {generations} generations.\n")
    print_table(["hosts", "features", "wall s", "CPU s", "CPU / the first row's", "peak MB"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--growth", action="store_true")
    parser.add_argument("--generations", type=int, help="100, or 3 with --growth")
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()
    if options.growth:
        growth(options.generations or 3)
    else:
        against_j48(options.generations or 100, options.rounds)


if __name__ == "__main__":
    main()
