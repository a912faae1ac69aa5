"""Recognise a record that is unlike anything in training, such as one in the wrong units.

Trees give such a record a confident score that means nothing, so it gets no verdict. One odd
value is normal on the web. A record is out of range only when many features are far too large
together, or far too small together, or when every feature has the same value.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from spamicity.errors import BadModel
from spamicity.kernels import Bools, Float32s, kernel
from spamicity.model.ensemble import Model

_MARGIN = 3
"""A value is far out if it is this many times the largest in training, or less than the smallest
by as much. Zero never is, since no change of units gives it."""
_SHARE_ALLOWED, _SAMPLING_ALLOWANCE = 0.05, 2
"""With n training hosts, a share of 0.05 + 2 / sqrt(n) of the features may be far out."""
_FEWEST_CONSTANT_FEATURES = 3
_RARE = 0.0005
"""The share of training hosts that may be constant rows, before such rows count as ordinary."""

_BOUNDS, _LIMITS = "range_bounds", "range_limits"


def reference(model: Model, features: Float32s) -> dict[str, np.ndarray]:
    """Measure the ranges for `Model.reference`, from the training (hosts, all columns)."""
    values = features[:, model.used_columns]
    hosts, width = values.shape
    sizes = np.abs(values)
    is_known = sizes > 0
    low = sizes.min(axis=0, where=is_known, initial=np.inf)
    high = sizes.max(axis=0, where=is_known, initial=0)
    with np.errstate(over="ignore"):
        bounds = np.stack([low / _MARGIN, high * _MARGIN])
    bounds[:, high == 0] = [[0], [np.inf]]  # Training says nothing of the size of these.
    allowed = max(1, int(width * (_SHARE_ALLOWED + _SAMPLING_ALLOWANCE / math.sqrt(hosts))))
    constant_rows = (values == values[:, :1]).all(axis=1)
    refuses_constants = width >= _FEWEST_CONSTANT_FEATURES and constant_rows.mean() <= _RARE
    return {_BOUNDS: bounds.astype(np.float32), _LIMITS: np.array([allowed, refuses_constants])}


@dataclass(frozen=True, eq=False)
class Ranges:
    """The sizes that each used feature may have."""

    low: Float32s
    high: Float32s
    allowed: int
    """How many features may be far out on one side."""
    refuses_constants: bool

    @classmethod
    def of(cls, model: Model) -> Self | None:
        """Read a model's ranges. A model of format 1 has none. Raises BadModel."""
        if _BOUNDS not in model.reference:
            return None
        bounds, limits = model.reference[_BOUNDS], model.reference.get(_LIMITS, np.empty(0))
        if bounds.shape != (2, len(model.used_features)) or limits.shape != (2,):
            raise BadModel("the training ranges do not fit the trees")
        low, high = np.array(bounds, np.float32)
        return cls(low, high, int(limits[0]), bool(limits[1]))

    def outside(self, values: Float32s) -> Bools:
        """Tell for each of (hosts, used features) whether it is unlike anything in training."""
        values = np.require(values, np.float32, ["C_CONTIGUOUS", "WRITEABLE"])
        return _outside(values, self.low, self.high, self.allowed, self.refuses_constants)

    def describe(self, names: tuple[str, ...], row: Float32s) -> str:
        """Say what is wrong with a host that is outside."""
        if (row == row[0]).all():
            return f"every feature is {row[0]:g}, unlike any host in training"
        sizes = np.abs(row)
        large, small = sizes > self.high, (sizes < self.low) & (sizes > 0)
        side, far_out = ("larger", large) if large.sum() >= small.sum() else ("smaller", small)
        first = int(far_out.argmax())
        return (
            f"{far_out.sum()} of {len(row)} features are far {side} than any in training, such as "
            f"{names[first]!r} at {row[first]:g}: check their units"
        )


@kernel
def _outside(
    values: Float32s, low: Float32s, high: Float32s, allowed: int, refuses_constants: bool
) -> Bools:
    hosts, width = values.shape
    outside = np.empty(hosts, np.bool_)
    for host in range(hosts):
        large = small = same = 0
        for column in range(width):
            size = abs(values[host, column])
            large += size > high[column]
            small += (size < low[column]) & (size > 0)
            same += values[host, column] == values[host, 0]
        outside[host] = max(large, small) > allowed or (refuses_constants and same == width)
    return outside
