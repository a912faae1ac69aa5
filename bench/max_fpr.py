"""How many models keep within --max-fpr on new hosts, and what that costs in recall.

    python -m bench.max_fpr [--splits 25] [--cache FOLDER] [--table FILE --labels FILE]

Each split trains the default recipe on four fifths of a real table's domains, and measures it on
the other fifth. That fifth has about 700 normal hosts, so two of them are already over 0.2%: some
models that keep the rate are counted as over it.
"""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.accuracy import TABLES
from bench.timing import data_folder, print_table
from trainer.calibration import Calibration
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.data.reading import read_labelled
from trainer.fitting import fit
from trainer.settings import Settings

RATES = (0.002, 0.01)
FIRST_FOLD_SEED = 300
"""The threshold's rule was chosen on lower ones."""


@dataclass(frozen=True)
class Split:
    calibration: Calibration
    is_spam: np.ndarray
    """The labels of the held-out hosts."""
    scores: np.ndarray


def fit_split(table: LabelledHosts, number: int) -> Split:
    groups = splits.groups(table)
    draw, fold = divmod(number, splits.FOLDS)
    rng = np.random.default_rng(FIRST_FOLD_SEED + draw)
    held_out = splits.folds(table.is_spam, groups, splits.FOLDS, rng)[fold]
    rows = splits.rest(held_out, len(groups))
    fitted = fit(table.take(rows), groups[rows], Settings(jobs=1))
    new = table.take(held_out)
    return Split(
        fitted.calibration, new.is_spam, fitted.ensemble.spamicity(new.features, new.terms)
    )


def cached_splits(
    file: Path, labels: list[Path], count: int, cache: Path | None
) -> Iterator[Split]:
    table = read_labelled([file], labels=labels)
    for number in range(count):
        path = cache / f"{file.name}-{number}.npz" if cache else None
        if path and path.exists():
            arrays = dict(np.load(path))
            labels, scores = arrays.pop("held_out_labels"), arrays.pop("held_out_scores")
            yield Split(Calibration(**arrays), labels, scores)
            continue
        split = fit_split(table, number)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            held_out = {"held_out_labels": split.is_spam, "held_out_scores": split.scores}
            arrays = {k: v for k, v in vars(split.calibration).items() if v is not None}
            np.savez(path, **arrays, **held_out)
        yield split


def plain_quantile(calibration: Calibration, rate: float) -> float:
    return np.quantile(calibration.out_of_fold[~calibration.is_spam], 1 - rate)


RULES = {"aimed at the rate": plain_quantile, "ours": Calibration.threshold}


def results(all_splits: list[Split], rate: float, rule: str) -> list[str]:
    false_positives, recalls = [], []
    for split in all_splits:
        blocked = split.scores > RULES[rule](split.calibration, rate)
        false_positives.append(blocked[~split.is_spam].mean())
        recalls.append(blocked[split.is_spam].mean())
    within = sum(share <= rate for share in false_positives)
    return [
        f"{within} of {len(all_splits)}",
        f"{np.mean(false_positives):.3%}",
        f"{np.mean(recalls):.1%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=25, help="for each table")
    parser.add_argument("--cache", type=Path, help="keep scores here; delete those that go stale")
    parser.add_argument("--table", type=Path, help="in place of the WEBSPAM tables")
    parser.add_argument("--labels", type=Path, action="append", default=[])
    options = parser.parse_args()
    files = [options.table] if options.table else [data_folder() / "uk2007" / n for n in TABLES]
    tables = {
        file.name: list(cached_splits(file, options.labels, options.splits, options.cache))
        for file in files
    }
    if len(tables) > 1:
        tables["both"] = [split for each in tables.values() for split in each]
    print_table(
        ["table", "--max-fpr", "threshold", "models within", "normal blocked", "spam caught"],
        [
            (name, str(rate), rule, *results(all_splits, rate, rule))
            for name, all_splits in tables.items()
            for rate in RATES
            for rule in RULES
        ],
    )


if __name__ == "__main__":
    main()
