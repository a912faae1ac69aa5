"""Immune clonal feature selection (Lu et al., section III.B). An antibody is a bit string."""

from collections.abc import Callable
from functools import partial

import numpy as np

from spamicity.jobs import Progress, silent
from spamicity.kernels import Bools, Float64s
from trainer.search.interface import KEEP, Fitness, SearchLog, Selection, random_strings

NEW_ANTIBODIES = 20
CLONE_FACTOR = 2
A_FEW = 3
"""A mutation adds or deletes from one to this many features."""
ATTEMPTS = 20
"""A table with few features may have no unique antibody left to find."""

Population = dict[bytes, Bools]


def immune_clonal(
    fitness: Fitness,
    feature_count: int,
    *,
    rng: np.random.Generator,
    keep: int = KEEP,
    generations: int | None = None,
    progress: Progress = silent,
) -> Selection:
    log = SearchLog(fitness, generations, progress)
    antibodies = suppression(np.empty((0, feature_count), np.bool_), rng)
    affinity = log.score(antibodies)
    for _ in range(log.generations):
        best = clonal_selection(antibodies, affinity, keep)
        antibodies = suppression(with_mutated_clones(best, rng), rng)
        affinity = log.score(antibodies)
        log.end_generation(affinity)
    return log.selection(keep)


def clonal_selection(antibodies: Bools, affinity: Float64s, keep: int) -> Bools:
    return antibodies[np.argsort(-affinity, kind="stable")[:keep]]


def clone_counts(keep: int) -> list[int]:
    """Give better antibodies more clones (equation 2)."""
    return [int(CLONE_FACTOR * keep / place + 0.5) for place in range(1, keep + 1)]


def with_mutated_clones(best: Bools, rng: np.random.Generator) -> Bools:
    population = _population(best)
    for antibody, clones in zip(best, clone_counts(len(best)), strict=True):
        _add_unique(population, clones, partial(mutation, antibody, rng))
    return np.array(list(population.values()))


def mutation(antibody: Bools, rng: np.random.Generator) -> Bools:
    """Copy an antibody with a few features added, or else with a few deleted."""
    adding = rng.random() < 0.5
    candidates = np.flatnonzero(antibody != adding)
    mutant = antibody.copy()
    mutant[rng.permutation(candidates)[: rng.integers(A_FEW) + 1]] = adding
    return mutant


def suppression(antibodies: Bools, rng: np.random.Generator) -> Bools:
    """Add random antibodies to keep the population diverse. The name is the paper's."""
    population = _population(antibodies)
    _add_unique(population, NEW_ANTIBODIES, lambda: random_strings(1, antibodies.shape[1], rng)[0])
    return np.array(list(population.values()))


def _population(antibodies: Bools) -> Population:
    return {antibody.tobytes(): antibody for antibody in antibodies}


def _add_unique(population: Population, count: int, make: Callable[[], Bools]) -> None:
    for _ in range(count):
        for _ in range(ATTEMPTS):
            antibody = make()
            if antibody.any() and antibody.tobytes() not in population:
                population[antibody.tobytes()] = antibody
                break
