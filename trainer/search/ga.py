"""The genetic algorithm (Karimpour et al., section III.B). A chromosome is a bit string."""

import numpy as np

from spamicity.jobs import Progress, silent
from spamicity.kernels import Bools, Float64s, Int64s
from trainer.search.interface import KEEP, Fitness, SearchLog, Selection, random_strings

POPULATION = 100
CROSSOVER_RATE = 0.6
MUTATION_RATE = 0.01


def genetic(
    fitness: Fitness,
    feature_count: int,
    *,
    rng: np.random.Generator,
    keep: int = KEEP,
    generations: int | None = None,
    progress: Progress = silent,
) -> Selection:
    log = SearchLog(fitness, generations, progress)
    chromosomes = random_strings(POPULATION, feature_count, rng)
    scores = log.score(chromosomes)
    for _ in range(log.generations):
        parents = tournament(chromosomes, scores, rng)
        chromosomes = mutation(crossover(parents, rng), rng)
        scores = log.score(chromosomes)
        log.end_generation(scores)
    return log.selection(keep)


def tournament(chromosomes: Bools, scores: Float64s, rng: np.random.Generator) -> Bools:
    """Each parent is the fitter of two. Scores lie too close together for a roulette wheel."""
    one, other = rng.integers(len(chromosomes), size=(2, len(chromosomes)))
    winners: Int64s = np.where(scores[one] >= scores[other], one, other)
    return chromosomes[winners]


def crossover(parents: Bools, rng: np.random.Generator) -> Bools:
    """Some pairs of parents swap their bits from a single point onwards."""
    mothers, fathers = np.split(parents, 2)
    pairs, length = mothers.shape
    points = rng.integers(1, max(length, 2), size=(pairs, 1))
    swapped = (np.arange(length) >= points) & (rng.random((pairs, 1)) < CROSSOVER_RATE)
    return np.vstack([np.where(swapped, fathers, mothers), np.where(swapped, mothers, fathers)])


def mutation(chromosomes: Bools, rng: np.random.Generator) -> Bools:
    """Some chromosomes have one bit inverted."""
    mutants = np.flatnonzero(rng.random(len(chromosomes)) < MUTATION_RATE)
    mutated = chromosomes.copy()
    mutated[mutants, rng.integers(chromosomes.shape[1], size=len(mutants))] ^= True
    return mutated
