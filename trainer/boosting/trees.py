"""Grow one regression tree on binned hosts, best leaf first.

Gains and leaf values are Newton's, as in any gradient booster. A split's feature is the winner
among randomly drawn cuts, as in extremely randomised trees (Geurts et al.), since with few spam
hosts the best cut of all is mostly luck. Only on that feature is every cut tried.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamicity.kernels import Bytes, Float32s, Float64s, Int64s, kernel, step
from spamicity.model.forest import LEAF, Forest
from trainer.boosting.binning import LAST_BIN, MISSING

Tree = NDArray[np.void]
"""Nodes, each before its children. The right child follows the left."""

UNIT = 2**24
"""Gradients and hessians are counted in 1 / UNIT, since sums of integers are exact in any order."""

_NODE = np.dtype(
    [
        *((name, "f8") for name in ("gradient", "hessian", "gain", "value")),
        *((name, "i4") for name in ("start", "end", "left", "feature", "cut")),
        ("missing_left", "?"),
    ],
    align=True,
)
_NO_CHILD = 0

_L2_PENALTY = 2.0 * UNIT
_LEAST_HESSIAN = 0.1 * UNIT
_PROBES = 8
"""A cut is drawn within the range of this many of the node's hosts."""


class TrainingSet(NamedTuple):
    """The hosts that a tree learns from."""

    rows: NDArray[np.uint32]
    gradients: Int64s
    hessians: Int64s


class Shape(NamedTuple):
    leaves: int
    """The most leaves of a tree, which may be up to 128."""
    cuts: int
    """How many random cuts to draw for each split."""


def grow(
    bins: Bytes, sample: TrainingSet, features: Int64s, shape: Shape, rng: np.random.Generator
) -> Tree:
    """Grow a tree that tests only `features`, from bins of shape (features, hosts)."""
    tree = np.zeros(2 * shape.leaves - 1, _NODE)
    own = TrainingSet(sample.rows.copy(), sample.gradients.copy(), sample.hessians.copy())
    scratch = np.empty(len(own.rows), np.uint8), np.empty((2, MISSING + 1), np.int64)
    return tree[: _grow(tree, bins, own, features, shape, rng, *scratch)]


@kernel
def outputs(tree: Tree, bins: Bytes) -> Float64s:
    """Return the value of the leaf that each host reaches."""
    at = np.zeros(bins.shape[1], np.uint8)
    for index in range(len(tree)):
        node = tree[index]
        if node["left"] != _NO_CHILD:
            column, cut, missing_left = bins[node["feature"]], node["cut"], node["missing_left"]
            here, left, right = np.uint8(index), np.uint8(node["left"]), np.uint8(node["left"] + 1)
            for host in range(len(at)):
                child = left if _goes_left(column[host], cut, missing_left) else right
                at[host] = child if at[host] == here else at[host]
    values = np.empty(len(at))
    for host in range(len(at)):
        values[host] = tree[at[host]]["value"]
    return values


def as_forest(trees: Sequence[Tree], edges: Float32s) -> Forest:
    """Convert the trees to a forest that tests values in place of bins."""
    sizes = [len(tree) for tree in trees]
    nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]])
    left = (nodes["left"] + np.repeat(roots, sizes)).astype(np.int32)
    return Forest(
        roots=roots.astype(np.int32),
        feature=np.where(nodes["left"] == _NO_CHILD, LEAF, nodes["feature"]),
        threshold=edges[nodes["feature"], nodes["cut"]],
        missing_left=nodes["missing_left"].copy(),
        left=left,
        right=left + 1,
        value=nodes["value"].astype(np.float32),
    )


@kernel
def _grow(
    tree: Tree,
    bins: Bytes,
    sample: TrainingSet,
    features: Int64s,
    shape: Shape,
    rng: np.random.Generator,
    values: Bytes,
    histogram: Int64s,
) -> int:
    """Fill `tree`, and return the number of its nodes. The last two arrays are scratch."""
    tree[0]["end"] = len(sample.rows)
    ready, count = 0, 1
    while True:
        for index in range(ready, count):
            node = tree[index]
            hosts = _hosts_of(node, sample)
            _set_leaf_value(node, hosts)
            for _ in range(shape.cuts if count < len(tree) else 0):
                _try_split(node, hosts, bins, features[_below(len(features), rng)], rng, values)
            if node["gain"] > 0:
                _refine(node, hosts, bins[node["feature"]], histogram)
        best = _best_leaf(tree)
        if best < 0 or count == len(tree):
            return count
        parent, left, right = tree[best], tree[count], tree[count + 1]
        lefts = _partition(parent, _hosts_of(parent, sample), bins[parent["feature"]])
        parent["left"], left["start"], right["end"] = count, parent["start"], parent["end"]
        left["end"] = right["start"] = parent["start"] + lefts
        ready, count = count, count + 2


