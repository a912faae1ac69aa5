"""Does today's traffic resemble the training hosts? A population stability index for each column.

Column 0 is the score, and the others are the model's used features. Each has ten bins that held
about equal shares in training, and one more for missing values.
"""

import threading
from dataclasses import dataclass

import numpy as np

from spamicity.errors import BadModel
from spamicity.kernels import Float32s, Float64s
from spamicity.model import Model, Terms

WINDOW_HOSTS = 5_000
MIN_HOSTS = 500
SAMPLE_ONE_IN = 7
"""Once the window is full. A prime, so as not to fall in step with a producer's round numbers."""

_BINS = 10
_SHARE_ADDED = 0.001
"""To every bin, so that an empty one gives a finite index and a few stray hosts a small one."""


@dataclass(frozen=True)
class Drift:
    """Below 0.1 is usually read as stable, and above 0.25 as a real shift."""

    score: float
    features: dict[str, float]
    missing_rates: dict[str, float]


def reference(
    model: Model, features: Float32s, held_out_scores: Float64s | None = None
) -> dict[str, np.ndarray]:
    """The distributions for `Model.reference`, from (hosts, all of the manifest's columns).

    Trees score the hosts that they were grown on more surely than any others. So unless these
    hosts were held out, give scores of some that were; their number need not match.
    """
    scores = model.ensemble.spamicity(features) if held_out_scores is None else held_out_scores
    parts = [scores.astype(np.float32)[:, None], features[:, model.forest.used_features]]
    edges = np.array([_edges(column) for part in parts for column in part.T], np.float32)
    shares = np.vstack([_shares(parts[0], edges[:1]), _shares(parts[1], edges[1:])])
    return {"edges": edges, "shares": shares}


def checked_reference(model: Model) -> dict[str, np.ndarray]:
    """Empty if the model has none. Raises BadModel."""
    if "edges" not in model.reference:
        return {}
    columns = 1 + len(model.used_features)
    shapes = [np.shape(model.reference.get(name, ())) for name in ("edges", "shares")]
    if shapes != [(columns, _BINS - 1), (columns, _BINS + 1)]:
        raise BadModel("the reference distributions do not fit the trees")
    return model.reference


def feature_indexes(model: Model, values: Float32s, terms: Terms | None = None) -> dict[str, float]:
    """Of (hosts, used features). Empty for a model without a reference."""
    if not (then := checked_reference(model)):
        return {}
    indexes = _indexes(_shares(values, then["edges"][1:]), then["shares"][1:])
    return dict(zip(model.used_features, indexes, strict=True))


class DriftWindow:
    """A sample of recent hosts. One thread may add while another asks for the indexes."""

    def __init__(self, model: Model) -> None:
        self._names = model.used_features
        self._reference = checked_reference(model)
        self._ring = np.empty((WINDOW_HOSTS, 1 + len(self._names)), np.float32)
        self._sampled = 0
        self._to_skip = 0
        self._lock = threading.Lock()

    def add(self, values: Float32s, spamicity: Float64s, terms: Terms | None = None) -> None:
        """A batch: (hosts, used features) and (hosts,). This only copies a sample."""
        first, hosts = self._to_skip, len(values)
        step = 1 if self._sampled < WINDOW_HOSTS else SAMPLE_ONE_IN
        self._to_skip = (first - hosts) % step
        if first < hosts:
            with self._lock:
                self._append(values[first::step], spamicity[first::step])

    def indexes(self) -> Drift | None:
        """None until there are enough hosts to tell, and for a model without a reference."""
        if self._sampled < MIN_HOSTS or not self._reference:
            return None
        with self._lock:
            sample = self._ring[: self._sampled].copy()
        shares = _shares(sample, self._reference["edges"])
        score, *features = _indexes(shares, self._reference["shares"])
        return Drift(
            score,
            dict(zip(self._names, features, strict=True)),
            dict(zip(self._names, shares[1:, -1].tolist(), strict=True)),
        )

    def _append(self, values: Float32s, spamicity: Float64s) -> None:
        while len(values):
            start = self._sampled % WINDOW_HOSTS
            rows = self._ring[start : start + len(values)]
            count = len(rows)
            rows[:, 0], rows[:, 1:] = spamicity[:count], values[:count]
            values, spamicity = values[count:], spamicity[count:]
            self._sampled += count


def _indexes(shares: Float64s, earlier_shares: Float64s) -> list[float]:
    now, then = shares + _SHARE_ADDED, earlier_shares + _SHARE_ADDED
    return list(((now - then) * np.log(now / then)).sum(axis=1).tolist())


def _edges(column: Float32s) -> list[float]:
    """Each bin's highest value. After a bin swollen by ties, the rest is shared out afresh."""
    rest = np.sort(column[~np.isnan(column)])
    edges: list[float] = []
    while len(rest) and len(edges) < _BINS - 1:
        edges.append(rest[(len(rest) - 1) // (_BINS - len(edges))])
        rest = rest[np.searchsorted(rest, edges[-1], side="right") :]
    return edges + [np.inf] * (_BINS - 1 - len(edges))


def _shares(values: Float32s, edges: Float32s) -> Float64s:
    """(hosts, columns) -> (columns, bins + 1), with missing values in the last."""
    at_or_below = [np.count_nonzero(values <= edge, axis=0) for edge in (*edges.T, np.inf)]
    counts = np.diff(at_or_below, axis=0, prepend=0, append=len(values))
    return counts.T / len(values)
