"""Decide which offsets may be committed, and when. This does no I/O and reads no clock."""

from stream.kafka.positions import Positions

SECONDS_BETWEEN_COMMITS = 0.2


class OffsetTracker:
    """Follows each partition through three stages: fetched, acknowledged and committed.

    Only acknowledged positions are committed, so a crash can repeat records but never skip them.
    """

    def __init__(self, session_timeout: float) -> None:
        self._session_timeout = session_timeout
        self._last_commit_at = -float("inf")
        self._fetched: Positions = {}
        self._committed: Positions = {}
        self.acknowledged: Positions = {}
        """Every record before these positions has its outcome on the broker."""

    @property
    def has_uncommitted_work(self) -> bool:
        return self._fetched != self._committed

    def assign(self, starts: Positions) -> None:
        """Start again with these partitions, and forget all others."""
        self._fetched = self.acknowledged = self._committed = starts

    def note_fetched(self, positions: Positions) -> None:
        self._fetched = {**self._fetched, **positions}

    def note_acknowledged(self, positions: Positions) -> None:
        """Record a batch's end. Call this in the order in which batches were fetched."""
        self.acknowledged = {**self.acknowledged, **positions}

    def note_committed(self, positions: Positions, asked_at: float) -> None:
        self._committed, self._last_commit_at = positions, asked_at

    def seconds_until_commit(self, now: float) -> float:
        """Say how long to wait, so that a busy service does not flood the broker with commits."""
        return max(self._last_commit_at + SECONDS_BETWEEN_COMMITS - now, 0)

    def membership_is_in_doubt(self, now: float) -> bool:
        """Say whether the group may have replaced us. Only a member's commit succeeds."""
        return now - self._last_commit_at > self._session_timeout / 2
