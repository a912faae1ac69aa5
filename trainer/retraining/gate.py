"""The gate: every check that `retrain` makes, in order.

To add a check, write a function in `table_checks` (it runs before training) or `model_checks`
(after it), name it in a list below, and give it a row in docs/models.md.
"""

from collections.abc import Callable, Mapping
from typing import TypeVar

from pydantic import BaseModel

from trainer.retraining import model_checks, table_checks
from trainer.retraining.evidence import Finding, ModelEvidence, TableEvidence

_Evidence = TypeVar("_Evidence")

TABLE_STAGES: tuple[dict[str, Callable[[TableEvidence], Finding | None]], ...] = (
    {"class_sizes": table_checks.class_sizes, "comparable": table_checks.comparable},
    {
        "reserved_hosts": table_checks.reserved_hosts,
        "labels": table_checks.labels,
        "relabelled": table_checks.relabelled,
    },
    {"departed_hosts": table_checks.departed_hosts, "columns": table_checks.columns},
)
"""A stage runs only if those before it passed, as their faults would set it off too."""

MODEL_CHECKS: dict[str, Callable[[ModelEvidence], Finding | None]] = {
    "better_than_chance": model_checks.better_than_chance,
    "max_fpr": model_checks.max_fpr,
    "auc": model_checks.auc,
    "false_positives": model_checks.false_positives,
    "recall": model_checks.recall,
    "features": model_checks.features,
    "rollback": model_checks.rollback,
    "freed_hosts": model_checks.freed_hosts,
}


class Check(BaseModel, frozen=True):
    """The result of one check."""

    name: str
    passed: bool
    detail: str


def check_table(evidence: TableEvidence) -> list[Check]:
    """Check a new table. If it is broken, a candidate that learnt it would win on it."""
    results: list[Check] = []
    for stage in TABLE_STAGES:
        if all(check.passed for check in results):
            results += _run(stage, evidence)
    return results


def check_model(evidence: ModelEvidence) -> list[Check]:
    """Check a candidate, by itself and against the recent models."""
    return _run(MODEL_CHECKS, evidence)


def _run(
    checks: Mapping[str, Callable[[_Evidence], Finding | None]], evidence: _Evidence
) -> list[Check]:
    findings = {name: check(evidence) for name, check in checks.items()}
    return [Check(name=name, **found._asdict()) for name, found in findings.items() if found]
