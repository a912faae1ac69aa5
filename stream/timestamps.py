"""Read when each input record was observed. That time decides which of a host's records counts."""

import time
from contextlib import suppress
from typing import Literal, NamedTuple

import numpy as np

from spamicity.kernels import Bools, Int64s
from spamicity.records.messages import NULL
from stream.kafka.wire.records import Records

REPLAYED_TIME_HEADER = "spamicity.observed_at"
"""The first timestamp of a record that `replay` had to send with a new one."""

TimeFault = Literal["missing", "future", "seconds", "old"]

MOST_MS_AHEAD = 3_600_000  # Kafka 4 allows this much by default. Earlier brokers allow any.
_BLOCK_LIFETIME_MS = 30 * 86_400_000
_YEAR_2001_IN_SECONDS = 1_000_000_000


class ObservationTimes(NamedTuple):
    times: Int64s
    """In milliseconds, one for each record."""
    faults: dict[TimeFault, Bools]
    """The records that have each fault. It is empty for an ordinary batch."""

    @property
    def undated(self) -> Bools:
        """Mark the records that have no credible time of their own."""
        if not self.faults:
            return np.zeros(len(self.times), np.bool_)
        return self.faults["missing"] | self.faults["future"]


def now_in_ms() -> int:
    return time.time_ns() // 1_000_000


def observation_times(records: Records, now: int) -> ObservationTimes:
    """Convert timestamps in seconds, and date the missing and future ones `now`.

    A record without a time would lose to every verdict, and one from the future would win for ever.
    """
    times = _stated_times(records)
    earliest, latest = now - _BLOCK_LIFETIME_MS, now + MOST_MS_AHEAD
    if times.min(initial=now) >= earliest and times.max(initial=now) <= latest:
        return ObservationTimes(times, {})
    missing, future = times < 0, times > latest
    seconds = (times >= _YEAR_2001_IN_SECONDS) & (times <= latest // 1000)
    times[seconds] *= 1000
    times[missing | future] = now
    old = times < earliest
    return ObservationTimes(
        times, {"missing": missing, "future": future, "seconds": seconds, "old": old}
    )


def _stated_times(records: Records) -> Int64s:
    times, messages = records.timestamps.copy(), records.messages
    spans = messages.header(REPLAYED_TIME_HEADER)
    for row in np.flatnonzero(spans[:, 0] != NULL).tolist():
        with suppress(ValueError, OverflowError):
            times[row] = int(messages.part(spans[row]) or b"")
    return times
