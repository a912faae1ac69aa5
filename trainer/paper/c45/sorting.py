"""A node's hosts in the order of one feature, without sorting again.

They are filtered out of the sorted list of the nearest ancestor that has one. Lists are made only
when asked for, so a split that is found in the cache costs nothing here.

A tree grows depth first. A node's smaller child goes first, one level up, while the larger waits on
the node's own level and may then overwrite its lists. Each level needs half the room of the last.
"""

from typing import NamedTuple

import numpy as np

from spamicity.kernels import Bools, Int32s, step
from trainer.paper.c45.sample import Hosts


class SortedLists(NamedTuple):
    hosts: Hosts
    """(features, room) Each feature's lists, level after level."""
    lengths: Int32s
    """(levels, features) 0 where there is no list."""
    in_node: Bools
    """(hosts,)"""


def new_lists(features: int, hosts: int) -> SortedLists:
    levels = hosts.bit_length() + 1
    return SortedLists(
        hosts=np.empty((features, 2 * hosts + levels), np.uint32),
        lengths=np.zeros((levels, features), np.int32),
        in_node=np.zeros(hosts, np.bool_),
    )


@step
def forget_level(lists: SortedLists, level: int) -> None:
    for feature in range(lists.lengths.shape[1]):
        lists.lengths[level, feature] = 0


@step
def mark(lists: SortedLists, hosts: Hosts, in_node: bool) -> None:
    for i in range(len(hosts)):
        lists.in_node[hosts[i]] = in_node


@step
def level_start(lists: SortedLists, level: int) -> int:
    room = 2 * len(lists.in_node)
    return room - (room >> level) + level


@step
def sort_marked(lists: SortedLists, order: Hosts, feature: int, level: int) -> None:
    """Make the marked hosts this level's list. `order` is the whole sample's."""
    below = level
    while below >= 0 and not lists.lengths[below, feature]:
        below -= 1
    if below >= 0:
        order = lists.hosts[feature][level_start(lists, below) :][: lists.lengths[below, feature]]
    target = lists.hosts[feature][level_start(lists, level) :]
    lists.lengths[level, feature] = _keep(order, lists.in_node, target)


@step
def _keep(source: Hosts, wanted: Bools, target: Hosts) -> int:
    """Copy the wanted hosts and count them. To need no branch, it writes one place too far."""
    kept = np.uint64(0)
    for i in range(len(source)):
        host = target[kept] = source[i]
        kept += np.uint64(wanted[host])
    return int(kept)
