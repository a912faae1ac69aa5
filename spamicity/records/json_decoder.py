"""Decode a batch of JSON records, quickly where they look alike.

One producer's records differ only in their values. So one record serves as a template, and a
kernel reads the values of all that match it straight into the matrix. Any other record takes the
general path in `json_record`, which alone decides what a record means and what is wrong with it.
"""

import math
import re
from collections.abc import Sequence

import msgspec
import numpy as np

from spamicity.columns import name_key
from spamicity.kernels import Float32s, Int64s
from spamicity.limits import MAX_RECORD_BYTES
from spamicity.records import scanning
from spamicity.records.batches import Batch, Unscored
from spamicity.records.envelopes import prefix_length
from spamicity.records.json_record import (
    Record,
    check_feature_set,
    checked_host,
    decode_text,
    encode_record,
    feature_row,
    field_named,
    read_record,
)
from spamicity.records.messages import Messages
from spamicity.records.numbers import feature_value
from spamicity.records.scanning import Template
from spamicity.records.texts import TERMS
from spamicity.verdicts import Tombstone, Unscorable

_MOST_TEMPLATES = 4
_UNREAD_SHARE_WORTH_A_TEMPLATE = 0.05

_find_tokens = re.compile(
    rb'"(?:[^"\\]++|\\.)*+"(?P<is_key>\s*+:)?|-?\d[\d.eE+-]*+|null|true|false'
).finditer


class JsonDecoder:
    """Decodes JSON records for one model.

    The templates that it remembers change how fast it is, never what it gives.
    """

    def __init__(
        self, names: Sequence[str], feature_set: str | None, reads_terms: bool = False
    ) -> None:
        self._keys = [name_key(name) for name in names]
        self._feature_set = feature_set
        self._reads_terms = reads_terms
        self._templates: tuple[Template, ...] = ()

    def decode(self, messages: Messages) -> Batch:
        values = np.zeros((len(messages), len(self._keys)), np.float32)
        spans, unread = self._scan(messages, values)
        items = scanning.joined_spans(messages.array, spans[:, :2].reshape(-1, 2))
        names = msgspec.json.decode(b"[%b]" % items.tobytes())
        hosts, ids = names[::2], names[1::2]
        terms = _terms_at(messages.data, spans[:, 2]) if self._reads_terms else None

        unscored: Unscored = {}
        for row in unread:
            try:
                record = read_record(messages.value(row))
                if record.is_deleted:
                    unscored[row] = Tombstone(checked_host(record.host))
                else:
                    ids[row], values[row] = record.id, self._features(record)
                hosts[row] = record.host
                if terms:
                    terms[row] = record.texts.get(TERMS, "").encode()
            except Unscorable as error:
                hosts[row], values[row], unscored[row] = "unread", 0, error.reject
        for row in scanning.doubtful_hosts(messages.array, spans).tolist():
            try:
                hosts[row] = checked_host(hosts[row])
            except Unscorable as error:
                hosts[row] = ""
                unscored.setdefault(row, error.reject)
        return Batch(hosts, ids, values, unscored, terms)

    def warm(self) -> None:
        """Compile the kernels."""
        text = encode_record("warm", self._keys, [0] * len(self._keys), None, self._feature_set)
        self.decode(Messages.of_values([text]))

    def _scan(self, messages: Messages, values: Float32s) -> tuple[Int64s, list[int]]:
        """Fill in the records that match a template. Give their spans, and the other rows."""
        data, bounds = messages.array, messages.values
        spans = np.zeros((len(messages), scanning.SPANS, 2), np.int64)
        allowed = bounds[:, 1] - bounds[:, 0] <= MAX_RECORD_BYTES
        unread = allowed.copy()
        for template in self._templates:
            scanning.scan(data, bounds, template, values, spans, unread)
        left = np.flatnonzero(unread)
        if len(left) > len(messages) * _UNREAD_SHARE_WORTH_A_TEMPLATE:
            new = self._template_of(messages.value(left[-1]))
            if new:
                self._templates = (new, *self._templates)[:_MOST_TEMPLATES]
                scanning.scan(data, bounds, new, values, spans, unread)
        return spans, np.flatnonzero(unread | ~allowed).tolist()

    def _features(self, record: Record) -> list[float]:
        check_feature_set(record.feature_set, self._feature_set)
        return feature_row(record, self._keys)

    def _template_of(self, text: bytes) -> Template | None:
        """Write each slot's number in it, and see where the general path finds each number."""
        try:
            self._features(read_record(text))
            literals = _literals_of(text, keep_feature_set=self._feature_set is not None)
            numbered = [b'%b"%d"' % (literal, slot) for slot, literal in enumerate(literals[:-1])]
            record = read_record(b"".join([*numbered, literals[-1]]))
            slots: dict[int, object] = dict(enumerate(self._features(record)))
        except Unscorable:
            return None
        slots |= {scanning.HOST: record.host, scanning.ID: record.id}
        if self._reads_terms:
            slots[scanning.TERMS] = record.texts.get(TERMS)
        roles = np.full(len(numbered), scanning.IGNORED, np.int64)
        for role, written in slots.items():
            slot = feature_value(written)
            if not math.isnan(slot):
                roles[int(slot)] = role
        joined = np.frombuffer(b"".join(literals), np.uint8)
        return joined, np.cumsum(list(map(len, literals))), roles


def _literals_of(text: bytes, keep_feature_set: bool) -> list[bytes]:
    """Cut a record into what stands between its values. A feature set that must not vary stays."""
    literals, start, is_kept = [], 0, False
    for token in _find_tokens(text, prefix_length(text)):
        if token["is_key"]:
            key = decode_text(token[0].removesuffix(token["is_key"]))
            is_kept = keep_feature_set and field_named(key) == "feature_set"
        elif not is_kept:
            literals.append(text[start : token.start()])
            start = token.end()
    return [*literals, text[start:]]


def _terms_at(data: bytes, spans: Int64s) -> list[bytes]:
    """Give the content of the JSON strings at these spans, or nothing for an empty span."""
    strings = [data[start + 1 : end - 1] if end else b"" for start, end in spans.tolist()]
    return [decode_text(b'"%b"' % text).encode() if b"\\" in text else text for text in strings]
