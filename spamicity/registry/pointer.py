"""The one file of a registry that changes: which model is current, and which were before."""

from datetime import UTC, datetime
from itertools import takewhile
from typing import Literal, Self

import msgspec

_CHANGES_KEPT = 1000
_ROLLBACKS_KEPT = 100

Action = Literal["promote", "rollback"]


class Change(msgspec.Struct, frozen=True):
    """The moment at which a version became current."""

    at: datetime
    action: Action
    version: str
    by_gate: bool = False


class Pointer(msgspec.Struct, frozen=True):
    current: str | None = None
    shadow: str | None = None
    previous: tuple[str, ...] = ()
    """Where rollbacks lead, nearest first. A model that was rolled back is not among them."""
    best: str | None = None
    """The version that the gate named at its last promotion. One by hand clears it."""
    baseline: str | None = None
    """The version that was last promoted by hand, or else the first."""
    history: tuple[Change, ...] = ()
    """Oldest first."""
    pruned: tuple[str, ...] = ()
    """Versions that a prune may be deleting now, and that therefore cannot be put to use."""

    @property
    def promoted(self) -> tuple[str, ...]:
        """The current version, then the previous ones."""
        return (self.current, *self.previous) if self.current else ()

    @property
    def rolled_back(self) -> set[str]:
        """The versions that a rollback left, and that nobody has promoted since."""
        left = {
            version
            for place, change in enumerate(self.history)
            if change.action == "rollback"
            for version in self.undone_by(place)
        }
        return left - set(self.promoted)

    def undone_by(self, place: int) -> list[str]:
        """List the versions that a rollback in the history went back past, newest first."""
        earlier = (change.version for change in reversed(self.history[:place]))
        target = self.history[place].version
        return list(dict.fromkeys(takewhile(lambda version: version != target, earlier)))

    def promoting(self, version: str, best: str | None = None) -> Self:
        """Return the pointer after a promotion. Only the gate gives `best`."""
        if version == self.current:
            return self
        previous = tuple(earlier for earlier in self.promoted if earlier != version)
        by_gate = best is not None
        baseline = (self.baseline or self.current or version) if by_gate else version
        change = Change(datetime.now(UTC), "promote", version, by_gate)
        return self._after(change, previous[:_ROLLBACKS_KEPT], best, baseline)

    def rolling_back_to(self, version: str) -> Self:
        """Return the pointer after a rollback to one of the previous versions."""
        place = self.previous.index(version)
        undone = (self.current, *self.previous[:place])
        best = None if self.best in undone else self.best
        baseline = version if self.baseline in undone else self.baseline
        change = Change(datetime.now(UTC), "rollback", version)
        return self._after(change, self.previous[place + 1 :], best, baseline)

    def shadowing(self, version: str | None) -> Self:
        return msgspec.structs.replace(self, shadow=version)

    def pruning(self, versions: tuple[str, ...]) -> Self:
        previous = tuple(earlier for earlier in self.previous if earlier not in versions)
        return msgspec.structs.replace(self, previous=previous, pruned=versions)

    def _after(
        self, change: Change, previous: tuple[str, ...], best: str | None, baseline: str | None
    ) -> Self:
        return msgspec.structs.replace(
            self,
            current=change.version,
            shadow=None if self.shadow == change.version else self.shadow,
            previous=previous,
            best=best,
            baseline=baseline,
            history=(*self.history, change)[-_CHANGES_KEPT:],
        )
