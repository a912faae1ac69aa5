"""Measure a stored model on a labelled table, labelling each host as the service would."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from spamicity.columns import select
from spamicity.errors import SpamicityError
from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from spamicity.model import Figures, Model
from spamicity.model.figures import SkewedFigures
from spamicity.model.labels import labels_of
from spamicity.scorer import Scorer
from spamicity.tables.scoring import lacking_columns
from spamicity.verdicts import SPAM, Reject
from trainer.coverage import SKEWED_LABELS, Coverage
from trainer.data import provenance
from trainer.data.labelled import LabelledHosts
from trainer.measure.evaluation import figures_of_labels, share

Basis = Literal["held_out", "training", "unknown"]


@dataclass(frozen=True, eq=False)
class ScoredTable:
    """A table with a model's scores and labels. Each array has one entry for each host."""

    model: Model
    table: LabelledHosts
    groups: Int64s
    coverage: Coverage
    spamicity: Float64s
    blocked: Bools
    scored: Bools
    """False where the service would reject the record."""
    unseen: Bools | None
    """Whether the host matches no training host, or None if that cannot be told."""
    first_reject: str | None

    @property
    def held_out(self) -> Bools:
        """The scored hosts that are known to have had no part in making the model."""
        return self.scored & (False if self.unseen is None else self.unseen)

    def inputs(self, rows: Int64s) -> tuple[Float32s, tuple[bytes, ...] | None]:
        """Return these hosts' values of the model's used features, and their terms."""
        hosts = self.table.take(rows)
        return select(hosts.features, hosts.names, self.model.used_features), hosts.terms

    def blocked_above(self, threshold: float) -> Bools:
        """Tell which hosts another threshold would block."""
        return np.equal(labels_of(self.spamicity, threshold), SPAM)

    def figures(self, rows: Bools, blocked: Bools | None = None) -> Figures:
        """Measure the `spam` label, or other blocks, on these hosts."""
        blocked = self.blocked if blocked is None else blocked
        return figures_of_labels(
            self.table.is_spam[rows], self.spamicity[rows], blocked[rows], self.groups[rows]
        )

    def skewed_figures(self, rows: Bools) -> SkewedFigures:
        """Count the blocks among these hosts, for labels that are no sample of the crawl."""
        spam, others = rows & self.table.is_spam, rows & ~self.table.is_spam
        normal, unlabelled = others & self.coverage.labelled, others & ~self.coverage.labelled
        unlabelled_blocked, least_rate = None, 0.0
        if unlabelled.any():
            unlabelled_blocked = share(self.blocked[unlabelled], self.groups[unlabelled])
            crawl = normal.sum() + unlabelled.sum() * self.coverage.unlabelled_weight
            known_innocent = share((self.blocked & normal)[others], self.groups[others])
            least_rate = known_innocent.low * others.sum() / crawl
        return SkewedFigures(
            spam_hosts=int(spam.sum()),
            spam_blocked=int(self.blocked[spam].sum()),
            normal_hosts=int(normal.sum()),
            normal_blocked=int(self.blocked[normal].sum()),
            unlabelled_hosts=int(unlabelled.sum()),
            unlabelled_blocked=unlabelled_blocked,
            least_false_positive_rate=least_rate,
        )

    def has_both_classes(self, rows: Bools) -> bool:
        return len(np.unique(self.table.is_spam[rows])) == 2


class Evaluation(BaseModel, frozen=True):
    """What `spamicity evaluate --json` prints."""

    model: str
    threshold: float
    basis: Basis
    """Whether the hosts behind the figures were kept out of training."""
    hosts: int
    rejected_hosts: int
    training_hosts: int | None
    calibrated: Figures | None
    """The figures of the `spam` label. None if the labelled hosts are no sample of the crawl."""
    paper_rule: Figures | None
    """The same for blocking every host with spamicity above 0."""
    skewed: SkewedFigures | None
    """Counts that take the place of those two."""
    notices: tuple[str, ...]

    @property
    def label_figures(self) -> Figures | SkewedFigures:
        figures = self.calibrated or self.skewed
        assert figures is not None
        return figures

    @property
    def heading(self) -> str:
        count = self.label_figures.spam_hosts + self.label_figures.normal_hosts
        count += self.skewed.unlabelled_hosts if self.skewed else 0
        return {
            "held_out": f"{count:,} hosts held out of training",
            "training": f"{count:,} hosts, TRAINING HOSTS INCLUDED",
            "unknown": f"{count:,} hosts that may include training hosts",
        }[self.basis]


