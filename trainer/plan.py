"""What a recipe hands to the rest of training, and what the recipes share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spamicity.jobs import Progress
from spamicity.kernels import Bools, Float32s, Int64s
from spamicity.model import Ensemble
from trainer.search import Selection
from trainer.settings import Settings

# Each is above what the papers' own tables have.
MOST_RARE_HOSTS = 1_000
MOST_COMMON_HOSTS = 8_000
MOST_IMBALANCE = 36

Fit = Callable[[Float32s, Bools, Progress], Ensemble]
"""From hosts' features and whether each is spam."""


@dataclass(frozen=True, eq=False)
class TrainingPlan:
    """What a recipe's search settled on. `fit` follows it on any hosts, the same way each time."""

    selection: Selection
    fit: Fit
    cautions: tuple[str, ...] = ()


def every_feature(count: int) -> Selection:
    """Select one subset of all the features, for when there is no search."""
    return Selection(np.ones((1, count), np.bool_), ())


def bounded_sample(is_spam: Bools, settings: Settings) -> Int64s:
    """Take every row of a modest table, else a sample, for work that must not grow with it."""
    rare, common = sorted([np.flatnonzero(is_spam), np.flatnonzero(~is_spam)], key=len)
    rng = settings.rng("sample")
    rare = rng.permutation(rare)[:MOST_RARE_HOSTS]
    common = rng.permutation(common)[: min(MOST_COMMON_HOSTS, MOST_IMBALANCE * len(rare))]
    return np.sort(np.concatenate([rare, common]))


def as_part(progress: Progress, stage: str, part: int, parts: int) -> Progress:
    """Report a job's steps as one of a stage's equal parts."""
    return lambda _, done, total: progress(stage, part * total + done, parts * total)
