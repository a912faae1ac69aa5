"""Cross-validation for the accuracy benchmarks."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from spamicity.model import Estimate
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.measure.compare import FoldScores, Method, score_fold


def cross_validate(
    method: Method, table: LabelledHosts, seeds: Iterable[int], cache: Path | None = None
) -> list[FoldScores]:
    """Score five grouped folds for each seed, or read their scores from the cache."""
    groups, results = splits.groups(table), []
    for seed in seeds:
        folds = splits.folds(table.is_spam, groups, splits.FOLDS, np.random.default_rng(seed))
        for number, held_out in enumerate(folds):
            path = cache and cache / f"{seed}-{number}.npz"
            if path and path.exists():
                results.append(FoldScores(**np.load(path)))
                continue
            results.append(score_fold(method, table, groups, held_out))
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
                np.savez(path, **{k: v for k, v in vars(results[-1]).items() if v is not None})
    return results


def lead(difference: Estimate) -> str:
    """Show how far the first method is ahead of another, with the 95% interval."""
    bounds = f"{-difference.high:+.3f} to {-difference.low:+.3f}"
    return f"{-difference.value:+.4f} ({bounds})" if difference.high != difference.low else ""
