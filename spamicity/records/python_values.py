"""What Python callers pass, made into what the other ways of scoring pass."""

import json
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from spamicity.columns import name_key, select
from spamicity.errors import SpamicityError
from spamicity.kernels import Float32s
from spamicity.records.texts import TERMS

_BEYOND_FLOAT32 = "1e999"
_PANDAS_GAPS = ("NAType", "NaTType")


def record_text(record: object) -> bytes:
    """Turn a record into JSON bytes. It may be JSON already, or anything with `items`."""
    if isinstance(record, str):
        return record.encode(errors="surrogatepass")
    if isinstance(record, bytes | bytearray | memoryview):
        return bytes(record)
    with suppress(TypeError):
        text = orjson.dumps(record, _builtin)
        # orjson writes null for an infinity, which must be rejected and not taken for a gap.
        if b":null" not in text:
            return text
    return json.dumps(_spelled_out(record)).encode()


def feature_matrix(names: Iterable[str], features: Any, wanted: Sequence[str]) -> Float32s:
    """Make (hosts, wanted) from a data frame with named columns, or rows that follow `names`."""
    labels = list(getattr(features, "columns", ()))
    is_frame = any(isinstance(label, str) for label in labels)
    wanted_keys = set(map(name_key, wanted))
    given = [str(name) for name in (labels if is_frame else names)]
    used = [name for name in given if name_key(name) in wanted_keys]
    if len(set(map(name_key, used))) < len(used):
        raise SpamicityError("two columns name the same feature; letter case does not count")
    if is_frame:
        values = _floats([_floats(features[name]) for name in used])
        return select(values.reshape(len(used), len(features)).T, used, wanted)
    values = _floats(features)
    if values.shape != (0,) and values.shape[1:] != (len(given),):
        raise SpamicityError("features need a row for each host and a column for each name")
    return select(values.reshape(len(values), len(given)), given, wanted)


def terms_of(features: Any, terms: Iterable[object] | None) -> list[bytes] | None:
    """Give each row's terms in UTF-8: those given, or else the `terms` column of a data frame."""
    if terms is None:
        names = [name for name in getattr(features, "columns", ()) if name_key(str(name)) == TERMS]
        if not names:
            return None
        terms = features[names[0]]
    texts = (text.encode(errors="replace") if isinstance(text, str) else text for text in terms)
    return [text if isinstance(text, bytes) else b"" for text in texts]


def plain_list(column: Iterable[object]) -> list[object]:
    """Turn a column of hosts or ids into plain Python values, with None for a gap."""
    values = list(column)
    return values if set(map(type, values)) <= {str, int} else list(map(_spelled_out, values))


def _floats(values: Any) -> Float32s:
    try:
        with np.errstate(over="ignore"):  # What overflows is rejected with the other infinities.
            if isinstance(values, np.ma.MaskedArray):
                values = np.ma.filled(values.astype(np.float32), np.nan)
            array = np.asarray(values)
            if array.dtype.kind in "mM":
                raise TypeError(f"got {array.dtype}")
            if array.dtype == object:
                array = np.where(np.vectorize(_is_gap, [bool])(array), np.nan, array)
            return array.astype(np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise SpamicityError(f"features must be numbers, or NaN where missing: {error}") from None


def _is_gap(value: object) -> bool:
    return type(value).__name__ in _PANDAS_GAPS


def _builtin(value: Any) -> object:
    """Convert a value for JSON. One with no JSON form becomes a list, which no used field takes."""
    if isinstance(value, np.generic):
        return value.item()
    if hasattr(value, "items"):
        return dict(value.items())
    if isinstance(value, Decimal):
        return float(value)
    return None if _is_gap(value) else [type(value).__name__]


def _spelled_out(value: object) -> object:
    if isinstance(value, np.generic) or not isinstance(value, str | int | float | list | None):
        value = _builtin(value)
    if isinstance(value, dict):
        return {str(key): _spelled_out(item) for key, item in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else _BEYOND_FLOAT32
    if isinstance(value, str | int | float | None):
        return value
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []
