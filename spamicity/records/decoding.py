"""Turn messages of any kind, or a table's rows, into a batch for one model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from spamicity.errors import SpamicityError
from spamicity.model import Model
from spamicity.records.batches import Batch, Unscored, each
from spamicity.records.json_decoder import JsonDecoder
from spamicity.records.json_record import check_feature_set, checked_host, checked_id, read_host
from spamicity.records.messages import NULL, Messages
from spamicity.records.packed import LAYOUT_HEADER, Layout, decode_packed, hosts_in_keys
from spamicity.records.python_values import feature_matrix, plain_list, terms_of
from spamicity.verdicts import RecordId, Reject, Tombstone, Unscorable

# A packed record's kind is the id of its layout.
_JSON, _TOMBSTONE = None, 0
Kind = str | int | None


class Decoder:
    """Decodes records into the features and terms that one model reads."""

    def __init__(self, model: Model) -> None:
        self._names = model.used_features
        self._feature_set = model.manifest.feature_set
        self._json = JsonDecoder(self._names, self._feature_set, model.uses_terms)

    def messages(self, messages: Messages, layouts: Mapping[str, Layout]) -> Batch:
        kinds = _kinds(messages)
        if len(set(kinds)) <= 1:
            return self._of_one_kind(kinds[0] if kinds else _TOMBSTONE, messages, layouts)
        groups: dict[Kind, list[int]] = defaultdict(list)
        for position, kind in enumerate(kinds):
            groups[kind].append(position)
        return Batch.interleave(
            [
                (group, self._of_one_kind(kind, messages[np.array(group)], layouts))
                for kind, group in groups.items()
            ]
        )

    def table(
        self,
        names: Iterable[str],
        features: ArrayLike,
        hosts: Iterable[object] | None,
        ids: Iterable[object] | None,
        feature_set: str | None,
        terms: Iterable[object] | None,
    ) -> Batch:
        values = feature_matrix(names, features, self._names)
        try:
            check_feature_set(feature_set, self._feature_set)
        except Unscorable as error:
            return self._all([error.reject] * len(values))
        unscored: Unscored = {}
        canonical, checked_ids = [""] * len(values), list[RecordId]([None] * len(values))
        if hosts is not None:
            canonical = each(checked_host, plain_list(hosts), unscored, "")
        if ids is not None:
            checked_ids = each(checked_id, plain_list(ids), unscored, None)
        if not len(values) == len(canonical) == len(checked_ids):
            raise SpamicityError("give one host, and one id if any, for each row of features")
        row_terms = terms_of(features, terms)
        if row_terms is not None and len(row_terms) != len(values):
            raise SpamicityError("give the terms of one host for each row of features")
        return Batch(canonical, checked_ids, values, unscored, row_terms)

    def warm(self) -> None:
        """Compile the kernels."""
        self._json.warm()
        blank = Messages.of_values([b""])
        decode_packed(replace(blank, keys=blank.values), Layout(("warm",)), self._names)

    def _of_one_kind(self, kind: Kind, messages: Messages, layouts: Mapping[str, Layout]) -> Batch:
        if kind is _JSON:
            return self._json.decode(messages)
        if not isinstance(kind, str):
            unnamed: Unscored = {}
            hosts = enumerate(hosts_in_keys(messages, unnamed))
            return self._all([unnamed.get(row) or Tombstone(host) for row, host in hosts])
        try:
            layout = layouts.get(kind)
            if layout is None:
                raise Unscorable("unknown_layout", f"the registry has no layout {kind[:40]!r}")
            check_feature_set(layout.feature_set, self._feature_set)
        except Unscorable as error:
            return self._all([error.reject] * len(messages))
        return decode_packed(messages, layout, self._names)

    def _all(self, outcomes: Sequence[Reject | Tombstone]) -> Batch:
        return Batch.of_unscored(outcomes, len(self._names))


def hosts_of(messages: Messages) -> list[str]:
    """Name each message's host without a model, or give "" where it names none.

    A JSON record names its own host, even if it is faulty otherwise. Any other has only its key.
    """
    hosts = hosts_in_keys(messages, {})
    for row, kind in enumerate(_kinds(messages)):
        if kind is _JSON:
            with suppress(Unscorable):
                hosts[row] = read_host(messages.value(row))
    return hosts


def _kinds(messages: Messages) -> list[Kind]:
    kinds: list[Kind] = [*messages.texts(messages.header(LAYOUT_HEADER))]
    for row in np.flatnonzero(messages.values[:, 0] == NULL).tolist():
        kinds[row] = _TOMBSTONE
    return kinds
