"""The options that `train`, `retrain` and `compare` share."""

from dataclasses import asdict, dataclass
from typing import Annotated

from cyclopts import Parameter

from trainer.settings import FitnessName, RecipeName, SelectorName, Settings

EXIT_REFUSED = 3
"""The exit status when a model or its table fails a check."""


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class FittingOptions:
    recipe: RecipeName = Settings.recipe
    """The default finds more spam; paper is ICFSUS-EC4.5 as published."""
    selector: SelectorName = Settings.selector
    """The search for feature subsets."""
    fitness: FitnessName = Settings.fitness
    """What the search maximises: ROC AUC, or the class-weighted F-score."""
    generations: int | None = None
    """The longest that the search may run."""
    max_fpr: float = Settings.max_fpr
    """The highest share of normal hosts that may be labelled spam."""
    threshold: float | None = None
    """Label spam above this spamicity, with no calibration. 0 is the paper's rule."""
    seed: int = Settings.seed
    """The same table and seed give the same trees."""
    jobs: int | None = None
    """Threads to use. All cores by default."""
    keep: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    """Train on this column although it gives away the label. May be repeated."""

    def settings(self) -> Settings:
        return Settings(**asdict(self))


@Parameter(name="*", group="Training")
@dataclass(frozen=True, kw_only=True)
class TrainingOptions(FittingOptions):
    reserve: float = Settings.reserve
    """The share of hosts kept out of training, to measure the model on."""
