"""One JSON host record: what it may hold, and what each fault in it is called."""

import math
import re
import reprlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import orjson

from spamicity.columns import name_key
from spamicity.hosts import BadHost, canonical_host
from spamicity.kernels import Float32s
from spamicity.limits import MAX_FEATURES, MAX_ID_CHARACTERS, MAX_RECORD_BYTES
from spamicity.verdicts import RecordId, Reject, Unscorable

# Values stay unparsed until they are needed, so that a fault in an ignored field harms nothing.
_decode_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_decode_value = msgspec.json.Decoder().decode
_is_decimal = re.compile(r"[+-]?+(?:\d++\.?+\d*+|\.\d++)(?:[eE][+-]?+\d++)?+", re.ASCII).fullmatch
_find_bare_constant = re.compile(rb":\s*+(NaN|-?Infinity)").search
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
"""The least that rounds to infinity."""

UNREADABLE = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)


@dataclass(frozen=True)
class Record:
    host: str
    """As written."""
    id: RecordId
    feature_set: str | None
    features: dict[str, object]
    """JSON values, not yet checked. One that cannot be decoded stands as its bytes."""


def encode_record(
    host: str,
    names: Sequence[str],
    row: Float32s | Iterable[float],
    id: RecordId = None,
    feature_set: str | None = None,
) -> bytes:
    """The JSON record of one host. NaN is written as null."""
    values = row if isinstance(row, np.ndarray) else list(row)
    fields = {"host": host, "id": id, "feature_set": feature_set}
    record = {name: value for name, value in fields.items() if value is not None}
    features = dict(zip(names, values, strict=True))
    return orjson.dumps({**record, "features": features}, option=orjson.OPT_SERIALIZE_NUMPY)


def parse_record(data: bytes) -> Record | Reject:
    try:
        return read_record(data)
    except Unscorable as error:
        return error.reject


def read_record(data: bytes) -> Record:
    """Raises Unscorable."""
    if len(data) > MAX_RECORD_BYTES:
        raise Unscorable("too_large", f"{len(data):,} bytes, over the {MAX_RECORD_BYTES:,} allowed")
    fields = _fields_of(data)
    host, id, feature_set = (
        _plain(fields.pop(key, b"null")) for key in ("host", "id", "feature_set")
    )
    features = _features_in(bytes(fields["features"])) if "features" in fields else _values(fields)
    if len(features) > MAX_FEATURES:
        raise Unscorable("too_large", f"more than the {MAX_FEATURES:,} features allowed")
    return Record(
        host=_host_text(host),
        id=checked_id(id),
        feature_set=feature_set if isinstance(feature_set, str) else None,
        features=features,
    )


def feature_value(raw: object) -> float:
    """A JSON value as a feature: NaN where it is missing. Raises ValueError."""
    if isinstance(raw, str):
        text = raw.strip()
        raw = float(text) if _is_decimal(text) else (raw if text else None)
    if raw is None:
        return math.nan
    if isinstance(raw, bool) or not isinstance(raw, int | float):
        raise ValueError(f"{_shown(raw)} is not a usable number")
    if abs(raw) >= _FLOAT32_OVERFLOW:
        raise ValueError("beyond the range of float32")
    return float(raw)


def feature_row(record: Record, keys: Sequence[str]) -> list[float]:
    """The values of the features with these name keys. Raises Unscorable."""
    spellings = dict(zip(map(name_key, record.features), record.features, strict=True))
    if len(spellings) < len(record.features):
        for name in record.features:
            if (other := spellings[name_key(name)]) != name and name_key(name) in keys:
                raise Unscorable("bad_feature", f"{_shown([name, other])} name the same feature")
    row = []
    for spelling in map(spellings.get, keys):
        try:
            row.append(math.nan if spelling is None else feature_value(record.features[spelling]))
        except ValueError as error:
            raise Unscorable("bad_feature", f"{_shown(spelling)}: {error}") from None
    return row


def checked_host(text: object) -> str:
    """The canonical host. Raises Unscorable."""
    try:
        return canonical_host(text if isinstance(text, str) else _host_text(text))
    except BadHost as error:
        raise Unscorable("bad_host", str(error)) from None


def checked_id(id: object) -> RecordId:
    """Raises Unscorable."""
    if isinstance(id, bool) or not isinstance(id, str | int | float | None):
        raise Unscorable("bad_id", f'"id" is {_shown(id)}, not text or a number')
    if len(str(id)) > MAX_ID_CHARACTERS:
        raise Unscorable("bad_id", f'"id" has more than {MAX_ID_CHARACTERS:,} characters')
    return id


def check_feature_set(given: str | None, wanted: str | None) -> None:
    """Features of the same name but another definition must not be scored. Raises Unscorable."""
    if wanted is not None and given != wanted:
        found = "names none" if given is None else f"has {given[:100]!r}"
        raise Unscorable(
            "wrong_feature_set", f"the model needs feature set {wanted!r}; the record {found}"
        )


def _host_text(host: object) -> str:
    if not isinstance(host, str):
        fault = "is missing" if host is None else f"is {_shown(host)}, not a host name"
        raise Unscorable("bad_host", f'"host" {fault}')
    return host


def _features_in(data: bytes) -> dict[str, object]:
    if not data.startswith(b"{"):
        raise Unscorable("bad_feature", '"features" is not an object of names and values')
    features = _plain(data)
    return features if isinstance(features, dict) else _values(_fields_of(data))


def _values(fields: dict[str, msgspec.Raw]) -> dict[str, object]:
    return {name: _plain(raw) for name, raw in fields.items()}


def _fields_of(data: bytes) -> dict[str, msgspec.Raw]:
    try:
        return _decode_object(data)
    except UNREADABLE as error:
        raise Unscorable("bad_json", _json_fault(data, error)) from None


def _plain(raw: msgspec.Raw | bytes) -> object:
    try:
        return _decode_value(raw)
    except UNREADABLE:
        return bytes(raw)


def _json_fault(data: bytes, error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    if constant := _find_bare_constant(data):
        return f"{constant[1].decode()} is not JSON; send null for a missing value"
    try:
        data.decode()
    except UnicodeDecodeError as fault:
        return f"{data[max(fault.start - 10, 0) : fault.end]!r} is not UTF-8"
    return str(error)


def _shown(value: object) -> str:
    """Short and on one line, whatever the record held."""
    return reprlib.repr(value)[:200]
