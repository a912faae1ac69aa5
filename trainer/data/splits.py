"""Split hosts so that no host is measured by a model that has seen its near copy."""

import heapq
from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spamicity.columns import name_key
from spamicity.hosts import registered_domain
from spamicity.kernels import Bools, Int64s
from trainer.data.labelled import LabelledHosts

FOLDS = 5

_ROWS_AT_ONCE = 4096
_HASH_RANGE = 2**63


def groups(table: LabelledHosts) -> Int64s:
    """Number the hosts, with one number for those of a registered domain or with equal records."""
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
    """Tell for each host whether it is kept out of training.

    That depends on the host alone, by its registered domain or else its record, so it stays
    the same as the table grows, and a larger share holds every host of a smaller one.
    """
    hashes = row_hashes(table) if table.hosts is None else domain_hashes(table.hosts)
    return hashes < int(share * _HASH_RANGE)


def unseen(table: LabelledHosts, reserved: Bools) -> Bools:
    """Mark the reserved hosts, except those whose record a training host repeats."""
    rows = row_hashes(table)
    return reserved & ~np.isin(rows, rows[~reserved])


def most_folds(is_spam: Bools, groups: Int64s) -> int:
    """Count the folds that could each have a host of both classes, up to FOLDS."""
    return min(FOLDS, len(np.unique(groups[is_spam])), len(np.unique(groups[~is_spam])))


def folds(is_spam: Bools, groups: Int64s, count: int, rng: np.random.Generator) -> list[Int64s]:
    """Return the held-out rows of each fold: whole groups, with both classes spread evenly."""
    groups = _numbered(groups)
    is_rare = is_spam if is_spam.mean() <= 0.5 else ~is_spam
    rare, common = np.bincount(groups, is_rare), np.bincount(groups, ~is_rare)
    fold_of_group = np.full(len(rare), -1)
    shuffled = rng.permutation(len(rare))
    has_rare, has_common = rare[shuffled] > 0, common[shuffled] > 0
    # In this order, no fold goes without a class that has `count` groups.
    for waiting, sizes in ((has_rare & has_common, rare), (~has_common, rare), (~has_rare, common)):
        _assign_to_folds(shuffled[waiting], sizes, fold_of_group, count)
    return [np.flatnonzero(fold_of_group[groups] == fold) for fold in range(count)]


def search_folds(
    is_spam: Bools, groups: Int64s, most: int, rng: np.random.Generator
) -> list[Int64s]:
    """Return folds for the search. If a class has only one group, that group is split up."""
    if most_folds(is_spam, groups) < 2:
        groups = np.arange(len(groups))
    return folds(is_spam, groups, min(most, most_folds(is_spam, groups)), rng)


def rest(held_out: Int64s, hosts: int) -> Int64s:
    """Return the rows that a fold trains on."""
    return np.delete(np.arange(hosts), held_out)


def fingerprint(table: LabelledHosts) -> str:
    """Hash a table's records and labels, whatever the order of its rows and columns."""
    rows = row_hashes(table)
    digest = blake2b("\n".join(sorted(map(name_key, table.names))).encode(), digest_size=8)
    digest.update(np.sort(np.where(table.is_spam, ~rows, rows)).astype("<i8").tobytes())
    return digest.hexdigest()


def domain_hashes(hosts: Iterable[str]) -> Int64s:
    return _hashes(registered_domain(host).encode() for host in hosts)


def host_keys(table: LabelledHosts) -> Int64s:
    """Hash each host's name, or its record if the table has no names."""
    if table.hosts is None:
        return row_hashes(table)
    return _hashes(host.encode() for host in table.hosts)


def row_hashes(table: LabelledHosts) -> Int64s:
    """Hash each host's record: its features, and its terms if it has any."""
    by_name = np.argsort([name_key(name) for name in table.names])

    def rows() -> Iterable[bytes]:
        for start in range(0, len(table.features), _ROWS_AT_ONCE):
            # Equal values must have equal bytes: adding 0 turns -0 into 0, and NaNs vary.
            block = table.features[start : start + _ROWS_AT_ONCE].take(by_name, axis=1) + 0
            block[np.isnan(block)] = np.nan
            yield from map(np.ndarray.tobytes, block.astype("<f4"))

    if table.terms is None:
        return _hashes(rows())
    return _hashes(row + terms for row, terms in zip(rows(), table.terms, strict=True))


def _assign_to_folds(waiting: Int64s, sizes: np.ndarray, fold_of_group: Int64s, count: int) -> None:
    """Give each waiting group to the fold that holds least so far."""
    assigned = fold_of_group >= 0
    loads = np.bincount(fold_of_group[assigned], sizes[assigned], count)
    lightest = sorted(zip(loads.tolist(), range(count), strict=True))
    # Groups large enough to upset the balance go first. The others keep their random order.
    is_large = sizes[waiting] > sizes.sum() / count / 10
    for group in waiting[np.argsort(-sizes[waiting] * is_large, kind="stable")].tolist():
        load, fold = lightest[0]
        fold_of_group[group] = fold
        heapq.heapreplace(lightest, (load + sizes[group], fold))


def _hashes(keys: Iterable[bytes]) -> Int64s:
    """Hash evenly below _HASH_RANGE. A change here would move every user's reserved hosts."""
    digests = b"".join(blake2b(key, digest_size=8).digest() for key in keys)
    return np.asarray(np.frombuffer(digests, "<u8") >> 1, np.int64)


def _numbered(keys: Int64s) -> Int64s:
    return np.unique(keys, return_inverse=True)[1]
