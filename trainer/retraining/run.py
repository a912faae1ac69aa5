"""One scheduled run: check the table, train a candidate, check it, and promote it or refuse."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from typing import Literal

from pydantic import BaseModel

from spamicity.errors import BadModel
from spamicity.jobs import Progress, silent
from spamicity.model import Figures, Manifest, Model
from spamicity.registry import Registry, Superseded
from spamicity.registry.pointer import Pointer
from trainer.data import splits
from trainer.data.checks import Untrainable
from trainer.data.labelled import LabelledHosts
from trainer.measure.assessment import Trial, try_model
from trainer.retraining import gate
from trainer.retraining.check import Check
from trainer.retraining.table_checks import check_table
from trainer.settings import Settings
from trainer.training import train

RECENT = timedelta(days=30)
MOST_RIVALS = 30

Outcome = Literal["promoted", "refused", "failed"]


class Decision(BaseModel, frozen=True):
    """What `spamicity retrain --json` prints."""

    outcome: Outcome
    reason: str
    checks: tuple[Check, ...] = ()
    candidate: str | None = None
    """None if the run ended before training."""
    current: str | None = None
    """The model that was in use when the run began."""
    candidate_figures: Figures | None = None
    current_figures: Figures | None = None
    """On the same hosts as the candidate's."""
    cautions: tuple[str, ...] = ()


def retrain(
    table: LabelledHosts,
    registry: Registry,
    settings: Settings,
    progress: Progress = silent,
    *,
    allow_new_features: bool = False,
) -> Decision:
    """A refused candidate is stored too, so that an operator can shadow it or overrule the gate."""
    pointer = registry.pointer()
    rows = splits.unseen(table, splits.is_reserved(table, settings.reserve))
    all_groups = splits.groups(table)
    reserved, groups = table.take(rows), all_groups[rows]
    current, cautions, others = None, list[str](), list[Model]()
    if pointer.current:
        serving, cautions = registry.load_last_good()  # What services fall back on, too.
        current = try_model(serving, reserved, groups)
        others = _good(registry, _recent(pointer, but=serving.manifest.version))
    forebears = [other for other in others if other.manifest.version in pointer.forebears]
    checks = check_table(table, reserved, current, forebears)
    if not _all_pass(checks):
        return _decision(checks, None, current, cautions)

    try:
        model = registry.store(train(table, settings, progress))
    except Untrainable as error:
        return refuse_table(str(error), registry)
    candidate = try_model(model, reserved, groups)
    rivals = [current, *(try_model(other, reserved, groups) for other in others)] if current else []
    checks += gate.check_candidate(candidate, rivals)
    if current and not allow_new_features:
        checks.append(gate.check_features(model, current.model))
    if rolled_back := _rolled_back(registry, pointer):
        checks.append(gate.check_not_rolled_back(model.manifest, rolled_back))
    if current and (undone := _good(registry, pointer.just_undone[:MOST_RIVALS])):
        new, now, *bad = (try_model(m, table, all_groups) for m in (model, current.model, *undone))
        checks.append(gate.check_blocks_stay_undone(new, now, bad))
    if _all_pass(checks):
        version, best = model.manifest.version, gate.best_version(candidate, rivals)
        try:
            registry.promote(version, allow_new_features=True, since=pointer, best=best)
        except Superseded as error:
            checks.append(Check(name="still_current", passed=False, detail=f"{error}; run again"))
    return _decision(checks, candidate, current, [*cautions, *model.manifest.cautions])


def refuse_table(cause: str, registry: Registry) -> Decision:
    """For a table that is too broken to read, or to train on."""
    refusal = _decision([Check(name="table", passed=False, detail=cause)], None, None, ())
    return refusal.model_copy(update={"current": registry.pointer().current})


def _all_pass(checks: Sequence[Check]) -> bool:
    return all(check.passed for check in checks)


def _recent(pointer: Pointer, but: str) -> list[str]:
    """The versions that were current lately and were not rolled back, and the best one.

    That one stays however old it is, or losses would add up a month at a time.
    """
    since = datetime.now(UTC) - RECENT
    reigns = pairwise(pointer.history)
    lately = {start.version for start, end in reigns if end.at >= since}
    recent = [version for version in pointer.previous if version in lately][:MOST_RIVALS]
    return [each for each in dict.fromkeys([*recent, pointer.best]) if each and each != but]


def _good(registry: Registry, versions: Iterable[str]) -> list[Model]:
    models = []
    for version in versions:
        with suppress(BadModel):
            models.append(registry.load(version))
    return models


def _rolled_back(registry: Registry, pointer: Pointer) -> list[Manifest]:
    versions = pointer.rolled_back
    return [each for each in registry.manifests() if each.version in versions] if versions else []


def _decision(
    checks: Sequence[Check], candidate: Trial | None, current: Trial | None, cautions: Sequence[str]
) -> Decision:
    ours = theirs = None
    if candidate:
        rows = candidate.held_out & current.held_out if current else candidate.held_out
        ours, theirs = candidate.figures(rows), current.figures(rows) if current else None
    failures = [f"{check.name}: {check.detail}" for check in checks if not check.passed]
    merit = "is no worse than the recent models" if current else "is the registry's first"
    return Decision(
        outcome="refused" if failures else "promoted",
        reason=failures[0] if failures else f"the candidate {merit}, and passed every check",
        checks=tuple(checks),
        candidate=candidate.model.manifest.version if candidate else None,
        current=current.model.manifest.version if current else None,
        candidate_figures=ours,
        current_figures=theirs,
        cautions=tuple(cautions),
    )
