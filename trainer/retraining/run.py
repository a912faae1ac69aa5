"""One scheduled run: check the table, train a candidate, check it, and promote it or refuse."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise, takewhile
from typing import Literal

from pydantic import BaseModel

from spamicity.errors import BadModel
from spamicity.jobs import Progress, silent
from spamicity.model import Figures, Manifest, Model
from spamicity.registry import Registry, Superseded
from spamicity.registry.pointer import Pointer
from trainer import lifecycle
from trainer.data import splits
from trainer.data.checks import Untrainable
from trainer.data.labelled import LabelledHosts
from trainer.measure.assessment import ScoredTable
from trainer.retraining import gate
from trainer.retraining.evidence import ModelEvidence, TableEvidence
from trainer.retraining.gate import Check
from trainer.retraining.model_checks import best_version
from trainer.settings import Settings
from trainer.training import hosts_to_use, train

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
    """None also if the labelled hosts are no sample of the crawl."""
    current_figures: Figures | None = None
    """These come from the same hosts as the candidate's."""
    cautions: tuple[str, ...] = ()


def retrain(
    table: LabelledHosts,
    registry: Registry,
    settings: Settings,
    progress: Progress = silent,
    *,
    allow_new_features: bool = False,
) -> Decision:
    """Train a candidate, and promote it if it passes the gate.

    A refused candidate is stored too, so that an operator can shadow it or overrule the gate.
    """
    registry.check_writable()
    pointer = registry.pointer()
    rivals, earlier, cautions = list[Model](), list[Model](), list[str]()
    if pointer.current:
        current, cautions = registry.load_last_good()  # Services fall back on this one too.
        recent = [each for each in _recent(pointer) if each != current.manifest.version]
        rivals = [current, *_good(registry, recent)]
        predecessors = _predecessors(pointer)
        earlier = [current, *(m for m in rivals[1:] if m.manifest.version in predecessors)]
        if pointer.baseline and all(m.manifest.version != pointer.baseline for m in earlier):
            earlier += _good(registry, [pointer.baseline])

    hosts, coverage = hosts_to_use(table, settings)
    reserved = splits.unseen(hosts, splits.is_reserved(hosts, settings.reserve))
    data = TableEvidence(hosts, splits.groups(hosts), coverage, reserved, earlier)
    checks = gate.check_table(data)
    if not _all_pass(checks):
        return _decision(checks, None, data.current, cautions)

    try:
        model = registry.store(train(table, settings, progress))
    except Untrainable as error:
        return refuse_table(str(error), registry)
    evidence = ModelEvidence(
        data,
        candidate=data.score_reserved(model),
        rivals=[data.score_reserved(rival) for rival in rivals],
        rolled_back=_rolled_back(registry, pointer),
        just_rolled_back=_good(registry, lifecycle.just_rolled_back(pointer)[:MOST_RIVALS]),
        allow_new_features=allow_new_features,
    )
    checks += gate.check_model(evidence)
    if _all_pass(checks):
        try:
            registry.promote(model.manifest.version, since=pointer, best=best_version(evidence))
        except Superseded as error:
            checks.append(Check(name="still_current", passed=False, detail=f"{error}; run again"))
    cautions += model.manifest.cautions
    return _decision(checks, evidence.candidate, data.current, cautions)


def refuse_table(cause: str, registry: Registry) -> Decision:
    """Make the decision for a table that is too broken to read, or to train on."""
    refusal = _decision([Check(name="table", passed=False, detail=cause)], None, None, ())
    return refusal.model_copy(update={"current": registry.pointer().current})


def _all_pass(checks: Sequence[Check]) -> bool:
    return all(check.passed for check in checks)


def _recent(pointer: Pointer) -> list[str]:
    """List the versions that were current lately and were not rolled back, and the best one.

    The best stays however old it is, or losses would add up a month at a time.
    """
    since = datetime.now(UTC) - RECENT
    lately = {start.version for start, end in pairwise(pointer.history) if end.at >= since}
    recent = [version for version in pointer.previous if version in lately][:MOST_RIVALS]
    return [version for version in dict.fromkeys([*recent, pointer.best]) if version]


def _predecessors(pointer: Pointer) -> list[str]:
    """List the previous versions, back to the last one that was promoted by hand."""
    by_gate = {each.version: each.by_gate for each in pointer.history if each.action == "promote"}
    steps = takewhile(lambda step: by_gate.get(step[0]), pairwise(pointer.promoted))
    return [earlier for _, earlier in steps]


def _good(registry: Registry, versions: Iterable[str]) -> list[Model]:
    models = []
    for version in versions:
        with suppress(BadModel):
            models.append(registry.load(version))
    return models


def _rolled_back(registry: Registry, pointer: Pointer) -> list[Manifest]:
    return list(filter(None, map(registry.manifest, sorted(pointer.rolled_back))))


def _decision(
    checks: Sequence[Check],
    candidate: ScoredTable | None,
    current: ScoredTable | None,
    cautions: Sequence[str],
) -> Decision:
    ours = theirs = None
    if candidate and not candidate.coverage.skewed:
        rows = candidate.held_out & candidate.coverage.labelled
        if current:
            rows &= current.held_out
        if candidate.has_both_classes(rows):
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
