"""Error-based pruning with subtree raising."""

import math
from statistics import NormalDist

from spamicity.kernels import step
from spamicity.model.forest import LEAF
from trainer.paper.c45.nodes import Node, Tree, count_spam, descend, size
from trainer.paper.c45.sample import Sample
from trainer.paper.c45.workspace import Workspace

CONFIDENCE = 0.25
Z = NormalDist().inv_cdf(1 - CONFIDENCE)
SLACK = 0.1 + 1e-6
"""The simpler tree wins unless it is expected to make this many more errors."""


@step
def collapse(tree: Tree) -> None:
    """A subtree that makes no fewer errors in training than a leaf would becomes that leaf."""
    for index in range(len(tree) - 1, -1, -1):
        node = tree[index]
        node["errors"] = min(node["spam"], size(node) - node["spam"])
        if node["feature"] != LEAF:
            below = tree[node["left"]]["errors"] + tree[node["right"]]["errors"]
            if below < node["errors"]:
                node["errors"] = below
            else:
                node["feature"] = LEAF


@step
def prune(tree: Tree, sample: Sample, work: Workspace) -> None:
    """From the leaves up, each node stays, becomes a leaf, or gives way to its larger branch."""
    for index in range(len(tree)):
        work.pending[index] = index
    waiting = len(tree)
    while waiting:
        waiting -= 1
        index = work.pending[waiting]
        node = tree[index]
        as_leaf = node["errors"] = estimated_errors(size(node), int(node["spam"]))
        if node["feature"] == LEAF:
            continue

        larger, smaller = int(node["right"]), int(node["left"])
        if size(tree[smaller]) > size(tree[larger]):
            larger, smaller = smaller, larger
        as_is = tree[larger]["errors"] + tree[smaller]["errors"]
        as_raised = _errors_if_raised(tree, larger, tree[smaller], sample, work)

        if as_leaf <= min(as_is, as_raised) + SLACK:
            node["feature"] = LEAF
        elif as_raised <= as_is + SLACK:
            _take_over(node, tree[larger])
            waiting += _redistribute(tree, index, sample, work, waiting)
        else:
            node["errors"] = as_is


@step
def estimated_errors(hosts: int, spam: int) -> float:
    """Estimate a leaf's errors at the upper confidence limit of its error rate."""
    errors = min(spam, hosts - spam)
    if errors == 0:
        return hosts * (1 - math.exp(math.log(CONFIDENCE) / hosts))
    corrected = errors + 0.5
    margin = Z * math.sqrt(corrected * (1 - corrected / hosts) + Z * Z / 4)
    return hosts * (corrected + Z * Z / 2 + margin) / (hosts + Z * Z)


@step
def _errors_if_raised(
    tree: Tree, top: int, sibling: Node, sample: Sample, work: Workspace
) -> float:
    """Estimate a branch's errors if it took its sibling's hosts as well as its own."""
    guests, visits = work.guests[: size(sibling)], work.visits
    for i in range(len(guests)):
        guests[i] = work.hosts[sibling["start"] + i]
    errors: float = tree[top]["errors"]
    for i in range(descend(tree, top, guests, sample.columns, visits)):
        node = tree[visits[i, 0]]
        if node["feature"] == LEAF:
            arrived = guests[visits[i, 1] : visits[i, 2]]
            spam = node["spam"] + count_spam(arrived, sample.first_spam)
            errors += estimated_errors(size(node) + len(arrived), spam) - node["errors"]
    return errors


@step
def _take_over(node: Node, branch: Node) -> None:
    node["feature"], node["threshold"] = branch["feature"], branch["threshold"]
    node["missing_left"] = branch["missing_left"]
    node["left"], node["right"] = branch["left"], branch["right"]


@step
def _redistribute(tree: Tree, top: int, sample: Sample, work: Workspace, waiting: int) -> int:
    """Share a raised branch's hosts out afresh, queue its nodes for pruning again, count them."""
    hosts, visits, offset = work.hosts, work.visits, tree[top]["start"]
    reached = descend(tree, top, hosts[offset : tree[top]["end"]], sample.columns, visits)
    for i in range(reached):
        work.pending[waiting + i] = visits[i, 0]
        node = tree[visits[i, 0]]
        node["start"], node["end"] = offset + visits[i, 1], offset + visits[i, 2]
        node["spam"] = count_spam(hosts[node["start"] : node["end"]], sample.first_spam)
    return reached
