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
    """Decoded records. Each has a row, even if it is unscorable, so that outcomes line up."""

    hosts: list[str]
    ids: Sequence[RecordId]
    values: Float32s
    """(records, the model's used features)"""
    unscored: Unscored
    terms: Sequence[bytes] | None = None
    """Each record's terms, if the model reads them and the records have any."""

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
        terms = [text for _, part in parts for text in part.terms or [b""] * len(part.hosts)]
        return cls(
            terms=[terms[row] for row in order] if any(terms) else None,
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
    """Check each item. Where `check` raises, note the record's first fault and use the filler."""
    checked: list[_Checked] = []
    rest = map(check, items)
    while len(checked) < len(items):
        try:
            checked.extend(rest)
        except Unscorable as error:
            unscored.setdefault(len(checked), error.reject)
            checked.append(filler)
    return checked
