"""A tree while it is being made, and the way that hosts go down it.

A tree is an array of NODE, with each node before its children. One array holds all the hosts, so
arranged that those of any node lie together, from its `start` to its `end`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spamicity.kernels import Float32s, Int64s, step
from spamicity.model.forest import LEAF, Forest
from trainer.paper.c45.sample import Hosts

NODE = np.dtype(
    [
        ("feature", np.int32),
        ("threshold", np.float32),
        ("missing_left", np.bool_),
        ("left", np.int32),
        ("right", np.int32),
        ("start", np.int32),
        ("end", np.int32),
        ("spam", np.int32),
        ("errors", np.float64),
    ],
    align=True,
)

Node = Any
Tree = NDArray[np.void]


def new_trees(count: int, hosts: int) -> Tree:
    """Make room for trees. A leaf has at least two hosts, which bounds the number of nodes."""
    return np.empty((count, hosts + 1), NODE)


def new_visits(hosts: int) -> Int64s:
    """Make room for `descend` in a tree that was grown on this many hosts."""
    return np.empty((hosts + 2, 3), np.int64)


@step
def size(node: Node) -> int:
    return int(node["end"] - node["start"])


@step
def vote(node: Node) -> Any:
    """Return +1 if most of the hosts are spam, else -1. It takes an array of nodes too."""
    return 2 * (2 * node["spam"] > node["end"] - node["start"]) - 1


@step
def count_spam(hosts: Hosts, first_spam: int) -> int:
    spam = 0
    for i in range(len(hosts)):
        spam += hosts[i] >= first_spam
    return spam


@step
def partition(hosts: Hosts, values: Float32s, threshold: np.float32, missing_left: bool) -> int:
    """Move the hosts that go left to the front, without a branch, and count them."""
    left = np.uint64(0)
    for i in range(len(hosts)):
        host = hosts[i]
        hosts[i], hosts[left] = hosts[left], host
        value = values[host]
        left += np.uint64(not value > threshold if missing_left else value <= threshold)
    return int(np.int64(left))


@step
def descend(tree: Tree, top: int, hosts: Hosts, columns: Float32s, visits: Int64s) -> int:
    """Send hosts down from node `top`, rearranging them on the way.

    Counts the nodes reached, and gives each a row of `visits`, parents first: node, start, end.
    """
    visits[0, 0], visits[0, 1], visits[0, 2] = top, 0, len(hosts)
    done, count = 0, 1
    while done < count:
        node, start, end = tree[visits[done, 0]], visits[done, 1], visits[done, 2]
        done += 1
        if node["feature"] != LEAF:
            test = columns[node["feature"]], node["threshold"], node["missing_left"]
            middle = start + partition(hosts[start:end], *test)
            visits[count, 0], visits[count, 1], visits[count, 2] = node["left"], start, middle
            count += middle > start
            visits[count, 0], visits[count, 1], visits[count, 2] = node["right"], middle, end
            count += end > middle
    return count


def as_forest(tree: Tree) -> Forest:
    """Convert the nodes that pruning left attached to a forest, level by level."""
    levels = [tree[:1]]
    while (levels[-1]["feature"] != LEAF).any():
        splits = levels[-1][levels[-1]["feature"] != LEAF]
        levels.append(tree[np.column_stack([splits["left"], splits["right"]]).ravel()])
    nodes = np.concatenate(levels)
    is_split = nodes["feature"] != LEAF
    right = 2 * np.cumsum(is_split)
    return Forest(
        roots=np.zeros(1, np.int32),
        feature=nodes["feature"].copy(),
        threshold=np.where(is_split, nodes["threshold"], 0),
        missing_left=is_split & nodes["missing_left"],
        left=np.where(is_split, right - 1, 0).astype(np.int32),
        right=np.where(is_split, right, 0).astype(np.int32),
        value=np.where(is_split, 0, vote(nodes)).astype(np.float32),
    )
