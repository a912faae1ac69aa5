"""Which hosts a model was trained on, so that no later figure passes them off as held out.

The artifact keeps a hash of each training row and of each registered domain. That works for any
later table, whatever share was reserved and however the table has grown.
"""

from dataclasses import replace

import numpy as np

from spamicity.columns import ABSENT, positions, select
from spamicity.kernels import Bools, Int64s
from spamicity.model import Model
from trainer.data.labelled import LabelledHosts
from trainer.data.splits import domain_hashes, row_hashes

_ROWS, _SPAM_ROWS, _DOMAINS = "training_rows", "training_spam_rows", "training_domains"


def marks(training: LabelledHosts) -> dict[str, np.ndarray]:
    """For `Model.reference`, from the hosts that took part in search, fitting or calibration."""
    rows = row_hashes(training)
    arrays = {_ROWS: np.unique(rows), _SPAM_ROWS: np.unique(rows[training.is_spam])}
    if training.hosts is not None:
        arrays[_DOMAINS] = np.unique(domain_hashes(training.hosts))
    return arrays


def unseen_by(model: Model, table: LabelledHosts) -> Bools | None:
    """(hosts,) Whether a host shares neither domain nor features with any training host.

    None if that cannot be told: one side has no host names, and the table lacks a column too.
    """
    seen = []
    if _DOMAINS in model.reference and table.hosts is not None:
        seen.append(np.isin(domain_hashes(table.hosts), model.reference[_DOMAINS]))
    if (rows := _rows_as_trained(model, table)) is not None:
        seen.append(np.isin(rows, model.reference[_ROWS]))
    return ~np.logical_or.reduce(seen) if seen else None


def were_normal(model: Model, table: LabelledHosts) -> Bools:
    """(hosts,) Whether a host's features are known to have been trained on, and never as spam."""
    rows = _rows_as_trained(model, table)
    if rows is None or _SPAM_ROWS not in model.reference:
        return np.zeros(len(table.is_spam), bool)
    return np.isin(rows, model.reference[_ROWS]) & ~np.isin(rows, model.reference[_SPAM_ROWS])


def _rows_as_trained(model: Model, table: LabelledHosts) -> Int64s | None:
    names = model.manifest.features
    if _ROWS not in model.reference or ABSENT in positions(names, table.names):
        return None
    features = select(table.features, table.names, names)
    return row_hashes(replace(table, names=names, features=features))
