"""Cross-validate recipes, selectors and baselines on the same grouped folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel
from scipy.stats import t as student
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from spamicity.errors import SpamicityError
from spamicity.jobs import Progress, silent
from spamicity.kernels import Bools, Float32s, Float64s, Int64s
from spamicity.model import Estimate
from trainer import training
from trainer.data import checks, splits
from trainer.data.labelled import LabelledHosts
from trainer.measure import evaluation
from trainer.plan import as_part
from trainer.settings import RecipeName, SelectorName, Settings

RECALL_AT_FPR = 0.01
PAPER_GENERATIONS = 10
"""Unless more are asked for. The paper's 100, in every fold, would take most of the time."""

Method = Callable[[LabelledHosts, Int64s, Float32s], tuple[Float64s, float]]
"""(training hosts, their groups, other hosts' features) -> (those hosts' scores, threshold).

A method that sets no threshold gives NaN.
"""


@dataclass(frozen=True, eq=False)
class FoldScores:
    """One method's scores on one fold's held-out hosts."""

    is_spam: Bools
    scores: Float64s
    threshold: float


class MethodResult(BaseModel):
    """Means over folds. A difference is this method's figure less the first method's."""

    method: str
    auc: float
    auc_difference: Estimate
    recall_at_1_percent: float
    recall_difference: Estimate
    spam_caught: float | None
    """By the `spam` label, as is `normal_blocked`. None for a method with no threshold."""
    normal_blocked: float | None


def compare(
    table: LabelledHosts, settings: Settings, repeats: int = 1, progress: Progress = silent
) -> list[MethodResult]:
    """The recipe and selector in `settings` come first. Each fold searches and calibrates anew."""
    if repeats < 1:
        raise SpamicityError(f"--repeats must be at least 1, not {repeats}")
    groups = splits.groups(table)
    checks.require_trainable(table, groups, np.zeros_like(table.is_spam), settings.keep)
    rng = settings.rng("comparison")
    folds = [
        fold
        for _ in range(repeats)
        for fold in splits.folds(table.is_spam, groups, splits.FOLDS, rng)
    ]
    methods = _recipes(settings) | _baselines(settings)
    by_fold: dict[str, list[FoldScores]] = {name: [] for name in methods}
    for part, held_out in enumerate(folds):
        report = as_part(progress, "Comparing", part, len(folds))
        for done, (name, method) in enumerate(methods.items()):
            report(name, done, len(methods))
            by_fold[name].append(score_fold(method, table, groups, held_out))
    return summarize(by_fold)


def score_fold(
    method: Method, table: LabelledHosts, groups: Int64s, held_out: Int64s
) -> FoldScores:
    rows = splits.rest(held_out, len(groups))
    scores, threshold = method(table.take(rows), groups[rows], table.features[held_out])
    return FoldScores(table.is_spam[held_out], scores, threshold)


def summarize(by_fold: Mapping[str, Sequence[FoldScores]]) -> list[MethodResult]:
    """From every method's by_fold on the same folds."""
    first_aucs, first_recalls = _ranking_figures(next(iter(by_fold.values())))
    rows = []
    for name, of_method in by_fold.items():
        aucs, recalls = _ranking_figures(of_method)
        is_spam = np.concatenate([each.is_spam for each in of_method])
        blocked = np.concatenate([each.scores > each.threshold for each in of_method])
        has_threshold = not np.isnan(of_method[0].threshold)
        rows.append(
            MethodResult(
                method=name,
                auc=aucs.mean(),
                auc_difference=mean_over_folds(aucs - first_aucs),
                recall_at_1_percent=recalls.mean(),
                recall_difference=mean_over_folds(recalls - first_recalls),
                spam_caught=blocked[is_spam].mean() if has_threshold else None,
                normal_blocked=blocked[~is_spam].mean() if has_threshold else None,
            )
        )
    return rows


def mean_over_folds(values: Float64s) -> Estimate:
    """With Nadeau and Bengio's interval, which allows for the hosts that the folds share."""
    variance = values.var(ddof=1) * (1 / len(values) + 1 / (splits.FOLDS - 1))
    mean, margin = values.mean(), student.ppf(0.975, len(values) - 1) * np.sqrt(variance)
    return Estimate(value=mean, low=mean - margin, high=mean + margin)


def recall_at(is_spam: Bools, scores: Float64s, fpr: float) -> float:
    """At the lowest threshold that at most this share of these normal hosts exceed."""
    descending = np.sort(scores[~is_spam])[::-1]
    return float((scores[is_spam] > descending[int(fpr * len(descending))]).mean())


def recipe_method(settings: Settings) -> Method:
    def method(table: LabelledHosts, groups: Int64s, others: Float32s) -> tuple[Float64s, float]:
        model = training.build(table, groups, np.zeros_like(table.is_spam), settings)
        return model.ensemble.spamicity(others), model.manifest.threshold

    return method


def estimator_method(estimator: Any) -> Method:
    """For any scikit-learn classifier with `predict_proba`."""

    def method(table: LabelledHosts, groups: Int64s, others: Float32s) -> tuple[Float64s, float]:
        fitted = clone(estimator).fit(table.features, table.is_spam)
        return fitted.predict_proba(others)[:, 1], np.nan

    return method


def on_ranks(estimator: Any) -> Any:
    """On raw values scikit-learn's trees would not split features near 1e-9."""
    ranks = QuantileTransformer(n_quantiles=100, random_state=0)
    filled = SimpleImputer(add_indicator=True, keep_empty_features=True)
    return make_pipeline(ranks, filled, estimator)


def _ranking_figures(by_fold: Sequence[FoldScores]) -> tuple[Float64s, Float64s]:
    usable = [each for each in by_fold if each.is_spam.any() and not each.is_spam.all()]
    aucs = [evaluation.auc(each.is_spam, each.scores).value for each in usable]
    recalls = [recall_at(each.is_spam, each.scores, RECALL_AT_FPR) for each in usable]
    return np.array(aucs), np.array(recalls)


def _recipes(chosen: Settings) -> dict[str, Method]:
    """The chosen settings, then each way to change the selector or the recipe."""
    methods = {}
    for settings in (
        chosen,
        *(replace(chosen, selector=selector) for selector in get_args(SelectorName)),
        *(replace(chosen, recipe=recipe) for recipe in get_args(RecipeName)),
    ):
        name = f"{settings.recipe} recipe, selector {settings.selector}"
        if settings.recipe == "paper" and settings.selector != "none" and not settings.generations:
            settings = replace(settings, generations=PAPER_GENERATIONS)
            name += f", {PAPER_GENERATIONS} generations"
        methods[name] = recipe_method(settings)
    return methods


def _baselines(settings: Settings) -> dict[str, Method]:
    shared = {"class_weight": "balanced", "random_state": settings.seed % 2**32}
    estimators = {
        "gradient boosting": HistGradientBoostingClassifier(**shared),
        "random forest": RandomForestClassifier(n_jobs=settings.threads, **shared),
        "logistic regression": LogisticRegression(max_iter=1000, **shared),
    }
    return {name: estimator_method(on_ranks(estimator)) for name, estimator in estimators.items()}
