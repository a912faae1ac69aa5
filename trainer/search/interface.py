"""What every search takes and returns, and the bookkeeping that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from spamicity.jobs import Progress, silent
from spamicity.kernels import Bools, Float64s
from spamicity.model import Generation

KEEP = 7
GENERATIONS = 100

Fitness = Callable[[Bools], Float64s]
"""(candidates, features) -> (candidates,), at least 0 and higher for better.

A search never asks about an empty subset, nor about the same subset twice.
"""


@dataclass(frozen=True, eq=False)
class Selection:
    subsets: Bools
    """(n, features) Distinct, not empty, best first. Fewer than asked for if fewer were met."""
    history: tuple[Generation, ...]


class Selector(Protocol):
    def __call__(
        self,
        fitness: Fitness,
        feature_count: int,
        *,
        rng: np.random.Generator,
        keep: int = KEEP,
        generations: int | None = None,
        progress: Progress = silent,
    ) -> Selection: ...


class SearchLog:
    """Every subset that a search has met, with its fitness, and how each generation did."""

    def __init__(self, fitness: Fitness, generations: int | None, progress: Progress) -> None:
        self.generations = GENERATIONS if generations is None else generations
        self._fitness = fitness
        self._progress = progress
        self._scores: dict[bytes, float] = {}
        self._history: list[Generation] = []
        self._report(0)

    def score(self, population: Bools) -> Float64s:
        """Return each string's fitness, evaluating only new ones. An empty subset scores 0."""
        keys = [string.tobytes() for string in population]
        new = [key for key in dict.fromkeys(keys) if key not in self._scores and any(key)]
        if new:
            self._scores.update(zip(new, self._fitness(_strings(new)).tolist(), strict=True))
        return np.array([self._scores.get(key, 0.0) for key in keys])

    def end_generation(self, scores: Float64s) -> None:
        self._history.append(Generation(best=scores.max(), mean=scores.mean()))
        self._report(len(self._history))

    def selection(self, keep: int) -> Selection:
        """Return the best subsets ever met, and of equals the earliest."""
        if len(self._history) < self.generations:
            self._report(self.generations)
        best = sorted(self._scores, key=self._scores.__getitem__, reverse=True)[:keep]
        return Selection(_strings(best), tuple(self._history))

    def _report(self, done: int) -> None:
        self._progress("Searching feature subsets", done, self.generations)


def random_strings(count: int, feature_count: int, rng: np.random.Generator) -> Bools:
    """Draw bit strings by coin tosses, each with at least one bit set."""
    strings = rng.random((count, feature_count)) < 0.5
    empty = np.flatnonzero(~strings.any(axis=1))
    strings[empty, rng.integers(feature_count, size=len(empty))] = True
    return strings


def _strings(keys: list[bytes]) -> Bools:
    return np.array([np.frombuffer(key, np.bool_) for key in keys])
