"""Cross-validate recipes, selectors and baselines on the same grouped folds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
from pydantic import BaseModel
from scipy.stats import t as student
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer

from spamicity.errors import SpamicityError
from spamicity.jobs import Progress, silent
from spamicity.kernels import Bools, Float64s, Int64s
from spamicity.model import Estimate
from spamicity.model.labels import LabelRule
from spamicity.verdicts import SPAM
from trainer import training
from trainer.data import checks, splits
from trainer.data.labelled import LabelledHosts
from trainer.measure import evaluation
from trainer.plan import as_part
from trainer.settings import RecipeName, SelectorName, Settings
from trainer.terms.matrix import TermMatrix

RECALL_AT_FPR = 0.01
PAPER_GENERATIONS = 10
"""The default here, as the paper's 100 in every fold would take most of the time."""

Method = Callable[[LabelledHosts, Int64s, LabelledHosts], tuple[Float64s, Bools | None]]
"""(training hosts, their groups, other hosts) -> (those hosts' scores, which of them are blocked).

A method that sets no threshold gives None for the second.
"""


@dataclass(frozen=True, eq=False)
class FoldScores:
    """One method's scores on one fold's held-out hosts."""

    is_spam: Bools
    scores: Float64s
    blocked: Bools | None = None


class MethodResult(BaseModel):
    """Means over folds. A difference is this method's figure less the first method's."""

    method: str
    auc: float
    auc_difference: Estimate
    average_precision: float
    average_precision_difference: Estimate
    recall_at_1_percent: float
    recall_difference: Estimate
    spam_caught: float | None
    """By the `spam` label, as is `normal_blocked`. None for a method with no threshold."""
    normal_blocked: float | None


def compare(
    table: LabelledHosts, settings: Settings, repeats: int = 1, progress: Progress = silent
) -> list[MethodResult]:
    """Cross-validate each method, the chosen one first. Each fold searches and calibrates anew."""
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
    if table.terms and any(table.terms):
        methods["tf-idf logistic regression on the terms"] = tf_idf_method
        without_terms = recipe_method(replace(settings, recipe="default"), use_terms=False)
        methods["default recipe without the terms"] = without_terms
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
    """Train a method without the held-out rows, and score those rows with their labels hidden."""
    rows, others = splits.rest(held_out, len(groups)), table.take(held_out)
    hidden = replace(others, is_spam=np.zeros_like(others.is_spam))
    return FoldScores(others.is_spam, *method(table.take(rows), groups[rows], hidden))


def summarize(by_fold: Mapping[str, Sequence[FoldScores]]) -> list[MethodResult]:
    """Average each method's figures over the same folds, and pair them with the first method's."""
    first_aucs, first_precisions, first_recalls = _ranking_figures(next(iter(by_fold.values())))
    rows = []
    for name, folds in by_fold.items():
        aucs, precisions, recalls = _ranking_figures(folds)
        spam_caught, normal_blocked = _blocked_shares(folds)
        rows.append(
            MethodResult(
                method=name,
                auc=aucs.mean(),
                auc_difference=mean_over_folds(aucs - first_aucs),
                average_precision=precisions.mean(),
                average_precision_difference=mean_over_folds(precisions - first_precisions),
                recall_at_1_percent=recalls.mean(),
                recall_difference=mean_over_folds(recalls - first_recalls),
                spam_caught=spam_caught,
                normal_blocked=normal_blocked,
            )
        )
    return rows


def mean_over_folds(values: Float64s) -> Estimate:
    """Average, with Nadeau and Bengio's interval, which allows for the hosts that folds share."""
    variance = values.var(ddof=1) * (1 / len(values) + 1 / (splits.FOLDS - 1))
    mean, margin = values.mean(), student.ppf(0.975, len(values) - 1) * np.sqrt(variance)
    return Estimate(value=mean, low=mean - margin, high=mean + margin)


def recall_at(is_spam: Bools, scores: Float64s, fpr: float) -> float:
    """Measure recall at the lowest threshold that at most `fpr` of the normal hosts exceed."""
    descending = np.sort(scores[~is_spam])[::-1]
    return float((scores[is_spam] > descending[int(fpr * len(descending))]).mean())


def recipe_method(settings: Settings, *, use_terms: bool = True) -> Method:
    """Train as `spamicity train` does, but reserve no hosts, and label as the service does."""

    def method(
        table: LabelledHosts, groups: Int64s, others: LabelledHosts
    ) -> tuple[Float64s, Bools]:
        table = table if use_terms else replace(table, terms=None)
        model = training.build(table, groups, np.zeros_like(table.is_spam), settings)
        labelled = LabelRule(model).apply(others.features[:, model.used_columns], others.terms)
        return labelled.spamicity, labelled.labels == SPAM

    return method


def estimator_method(estimator: Any) -> Method:
    """Wrap any scikit-learn classifier that has `predict_proba`."""

    def method(table: LabelledHosts, _: Int64s, others: LabelledHosts) -> tuple[Float64s, None]:
        fitted = clone(estimator).fit(table.features, table.is_spam)
        return fitted.predict_proba(others.features)[:, 1], None

    return method


def tf_idf_method(table: LabelledHosts, _: Int64s, others: LabelledHosts) -> tuple[Float64s, None]:
    """Score hosts by tf-idf logistic regression on their terms alone."""
    matrix, hosts = TermMatrix.of([*(table.terms or ()), *(others.terms or ())]), len(table.is_spam)
    if not len(matrix.keys):
        return np.zeros(len(others.is_spam)), None
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    model = make_pipeline(TfidfTransformer(), regression).fit(matrix.values[:hosts], table.is_spam)
    return model.decision_function(matrix.values[hosts:]), None


def on_ranks(estimator: Any) -> Any:
    """Give an estimator ranks, as scikit-learn's trees do not split raw values near 1e-9."""
    ranks = QuantileTransformer(n_quantiles=100, random_state=0)
    filled = SimpleImputer(add_indicator=True, keep_empty_features=True)
    return make_pipeline(ranks, filled, estimator)


def _ranking_figures(folds: Sequence[FoldScores]) -> tuple[Float64s, Float64s, Float64s]:
    """Measure the AUC, average precision and recall in each fold that has both classes."""
    usable = [fold for fold in folds if fold.is_spam.any() and not fold.is_spam.all()]
    return (
        np.array([evaluation.auc(fold.is_spam, fold.scores).value for fold in usable]),
        np.array([average_precision_score(fold.is_spam, fold.scores) for fold in usable]),
        np.array([recall_at(fold.is_spam, fold.scores, RECALL_AT_FPR) for fold in usable]),
    )


def _blocked_shares(folds: Sequence[FoldScores]) -> tuple[float | None, float | None]:
    """Measure the shares of spam and of normal hosts that are blocked, over all the folds."""
    by_fold = [fold.blocked for fold in folds if fold.blocked is not None]
    if not by_fold:
        return None, None
    blocked, is_spam = np.concatenate(by_fold), np.concatenate([fold.is_spam for fold in folds])
    return blocked[is_spam].mean(), blocked[~is_spam].mean()


def _recipes(chosen: Settings) -> dict[str, Method]:
    """List the chosen settings, then each way to change the selector or the recipe."""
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
