"""Sum a forest's leaves for each host, with no branch that depends on a host's values.

Missed branches are what a plain walk down a tree costs. Two kernels avoid them:

- `_sweep` tests every split against a block of hosts at once, from the leaves up, in vector
  registers. Its work grows with the size of the trees.
- `_walk` takes one host down all the trees in step. Its work grows with their depth, so it suits
  a few hosts, or very large trees.

Both add the trees in order, in float64, so their totals are equal to the last bit.
"""

import math

import numpy as np
from numpy.typing import NDArray

from spamicity.kernels import Float32s, Float64s, Int32s, kernel, step
from spamicity.model.forest import LEAF, Forest

_BLOCK = 256
_CACHE_LINE = 16  # In float32s.
_WALK_STEPS_PER_SWEPT_SPLIT = 4  # Measured: they take about the same time.

# A host takes branch 1 if sign * value > bound, and otherwise branch 0, as NaN always does.
_TEST_FIELDS = [("feature", "i4"), ("sign", "f4"), ("bound", "f4")]
_NODE = np.dtype([*_TEST_FIELDS, ("child", "u4", 2), ("value", "f4")], align=True)
# A branch's output is its row of the scratch table, or with no row its leaf value.
_SPLIT = np.dtype([*_TEST_FIELDS, ("row", "u4", 2), ("leaf", "f4", 2), ("out", "u4")], align=True)
_NO_ROW, _ROOT_ROW = 0, 1

Structs = NDArray[np.void]
_Test = tuple[np.uint32, np.float32, np.float32]
_Branch = tuple[np.uint32, np.float32]


