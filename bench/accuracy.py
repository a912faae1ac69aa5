"""The default recipe against its peers, and against itself with one part changed.

    python -m bench.accuracy [peers|ablation] [OPTIONS]

Every method gets the same grouped folds. The default recipe searches inside each.
"""

import argparse
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
from imblearn.ensemble import BalancedRandomForestClassifier, EasyEnsembleClassifier
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from xgboost import XGBClassifier

from bench.folds import cross_validate, lead
from bench.timing import data_folder, print_table
from spamicity.jobs import silent
from trainer.boosting import planning
from trainer.boosting.binning import binned
from trainer.boosting.planning import FAST_LEARNING, SLOW_LEARNING
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.data.reading import read_labelled
from trainer.measure.compare import (
    FoldScores,
    Method,
    estimator_method,
    on_ranks,
    recipe_method,
    summarize,
)
from trainer.paper import ensemble as paper
from trainer.search.interface import KEEP, random_strings
from trainer.settings import Settings

TABLES = ("joined.csv", "content.arff")
FIRST_FOLD_SEED = 200
"""The recipe's settings were chosen on lower ones."""
SETTINGS = Settings(jobs=1, threshold=0)
DEFAULT = "default recipe"


def peers(table: LabelledHosts) -> dict[str, Method]:
    imbalance = (~table.is_spam).sum() / table.is_spam.sum()
    boosted = {"n_estimators": 300, "learning_rate": 0.03, "colsample_bytree": 0.3, "n_jobs": 1}
    boosted["random_state"] = 0
    estimators = {
        "LightGBM": LGBMClassifier(**boosted, class_weight="balanced", verbose=-1),
        "XGBoost": XGBClassifier(**boosted, scale_pos_weight=imbalance),
        "histogram boosting": HistGradientBoostingClassifier(
            max_iter=300,
            learning_rate=0.03,
            max_features=0.3,
            class_weight="balanced",
            random_state=0,
        ),
        "balanced forest": on_ranks(BalancedRandomForestClassifier(300, random_state=0)),
        "EasyEnsemble": on_ranks(EasyEnsembleClassifier(random_state=0)),
    }
    methods = {name: estimator_method(estimator) for name, estimator in estimators.items()}
    return {"without the linear model on ranks": without_ranks} | methods


def without_ranks(table: LabelledHosts, groups: np.ndarray, others: LabelledHosts) -> tuple:
    with patch.object(planning, "rank_trees", return_value=None):
        return recipe_method(SETTINGS)(table, groups, others)


def ablations() -> dict[str, Method]:
    searches = {}

    def searched(table: LabelledHosts, groups: np.ndarray) -> np.ndarray:
        key = splits.fingerprint(table), planning.LEAST_DIFFERENCE
        if key not in searches:
            bins = binned(table.features).bins
            searches[key] = planning.search(bins, table.is_spam, groups, SETTINGS, silent).subsets
        return searches[key]

    def searched_best(table: LabelledHosts, groups: np.ndarray) -> np.ndarray:
        with patch.object(planning, "LEAST_DIFFERENCE", 1e-9):
            return searched(table, groups)

    def drawn(table: LabelledHosts, groups: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(int(splits.fingerprint(table), 16))
        return random_strings(KEEP, len(table.names), rng)

    def whole(table: LabelledHosts, groups: np.ndarray) -> np.ndarray:
        return np.ones((KEEP, len(table.names)), np.bool_)

    def boosted(boosting=SLOW_LEARNING, subsets_of: Callable = searched) -> Method:
        def method(table, groups, others):
            subsets = subsets_of(table, groups)
            fitted = planning.fit(
                subsets, boosting, SETTINGS, table.features, table.is_spam, silent
            )
            return fitted.spamicity(others.features), None

        return method

    def voted(table, groups, others):
        subsets = searched(table, groups)
        fitted = paper.ensemble(table.features, table.is_spam, subsets, seed=0, jobs=1)
        return fitted.spamicity(others.features), None

    return {
        "always slow learning": boosted(),
        "always fast learning": boosted(FAST_LEARNING),
        "C4.5 votes in place of boosting": voted,
        "no extra weight on high-scoring normal hosts": boosted(replace(SLOW_LEARNING, focus=0)),
        "the seven best subsets, however alike": boosted(subsets_of=searched_best),
        "random subsets": boosted(subsets_of=drawn),
        "every feature in every subset": boosted(subsets_of=whole),
    }


def print_ranking(by_fold: Mapping[str, list[FoldScores]]) -> None:
    print_table(
        ["method", "AUC", "default's lead", "recall at 1%", "default's lead"],
        [
            (
                row.method,
                f"{row.auc:.4f}",
                lead(row.auc_difference),
                f"{row.recall_at_1_percent:.3f}",
                lead(row.recall_difference),
            )
            for row in summarize(by_fold)
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", nargs="?", choices=["peers", "ablation"], default="peers")
    parser.add_argument("--table", action="append", help="a file in uk2007/; may be repeated")
    parser.add_argument("--only", action="append", help="a method to set beside the first")
    parser.add_argument("--repeats", type=int, default=3, help="times to draw the folds")
    parser.add_argument("--cache", type=Path, help="keep scores here; delete those that go stale")
    options = parser.parse_args()
    seeds = range(FIRST_FOLD_SEED, FIRST_FOLD_SEED + options.repeats)
    for name in options.table or TABLES:
        table = read_labelled([data_folder() / "uk2007" / name])
        methods = ablations()
        if options.study == "peers":
            methods = {DEFAULT: recipe_method(SETTINGS)} | peers(table)
        if options.only:
            methods = {label: methods[label] for label in (next(iter(methods)), *options.only)}
        by_fold = {}
        for label, method in methods.items():
            cache = options.cache and options.cache / name / label
            by_fold[label] = cross_validate(method, table, seeds, cache)
        print(f"{name}, {options.repeats} x {splits.FOLDS} folds\n")
        print_ranking(by_fold)


if __name__ == "__main__":
    main()
