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
from spamicity.verdicts import Reason
from trainer.measure.assessment import Evaluation, Trial, headline_rows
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


def render(trial: Trial, evaluation: Evaluation, sources: Sequence[str]) -> str:
    """Everything on the page is from the hosts behind the evaluation's figures."""
    rows, manifest = headline_rows(trial), trial.model.manifest
    scores = trial.table.is_spam[rows], trial.spamicity[rows]
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters["svg"] = lambda svg: f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    environment.filters["format"] = format
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        evaluation=evaluation,
        manifest=manifest,
        sources=sources,
        roc=charts.roc(*scores, evaluation.calibrated),
        precision_recall=charts.precision_recall(*scores, evaluation.calibrated),
        scores=charts.scores_by_class(*scores, manifest.threshold),
        convergence=charts.convergence(manifest.search) if manifest.search else None,
        thresholds=_thresholds(trial, rows, evaluation),
        features=_features_that_matter(trial, rows),
        innocent=_worst_mistakes(trial, rows, spam=False),
        missed=_worst_mistakes(trial, rows, spam=True),
    )


def _thresholds(trial: Trial, rows: Bools, evaluation: Evaluation) -> list[ThresholdRow]:
    normal = np.sort(trial.spamicity[rows & ~trial.table.is_spam])[::-1]
    others = {float(normal[int(rate * len(normal))]) for rate in _FALSE_POSITIVE_RATES}
    table = [
        ThresholdRow(evaluation.threshold, "this model", evaluation.calibrated),
        ThresholdRow(0, "the paper's rule", evaluation.paper_rule),
        *(
            ThresholdRow(threshold, "", trial.figures(rows, trial.spamicity > threshold))
            for threshold in others - {evaluation.threshold}
            if threshold > 0
        ),
    ]
    return sorted(table, key=lambda row: -row.threshold)


def _features_that_matter(trial: Trial, rows: Bools) -> list[tuple[str, float]]:
    """Each feature's share of all contributions, whatever their sign."""
    sample = np.random.default_rng(0).permutation(np.flatnonzero(rows))[:_HOSTS_EXPLAINED]
    sizes = np.abs(explain.contributions(trial.model, trial.values(sample)).by_feature).sum(axis=0)
    return [
        (trial.model.used_features[column], float(sizes[column] / sizes.sum()))
        for column in np.argsort(-sizes)[:_FEATURES_SHOWN]
        if sizes[column]
    ]


def _worst_mistakes(trial: Trial, rows: Bools, *, spam: bool) -> list[Mistake]:
    """Unblocked spam hosts, lowest score first; or normal hosts above 0, highest first."""
    scores, hosts = trial.spamicity, trial.table.hosts
    is_wrong = ~trial.blocked if spam else scores > 0
    wrong = np.flatnonzero(rows & (trial.table.is_spam == spam) & is_wrong)
    worst = wrong[np.argsort(scores[wrong] if spam else -scores[wrong])][:_MISTAKES_SHOWN]
    reasons = explain.reasons(trial.model, trial.values(worst), top=3)
    return [
        Mistake(
            hosts[row] if hosts else f"labelled host {row + 1}",
            float(scores[row]),
            "spam" if trial.blocked[row] else "suspect" if scores[row] > 0 else "normal",
            why,
        )
        for row, why in zip(worst.tolist(), reasons, strict=True)
    ]