@kernel
def _hosts_of(node: np.void, sample: TrainingSet) -> TrainingSet:
    span = slice(node["start"], node["end"])
    return TrainingSet(sample.rows[span], sample.gradients[span], sample.hessians[span])


@step
def _set_leaf_value(node: np.void, hosts: TrainingSet) -> None:
    for host in range(len(hosts.rows)):
        node["gradient"] += hosts.gradients[host]
        node["hessian"] += hosts.hessians[host]
    node["value"] = -node["gradient"] / (node["hessian"] + _L2_PENALTY)


@step
def _try_split(
    node: np.void,
    hosts: TrainingSet,
    bins: Bytes,
    feature: int,
    rng: np.random.Generator,
    values: Bytes,
) -> None:
    """Note a random cut on this feature in the node, if it is the best so far."""
    column, count = bins[feature], len(hosts.rows)
    for host in range(count):  # Gathered first, so that the sums run in vector registers.
        values[host] = column[hosts.rows[host]]
    cut, missing_left = _draw_cut(values, count, rng), rng.random() < 0.5
    gradient = hessian = 0
    for host in range(count):
        is_left = _goes_left(values[host], cut, missing_left)
        gradient += is_left * hosts.gradients[host]
        hessian += is_left * hosts.hessians[host]
    gain = _gain(node, gradient, hessian)
    if gain > node["gain"]:
        node["gain"], node["feature"] = gain, feature
        node["cut"], node["missing_left"] = cut, missing_left


@step
def _draw_cut(values: Bytes, count: int, rng: np.random.Generator) -> int:
    # A node's hosts are in random order, so neighbours serve as well as separate draws.
    first = _below(count, rng)
    if values[first] == MISSING:
        return LAST_BIN  # This parts the hosts that have a value from those that have none.
    low = high = int(values[first])
    for probe in range(first + 1, first + _PROBES):
        value = int(values[probe if probe < count else probe % count])
        low, high = min(low, value), max(high, value * (value != MISSING))
    # Starting one bin lower lets a value too rare to be probed be cut off on either side.
    low = max(low - 1, 0)
    return low + _below(high + 1 - low, rng)


@step
def _refine(node: np.void, hosts: TrainingSet, column: Bytes, histogram: Int64s) -> None:
    """Move the node's cut to the best place on its feature."""
    for value in range(MISSING + 1):
        histogram[0, value] = histogram[1, value] = 0
    for host in range(len(hosts.rows)):
        histogram[0, column[hosts.rows[host]]] += hosts.gradients[host]
        histogram[1, column[hosts.rows[host]]] += hosts.hessians[host]
    gradient = histogram[0, MISSING] * node["missing_left"]
    hessian = histogram[1, MISSING] * node["missing_left"]
    for cut in range(LAST_BIN + 1):
        gradient, hessian = gradient + histogram[0, cut], hessian + histogram[1, cut]
        gain = _gain(node, gradient, hessian)
        if gain > node["gain"]:
            node["gain"], node["cut"] = gain, cut


@step
def _gain(node: np.void, left_gradient: float, left_hessian: float) -> float:
    right_gradient, right_hessian = node["gradient"] - left_gradient, node["hessian"] - left_hessian
    if min(left_hessian, right_hessian) < _LEAST_HESSIAN:
        return 0.0
    left, right = (
        left_gradient / (left_hessian + _L2_PENALTY),
        right_gradient / (right_hessian + _L2_PENALTY),
    )
    return float(left * left_gradient + right * right_gradient + node["value"] * node["gradient"])


@step
def _best_leaf(tree: Tree) -> int:
    """Find the leaf whose split gains most, or return -1."""
    best, gain = -1, 0.0
    for index in range(len(tree)):
        if tree[index]["left"] == _NO_CHILD and tree[index]["gain"] > gain:
            best, gain = index, tree[index]["gain"]
    return best


@step
def _partition(node: np.void, hosts: TrainingSet, column: Bytes) -> int:
    """Move the hosts that go left to the front, and count them."""
    rows, gradients, hessians = hosts
    lefts = gaps = 0
    for host in range(len(rows)):
        value = column[rows[host]]
        rows[host], rows[lefts] = rows[lefts], rows[host]
        gradients[host], gradients[lefts] = gradients[lefts], gradients[host]
        hessians[host], hessians[lefts] = hessians[lefts], hessians[host]
        lefts += _goes_left(value, node["cut"], node["missing_left"])
        gaps += value == MISSING
    if not gaps:  # With nothing to learn from, a missing value takes the larger branch.
        node["missing_left"] = 2 * lefts >= len(rows)
    return lefts


@step
def _goes_left(value: int, cut: int, missing_left: bool) -> bool:
    # Adding 1 wraps MISSING round to 0, so that one comparison serves.
    return bool(np.uint8(value + missing_left) <= np.uint8(cut + missing_left))


@step
def _below(bound: int, rng: np.random.Generator) -> int:
    return int(rng.random() * bound)
