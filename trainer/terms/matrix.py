"""Turn hosts' terms into a sparse matrix, with the same keys and values that scoring uses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from spamicity.kernels import Bools, Int64s
from spamicity.model.terms import MARKUP_BIT, Keys, Terms, TermWeights, commonest_keys, hashed

FEWEST_HOSTS = 2
"""A term that fewer hosts have can say nothing about others."""


@dataclass(frozen=True, eq=False)
class TermMatrix:
    """Hosts as rows and terms as columns. It takes 8 bytes for each term of each host."""

    keys: Keys
    """The key of each column, ascending."""
    values: csr_array

    @classmethod
    def of(cls, terms: Terms) -> Self:
        """Give a column to each term that several hosts have, up to the commonest MAX_TERMS."""
        keys, counts = commonest_keys(terms, FEWEST_HOSTS)
        # Weights of 1, 2, 3, ... turn the model's table into one from keys to columns.
        numbers = TermWeights(keys, np.arange(1, len(keys) + 1, dtype=np.float32))
        columns, values = np.empty(counts.sum(), np.int32), np.empty(counts.sum(), np.float32)
        bounds = [np.zeros(1, np.int64)]
        for part in hashed(terms):
            found = numbers.weights_of(part.keys)
            kept = np.flatnonzero(found)
            start = bounds[-1][-1]
            columns[start : start + len(kept)] = found[kept] - 1
            values[start : start + len(kept)] = part.values[kept]
            bounds.append(start + kept.searchsorted(part.starts[1:]))
        starts = np.concatenate(bounds)
        if starts[-1] <= np.iinfo(np.int32).max:
            starts = starts.astype(np.int32)  # Otherwise SciPy would widen the columns too.
        return cls(keys, csr_array((values, columns, starts), shape=(len(terms), len(keys))))

    def take(self, rows: Int64s | Bools) -> Self:
        """Copy the hosts at these indexes, or under this mask."""
        return type(self)(self.keys, self.values[rows])

    def without_markup(self) -> Self:
        """Copy the columns of words and linked domains."""
        is_word = self.keys & MARKUP_BIT == 0
        return type(self)(self.keys[is_word], self.values[:, is_word])
