"""Split node after node until no useful split is left."""

import numpy as np

from spamicity.kernels import step
from spamicity.model.forest import LEAF
from trainer.paper.c45.cache import UNKNOWN, Cache, slot_of
from trainer.paper.c45.nodes import Node, Tree, count_spam, partition, size
from trainer.paper.c45.sample import Features, Hosts, Sample
from trainer.paper.c45.sorting import forget_level, level_start, mark, sort_marked
from trainer.paper.c45.splitting import MIN_LEAF, Splits, best_feature, find_split, threshold
from trainer.paper.c45.workspace import Workspace


@step
def grow_unpruned(
    tree: Tree, sample: Sample, features: Features, cache: Cache, work: Workspace
) -> int:
    """Fill `tree`, smaller child first as `sorting` needs, and return the number of its nodes."""
    hosts, pending = work.hosts, work.pending
    _make_leaf(tree[0], 0, len(hosts), hosts, sample)
    forget_level(work.lists, 0)
    pending[0], level, count = 0, 0, 1
    while level >= 0:
        node = tree[pending[level]]
        start, end = node["start"], node["end"]
        # A lone host of its class can get no leaf of its own, so `collapse` would undo any split.
        if min(node["spam"], size(node) - node["spam"]) >= MIN_LEAF:
            _choose_test(node, level, sample, features, cache, work)
        if node["feature"] == LEAF:
            level -= 1
            continue
        middle = start + _divide(node, sample, hosts[start:end])
        left, right = node["left"], node["right"] = count, count + 1
        _make_leaf(tree[left], start, middle, hosts, sample)
        _make_leaf(tree[right], middle, end, hosts, sample)
        left_is_larger = middle - start > end - middle
        pending[level], pending[level + 1] = (left, right) if left_is_larger else (right, left)
        level, count = level + 1, count + 2
        forget_level(work.lists, level)
    return count


@step
def _make_leaf(node: Node, start: int, end: int, hosts: Hosts, sample: Sample) -> None:
    node["feature"], node["start"], node["end"] = LEAF, start, end
    node["spam"] = count_spam(hosts[start:end], sample.first_spam)


@step
def _choose_test(
    node: Node, level: int, sample: Sample, features: Features, cache: Cache, work: Workspace
) -> None:
    hosts = work.hosts[node["start"] : node["end"]]
    splits = cache.splits[slot_of(cache, hosts)]
    count = 0
    for i in range(len(features)):
        work.unknown[count] = features[i]
        count += splits[features[i]]["gain"] == UNKNOWN
    if count:
        _find_splits(splits, level, sample, work.unknown[:count], hosts, work)

    best = node["feature"] = best_feature(splits, features)
    if best != LEAF:
        node["threshold"] = threshold(sample, best, splits[best]["cut"])


@step
def _find_splits(
    splits: Splits, level: int, sample: Sample, features: Features, hosts: Hosts, work: Workspace
) -> None:
    mark(work.lists, hosts, True)
    for i in range(len(features)):
        sort_marked(work.lists, sample.order[features[i]], features[i], level)
    mark(work.lists, hosts, False)

    start, spam = level_start(work.lists, level), count_spam(hosts, sample.first_spam)
    for i in range(len(features)):
        in_order = work.lists.hosts[features[i]][start : start + len(hosts)]
        find_split(splits[features[i]], sample, features[i], in_order, spam, work.entropies)


@step
def _divide(node: Node, sample: Sample, hosts: Hosts) -> int:
    """Settle where missing values go, partition the hosts, and count those on the left.

    Hosts without a value join the side whose share of spam is nearer to theirs. If the node has
    none, that is the side with less spam, so a gap met later errs towards normal.
    """
    values = sample.columns[node["feature"]]
    known = len(hosts)
    if np.isnan(values[sample.order[node["feature"], -1]]):
        known = partition(hosts, values, np.float32(np.inf), False)
    left = partition(hosts[:known], values, node["threshold"], False)

    share = _spam_share(hosts[known:], sample)
    from_left = abs(_spam_share(hosts[:left], sample) - share)
    node["missing_left"] = from_left <= abs(_spam_share(hosts[left:known], sample) - share)
    if node["missing_left"] and known < len(hosts):
        return partition(hosts, values, node["threshold"], True)
    return left


@step
def _spam_share(hosts: Hosts, sample: Sample) -> float:
    return count_spam(hosts, sample.first_spam) / max(len(hosts), 1)
