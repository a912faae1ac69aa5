"""A trained model: its trees, and the manifest that says how to read them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spamicity.errors import BadModel
from spamicity.kernels import Float32s, Float64s
from spamicity.model.forest import Forest
from spamicity.model.manifest import Leaves, Manifest
from spamicity.model.predictor import CompiledForest


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees, and how their leaves combine into spamicity."""

    forest: Forest
    leaves: Leaves

    @cached_property
    def compiled(self) -> CompiledForest:
        return CompiledForest(self.forest)

    def spamicity(self, features: Float32s) -> Float64s:
        """(hosts, features) -> (hosts,) in [-1, 1]. NaN is a missing value."""
        totals = self.compiled.totals(features)
        return totals / len(self.forest.roots) if self.leaves == "votes" else np.tanh(totals / 2)


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    forest: Forest
    reference: dict[str, np.ndarray] = field(default_factory=dict)
    """Distributions of scores and features at training time, which `drift` writes and reads."""

    def __post_init__(self) -> None:
        if self.forest.feature.max() >= len(self.manifest.features):
            raise BadModel("the trees test a feature that the manifest does not name")
        if self.manifest.leaves == "votes" and np.abs(self.forest.value).max() > 1:
            raise BadModel("the trees hold a vote beyond -1 and +1")

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.forest, self.manifest.leaves)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        """The names of the features that some tree tests."""
        return tuple(self.manifest.features[column] for column in self.forest.used_features)
