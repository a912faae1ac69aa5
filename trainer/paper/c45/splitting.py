"""One feature's best split of a node, and the choice among features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spamicity.kernels import Float32s, Int64s, step
from spamicity.model.forest import LEAF
from trainer.paper.c45.sample import BIT, Features, Hosts, Sample

SPLIT = np.dtype([("gain", np.int32), ("ratio", np.int32), ("cut", np.float32)])
"""One feature's best split of a node. With no useful split, gain and ratio are 0."""
Split = Any
Splits = NDArray[np.void]

MIN_LEAF = 2
TOLERANCE = round(1e-6 * BIT)
"""Gains or ratios closer than this are equal, and the first one wins. Values have no tolerance."""
AVERAGE_SLACK = round(1e-3 * BIT)


def new_entropy_table(hosts: int) -> Int64s:
    """Make room for `_tabulate`."""
    return np.zeros((3, hosts + 2), np.int64)


@step
def find_split(
    split: Split, sample: Sample, feature: int, hosts: Hosts, spam: int, entropies: Int64s
) -> None:
    """Fill in `split`, from a node's hosts in the feature's order."""
    split["gain"] = split["ratio"] = 0
    values, n_log_n = sample.columns[feature], sample.n_log_n
    total = known = len(hosts)
    while known and np.isnan(values[hosts[known - 1]]):
        known -= 1
        spam -= int(hosts[known] >= sample.first_spam)
    if known < 2 * MIN_LEAF:
        return

    _tabulate(n_log_n, known, entropies[0])
    _tabulate(n_log_n, spam, entropies[1])
    _tabulate(n_log_n, known - spam, entropies[2])
    tolerance = TOLERANCE * total
    saved, left, cuts = _scan(values, hosts[:known], sample.first_spam, entropies, tolerance)
    # Release 8's description-length penalty: the bits that it takes to name one of the cuts.
    gain = saved - n_log_n[cuts] / max(cuts, 1)
    if gain > tolerance:
        split_information = entropies[0, left] + _information(n_log_n, total, known)
        split["gain"], split["ratio"] = gain / total, gain / split_information * BIT
        split["cut"] = _midpoint(values[hosts[left - 1]], values[hosts[left]])


@step
def _scan(
    values: Float32s, hosts: Hosts, first_spam: int, entropies: Int64s, tolerance: int
) -> tuple[int, int, int]:
    """Return the best cut's information gain, the hosts to its left, and the number of cuts.

    Training spends its time in this loop. Classes alternate at random, so trying every cut with
    no branch is quicker than picking out those at class boundaries.
    """
    of_all, of_spam, of_normal = entropies[0], entropies[1], entropies[2]
    smallest = min(max((len(hosts) + 19) // 20, MIN_LEAF), 25)
    spam = np.uint64(0)
    for i in range(smallest - 1):
        spam += np.uint64(hosts[i] >= first_spam)

    to_beat, best_left, cuts = tolerance, 0, 0
    host = hosts[smallest - 1]
    value = values[host]
    for left in range(np.uint64(smallest), np.uint64(len(hosts) - smallest + 1)):
        spam += np.uint64(host >= first_spam)
        host, previous = hosts[left], value
        value = values[host]
        is_cut = previous < value
        cuts += is_cut
        saved = (of_all[left] - of_spam[spam] - of_normal[left - spam]) * is_cut
        best_left = int(np.int64(left)) if saved > to_beat else best_left
        to_beat = saved + tolerance if saved > to_beat else to_beat
    return to_beat - tolerance, best_left, cuts


@step
def _tabulate(n_log_n: Int64s, total: int, entropies: Int64s) -> None:
    """List the information in each way to part `total` hosts. The last place notes the total."""
    if entropies[-1] != total:
        entropies[-1] = total
        for part in range(total + 1):
            entropies[part] = _information(n_log_n, total, part)


@step
def _information(n_log_n: Int64s, total: int, part: int) -> int:
    """Compute the entropy of a group that falls into two parts, times its size."""
    rest = total - part
    return int(n_log_n[np.uint64(total)] - n_log_n[np.uint64(part)] - n_log_n[np.uint64(rest)])


@step
def _midpoint(low: np.float32, high: np.float32) -> float:
    """Round the midpoint down to a float32, so that every value stays on its side of it."""
    exact = (np.float64(low) + np.float64(high)) / 2
    rounded = np.float32(exact)
    if not rounded < high:
        return float(low)
    return float(np.nextafter(rounded, low) if rounded > exact else rounded)


@step
def best_feature(splits: Splits, features: Features) -> int:
    """Find the highest gain ratio among features of at least average gain, or return LEAF."""
    total_gain = useful = 0
    for i in range(len(features)):
        total_gain += splits[features[i]]["gain"]
        useful += splits[features[i]]["gain"] > 0
    enough = total_gain // max(useful, 1) - AVERAGE_SLACK

    best, to_beat = LEAF, TOLERANCE
    for i in range(len(features)):
        split = splits[features[i]]
        ratio = split["ratio"] * (split["gain"] >= enough)
        best = features[i] if ratio > to_beat else best
        to_beat = ratio + TOLERANCE if ratio > to_beat else to_beat
    return best


@step
def threshold(sample: Sample, feature: int, cut: float) -> float:
    """Find the sample's greatest value at or below the cut, as C4.5 tests values it has seen."""
    values, order = sample.columns[feature], sample.order[feature]
    low, span = 0, len(order)
    while span > 1:
        half = span // 2
        low += half * (values[order[low + half]] <= cut)
        span -= half
    return float(values[order[low]])
