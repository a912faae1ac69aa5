"""Split hosts so that no host is measured by a model that has seen its near copy."""

import heapq
from collections.abc import Iterable
from functools import cache
from hashlib import blake2b

import numpy as np
from publicsuffixlist import PublicSuffixList
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spamicity.columns import name_key
from spamicity.hosts import without_port
from spamicity.kernels import Bools, Int64s
from trainer.data.labelled import LabelledHosts

FOLDS = 5

_ROWS_AT_ONCE = 4096
_HASH_RANGE = 2**63


def registered_domain(host: str) -> str:
    """example.co.uk for www.example.co.uk:8080. An address or a bare suffix stands for itself."""
    name = without_port(host)
    is_address = name.endswith("]") or name.rpartition(".")[2].isdigit()
    return name if is_address else _suffixes().privatesuffix(name) or name


def groups(table: LabelledHosts) -> Int64s:
    """(hosts,) A number shared by hosts of one registered domain or with identical features."""
    rows = _numbered(row_hashes(table))
    if table.hosts is None:
        return rows
    domains = _numbered(domain_hashes(table.hosts))
    count = len(rows)
    links = coo_array((np.ones(count), (domains, rows + count)), shape=(2 * count, 2 * count))
    linked = _numbered(connected_components(links, directed=False)[1][domains])
    # Coarse features repeat by chance, and can chain most domains into a group that no fold holds.
    return linked if np.bincount(linked, minlength=1).max() <= count / 2 else domains


def is_reserved(table: LabelledHosts, share: float) -> Bools:
    """(hosts,) Whether a host is kept out of training.

    That depends on the host alone, by its registered domain or else its features, so it stays
    the same as the table grows, and a larger share holds every host of a smaller one.
    """
    hashes = row_hashes(table) if table.hosts is None else domain_hashes(table.hosts)
    return hashes < int(share * _HASH_RANGE)


def unseen(table: LabelledHosts, reserved: Bools) -> Bools:
    """(hosts,) The reserved hosts, but for those whose features a training host repeats."""
    rows = row_hashes(table)
    return reserved & ~np.isin(rows, rows[~reserved])


def most_folds(is_spam: Bools, groups: Int64s) -> int:
    """How many folds could each have a host of both classes, up to FOLDS."""
    return min(FOLDS, len(np.unique(groups[is_spam])), len(np.unique(groups[~is_spam])))


def folds(is_spam: Bools, groups: Int64s, count: int, rng: np.random.Generator) -> list[Int64s]:
    """The held-out rows of each fold: whole groups, with both classes spread evenly."""
    groups = _numbered(groups)
    is_rare = is_spam if is_spam.mean() <= 0.5 else ~is_spam
    rare, common = np.bincount(groups, is_rare), np.bincount(groups, ~is_rare)
    fold_of_group = np.full(len(rare), -1)
    shuffled = rng.permutation(len(rare))
    has_rare, has_common = rare[shuffled] > 0, common[shuffled] > 0
    # In this order, no fold goes without a class that has `count` groups.
    for waiting, sizes in ((has_rare & has_common, rare), (~has_common, rare), (~has_rare, common)):
        _deal(shuffled[waiting], sizes, fold_of_group, count)
    return [np.flatnonzero(fold_of_group[groups] == fold) for fold in range(count)]


def search_folds(
    is_spam: Bools, groups: Int64s, most: int, rng: np.random.Generator
) -> list[Int64s]:
    """A sample of a table may hold one group of a class. Then, for the search alone, it is cut."""
    if most_folds(is_spam, groups) < 2:
        groups = np.arange(len(groups))
    return folds(is_spam, groups, min(most, most_folds(is_spam, groups)), rng)


def rest(held_out: Int64s, hosts: int) -> Int64s:
    """The rows that a fold trains on."""
    return np.delete(np.arange(hosts), held_out)


def fingerprint(table: LabelledHosts) -> str:
    """The same for the same features and labels, in any order of rows and columns."""
    rows = row_hashes(table)
    digest = blake2b("\n".join(sorted(map(name_key, table.names))).encode(), digest_size=8)
    digest.update(np.sort(np.where(table.is_spam, ~rows, rows)).astype("<i8").tobytes())
    return digest.hexdigest()


def domain_hashes(hosts: Iterable[str]) -> Int64s:
    return _hashes(registered_domain(host).encode() for host in hosts)


def row_hashes(table: LabelledHosts) -> Int64s:
    by_name = np.argsort([name_key(name) for name in table.names])

    def rows() -> Iterable[bytes]:
        for start in range(0, len(table.features), _ROWS_AT_ONCE):
            # Equal values must have equal bytes: adding 0 turns -0 into 0, and NaNs vary.
            block = table.features[start : start + _ROWS_AT_ONCE].take(by_name, axis=1) + 0
            block[np.isnan(block)] = np.nan
            yield from map(np.ndarray.tobytes, block.astype("<f4"))

    return _hashes(rows())


def _deal(waiting: Int64s, sizes: np.ndarray, fold_of_group: Int64s, count: int) -> None:
    """Give each waiting group to the fold that holds least so far."""
    dealt = fold_of_group >= 0
    loads = np.bincount(fold_of_group[dealt], sizes[dealt], count)
    lightest = sorted(zip(loads.tolist(), range(count), strict=True))
    # Groups large enough to upset the balance go first. The others keep their random order.
    is_large = sizes[waiting] > sizes.sum() / count / 10
    for group in waiting[np.argsort(-sizes[waiting] * is_large, kind="stable")].tolist():
        load, fold = lightest[0]
        fold_of_group[group] = fold
        heapq.heapreplace(lightest, (load + sizes[group], fold))


@cache
def _suffixes() -> PublicSuffixList:
    return PublicSuffixList()


def _hashes(keys: Iterable[bytes]) -> Int64s:
    """Uniform below _HASH_RANGE. A change here would move every user's reserved hosts."""
    digests = b"".join(blake2b(key, digest_size=8).digest() for key in keys)
    return np.asarray(np.frombuffer(digests, "<u8") >> 1, np.int64)


def _numbered(keys: Int64s) -> Int64s:
    return np.unique(keys, return_inverse=True)[1]
