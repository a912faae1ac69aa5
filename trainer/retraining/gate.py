"""The checks of a candidate. It meets each rival on the hosts that neither was trained on."""

from collections.abc import Sequence
from typing import NamedTuple

from spamicity.kernels import Bools
from spamicity.model import Manifest, Model
from spamicity.model.figures import with_interval
from spamicity.registry import new_needs, repeats
from trainer.measure.assessment import Trial
from trainer.measure.evaluation import auc, standard_error
from trainer.retraining.check import NOISE, Check
from trainer.retraining.table_checks import enough_hosts, obstacle_to

CLEAR_OF_CHANCE = 0.55
"""For the low end of an AUC's interval. At 0.5, one shuffled table in forty would pass."""
NEGLIGIBLE_AUC_LOSS = 0.002
MOST_RECALL_LOSS = 0.5
FEWEST_BLOCKED_AGAIN, MOST_BLOCKED_AGAIN = 10, 0.75


class _Contest(NamedTuple):
    """One measure of the candidate and of a rival, on the same hosts."""

    rival: Manifest
    ours: float
    theirs: float
    noise: float

    @property
    def shortfall(self) -> float:
        return self.theirs - self.ours

    def describe(self, style: str) -> str:
        return (
            f"{self.ours:{style}} against {self.theirs:{style}} for {self.rival.version} "
            f"(noise: {self.noise:{style}})"
        )


def check_candidate(candidate: Trial, rivals: Sequence[Trial]) -> list[Check]:
    """`rivals` are the current model, then other recent ones; none for an empty registry."""
    own = candidate.figures(candidate.held_out).auc
    detail = f"the candidate's AUC is {with_interval(own, '.3f')}, and must clear {CLEAR_OF_CHANCE}"
    checks = [Check(name="better_than_chance", passed=own.low > CLEAR_OF_CHANCE, detail=detail)]
    if not rivals:
        return checks
    fair = _fair(candidate, rivals)
    alike = [rival for rival in fair if _strictness(rival) == _strictness(rivals[0])]
    return [
        *checks,
        _no_lower_auc([_auc_contest(candidate, rival) for rival in fair]),
        _no_more_false_positives([_blocking(candidate, rival, spam=False) for rival in alike]),
        _still_blocks_spam([_blocking(candidate, rival, spam=True) for rival in alike]),
    ]


def best_version(candidate: Trial, rivals: Sequence[Trial]) -> str:
    """The one with the highest AUC, and on a tie the newest."""
    contests = [_auc_contest(candidate, rival) for rival in _fair(candidate, [candidate, *rivals])]
    return max(contests, key=lambda contest: contest.shortfall).rival.version


def check_features(candidate: Model, current: Model) -> Check:
    if needs := new_needs(candidate, current):
        detail = f"{needs}; once producers send them, add --allow-new-features"
        return Check(name="features", passed=False, detail=detail)
    return Check(name="features", passed=True, detail="it needs no new feature")


def check_not_rolled_back(candidate: Manifest, rolled_back: Sequence[Manifest]) -> Check:
    """The same table and settings give the same model, so tonight's job would undo a rollback."""
    for manifest in rolled_back:
        if repeats(candidate, manifest):
            detail = f"it repeats {manifest.version}, which was rolled back; correct the table"
            return Check(name="rollback", passed=False, detail=detail)
    return Check(name="rollback", passed=True, detail="it repeats no model that was rolled back")


def check_blocks_stay_undone(candidate: Trial, current: Trial, undone: Sequence[Trial]) -> Check:
    """A table changes a little each night, so a bad model comes back as a near copy."""
    ours, allowed = _blocked(candidate), ~_blocked(current)
    for trial in undone:
        again = ours[_blocked(trial) & allowed]
        if again.sum() >= max(FEWEST_BLOCKED_AGAIN, MOST_BLOCKED_AGAIN * len(again)):
            detail = (
                f"it blocks {again.sum():,} of the {len(again):,} hosts that the rollback of "
                f"{trial.model.manifest.version} freed; correct the table, or use `models promote`"
            )
            return Check(name="freed_hosts", passed=False, detail=detail)
    return Check(name="freed_hosts", passed=True, detail="it does not undo the last rollback")


