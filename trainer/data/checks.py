"""Refuse a table that cannot give an honest model."""

from collections.abc import Sequence

import numpy as np

from spamicity.columns import name_key
from spamicity.errors import SpamicityError
from spamicity.kernels import Bools, Float32s, Int64s
from trainer.data.labelled import LabelledHosts
from trainer.data.splits import FOLDS
from trainer.measure.evaluation import auc

FEWEST_FOLDS = 2

# No single feature of WEBSPAM-UK2007 reaches 0.75.
_LEAKING_AUC = 0.99
# A column with so few values, each so common, may be a code whose order means nothing.
_MOST_CODES = 32
_FEWEST_HOSTS_A_CODE = 10
_MOST_NAMES_SHOWN = 5
_FEWEST_TO_SHOW_A_LEAK = 20


class Untrainable(SpamicityError):
    """The fault lies in the table, not in the options or the machine."""


def require_trainable(
    table: LabelledHosts,
    groups: Int64s,
    reserved: Bools,
    keep: Sequence[str],
    labelled: Bools | None = None,
) -> None:
    """Raise Untrainable for a table with one class, too few hosts or a leaking column.

    `labelled` is false for hosts that are only taken to be normal.
    """
    labelled = np.ones(len(groups), bool) if labelled is None else labelled
    require_both_classes(table.is_spam)
    require_enough_hosts(table.is_spam, groups, reserved, FOLDS if labelled.all() else FEWEST_FOLDS)
    # A column can part a handful of labelled hosts by chance.
    if labelled.all():
        refuse_leaking_columns(table, keep)
    elif np.bincount(table.is_spam[labelled], minlength=2).min() >= _FEWEST_TO_SHOW_A_LEAK:
        refuse_leaking_columns(table.take(labelled), keep)


def require_both_classes(is_spam: Bools) -> None:
    if is_spam.all() or not is_spam.any():
        raise Untrainable(
            f"all {len(is_spam):,} labelled hosts are {'spam' if is_spam.any() else 'normal'}, and"
            " training needs more than one class: add the other, or check --label-column and"
            " --positive"
        )


def require_enough_hosts(is_spam: Bools, groups: Int64s, reserved: Bools, fewest: int) -> None:
    for name, in_class in (("spam", is_spam), ("normal", ~is_spam)):
        count = len(np.unique(groups[in_class & ~reserved]))
        if count >= fewest:
            continue
        reserve_is_why = len(np.unique(groups[in_class])) >= fewest
        raise Untrainable(
            f"too few {name} hosts for {fewest} folds: {count} of {in_class.sum():,} can be trained"
            " on, counting one for each registered domain or repeated row and none that is"
            f" reserved; label more {name} hosts{', or lower --reserve' if reserve_is_why else ''}"
        )


def refuse_leaking_columns(table: LabelledHosts, keep: Sequence[str]) -> None:
    """Raise Untrainable if a column that is not in `keep` tells the label by itself."""
    known, kept = set(map(name_key, table.names)), set(map(name_key, keep))
    for name in keep:
        if name_key(name) not in known:
            raise SpamicityError(f"--keep {name!r} is not among the table's feature columns")
    names = [name for name in leaking_columns(table) if name_key(name) not in kept]
    if not names:
        return
    shown = ", ".join(map(repr, names[:_MOST_NAMES_SHOWN]))
    if len(names) > _MOST_NAMES_SHOWN:
        shown += f" and {len(names) - _MOST_NAMES_SHOWN} more"
    subject = f"column {shown} gives" if len(names) == 1 else f"each of the columns {shown} gives"
    raise Untrainable(
        f"{subject} away the label by itself (AUC {_LEAKING_AUC} or more): leave it out with"
        " --exclude NAME, or, if hosts have it before anyone labels them, pass --keep NAME"
    )


def leaking_columns(table: LabelledHosts) -> list[str]:
    """Name the columns that tell the label by themselves."""
    return [
        name
        for name, column in zip(table.names, table.features.T, strict=True)
        if _best_auc(column, table.is_spam) >= _LEAKING_AUC
    ]


def _best_auc(column: Float32s, is_spam: Bools) -> float:
    """Return the AUC of the column alone, either way up, with missing values at either end."""
    values, ranks = np.unique(column, return_inverse=True)
    orders: list[np.ndarray] = [ranks]
    if np.isnan(values[-1]):
        orders.append((ranks + 1) % len(values))
    if len(values) <= min(_MOST_CODES, len(column) / _FEWEST_HOSTS_A_CODE):
        orders.append((np.bincount(ranks, is_spam) / np.bincount(ranks))[ranks])
    return max(0.5 + abs(auc(is_spam, order).value - 0.5) for order in orders)
