"""One JSON host record: what it may hold, and what each fault in it is called."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np
import orjson

from spamicity.columns import name_key
from spamicity.hosts import BadHost, canonical_host
from spamicity.kernels import Float32s
from spamicity.limits import MAX_FEATURES, MAX_ID_CHARACTERS, MAX_RECORD_BYTES
from spamicity.records.envelopes import UNREADABLE, Fields, fields_of, is_object, is_string, unwrap
from spamicity.records.numbers import feature_value, is_number, shown
from spamicity.records.texts import TEXT_FIELDS
from spamicity.verdicts import RecordId, Reject, Unscorable

DELETION = Reject("missing_features", "this change event deletes its host, and has no features")

_FIELDS = {
    "host": "host",
    "hostname": "host",
    "id": "id",
    "featureset": "feature_set",
    "features": "features",
    **{name: name for name in TEXT_FIELDS},
}
_LONGEST_SPELLING = 20
_decode_value = msgspec.json.Decoder().decode
_drop_separators = re.compile(r"[\s_.#-]").sub


@dataclass(frozen=True)
class Record:
    host: str
    """The host as it was written."""
    id: RecordId
    feature_set: str | None
    features: dict[str, object]
    """JSON values, not yet checked. One that cannot be decoded stands as its bytes."""
    texts: dict[str, str]
    """Those of TEXT_FIELDS that hold a string."""
    is_deleted: bool


@lru_cache(maxsize=2048)
def field_named(name: str) -> str | None:
    """Tell which of a record's own fields a key or column names, whatever its spelling."""
    return _FIELDS.get(_drop_separators("", name.casefold()))


def encode_record(
    host: str,
    names: Sequence[str],
    row: Float32s | Iterable[float],
    id: RecordId = None,
    feature_set: str | None = None,
    texts: Mapping[str, str] | None = None,
) -> bytes:
    """Write the JSON record of one host. NaN is written as null."""
    values = np.ascontiguousarray(row) if isinstance(row, np.ndarray) else list(row)
    numbers = orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
    features = _features_template(tuple(names)) % tuple(numbers.split(b",") if numbers else ())
    return record_around(features, host, id, feature_set, texts)


def record_around(
    features: bytes,
    host: str,
    id: RecordId,
    feature_set: str | None,
    texts: Mapping[str, str] | None,
) -> bytes:
    """Write the record of features that are already a JSON object."""
    given = {"host": host, "id": id, "feature_set": feature_set}
    record: dict[str, object] = {name: value for name, value in given.items() if value is not None}
    record["features"] = orjson.Fragment(features)
    return orjson.dumps({**record, **texts} if texts else record)


def parse_record(data: bytes) -> Record | Reject:
    """Read a record that has features, or say why this is none."""
    try:
        record = read_record(data)
    except Unscorable as error:
        return error.reject
    return DELETION if record.is_deleted else record


def read_record(data: bytes) -> Record:
    """Read a record, bare or in an envelope. Raises Unscorable."""
    if len(data) > MAX_RECORD_BYTES:
        raise Unscorable("too_large", f"{len(data):,} bytes, over the {MAX_RECORD_BYTES:,} allowed")
    members, is_deleted = unwrap(data)
    keys = _keys_of_fields(members)
    host, id, feature_set = (
        _plain(members.pop(keys[field])) if field in keys else None
        for field in ("host", "id", "feature_set")
    )
    texts = {}
    for field in TEXT_FIELDS:
        if field in keys and is_string(members[keys[field]]):
            texts[field] = decode_text(bytes(members[keys[field]]))
            if not is_number(texts[field]):  # A number may be a feature of the same name.
                del members[keys[field]]
    features = _nested(members[keys["features"]]) if "features" in keys else _values(members)
    if len(features) > MAX_FEATURES:
        raise Unscorable("too_large", f"more than the {MAX_FEATURES:,} features allowed")
    return Record(
        host=_host_text(host),
        id=checked_id(id),
        feature_set=feature_set if isinstance(feature_set, str) else None,
        features=features,
        texts=texts,
        is_deleted=is_deleted,
    )