def _blocked(trial: Trial) -> Bools:
    return trial.blocked & trial.scored


def _fair(candidate: Trial, rivals: Sequence[Trial]) -> list[Trial]:
    """The first rival, and those others that this table can measure."""
    return [rivals[0], *(rival for rival in rivals[1:] if _can_compete(candidate, rival))]


def _strictness(rival: Trial) -> tuple[str, float]:
    """The setting that decides how much a model blocks. An operator may since have changed it."""
    max_fpr, threshold = rival.model.manifest.max_fpr, rival.model.manifest.threshold
    return ("threshold", threshold) if max_fpr is None else ("max_fpr", max_fpr)


def _can_compete(candidate: Trial, rival: Trial) -> bool:
    is_spam = candidate.table.is_spam[candidate.held_out & rival.held_out]
    return obstacle_to(rival) is None and enough_hosts(is_spam, "").passed


def _auc_contest(candidate: Trial, rival: Trial) -> _Contest:
    rows = candidate.held_out & rival.held_out
    is_spam = candidate.table.is_spam[rows]
    ours, theirs = auc(is_spam, candidate.spamicity[rows]), auc(is_spam, rival.spamicity[rows])
    error = standard_error(ours.deviations - theirs.deviations, candidate.groups[rows])
    noise = max(NOISE * error, NEGLIGIBLE_AUC_LOSS)
    return _Contest(rival.model.manifest, ours.value, theirs.value, noise)


def _blocking(candidate: Trial, rival: Trial, *, spam: bool) -> _Contest:
    """The share of one class that each model blocks: McNemar's test, with a domain as one draw."""
    rows = candidate.held_out & rival.held_out & (candidate.table.is_spam == spam)
    ours, theirs = candidate.blocked[rows], rival.blocked[rows]
    error = standard_error((ours.astype(float) - theirs) / len(ours), candidate.groups[rows])
    # One host more is the continuity correction, which matters as so few normal hosts are blocked.
    noise = NOISE * error + 1 / len(ours)
    return _Contest(rival.model.manifest, float(ours.mean()), float(theirs.mean()), noise)


def _no_lower_auc(contests: Sequence[_Contest]) -> Check:
    lost = [contest for contest in contests if contest.shortfall > contest.noise]
    toughest = max(lost or contests, key=lambda contest: contest.shortfall)
    return Check(name="auc", passed=not lost, detail=toughest.describe(".3f") + _among(contests))


def _no_more_false_positives(contests: Sequence[_Contest]) -> Check:
    # A rival that blocks far less than it was allowed to, for lack of hosts, sets no standard.
    lost = [
        contest
        for contest in contests
        if contest.ours > max(contest.theirs + contest.noise, contest.rival.max_fpr or 0)
    ]
    toughest = max(lost or contests, key=lambda contest: -contest.shortfall)
    detail = f"normal hosts blocked: {toughest.describe('.2%')}{_among(contests)}"
    return Check(name="false_positives", passed=not lost, detail=detail)


def _still_blocks_spam(contests: Sequence[_Contest]) -> Check:
    """A model that blocks nothing has no false positives, and can have the same AUC."""
    lost = [
        contest
        for contest in contests
        if contest.shortfall > max(contest.noise, MOST_RECALL_LOSS * contest.theirs)
    ]
    toughest = max(lost or contests, key=lambda contest: contest.shortfall)
    detail = f"spam caught: {toughest.describe('.1%')}{_among(contests)}"
    return Check(name="recall", passed=not lost, detail=detail)


def _among(contests: Sequence[_Contest]) -> str:
    return f", the best of {len(contests)} recent models" if len(contests) > 1 else ""
