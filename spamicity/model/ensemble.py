"""A trained model: its trees and term weights, and the manifest that says how to read them."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from spamicity.errors import BadModel
from spamicity.kernels import Float32s, Float64s, Int32s
from spamicity.model.forest import Forest
from spamicity.model.manifest import PAGE_COUNT, Leaves, Manifest
from spamicity.model.predictor import CompiledForest
from spamicity.model.terms import Terms, TermWeights


def spamicity_of(margins: Float64s) -> Float64s:
    """Map log odds onto the range from -1 to 1."""
    return np.tanh(margins / 2)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees and any term weights, and how their outputs combine into spamicity."""

    forest: Forest
    leaves: Leaves
    term_weights: TermWeights | None = None

    @cached_property
    def compiled(self) -> CompiledForest:
        return CompiledForest(self.forest)

    def narrowed(self, columns: Int32s) -> Self:
        """Return the same ensemble, for a matrix that holds only these ascending columns."""
        return replace(self, forest=self.forest.narrowed(columns))

    def warm(self) -> None:
        """Compile the kernels, or load them from the cache, so that no batch waits for that."""
        self.compiled.warm()
        if self.term_weights:
            self.term_weights.warm()

    def spamicity(self, features: Float32s, terms: Terms | None = None) -> Float64s:
        """Score (hosts, features) from -1 to 1. NaN is a missing value."""
        totals = self.compiled.totals(features)
        if self.term_weights:
            if terms is None or len(terms) != len(totals):
                raise ValueError("this model reads terms: give those of each host")
            totals += self.term_weights.margins(terms)
        return totals / len(self.forest.roots) if self.leaves == "votes" else spamicity_of(totals)


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    forest: Forest
    reference: dict[str, np.ndarray] = field(default_factory=dict)
    """Distributions of scores and features at training time, which `drift` writes and reads."""
    term_weights: TermWeights | None = None

    @classmethod
    def of(cls, manifest: Manifest, ensemble: Ensemble) -> Self:
        return cls(manifest, ensemble.forest, term_weights=ensemble.term_weights)

    def __post_init__(self) -> None:
        if self.forest.feature.max() >= len(self.manifest.features):
            raise BadModel("the trees test a feature that the manifest does not name")
        if self.manifest.few_page_thresholds and PAGE_COUNT not in self.manifest.features:
            raise BadModel(f"it has thresholds by the number of pages, but no {PAGE_COUNT}")
        if self.manifest.leaves == "votes" and np.abs(self.forest.value).max() > 1:
            raise BadModel("the trees hold a vote beyond -1 and +1")
        if self.manifest.leaves == "votes" and self.uses_terms:
            raise BadModel("term weights cannot be added to votes")

    @cached_property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.forest, self.manifest.leaves, self.term_weights)

    @property
    def uses_terms(self) -> bool:
        return self.term_weights is not None

    @property
    def requires_terms(self) -> bool:
        """Whether every training host had terms, so that the threshold says nothing of others."""
        return self.term_weights is not None and self.term_weights.required

    @cached_property
    def used_columns(self) -> Int32s:
        """The positions of `used_features` among the manifest's features."""
        if not self.manifest.few_page_thresholds:
            return self.forest.used_features
        page_count = self.manifest.features.index(PAGE_COUNT)
        return np.union1d(self.forest.used_features, [page_count]).astype(np.int32)

    @cached_property
    def used_features(self) -> tuple[str, ...]:
        """The names of the features that some tree tests, or that choose the threshold."""
        return tuple(self.manifest.features[column] for column in self.used_columns)
