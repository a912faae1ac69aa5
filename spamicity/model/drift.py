"""Measure how far today's traffic is from the training hosts, by population stability indexes.

Column 0 is the score, and the next are the model's used features. A model with terms has one more:
how much of a host's terms were common in training, which falls when the language or the templates
change. Each column has ten bins that held about equal shares in training, and one for missing
values.
"""

import threading
from dataclasses import dataclass

import numpy as np

from spamicity.errors import BadModel
from spamicity.kernels import Float32s, Float64s
from spamicity.model import Model, Terms
from spamicity.model.terms import TermWeights, commonest_keys
from spamicity.records.texts import TERMS

WINDOW_HOSTS = 5_000
MIN_HOSTS = 500
SAMPLE_ONE_IN = 7
"""A full window takes one host in so many. A prime cannot fall in step with round numbers."""

_BINS = 10
_SHARE_ADDED = 0.001
"""This is added to every bin, so that an empty one gives a finite index."""
_COMMON_SHARE = 0.05
"""A term is common if this share of the training hosts have it."""


@dataclass(frozen=True)
class Drift:
    """Stability indexes. Below 0.1 is usually read as stable, and above 0.25 as a real shift."""

    score: float
    features: dict[str, float]
    missing_rates: dict[str, float]


def reference(
    model: Model,
    features: Float32s,
    held_out_scores: Float64s | None = None,
    terms: Terms | None = None,
) -> dict[str, np.ndarray]:
    """Measure the distributions for `Model.reference`, from (hosts, all columns).

    Trees score the hosts that they were grown on more surely than any others. So unless these
    hosts were held out, give scores of some that were; their number need not match.
    """
    scores = held_out_scores
    if scores is None:
        scores = model.ensemble.spamicity(features, terms)
    columns = [scores.astype(np.float32), *features[:, model.used_columns].T]
    arrays: dict[str, np.ndarray] = {}
    if model.uses_terms and terms:
        sample = terms[:: 1 + len(terms) // WINDOW_HOSTS]
        arrays["common_terms"], _ = commonest_keys(sample, _COMMON_SHARE * len(sample))
        columns.append(_familiarity(_counter_of(arrays["common_terms"]), sample))
    edges = np.array([_edges(column) for column in columns], np.float32)
    shares = [_shares(column[:, None], edges[[at]]) for at, column in enumerate(columns)]
    return arrays | {"edges": edges, "shares": np.vstack(shares)}


def checked_reference(model: Model) -> dict[str, np.ndarray]:
    """Return the model's distributions, or nothing if it has none. Raises BadModel."""
    if "edges" not in model.reference:
        return {}
    columns = 1 + len(_Columns(model).names)
    shapes = [np.shape(model.reference.get(name, ())) for name in ("edges", "shares")]
    if shapes != [(columns, _BINS - 1), (columns, _BINS + 1)]:
        raise BadModel("the reference distributions do not fit the trees")
    return model.reference


def feature_indexes(model: Model, values: Float32s, terms: Terms | None = None) -> dict[str, float]:
    """Compare (hosts, used features) with training. A model without a reference gives nothing."""
    then = checked_reference(model)
    if not then:
        return {}
    columns = _Columns(model)
    indexes = _indexes(_shares(columns.of(values, terms), then["edges"][1:]), then["shares"][1:])
    return dict(zip(columns.names, indexes, strict=True))


class DriftWindow:
    """A sample of recent hosts. One thread may add while another asks for the indexes."""

    def __init__(self, model: Model) -> None:
        self._columns = _Columns(model)
        self._reference = checked_reference(model)
        self._ring = np.empty((WINDOW_HOSTS, 1 + len(self._columns.names)), np.float32)
        self._sampled = 0
        self._to_skip = 0
        self._lock = threading.Lock()

    def add(self, values: Float32s, spamicity: Float64s, terms: Terms | None = None) -> None:
        """Keep a sample of a batch, whose values are (hosts, used features)."""
        first, hosts = self._to_skip, len(values)
        step = 1 if self._sampled < WINDOW_HOSTS else SAMPLE_ONE_IN
        self._to_skip = (first - hosts) % step
        if first < hosts:
            sample = self._columns.of(values[first::step], terms and terms[first::step])
            with self._lock:
                self._append(sample, spamicity[first::step])

    def indexes(self) -> Drift | None:
        """Compare the sample with training, if it is large enough and the model has a reference."""
        if self._sampled < MIN_HOSTS or not self._reference:
            return None
        with self._lock:
            sample = self._ring[: self._sampled].copy()
        shares = _shares(sample, self._reference["edges"])
        score, *features = _indexes(shares, self._reference["shares"])
        return Drift(
            score,
            dict(zip(self._columns.names, features, strict=True)),
            dict(zip(self._columns.names, shares[1:, -1].tolist(), strict=True)),
        )

    def _append(self, values: Float32s, spamicity: Float64s) -> None:
        while len(values):
            start = self._sampled % WINDOW_HOSTS
            rows = self._ring[start : start + len(values)]
            count = len(rows)
            rows[:, 0], rows[:, 1:] = spamicity[:count], values[:count]
            values, spamicity = values[count:], spamicity[count:]
            self._sampled += count


class _Columns:
    """The columns that are watched for one model, apart from the score."""

    def __init__(self, model: Model) -> None:
        keys = model.reference.get("common_terms")
        self._counter = None if keys is None else _counter_of(keys)
        self.names = model.used_features if keys is None else (*model.used_features, TERMS)

    def of(self, values: Float32s, terms: Terms | None) -> Float32s:
        if self._counter is None:
            return values
        return np.column_stack([values, _familiarity(self._counter, terms or [b""] * len(values))])


def _counter_of(keys: np.ndarray) -> TermWeights:
    return TermWeights(keys, np.ones(keys.shape, np.float32))


def _familiarity(counter: TermWeights, terms: Terms) -> Float32s:
    """Sum the values of each host's common terms, or give NaN for a host without terms."""
    return np.where(list(map(bool, terms)), counter.margins(terms), np.nan).astype(np.float32)


def _indexes(shares: Float64s, earlier_shares: Float64s) -> list[float]:
    now, then = shares + _SHARE_ADDED, earlier_shares + _SHARE_ADDED
    return list(((now - then) * np.log(now / then)).sum(axis=1).tolist())


def _edges(column: Float32s) -> list[float]:
    """Find each bin's highest value. After a bin swollen by ties, the rest is shared afresh."""
    rest = np.sort(column[~np.isnan(column)])
    edges: list[float] = []
    while len(rest) and len(edges) < _BINS - 1:
        edges.append(rest[(len(rest) - 1) // (_BINS - len(edges))])
        rest = rest[np.searchsorted(rest, edges[-1], side="right") :]
    return edges + [np.inf] * (_BINS - 1 - len(edges))


def _shares(values: Float32s, edges: Float32s) -> Float64s:
    """Bin (hosts, columns) into (columns, bins + 1) shares, with missing values in the last."""
    at_or_below = [np.count_nonzero(values <= edge, axis=0) for edge in (*edges.T, np.inf)]
    counts = np.diff(at_or_below, axis=0, prepend=0, append=len(values))
    return counts.T / len(values)
