"""The scratch arrays of one kernel call. Steps make none of their own."""

from typing import NamedTuple

import numpy as np

from spamicity.kernels import Int64s
from trainer.paper.c45.nodes import new_visits
from trainer.paper.c45.sample import Features, Hosts
from trainer.paper.c45.sorting import SortedLists, new_lists
from trainer.paper.c45.splitting import new_entropy_table


class Workspace(NamedTuple):
    hosts: Hosts
    """Every host once, arranged by node."""
    pending: Int64s
    """A stack of the nodes still to be grown or pruned."""
    unknown: Features
    """Those whose split of the present node is not in the cache."""
    lists: SortedLists
    entropies: Int64s
    guests: Hosts
    """A smaller branch's hosts, on trial in the larger."""
    visits: Int64s


def new_workspace(features: int, hosts: int) -> Workspace:
    return Workspace(
        hosts=np.arange(hosts, dtype=np.uint32),
        pending=np.empty(hosts + 1, np.int64),
        unknown=np.empty(features, np.uint32),
        lists=new_lists(features, hosts),
        entropies=new_entropy_table(hosts),
        guests=np.empty(hosts, np.uint32),
        visits=new_visits(hosts),
    )
