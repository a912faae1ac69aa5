"""The gate's checks of a candidate. It meets each rival on hosts that neither was trained on."""

from collections.abc import Sequence
from typing import NamedTuple

from spamicity.kernels import Bools
from spamicity.model import Manifest
from spamicity.model.figures import with_interval
from trainer import lifecycle
from trainer.measure import evaluation
from trainer.measure.assessment import ScoredTable
from trainer.retraining.evidence import NOISE, Finding, ModelEvidence
from trainer.retraining.table_checks import enough_hosts, obstacle_to

CLEAR_OF_CHANCE = 0.55
"""The low end of the AUC's interval must pass this. At 0.5, one shuffled table in forty would."""
NEGLIGIBLE_AUC_LOSS = 0.002
FEWEST_BLOCKED_AGAIN, MOST_BLOCKED_AGAIN = 10, 0.75


class _Comparison(NamedTuple):
    """One measure of the candidate and of a rival, on the same hosts."""

    rival: Manifest
    ours: float
    theirs: float
    noise: float

    @property
    def shortfall(self) -> float:
        return self.theirs - self.ours


def better_than_chance(evidence: ModelEvidence) -> Finding:
    """Refuse a candidate that has learnt nothing."""
    candidate = evidence.candidate
    if not candidate.has_both_classes(candidate.held_out):
        return Finding(False, f"the candidate rejects the reserved hosts: {candidate.first_reject}")
    own = candidate.figures(candidate.held_out).auc
    detail = f"the candidate's AUC is {with_interval(own, '.3f')}, and must clear {CLEAR_OF_CHANCE}"
    return Finding(own.low > CLEAR_OF_CHANCE, detail + _scope(evidence))


def max_fpr(evidence: ModelEvidence) -> Finding:
    """Refuse a rate that the reserved hosts contradict, or that is looser than the current one."""
    ours = evidence.candidate.model.manifest
    if ours.exceeds_max_fpr:
        detail = f"the reserved hosts show that it blocks more than --max-fpr {ours.max_fpr:g}"
        return Finding(False, detail)
    theirs = evidence.rivals[0].model.manifest if evidence.rivals else ours
    if ours.max_fpr is None:
        is_looser = theirs.max_fpr is not None or ours.threshold < theirs.threshold
    else:
        is_looser = theirs.max_fpr is not None and ours.max_fpr > theirs.max_fpr
    if is_looser:
        return Finding(
            False,
            f"{_setting(ours)} may block more innocent hosts than the current {_setting(theirs)};"
            " if you mean that, use `spamicity models promote`",
        )
    return Finding(True, f"{_setting(ours)} is no looser than before, and is not contradicted")


def auc(evidence: ModelEvidence) -> Finding | None:
    """Refuse a candidate that ranks hosts worse than a rival does."""
    results = [_compare_auc(evidence.candidate, rival) for rival in _measurable(evidence)]
    lost = [each for each in results if each.shortfall > each.noise]
    return _finding(results, lost, ".3f", "", _scope(evidence))


def false_positives(evidence: ModelEvidence) -> Finding | None:
    """Refuse a candidate that blocks more normal hosts than a rival does."""
    candidate, results = evidence.candidate, []
    is_normal = candidate.coverage.labelled & ~candidate.table.is_spam
    for rival in _equally_strict(evidence):
        rows = candidate.held_out & rival.held_out & is_normal
        if rows.any():
            results.append(_compare_blocks(candidate, candidate.blocked, rival, rows))
    # A rival that blocks far less than it was allowed to, for lack of hosts, sets no standard.
    lost = [
        each
        for each in results
        if each.ours > max(each.theirs + each.noise, each.rival.max_fpr or 0)
    ]
    return _finding(results, lost, ".2%", "normal hosts blocked: ", _scope(evidence), higher=False)


def recall(evidence: ModelEvidence) -> Finding | None:
    """Refuse a candidate that catches less spam than a rival does.

    A threshold rests on a few hosts, so it has noise of its own. That is taken to be the spam that
    the candidate would catch in addition at its median threshold.
    """
    candidate, results = evidence.candidate, []
    median = candidate.model.manifest.median_threshold
    lenient = candidate.blocked if median is None else candidate.blocked_above(median)
    for rival in _equally_strict(evidence):
        rows = candidate.held_out & rival.held_out & candidate.table.is_spam
        result = _compare_blocks(candidate, lenient, rival, rows)
        caught = float(candidate.blocked[rows].mean())
        results.append(result._replace(ours=caught, noise=result.noise + result.ours - caught))
    lost = [each for each in results if each.shortfall > each.noise]
    return _finding(results, lost, ".1%", "spam caught: ", _scope(evidence))


