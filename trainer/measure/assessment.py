"""Put a stored model to a labelled table, labelling each host as the service would."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from spamicity.columns import select
from spamicity.errors import SpamicityError
from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from spamicity.model import Figures, Model
from spamicity.scorer import Scorer
from spamicity.tables.scoring import lacking_columns
from spamicity.verdicts import SPAM, Reject
from trainer.data import provenance
from trainer.data.labelled import LabelledHosts
from trainer.measure.evaluation import figures_of_labels


@dataclass(frozen=True, eq=False)
class Trial:
    """A model's answers for a table. Each array has one entry for each row."""

    model: Model
    table: LabelledHosts
    groups: Int64s
    spamicity: Float64s
    blocked: Bools
    scored: Bools
    """False where the service would reject the record."""
    unseen: Bools | None
    """As `provenance.unseen_by` gives it."""
    first_reject: str | None

    @property
    def held_out(self) -> Bools:
        """The scored hosts that are known to have had no part in making the model."""
        return self.scored & (False if self.unseen is None else self.unseen)

    def values(self, rows: Int64s) -> Float32s:
        """(rows, the model's used features)"""
        return select(self.table.features[rows], self.table.names, self.model.used_features)

    def figures(self, rows: Bools, blocked: Bools | None = None) -> Figures:
        blocked = self.blocked if blocked is None else blocked
        return figures_of_labels(
            self.table.is_spam[rows], self.spamicity[rows], blocked[rows], self.groups[rows]
        )

    def has_both_classes(self, rows: Bools) -> bool:
        return len(np.unique(self.table.is_spam[rows])) == 2


class Evaluation(BaseModel, frozen=True):
    """What `spamicity evaluate --json` prints."""

    model: str
    threshold: float
    basis: Literal["held_out", "training", "unknown"]
    """Whether the hosts behind `calibrated` and `paper_rule` were kept out of training."""
    hosts: int
    rejected_hosts: int
    training_hosts: int | None
    calibrated: Figures
    """For the `spam` label."""
    paper_rule: Figures
    """For blocking every host with spamicity above 0."""
    notices: tuple[str, ...]

    @property
    def heading(self) -> str:
        count = self.calibrated.spam_hosts + self.calibrated.normal_hosts
        return {
            "held_out": f"{count:,} hosts held out of training",
            "training": f"{count:,} hosts, TRAINING HOSTS INCLUDED",
            "unknown": f"{count:,} hosts that may include training hosts",
        }[self.basis]


def try_model(model: Model, table: LabelledHosts, groups: Int64s) -> Trial:
    judgement = Scorer(model).judge_table(
        table.names, table.features, feature_set=table.feature_set
    )
    rejects = (outcome.detail for outcome in judgement.outcomes if isinstance(outcome, Reject))
    return Trial(
        model,
        table,
        groups,
        judgement.spamicity,
        blocked=judgement.labels == SPAM,
        scored=judgement.scored,
        unseen=provenance.unseen_by(model, table),
        first_reject=next(rejects, None),
    )


def headline_rows(trial: Trial) -> Bools:
    """The held-out hosts, or every scored host if those are too few for any figure."""
    return trial.held_out if trial.has_both_classes(trial.held_out) else trial.scored


def evaluate(trial: Trial) -> Evaluation:
    manifest = trial.model.manifest
    if not trial.scored.any():
        raise SpamicityError(
            f"model {manifest.version} can score no host of this table ({trial.first_reject}): "
            "give it a table with the features that it was trained on"
        )
    rows = headline_rows(trial)
    basis: Literal["held_out", "training", "unknown"] = "unknown"
    if trial.unseen is not None:
        basis = "held_out" if trial.unseen[rows].all() else "training"
    return Evaluation(
        model=manifest.version,
        threshold=manifest.threshold,
        basis=basis,
        hosts=len(rows),
        rejected_hosts=int((~trial.scored).sum()),
        training_hosts=None if trial.unseen is None else int((~trial.unseen).sum()),
        calibrated=trial.figures(rows),
        paper_rule=trial.figures(rows, blocked=trial.spamicity > 0),
        notices=_notices(trial, basis),
    )


def _notices(trial: Trial, basis: str) -> tuple[str, ...]:
    notices = []
    if lacking := lacking_columns(trial.table.names, trial.model):
        notices.append(f"This table {lacking}.")
    if trial.unseen is None:
        notices.append(
            "Training hosts cannot be told from others here: that takes host names on both sides, "
            "or all the columns of the training table."
        )
    elif seen := int((~trial.unseen).sum()):
        overlap = (
            f"{seen:,} of this table's {len(trial.unseen):,} hosts were trained on, or share a "
            "domain or all their features with one that was"
        )
        if basis == "held_out":
            notices.append(f"{overlap}. They are left out.")
        else:
            notices.append(
                f"{overlap}, and too few others remain. These figures flatter the model: "
                "use other hosts, or train with --reserve."
            )
    if rejected := int((~trial.scored).sum()):
        notices.append(
            f"The service would reject {rejected:,} of the hosts, so they are left out "
            f"(the first: {trial.first_reject})."
        )
    return tuple(notices)
