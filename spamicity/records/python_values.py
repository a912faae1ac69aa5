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

_BEYOND_FLOAT32 = "1e999"
_PANDAS_GAPS = ("NAType", "NaTType")


def record_text(record: object) -> bytes:
    """A record as JSON, from JSON or from anything with `items`."""
    if isinstance(record, str):
        return record.encode(errors="surrogatepass")
    if isinstance(record, bytes | bytearray | memoryview):
        return bytes(record)
    with suppress(TypeError):
        # orjson writes null for an infinity, which must be rejected and not taken for a gap.
        if b"null" not in (text := orjson.dumps(record, _builtin)):
            return text
    return json.dumps(_spelled_out(record)).encode()


def feature_matrix(names: Iterable[str], features: Any, wanted: Sequence[str]) -> Float32s:
    """(hosts, wanted), from a data frame with named columns, or from rows that follow `names`."""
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


def plain_list(column: Iterable[object]) -> list[object]:
    """Of hosts or ids. A gap becomes None."""
    values = list(column)
    return values if set(map(type, values)) <= {str, int} else list(map(_spelled_out, values))


def _floats(values: Any) -> Float32s:
    try:
        with np.errstate(over="ignore"):  # What overflows is rejected with the other infinities.
            if isinstance(values, np.ma.MaskedArray):
                values = np.ma.filled(values.astype(np.float32), np.nan)
            if (array := np.asarray(values)).dtype.kind in "mM":
                raise TypeError(f"got {array.dtype}")
            if array.dtype == object:
                array = np.where(np.vectorize(_is_gap, [bool])(array), np.nan, array)
            return array.astype(np.float32, copy=False)
    except (TypeError, ValueError) as error:
        raise SpamicityError(f"features must be numbers, or NaN where missing: {error}") from None


def _is_gap(value: object) -> bool:
    return type(value).__name__ in _PANDAS_GAPS


def _builtin(value: Any) -> object:
    """What JSON has no form for becomes a list, which is rejected only in a field that is used."""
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
