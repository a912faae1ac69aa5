"""Every choice that a training run takes."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from spamicity.errors import SpamicityError
from spamicity.jobs import core_count

RecipeName = Literal["default", "paper"]
SelectorName = Literal["immune", "ica", "ga", "none"]
FitnessName = Literal["auc", "f-score"]


@dataclass(frozen=True, kw_only=True)
class Settings:
    recipe: RecipeName = "default"
    selector: SelectorName = "immune"
    fitness: FitnessName = "auc"
    generations: int | None = None
    """The longest that the search may run. None leaves it to the recipe."""
    max_fpr: float = 0.002
    """The highest share of normal hosts that may be labelled spam."""
    threshold: float | None = None
    """If given, this is used in place of a threshold calibrated to `max_fpr`."""
    reserve: float = 0.2
    seed: int = 0
    jobs: int | None = None
    """The number of threads, or None for one on each core. It never changes the model."""
    keep: tuple[str, ...] = ()
    """Columns to train on even though they give away the label."""

    def __post_init__(self) -> None:
        recipes, selectors = get_args(RecipeName), get_args(SelectorName)
        rules = {
            "recipe": (self.recipe in recipes, f"one of {', '.join(recipes)}"),
            "selector": (self.selector in selectors, f"one of {', '.join(selectors)}"),
            "fitness": (self.fitness in get_args(FitnessName), "auc or f-score"),
            "generations": (self.generations is None or self.generations >= 1, "at least 1"),
            "max_fpr": (0 < self.max_fpr < 1, "above 0 and below 1 (0.002 is 0.2%)"),
            "threshold": (self.threshold is None or 0 <= self.threshold <= 1, "from 0 to 1"),
            "reserve": (0 <= self.reserve < 1, "at least 0 and below 1 (0.2 is 20%)"),
            "seed": (self.seed >= 0, "at least 0"),
            "jobs": (self.jobs is None or self.jobs >= 1, "at least 1"),
        }
        for name, (holds, expected) in rules.items():
            if not holds:
                option = name.replace("_", "-")
                raise SpamicityError(f"--{option} must be {expected}, not {getattr(self, name)}")

    def rng(self, purpose: str) -> np.random.Generator:
        """Make a generator that follows from the seed, and is unrelated to other purposes'."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    @property
    def threads(self) -> int:
        return self.jobs or core_count()
