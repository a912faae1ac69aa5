"""Replace each value by its rank's bin, so that scale plays no part and 1e-9 splits like 1e9."""

from dataclasses import dataclass

import numpy as np

from spamicity.kernels import Bytes, Float32s

MISSING = 255
LAST_BIN = 254

_MOST_HOSTS_SORTED = 50_000


@dataclass(frozen=True, eq=False)
class Binned:
    bins: Bytes
    """(features, hosts) From 0 to LAST_BIN, or MISSING."""
    edges: Float32s
    """(features, LAST_BIN + 1) The highest value that each bin takes."""


def binned(features: Float32s) -> Binned:
    """Sort each column of (hosts, features) into at most 255 bins."""
    hosts, count = features.shape
    bins = np.empty((count, hosts), np.uint8)
    edges = np.full((count, LAST_BIN + 1), np.finfo(np.float32).max, np.float32)
    for feature in range(count):
        column = np.ascontiguousarray(features[:, feature])
        inner = _inner_edges(column[:: 1 + hosts // _MOST_HOSTS_SORTED])
        edges[feature, : len(inner)] = inner
        bins[feature] = np.where(np.isnan(column), MISSING, inner.searchsorted(column))
    return Binned(bins, edges)


def _inner_edges(column: Float32s) -> Float32s:
    """Put edges halfway between values: between all if they are few, else at even ranks."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    lower = np.arange(len(values) - 1)
    if len(lower) > LAST_BIN:
        ranks = np.linspace(0, counts.sum(), LAST_BIN + 2)[1:-1]
        lower = np.unique(counts.cumsum().searchsorted(ranks).clip(max=lower[-1]))
    below, above = values[lower], values[lower + 1]
    halfway = below / 2 + above / 2
    return np.where((below <= halfway) & (halfway < above), halfway, below)
