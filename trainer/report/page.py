"""An evaluation as one HTML page that needs no network and runs no script."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np

from spamicity import explain
from spamicity.kernels import Bools
from spamicity.model import Figures
from spamicity.model.descriptions import describe_feature
from spamicity.model.figures import summary_rows
from spamicity.verdicts import Reason
from trainer.measure.assessment import Evaluation, ScoredTable, measured_rows
from trainer.report import charts

_FALSE_POSITIVE_RATES = (0, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
_FEATURES_SHOWN = 12
_MISTAKES_SHOWN = 10
_HOSTS_EXPLAINED = 5_000


class ThresholdRow(NamedTuple):
    threshold: float
    note: str
    figures: Figures


class Mistake(NamedTuple):
    host: str
    spamicity: float
    label: str
    reasons: list[Reason]


def render(scored: ScoredTable, evaluation: Evaluation, sources: Sequence[str]) -> str:
    """Write the page. Everything on it is from the hosts behind the evaluation's figures."""
    rows, manifest = measured_rows(scored), scored.model.manifest
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["svg"] = lambda svg: f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    environment.filters["format"] = format
    environment.filters["meaning"] = lambda name: describe_feature(name) or ""
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    labelled = rows & scored.coverage.labelled
    return environment.from_string(template).render(
        evaluation=evaluation,
        manifest=manifest,
        sources=sources,
        counts=summary_rows(evaluation.skewed) if evaluation.skewed else {},
        convergence=charts.convergence(manifest.search) if manifest.search else None,
        features=_features_that_matter(scored, rows),
        innocent=_worst_mistakes(scored, labelled, spam=False),
        missed=_worst_mistakes(scored, labelled, spam=True),
        **_curves(scored, rows, evaluation),
    )


def _curves(scored: ScoredTable, rows: Bools, evaluation: Evaluation) -> dict[str, object]:
    """Make the parts of the page that need a fair sample of the crawl."""
    if evaluation.calibrated is None or evaluation.paper_rule is None:
        return {}
    is_spam, scores = scored.table.is_spam[rows], scored.spamicity[rows]
    normal = np.sort(scores[~is_spam])[::-1]
    others = {float(normal[int(rate * len(normal))]) for rate in _FALSE_POSITIVE_RATES}
    thresholds = [
        ThresholdRow(evaluation.threshold, "this model", evaluation.calibrated),
        ThresholdRow(0, "the paper's rule", evaluation.paper_rule),
        *(
            ThresholdRow(threshold, "", scored.figures(rows, scored.blocked_above(threshold)))
            for threshold in others - {evaluation.threshold}
            if threshold > 0
        ),
    ]
    return {
        "roc": charts.roc(is_spam, scores, evaluation.calibrated),
        "precision_recall": charts.precision_recall(is_spam, scores, evaluation.calibrated),
        "scores": charts.scores_by_class(is_spam, scores, evaluation.threshold),
        "thresholds": sorted(thresholds, key=lambda row: -row.threshold),
    }


def _features_that_matter(scored: ScoredTable, rows: Bools) -> list[tuple[str, float]]:
    """List each feature's share of all contributions, whatever their sign."""
    sample = np.random.default_rng(0).permutation(np.flatnonzero(rows))[:_HOSTS_EXPLAINED]
    by_feature = explain.contributions(scored.model, *scored.inputs(sample)).by_feature
    sizes, names = np.abs(by_feature).sum(axis=0), (*scored.model.used_features, "terms")
    return [
        (names[column], float(sizes[column] / sizes.sum()))
        for column in np.argsort(-sizes)[:_FEATURES_SHOWN]
        if sizes[column]
    ]


def _worst_mistakes(scored: ScoredTable, rows: Bools, *, spam: bool) -> list[Mistake]:
    """List unblocked spam hosts, lowest score first, or normal hosts above 0, highest first."""
    scores, hosts = scored.spamicity, scored.table.hosts
    is_suspect = scored.blocked_above(0)
    is_wrong = ~scored.blocked if spam else is_suspect
    wrong = np.flatnonzero(rows & (scored.table.is_spam == spam) & is_wrong)
    worst = wrong[np.argsort(scores[wrong] if spam else -scores[wrong])][:_MISTAKES_SHOWN]
    reasons = explain.reasons(scored.model, *scored.inputs(worst), top=3)
    return [
        Mistake(
            hosts[row] if hosts else f"labelled host {row + 1}",
            float(scores[row]),
            "spam" if scored.blocked[row] else "suspect" if is_suspect[row] else "normal",
            why,
        )
        for row, why in zip(worst.tolist(), reasons, strict=True)
    ]