def read_host(data: bytes) -> str:
    """Read only the canonical host of a record. Raises Unscorable."""
    members = unwrap(data).fields
    key = _keys_of_fields(members).get("host")
    return checked_host(_plain(members[key]) if key else None)


def decode_text(string: bytes) -> str:
    """Decode a JSON string whose escapes are valid. Bytes that are not UTF-8 become U+FFFD."""
    return str(_decode_value(string.decode(errors="replace")))


def feature_row(record: Record, keys: Sequence[str]) -> list[float]:
    """Give the values of the features with these name keys. Raises Unscorable."""
    spellings = dict(zip(map(name_key, record.features), record.features, strict=True))
    if len(spellings) < len(record.features):
        for name in record.features:
            other = spellings[name_key(name)]
            if other != name and name_key(name) in keys:
                raise Unscorable("bad_feature", f"{shown([name, other])} name the same feature")
    row = []
    for spelling in map(spellings.get, keys):
        try:
            row.append(math.nan if spelling is None else feature_value(record.features[spelling]))
        except ValueError as error:
            raise Unscorable("bad_feature", f"{shown(spelling)}: {error}") from None
    return row


def checked_host(text: object) -> str:
    """Give the canonical form of a record's host. Raises Unscorable."""
    try:
        return canonical_host(text if isinstance(text, str) else _host_text(text))
    except BadHost as error:
        raise Unscorable("bad_host", str(error)) from None


def checked_id(id: object) -> RecordId:
    """Give back an id that is fit to echo in a verdict. Raises Unscorable."""
    if isinstance(id, bool) or not isinstance(id, str | int | float | None):
        raise Unscorable("bad_id", f'"id" is {shown(id)}, not text or a number')
    if len(str(id)) > MAX_ID_CHARACTERS:
        raise Unscorable("bad_id", f'"id" has more than {MAX_ID_CHARACTERS:,} characters')
    return id


def check_feature_set(given: str | None, wanted: str | None) -> None:
    """Raise Unscorable for features of another definition than the model's."""
    if wanted is not None and given != wanted:
        found = "names none" if given is None else f"has {given[:100]!r}"
        raise Unscorable(
            "wrong_feature_set", f"the model needs feature set {wanted!r}; the record {found}"
        )


def _host_text(host: object) -> str:
    if not isinstance(host, str):
        fault = "is missing" if host is None else f"is {shown(host)}, not a host name"
        raise Unscorable("bad_host", f'"host" {fault}')
    return host


@lru_cache(maxsize=64)
def _features_template(names: tuple[str, ...]) -> bytes:
    members = (orjson.dumps(name).replace(b"%", b"%%") + b":%b" for name in names)
    return b"{" + b",".join(members) + b"}"


def _keys_of_fields(members: Fields) -> dict[str, str]:
    """Find the key of each field that is present. The field's own spelling wins over others."""
    keys = {}
    for key in reversed(members):
        field = field_named(key) if len(key) < _LONGEST_SPELLING else None
        if field and (field != "features" or is_object(members[key])):
            keys[field] = key
    return keys | {field: field for field in _FIELDS.values() if field in members}


def _nested(features: msgspec.Raw) -> dict[str, object]:
    if not is_object(features):
        raise Unscorable("bad_feature", '"features" is not an object of names and values')
    values = _plain(features)
    return values if isinstance(values, dict) else _values(fields_of(bytes(features)))


def _values(members: Fields) -> dict[str, object]:
    return {name: _plain(raw) for name, raw in members.items()}


def _plain(raw: msgspec.Raw) -> object:
    try:
        return _decode_value(raw)
    except UNREADABLE:
        return bytes(raw)
