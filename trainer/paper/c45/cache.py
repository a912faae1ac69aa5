"""Splits that earlier trees on the same sample have already worked out.

A feature's best split depends only on which hosts are in the node, and not on the other features
in the subset. A search grows thousands of trees on each sample, and they keep meeting the same
nodes. A node is known by its fingerprint, the sum of its hosts' random 64-bit tags.
"""

from typing import NamedTuple

import numpy as np

from spamicity.kernels import Int64s, step
from trainer.paper.c45.sample import Hosts
from trainer.paper.c45.splitting import SPLIT, Splits

UNKNOWN = -1
"""In place of a gain that has not been worked out."""
WAYS = 8
"""The slots where any one node may be kept."""
AGEING = 16
"""An eviction costs the others in the bucket one part in this many of their worth."""
NODES_PER_HOST = 16
"""More room than this is hardly used."""


class Cache(NamedTuple):
    tags: Int64s
    """(hosts,)"""
    fingerprints: Int64s
    """(buckets, WAYS)"""
    worth: Int64s
    """(buckets, WAYS) Each use adds the node's size. The least worth is evicted."""
    splits: Splits
    """(buckets, WAYS, features)"""


def new_cache(features: int, hosts: int, max_bytes: int) -> Cache:
    slots = min(max_bytes // (SPLIT.itemsize * features + 16), NODES_PER_HOST * hosts)
    shape = (max(slots // WAYS, 1), WAYS)
    return Cache(
        tags=np.random.default_rng(0).bit_generator.random_raw(hosts).view(np.int64),
        fingerprints=np.zeros(shape, np.int64),
        worth=np.zeros(shape, np.int64),
        splits=np.empty((*shape, features), SPLIT),
    )


@step
def slot_of(cache: Cache, hosts: Hosts) -> tuple[int, int]:
    """Find the node's place in `cache.splits`, for the caller to read and to add to."""
    fingerprint = 0
    for i in range(len(hosts)):
        fingerprint += cache.tags[hosts[i]]
    bucket = fingerprint % len(cache.fingerprints)
    fingerprints, worth = cache.fingerprints[bucket], cache.worth[bucket]

    cheapest = 0
    for way in range(WAYS):
        if fingerprints[way] == fingerprint:
            worth[way] += len(hosts)
            return bucket, way
        if worth[way] < worth[cheapest]:
            cheapest = way

    for way in range(WAYS):
        worth[way] -= worth[way] // AGEING
    fingerprints[cheapest], worth[cheapest] = fingerprint, len(hosts)
    splits = cache.splits[bucket, cheapest]
    for feature in range(len(splits)):
        splits[feature]["gain"] = UNKNOWN
    return bucket, cheapest
