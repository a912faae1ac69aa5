"""Decision trees as flat arrays: what every recipe produces and the scoring kernels read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import numpy as np

from spamicity.errors import BadModel
from spamicity.kernels import Bools, Float32s, Int32s, step
from spamicity.limits import MAX_MODEL_NODES

LEAF = -1

_DTYPES = {"threshold": np.float32, "missing_left": np.bool_, "value": np.float32}


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees stored one after another, each node before its children.

    A forest is checked when it is made, so kernels may index with its arrays unguarded.
    """

    roots: Int32s
    """(trees,) The first node of each tree."""
    feature: Int32s
    """(nodes,) The column that a node tests, or LEAF."""
    threshold: Float32s
    """(nodes,) A value at or below this goes left."""
    missing_left: Bools
    """(nodes,) Whether NaN goes left."""
    left: Int32s
    """(nodes,) An index into these arrays, as is `right`. Neither is read at a leaf."""
    right: Int32s
    value: Float32s
    """(nodes,) A leaf's output. At other nodes, the mean output below, which only reasons use."""

    def __post_init__(self) -> None:
        self._check_arrays()
        self._check_trees()

    @classmethod
    def concatenate(cls, forests: Sequence[Self]) -> Self:
        """Join the trees of several forests, in order."""
        starts = np.cumsum([0, *(len(forest.feature) for forest in forests[:-1])]).tolist()
        arrays = {}
        for name in forests[0].arrays():
            parts = [getattr(forest, name) for forest in forests]
            if name in ("roots", "left", "right"):
                parts = [part + start for part, start in zip(parts, starts, strict=True)]
            arrays[name] = np.concatenate(parts)
        return cls(**arrays)

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def used_features(self) -> Int32s:
        """The columns that some node tests, ascending."""
        return np.unique(self.feature[self.feature != LEAF])

    def narrowed(self, columns: Int32s | None = None) -> Self:
        """Return the same trees, for a matrix of only these columns, by default `used_features`."""
        kept = self.used_features if columns is None else columns
        renumbered = kept.searchsorted(self.feature).astype(np.int32)
        return replace(self, feature=np.where(self.feature == LEAF, self.feature, renumbered))

    def _check_arrays(self) -> None:
        for name, array in self.arrays().items():
            dtype = np.dtype(_DTYPES.get(name, np.int32))
            if array.dtype != dtype or array.ndim != 1:
                raise BadModel(f"the trees' {name} is not a flat array of {dtype}")
            if name != "roots" and array.shape != self.feature.shape:
                raise BadModel(f"the trees' {name} does not have one entry for each node")
        if len(self.feature) > MAX_MODEL_NODES:
            raise BadModel(f"the trees have more than {MAX_MODEL_NODES:,} nodes")
        if not np.isfinite(self.value).all() or np.isnan(self.threshold).any():
            raise BadModel("the trees hold a value or threshold that is not a number")
        if (self.feature < LEAF).any():
            raise BadModel("the trees test a negative feature index")

    def _check_trees(self) -> None:
        nodes = len(self.feature)
        bounds = np.append(self.roots.astype(np.int64), nodes)
        if nodes == 0 or bounds[0] != 0 or (np.diff(bounds) <= 0).any():
            raise BadModel("the trees' roots are out of range or out of order")
        splits = np.flatnonzero(self.feature != LEAF)
        tree_ends = bounds[np.searchsorted(bounds, splits, side="right")]
        children = np.stack([self.left[splits], self.right[splits]])
        if ((children <= splits) | (children >= tree_ends)).any():
            raise BadModel("the trees have a child index out of range or in a cycle")
        if (np.bincount(np.append(children, self.roots), minlength=nodes) != 1).any():
            raise BadModel("the trees have a node with no parent or with several")


class ForestArrays(NamedTuple):
    """A forest in a form that kernels accept."""

    roots: Int32s
    feature: Int32s
    threshold: Float32s
    missing_left: Bools
    left: Int32s
    right: Int32s
    value: Float32s


@step
def goes_left(value: float, threshold: float, missing_left: bool) -> bool:
    return (value <= threshold) | (math.isnan(value) & missing_left)
