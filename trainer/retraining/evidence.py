"""What the gate's checks are given, and what they return."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from spamicity.kernels import Bools, Int64s
from spamicity.model import Manifest, Model
from trainer.coverage import Coverage
from trainer.data import provenance
from trainer.data.labelled import LabelledHosts
from trainer.measure.assessment import ScoredTable, score_hosts

NOISE = 2
"""A difference of up to this many standard errors is put down to chance."""


class Finding(NamedTuple):
    """What a check found. A check that does not apply returns None instead."""

    passed: bool
    detail: str


@dataclass(frozen=True, eq=False)
class TableEvidence:
    """A new table, and the models whose tables it is compared with."""

    table: LabelledHosts
    groups: Int64s
    coverage: Coverage
    reserved: Bools
    """The hosts that the candidate will not be trained on."""
    earlier: Sequence[Model]
    """The current model, then its predecessors back to the baseline. None in a new registry."""

    @cached_property
    def current(self) -> ScoredTable | None:
        """The current model's labels for the reserved hosts."""
        return self.score_reserved(self.earlier[0]) if self.earlier else None

    @cached_property
    def changed_labels(self) -> list[Bools]:
        """For each earlier model, the hosts that had the other label in its table."""
        labelled = self.coverage.labelled
        return [provenance.changed_labels(model, self.table) & labelled for model in self.earlier]

    def score_all(self, model: Model) -> ScoredTable:
        return score_hosts(model, self.table, self.groups, self.coverage)

    def score_reserved(self, model: Model) -> ScoredTable:
        rows = self.reserved
        return score_hosts(
            model, self.table.take(rows), self.groups[rows], self.coverage.take(rows)
        )


@dataclass(frozen=True, eq=False)
class ModelEvidence:
    """A candidate, and the models that it is compared with."""

    data: TableEvidence
    candidate: ScoredTable
    rivals: Sequence[ScoredTable]
    """The current model, then other recent ones. All are scored on the reserved hosts."""
    rolled_back: Sequence[Manifest] = ()
    just_rolled_back: Sequence[Model] = ()
    """The models that a rollback to the current one undid."""
    allow_new_features: bool = False
