"""Records decoded into one matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from spamicity.kernels import Float32s
from spamicity.verdicts import RecordId, Reject, Tombstone, Unscorable

Unscored = dict[int, Reject | Tombstone]
"""By position, the outcomes of records that get no verdict."""

_Item = TypeVar("_Item")
_Checked = TypeVar("_Checked")


@dataclass(frozen=True)
class Batch:
    """Every record has a row, so that outcomes line up with them. Unscorable rows are filler."""

    hosts: list[str]
    ids: Sequence[RecordId]
    values: Float32s
    """(records, the model's used features)"""
    unscored: Unscored

    @classmethod
    def of_unscored(cls, outcomes: Sequence[Reject | Tombstone], width: int) -> Self:
        count = len(outcomes)
        filler = np.zeros((count, width), np.float32)
        return cls([""] * count, [None] * count, filler, dict(enumerate(outcomes)))

    @classmethod
    def interleave(cls, parts: Sequence[tuple[list[int], Self]]) -> Self:
        """Put batches together, given the position that each of their records takes."""
        order = np.argsort(np.concatenate([positions for positions, _ in parts])).tolist()
        hosts = [host for _, part in parts for host in part.hosts]
        ids = [id for _, part in parts for id in part.ids]
        return cls(
            hosts=[hosts[row] for row in order],
            ids=[ids[row] for row in order],
            values=np.concatenate([part.values for _, part in parts])[order],
            unscored={
                positions[row]: outcome
                for positions, part in parts
                for row, outcome in part.unscored.items()
            },
        )


def each(
    check: Callable[[_Item], _Checked], items: Sequence[_Item], unscored: Unscored, filler: _Checked
) -> list[_Checked]:
    """Map at full speed. Where `check` raises, note the fault unless there is one, and go on."""
    checked: list[_Checked] = []
    rest = map(check, items)
    while len(checked) < len(items):
        try:
            checked.extend(rest)
        except Unscorable as error:
            unscored.setdefault(len(checked), error.reject)
            checked.append(filler)
    return checked