def features(evidence: ModelEvidence) -> Finding | None:
    """Refuse a candidate that needs what producers may not send."""
    if evidence.allow_new_features or not evidence.rivals:
        return None
    needs = lifecycle.new_needs(evidence.candidate.model, evidence.rivals[0].model)
    if needs:
        return Finding(False, f"{needs}; once producers send them, add --allow-new-features")
    return Finding(True, "it needs no new feature")


def rollback(evidence: ModelEvidence) -> Finding | None:
    """Refuse a model that was rolled back. The same table would give it again tonight."""
    if not evidence.rolled_back:
        return None
    for manifest in evidence.rolled_back:
        if lifecycle.repeats(evidence.candidate.model.manifest, manifest):
            detail = f"it repeats {manifest.version}, which was rolled back; correct the table"
            return Finding(False, detail)
    return Finding(True, "it repeats no model that was rolled back")


def freed_hosts(evidence: ModelEvidence) -> Finding | None:
    """Refuse a near copy of a model that was just rolled back."""
    if not evidence.just_rolled_back:
        return None
    score = evidence.data.score_all
    ours, allowed = (
        score(evidence.candidate.model).blocked,
        ~score(evidence.rivals[0].model).blocked,
    )
    for model in evidence.just_rolled_back:
        again = ours[score(model).blocked & allowed]
        if again.sum() >= max(FEWEST_BLOCKED_AGAIN, MOST_BLOCKED_AGAIN * len(again)):
            return Finding(
                False,
                f"it blocks {again.sum():,} of the {len(again):,} hosts that the rollback of "
                f"{model.manifest.version} freed; correct the table, or use `models promote`",
            )
    return Finding(True, "it does not undo the last rollback")


def best_version(evidence: ModelEvidence) -> str:
    """Name the model with the highest AUC, and on a tie the newest."""
    candidate = evidence.candidate
    results = [_compare_auc(candidate, rival) for rival in (candidate, *_measurable(evidence))]
    return max(results, key=lambda result: result.shortfall).rival.version


def _measurable(evidence: ModelEvidence) -> list[ScoredTable]:
    """Select the rivals that this table can compare the candidate with."""
    candidate = evidence.candidate
    return [
        rival
        for rival in evidence.rivals
        if obstacle_to(rival, evidence.data) is None
        and enough_hosts(
            candidate.table.is_spam[candidate.held_out & rival.held_out], candidate.coverage
        )
    ]


def _equally_strict(evidence: ModelEvidence) -> list[ScoredTable]:
    """Leave out the rivals from before an operator changed how much may be blocked."""
    return [
        rival
        for rival in _measurable(evidence)
        if _setting(rival.model.manifest) == _setting(evidence.rivals[0].model.manifest)
    ]


def _setting(manifest: Manifest) -> str:
    if manifest.max_fpr is None:
        return f"--threshold {manifest.threshold:g}"
    return f"--max-fpr {manifest.max_fpr:g}"


def _compare_auc(candidate: ScoredTable, rival: ScoredTable) -> _Comparison:
    rows = candidate.held_out & rival.held_out
    is_spam = candidate.table.is_spam[rows]
    ours, theirs = (evaluation.auc(is_spam, each.spamicity[rows]) for each in (candidate, rival))
    error = evaluation.standard_error(ours.deviations - theirs.deviations, candidate.groups[rows])
    noise = max(NOISE * error, NEGLIGIBLE_AUC_LOSS)
    return _Comparison(rival.model.manifest, ours.value, theirs.value, noise)


def _compare_blocks(
    candidate: ScoredTable, blocked: Bools, rival: ScoredTable, rows: Bools
) -> _Comparison:
    """Compare the shares of these hosts that are blocked: McNemar's test, a domain to a draw."""
    ours, theirs = blocked[rows], rival.blocked[rows]
    differences = (ours.astype(float) - theirs) / len(ours)
    error = evaluation.standard_error(differences, candidate.groups[rows])
    # One host more is the continuity correction, which matters as so few normal hosts are blocked.
    noise = NOISE * error + 1 / len(ours)
    return _Comparison(rival.model.manifest, float(ours.mean()), float(theirs.mean()), noise)


def _finding(
    results: Sequence[_Comparison],
    lost: Sequence[_Comparison],
    style: str,
    title: str,
    scope: str,
    *,
    higher: bool = True,
) -> Finding | None:
    """Describe the comparison that went worst. `higher` says whether more is better."""
    if not results:
        return None
    worst = (max if higher else min)(lost or results, key=lambda result: result.shortfall)
    among = f", the best of {len(results)} recent models" if len(results) > 1 else ""
    return Finding(
        not lost,
        f"{title}{worst.ours:{style}} against {worst.theirs:{style}} for {worst.rival.version} "
        f"(noise: {worst.noise:{style}}){among}{scope}",
    )


def _scope(evidence: ModelEvidence) -> str:
    return "; for these labels, not the crawl" if evidence.data.coverage.skewed else ""
