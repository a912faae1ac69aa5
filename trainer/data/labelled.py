"""The hosts that training and evaluation work on."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from spamicity.kernels import Bools, Float32s, Int64s

_Item = TypeVar("_Item")


class LabelSource(IntEnum):
    """Where a host's label came from."""

    TABLE = 0
    FILE = 1
    LIST = 2


@dataclass(frozen=True, eq=False)
class UnlabelledHosts:
    """The rest of a table. The fields mean what they do in `LabelledHosts`."""

    features: Float32s
    hosts: tuple[str, ...] | None = None
    terms: tuple[bytes, ...] | None = None

    def __len__(self) -> int:
        return len(self.features)

    def take(self, rows: Int64s | Bools) -> Self:
        """Select the hosts at these indexes, or under this mask."""
        indexes = np.arange(len(self))[rows]
        return replace(
            self,
            features=self.features[indexes],
            hosts=_items_at(self.hosts, indexes),
            terms=_items_at(self.terms, indexes),
        )


@dataclass(frozen=True, eq=False)
class LabelledHosts:
    """A table's hosts that have a label. They may all be of one class."""

    names: tuple[str, ...]
    features: Float32s
    """(hosts, names). NaN is a missing value."""
    is_spam: Bools
    hosts: tuple[str, ...] | None = None
    """Canonical names; None where only ids, or nothing, is known."""
    feature_set: str | None = None
    notices: tuple[str, ...] = ()
    """What was left out in reading, for the user to see."""
    terms: tuple[bytes, ...] | None = None
    """Each host's `terms` field in UTF-8, or None if the table has no such column."""
    sources: NDArray[np.int8] | None = None
    """Each host's `LabelSource`. None means that every label is the table's own."""
    unlabelled: UnlabelledHosts | None = None
    """The table's hosts with no label, or an undecided one. None if there are none."""
    corrected: Bools | None = None
    """Whether a label file changed the label that a list, the table or an earlier row gave."""

    def labelled_by(self, source: LabelSource) -> Bools:
        """Tell for each host whether its label came from this source."""
        if self.sources is None:
            return np.full(len(self.is_spam), source == LabelSource.TABLE)
        return np.equal(self.sources, source)

    def take(self, rows: Int64s | Bools) -> Self:
        """Select the hosts at these indexes, or under this mask. `unlabelled` stays whole."""
        indexes = np.arange(len(self.is_spam))[rows]
        return replace(
            self,
            features=self.features[indexes],
            is_spam=self.is_spam[indexes],
            hosts=_items_at(self.hosts, indexes),
            terms=_items_at(self.terms, indexes),
            sources=None if self.sources is None else self.sources[indexes],
            corrected=None if self.corrected is None else self.corrected[indexes],
        )


def _items_at(items: tuple[_Item, ...] | None, indexes: Int64s) -> tuple[_Item, ...] | None:
    return None if items is None else tuple(items[index] for index in indexes.tolist())
