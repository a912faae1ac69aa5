"""The table that training and evaluation work on."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spamicity.kernels import Bools, Float32s, Int64s


@dataclass(frozen=True, eq=False)
class LabelledHosts:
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

    def take(self, rows: Int64s | Bools) -> Self:
        """Select the hosts at these indexes, or under this mask."""
        indexes = np.arange(len(self.is_spam))[rows]
        return replace(
            self,
            features=self.features[indexes],
            is_spam=self.is_spam[indexes],
            hosts=None if self.hosts is None else tuple(self.hosts[row] for row in indexes),
            terms=None if self.terms is None else tuple(self.terms[row] for row in indexes),
        )
