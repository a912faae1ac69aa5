"""Match features by name, whatever their order or letter case."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from spamicity.kernels import Float32s, Int64s

ABSENT = -1


def name_key(name: str) -> str:
    """Give a name's key. Two names are the same feature if their keys are equal."""
    return name.strip().casefold()


@lru_cache(maxsize=64)
def positions(wanted: tuple[str, ...], given: tuple[str, ...]) -> Int64s:
    """Give the place of each wanted name among those given, or ABSENT."""
    place = {name_key(name): index for index, name in enumerate(given)}
    return np.array([place.get(name_key(name), ABSENT) for name in wanted], np.int64)


def select(values: Float32s, given: Sequence[str], wanted: Sequence[str]) -> Float32s:
    """Pick the wanted columns from a (hosts, given) matrix, with NaN for one that is absent."""
    columns = positions(tuple(wanted), tuple(given))
    if not given:
        return np.full((len(values), len(wanted)), np.nan, np.float32)
    selected = values.take(columns, axis=1)
    selected[:, columns == ABSENT] = np.nan
    return selected
