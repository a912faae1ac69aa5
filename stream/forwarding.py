"""Recognise JSON records that can go to Kafka as they are.

Checking such records with the service's decoder is several times quicker than writing them again.
"""

from functools import lru_cache

import msgspec
import numpy as np

from spamicity.limits import MAX_FEATURES
from spamicity.records.envelopes import UNREADABLE
from spamicity.records.json_decoder import JsonDecoder
from spamicity.records.messages import Messages
from spamicity.tables.roles import role_of
from spamicity.tables.rows import summary_fault
from spamicity.verdicts import RecordId


class _Record(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A record with only the fields that `encode_record` writes, so with no label."""

    host: str
    features: msgspec.Raw
    id: RecordId = None
    feature_set: str | None = None
    terms: str | None = None
    title: str | None = None
    snippet: str | None = None
    addresses: str | None = None


_decode = msgspec.json.Decoder(_Record).decode


def hosts_if_finished(lines: list[bytes]) -> list[str] | None:
    """Give each record's host, or None unless all are good, alike and have canonical hosts."""
    try:
        records = list(map(_decode, lines))
        names = tuple(msgspec.json.decode(records[0].features, type=dict))
    except UNREADABLE:
        return None
    hosts = [record.host for record in records]
    if not 0 < len(names) <= MAX_FEATURES or any(map(role_of, names)):
        return None
    are_alike = all(bytes(record.features).count(b":") <= len(names) for record in records)
    if not are_alike or any(summary_fault(record.host, record.feature_set) for record in records):
        return None
    batch = _decoder_for(names).decode(Messages.of_values(lines))
    is_good = not batch.unscored and not np.isinf(batch.values).any()
    return hosts if is_good and batch.hosts == hosts else None


@lru_cache(maxsize=8)
def _decoder_for(names: tuple[str, ...]) -> JsonDecoder:
    return JsonDecoder(names, feature_set=None)