def score_hosts(
    model: Model, table: LabelledHosts, groups: Int64s, coverage: Coverage | None = None
) -> ScoredTable:
    """Label a table's hosts as the service would, without overrides."""
    judgement = Scorer(model).judge_table(
        table.names, table.features, feature_set=table.feature_set, terms=table.terms
    )
    rejects = (outcome.detail for outcome in judgement.outcomes if isinstance(outcome, Reject))
    return ScoredTable(
        model,
        table,
        groups,
        coverage or Coverage.complete(table),
        judgement.spamicity,
        blocked=judgement.scored & (judgement.labels == SPAM),
        scored=judgement.scored,
        unseen=provenance.unseen_by(model, table),
        first_reject=next(rejects, None),
    )


def measured_rows(scored: ScoredTable) -> Bools:
    """Choose the held-out hosts, or every scored host if those are too few for any figure."""
    rows = scored.held_out
    enough = rows.any() if scored.coverage.skewed else scored.has_both_classes(rows)
    return rows if enough else scored.scored


def evaluate(scored: ScoredTable) -> Evaluation:
    """Sum up a scored table, and say what the figures rest on."""
    manifest, skewed = scored.model.manifest, scored.coverage.skewed
    if not scored.scored.any():
        raise SpamicityError(
            f"model {manifest.version} can score no host of this table ({scored.first_reject}): "
            "give it a table with the features that it was trained on"
        )
    rows = measured_rows(scored)
    basis = _basis(scored, rows)
    return Evaluation(
        model=manifest.version,
        threshold=manifest.threshold,
        basis=basis,
        hosts=len(rows),
        rejected_hosts=int((~scored.scored).sum()),
        training_hosts=None if scored.unseen is None else int((~scored.unseen).sum()),
        calibrated=None if skewed else scored.figures(rows),
        paper_rule=None if skewed else scored.figures(rows, scored.blocked_above(0)),
        skewed=scored.skewed_figures(rows) if skewed else None,
        notices=_notices(scored, basis),
    )


def _basis(scored: ScoredTable, rows: Bools) -> Basis:
    if scored.unseen is not None and not scored.unseen[rows].all():
        return "training"
    is_unsure = provenance.may_hide_training_hosts(scored.model, scored.table)
    return "unknown" if is_unsure else "held_out"


def _notices(scored: ScoredTable, basis: Basis) -> tuple[str, ...]:
    notices = []
    lacking = lacking_columns(scored.table.names, scored.model)
    if lacking:
        notices.append(f"This table {lacking}.")
    if scored.coverage.skewed:
        notices.append(f"Caution: {SKEWED_LABELS}.")
    if basis == "unknown":
        notices.append(
            "Training hosts cannot be told from others here: that takes host names on both sides, "
            "or the rows of the training table unchanged."
        )
    seen = 0 if scored.unseen is None else int((~scored.unseen).sum())
    overlap = (
        f"{seen:,} of this table's {len(scored.scored):,} hosts were trained on, or share a "
        "domain or their whole record with one that was"
    )
    if basis == "training":
        notices.append(
            f"{overlap}, and too few others remain. These figures flatter the model: "
            "use other hosts, or train with --reserve."
        )
    elif seen:
        notices.append(f"{overlap}. They are left out.")
    rejected = int((~scored.scored).sum())
    if rejected:
        notices.append(
            f"The service would reject {rejected:,} of the hosts, so they are left out "
            f"(the first: {scored.first_reject})."
        )
    return tuple(notices)