class CompiledForest:
    """A forest laid out for the kernels. It may be shared between threads."""

    def __init__(self, forest: Forest) -> None:
        self._roots = forest.roots
        self._nodes = _nodes_of(forest)
        self._splits = _splits_bottom_up(self._nodes, forest.roots)
        self._scratch_rows = int(self._splits["out"].max()) + 1
        self._columns = np.unique(self._splits["feature"])
        self._width = int(forest.feature.max()) + 1
        trees = len(forest.roots)
        self._walk_steps = trees * math.log2(1 + len(self._nodes) / trees)

    def totals(self, features: Float32s) -> Float64s:
        """Sum the leaves that each row of (hosts, features) reaches."""
        features = np.ascontiguousarray(features, np.float32)
        hosts, width = features.shape
        if width < self._width:
            raise ValueError(f"the trees need {self._width} columns, and got {width}")
        swept_splits = len(self._splits) * -(-hosts // _BLOCK)
        if not width or hosts * self._walk_steps < swept_splits * _WALK_STEPS_PER_SWEPT_SPLIT:
            return _walk(features, self._nodes, self._roots)
        return _sweep(features, self._splits, self._columns, self._scratch_rows)

    def warm(self) -> None:
        """Compile both kernels, or load them from the cache, so that no batch waits for that."""
        nobody = np.empty((0, self._width), np.float32)
        _walk(nobody, self._nodes, self._roots)
        _sweep(nobody, self._splits, self._columns, self._scratch_rows)


def _nodes_of(forest: Forest) -> Structs:
    """Lay out the nodes so that NaN always takes branch 0.

    Where NaN goes right, `value <= threshold` becomes `-value > the float below -threshold`.
    """
    as_is = forest.missing_left
    nodes = np.empty(len(forest.feature), _NODE)
    nodes["feature"] = forest.feature
    nodes["sign"] = np.where(as_is, 1, -1)
    with np.errstate(over="ignore"):
        below_negated = np.nextafter(-forest.threshold, np.float32(-np.inf))
    nodes["bound"] = np.where(as_is, forest.threshold, below_negated)
    nodes["child"][:, 0] = np.where(as_is, forest.left, forest.right)
    nodes["child"][:, 1] = np.where(as_is, forest.right, forest.left)
    nodes["value"] = forest.value
    return nodes


def _splits_bottom_up(nodes: Structs, roots: Int32s) -> Structs:
    """List each tree's splits, children first. A tree of one leaf becomes an idle split."""
    order, rows = _depth_first(nodes, roots)
    parents = nodes[order]
    is_stump = parents["feature"] == LEAF
    children = np.where(is_stump[:, None], order[:, None], parents["child"])
    is_leaf = nodes["feature"][children] == LEAF
    splits = np.empty(len(order), _SPLIT)
    splits["feature"] = np.where(is_stump, 0, parents["feature"])
    splits["sign"], splits["bound"] = parents["sign"], parents["bound"]
    splits["row"] = np.where(is_leaf, _NO_ROW, rows[children])
    splits["leaf"] = nodes["value"][children]
    splits["out"] = rows[order]
    return splits


@kernel
def _depth_first(nodes: Structs, roots: Int32s) -> tuple[Int32s, Int32s]:
    """Return the roots and splits in post-order, and each node's scratch row.

    Two rows for each depth are enough, and so few stay in the processor's first cache.
    """
    rows = np.empty(len(nodes), np.int32)
    pending = np.empty(len(nodes), np.int32)
    order = np.empty(len(nodes), np.int32)
    first = len(nodes)
    for root in roots[::-1]:
        rows[root], pending[0], waiting = _ROOT_ROW, root, 1
        while waiting:
            waiting, first = waiting - 1, first - 1
            node = order[first] = pending[waiting]
            for branch in range(0 if nodes[node]["feature"] == LEAF else 2):
                child = nodes[node]["child"][branch]
                rows[child] = (rows[node] // 2 + 1) * 2 + branch
                if nodes[child]["feature"] != LEAF:
                    pending[waiting] = child
                    waiting += 1
    return order[first:], rows


@kernel
def _sweep(features: Float32s, splits: Structs, columns: Int32s, scratch_rows: int) -> Float64s:
    hosts = len(features)
    totals = np.zeros(hosts + _BLOCK)
    block = _aligned_rows(columns[-1] + 1)
    scratch = _aligned_rows(scratch_rows)
    for start in range(0, hosts, _BLOCK):
        for host in range(min(_BLOCK, hosts - start)):
            for column in columns:
                block[np.uint32(column), host] = features[start + host, np.uint32(column)]
        block_totals, at = totals[start:], 0
        while at < len(splits):
            at = _sweep_from(at, splits, block, scratch)
            if splits[at - 1]["out"] == _ROOT_ROW:
                for host in range(_BLOCK):
                    block_totals[host] += scratch[_ROOT_ROW, host]
    return totals[:hosts]


@step
def _sweep_from(at: int, splits: Structs, block: Float32s, scratch: Float32s) -> int:
    """Test one split, with its parent if that is next, and return the next split's index."""
    test, branches, out = _in_registers(splits[at])
    if out == _ROOT_ROW or splits[at + 1]["out"] // 2 >= out // 2:
        for host in range(_BLOCK):
            scratch[out, host] = _chosen(test, branches, block, scratch, host)
        return at + 1
    is_branch_1 = out % 2 == 1
    parents_test, (branch_0, branch_1), out = _in_registers(splits[at + 1])
    sibling = branch_0 if is_branch_1 else branch_1
    for host in range(_BLOCK):
        own, other = _chosen(test, branches, block, scratch, host), _output(sibling, scratch, host)
        scratch[out, host] = own if _passes(parents_test, block, host) == is_branch_1 else other
    return at + 2


@step
def _in_registers(split: np.void) -> tuple[_Test, tuple[_Branch, _Branch], int]:
    rows, leaves = split["row"], split["leaf"]
    test = np.uint32(split["feature"]), split["sign"], split["bound"]
    return test, ((rows[0], leaves[0]), (rows[1], leaves[1])), split["out"]


@step
def _chosen(
    test: _Test, branches: tuple[_Branch, _Branch], block: Float32s, scratch: Float32s, host: int
) -> np.float32:
    output_0, output_1 = _output(branches[0], scratch, host), _output(branches[1], scratch, host)
    return output_1 if _passes(test, block, host) else output_0


@step
def _passes(test: _Test, block: Float32s, host: int) -> bool:
    feature, sign, bound = test
    return bool(sign * block[feature, host] > bound)


@step
def _output(branch: _Branch, scratch: Float32s, host: int) -> np.float32:
    """Read a branch's output. The compiler moves this choice out of the loop over hosts."""
    row, leaf = branch
    return leaf if row == _NO_ROW else scratch[row, host]


@kernel
def _aligned_rows(count: int) -> Float32s:
    """Allocate `count` rows of zeros for a block.

    Each starts on a cache line, as a vector across two costs double. Each has a line to spare, as
    rows a power of two apart would evict each other from the cache.
    """
    width = _BLOCK + _CACHE_LINE
    memory = np.zeros(count * width + _CACHE_LINE, np.float32)
    start = -np.int64(memory.ctypes.data) // 4 % _CACHE_LINE
    return memory[start : start + count * width].reshape((count, width))


@kernel
def _walk(features: Float32s, nodes: Structs, roots: Int32s) -> Float64s:
    totals = np.zeros(len(features))
    at = np.empty(len(roots), np.uint32)
    unfinished = np.empty(len(roots), np.uint32)
    for host, values in enumerate(features):
        count = 0
        for tree, root in enumerate(roots):
            at[tree], unfinished[count] = root, tree
            count += nodes[at[tree]]["feature"] != LEAF
        while count:
            stepping, count = count, 0
            for tree in unfinished[:stepping]:
                node = nodes[at[tree]]
                passes = node["sign"] * values[np.uint32(node["feature"])] > node["bound"]
                at[tree], unfinished[np.uint32(count)] = node["child"][np.uint32(passes)], tree
                count += nodes[at[tree]]["feature"] != LEAF
        for leaf in at:
            totals[host] += nodes[leaf]["value"]
    return totals
