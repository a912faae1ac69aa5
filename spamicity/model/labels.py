"""The one rule that turns a model's scores into labels, or refuses to label a record.

Every interface labels through it: the service, `score`, `evaluate`, `compare`, the gate and the
estimator.
"""

from typing import NamedTuple

import numpy as np

from spamicity.errors import listed
from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from spamicity.model.ensemble import Model
from spamicity.model.manifest import PAGE_COUNT
from spamicity.model.ranges import Ranges
from spamicity.model.terms import Terms
from spamicity.verdicts import SPAM, SUSPECT, Reject

_MOST_UNEXPECTED_GAPS = 0.25
"""The share of the features that were complete in training that a record may lack."""
_NAMES_IN_A_REJECT = 5
_NO_TERMS = Reject("missing_features", "the model reads terms, and the record has none")


class Labelled(NamedTuple):
    """What a model says of some hosts. Each array has one entry for each host."""

    spamicity: Float64s
    labels: Int64s
    """Indexes into LABELS. A rejected host is never labelled spam."""
    missing: Int64s
    """How many of the model's features each host lacks."""
    rejects: dict[int, Reject]
    """By position, the hosts that the model must not judge."""


def labels_of(spamicity: Float64s, threshold: float | Float64s) -> Int64s:
    """Label complete records: spam above the threshold, else suspect above 0, else normal."""
    return (spamicity > 0).astype(np.int64) + (spamicity > threshold)


class LabelRule:
    """Labels hosts for one model. It may be shared between threads."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._ensemble = model.ensemble.narrowed(model.used_columns)
        with_gaps = set(model.manifest.features_with_gaps)
        self._ranges = Ranges.of(model)
        self._complete = np.array([name not in with_gaps for name in model.used_features], bool)

    def apply(self, values: Float32s, terms: Terms | None = None) -> Labelled:
        """Label hosts from (hosts, the model's used features), in which NaN is a missing value."""
        if self._model.uses_terms and terms is None:
            terms = [b""] * len(values)
        spamicity = self._ensemble.spamicity(values, terms)
        labels = labels_of(spamicity, self._thresholds(values))
        missing = np.zeros(len(values), np.int64)
        may_not_block = np.zeros(len(values), np.bool_)
        rejects = self._out_of_range(values)
        if not np.isfinite(values).all():
            gaps = np.isnan(values)
            missing = gaps.sum(axis=1)
            # The threshold was never calibrated for these gaps.
            may_not_block = (gaps & self._complete).any(axis=1)
            rejects |= self._too_sparse(gaps) | self._infinite(values)
        if terms and self._model.requires_terms and not all(terms):
            rejects = {row: _NO_TERMS for row, text in enumerate(terms) if not text} | rejects
        if terms and self._model.term_weights:
            rows = np.flatnonzero(labels == SPAM).tolist()
            may_not_block[rows] |= self._model.term_weights.are_unfamiliar([terms[i] for i in rows])
        may_not_block[list(rejects)] = True
        labels[may_not_block & (labels == SPAM)] = SUSPECT
        return Labelled(spamicity, labels, missing, rejects)

    def warm(self) -> None:
        """Compile the kernels now, so that no batch waits for that."""
        self._ensemble.warm()
        self._out_of_range(np.empty((0, len(self._complete)), np.float32))

    def _thresholds(self, values: Float32s) -> float | Float64s:
        manifest = self._model.manifest
        if not manifest.few_page_thresholds:
            return manifest.threshold
        by_pages = np.array([*manifest.few_page_thresholds, manifest.threshold])
        pages = values[:, self._model.used_features.index(PAGE_COUNT)]
        # An unknown count sorts last, so it gets the main threshold.
        return by_pages[np.arange(1, len(by_pages)).searchsorted(pages)]

    def _out_of_range(self, values: Float32s) -> dict[int, Reject]:
        if self._ranges is None:
            return {}
        names = self._model.used_features
        return {
            row: Reject("out_of_range", self._ranges.describe(names, values[row]))
            for row in np.flatnonzero(self._ranges.outside(values)).tolist()
        }

    def _too_sparse(self, gaps: Bools) -> dict[int, Reject]:
        unexpected = (gaps & self._complete).sum(axis=1)
        too_sparse = (unexpected > self._complete.sum() * _MOST_UNEXPECTED_GAPS) | gaps.all(axis=1)
        rejects = {}
        for row in np.flatnonzero(too_sparse).tolist():
            share = f"{gaps[row].sum()} of the model's {len(self._complete)} features are missing"
            rejects[row] = Reject("missing_features", f"{share}: {self._names(gaps[row])}")
        return rejects

    def _infinite(self, values: Float32s) -> dict[int, Reject]:
        infinite = np.isinf(values)
        return {
            row: Reject("bad_feature", f"{self._names(infinite[row])}: beyond the range of float32")
            for row in np.flatnonzero(infinite.any(axis=1)).tolist()
        }

    def _names(self, chosen: Bools) -> str:
        names = [self._model.used_features[column] for column in np.flatnonzero(chosen)]
        return listed(names, _NAMES_IN_A_REJECT)
