"""Let a late record replace a correction that fell back to an even earlier one.

Such a correction must outrank the verdicts that it undoes, so it is dated after them. It then also
outranks a good record from the time between. When one of those arrives, its verdict is written
again, dated after the correction.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from stream.kafka.delivery import Outgoing
from stream.set_aside import Period, are_set_aside
from stream.verdicts.format import Entry, redated

FALLBACK_HEADER = "spamicity.fallback"


class _Header(msgspec.Struct):
    void: list[Period]
    """The periods whose records the correction passed over on purpose."""
    checked_to: int
    """The records of the partition before this offset have been taken into account."""


def fallback_header(void: Sequence[Period], checked_to: int) -> dict[str, bytes | None]:
    return {FALLBACK_HEADER: msgspec.json.encode(_Header(list(void), checked_to))}


class Fallback:
    """Holds such a correction, and chooses between it and the other entries of its host."""

    def __init__(self, correction: Entry, offset: int) -> None:
        """This raises msgspec.DecodeError if the header is damaged."""
        self.offset = offset
        self._correction = self._best = correction
        text = dict(correction.headers)[FALLBACK_HEADER] or b""
        self._header = msgspec.json.decode(text, type=_Header)

    @property
    def first_unchecked(self) -> int:
        return min(self._header.checked_to, self.offset)

    @property
    def is_replaced(self) -> bool:
        return self._best is not self._correction

    def consider(self, entry: Entry, offset: int) -> None:
        time = entry.recorded_at
        is_new = offset >= self._header.checked_to and time > self._best.recorded_at
        if is_new and not are_set_aside(self._header.void, np.array([time]))[0]:
            self._best = entry

    def message(self, checked_to: int) -> Outgoing:
        """Encode the best entry, to take the correction's place."""
        correction, best = self._correction, self._best
        headers = dict(correction.headers) | fallback_header(self._header.void, checked_to)
        observed_at = correction.observed_at + self.is_replaced
        return redated(best.host, best.verdict, observed_at, best.recorded_at, headers)
