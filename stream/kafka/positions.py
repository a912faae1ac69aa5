"""Places in a topic's partitions, and the jumps between them that a reader must account for."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

UNKNOWN_EPOCH = -1


class Position(NamedTuple):
    """The next offset to read, with the leader epoch of the record before it.

    After an unclean election, other records take the offsets of those that were lost. The epoch
    tells the two apart (KIP-320).
    """

    offset: int
    leader_epoch: int = UNKNOWN_EPOCH


Offsets = Mapping[int, int]
"""An offset for each partition number."""
Positions = Mapping[int, Position]
"""A position for each partition number."""


class Jump(NamedTuple):
    """A move from one offset to another that yields no records."""

    cause: Literal["out_of_range", "truncated", "oversized"]
    partition: int
    start: int
    end: int
