"""The manifest of a model: what it was trained on, and how to read its trees."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import Field

from spamicity.limits import MAX_FEATURES
from spamicity.model.figures import Figures, Frozen, SkewedFigures

FORMAT_VERSION = 2

PAGE_COUNT = "page_count"
"""The feature that chooses among `Manifest.few_page_thresholds`."""
NEVER = 1.0
"""No spamicity is above this threshold."""

Leaves = Literal["votes", "margins"]


class TrainingData(Frozen):
    """The labelled table, reserved hosts included."""

    fingerprint: str
    spam_hosts: int
    normal_hosts: int
    reserve: float
    unlabelled_hosts: int = 0
    """The hosts without a label, if training drew on them."""


class Generation(Frozen):
    """A search's own fitness after one generation. It is no measure of accuracy."""

    best: float
    mean: float


class Manifest(Frozen):
    format_version: int = FORMAT_VERSION
    version: str = "unpublished"
    checksum: str = ""
    created_at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    features: tuple[str, ...] = Field(min_length=1, max_length=MAX_FEATURES)
    """The columns in training, in the order that the trees index them."""
    features_with_gaps: tuple[str, ...] = ()
    """Those that had missing values in training."""
    feature_set: str | None = None
    """The identity of the features' definitions. If set, records must carry the same."""
    leaves: Leaves
    threshold: float = Field(ge=0, le=1)
    few_page_thresholds: tuple[Annotated[float, Field(ge=0, le=1)], ...] = ()
    """Stricter thresholds for hosts of 1, 2, ... pages. Hosts with more have `threshold`."""

    recipe: str
    selector: str
    seed: int
    max_fpr: float | None = None
    """The rate that the threshold was calibrated to; None if the user gave the threshold."""
    median_threshold: float | None = None
    """The threshold that would be as likely to miss that rate as to keep it."""
    subsets: tuple[tuple[str, ...], ...] = ()
    search: tuple[Generation, ...] = ()
    data: TrainingData | None = None
    validation: Figures | None = None
    skewed_validation: SkewedFigures | None = None
    """This takes the place of `validation` if the labelled hosts are no sample of the crawl."""
    cautions: tuple[str, ...] = ()
    """What training found that whoever relies on the model should know."""

    @property
    def exceeds_max_fpr(self) -> bool:
        """Whether more of the reserved normal hosts were blocked than chance can explain."""
        if self.max_fpr is None:
            return False
        if self.skewed_validation:
            return self.skewed_validation.least_false_positive_rate > self.max_fpr
        return bool(self.validation and self.validation.false_positive_rate.low > self.max_fpr)
