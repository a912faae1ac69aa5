"""What counts as a number, and what as a missing value, in every format."""

import math
import re
import reprlib

MISSING_WORDS = ("", "?", "NA", "N/A", "#N/A", "NaN", "NULL", r"\N")
"""They mean a missing value in any letter case."""
TRUTH_WORDS = {"true": 1.0, "false": 0.0}

_WORDS = {word.casefold(): math.nan for word in MISSING_WORDS} | TRUTH_WORDS
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
"""The least number that rounds to infinity."""


def number_pattern(marks: str = ".") -> str:
    """Give the regular expression of a decimal number, written with any of these decimal marks."""
    return rf"[-+]?(?:[0-9]+(?:[{marks}][0-9]*)?|[{marks}][0-9]+)(?:[eE][-+]?[0-9]+)?"


is_number = re.compile(number_pattern()).fullmatch


def feature_value(written: object) -> float:
    """Read a JSON value or a cell's text as a feature, with NaN for a missing value.

    Raises ValueError for anything else.
    """
    value = written
    if isinstance(written, str):
        text = written.strip()
        value = float(text) if is_number(text) else _WORDS.get(text.casefold(), text)
    if value is None:
        return math.nan
    if not isinstance(value, int | float):
        raise ValueError(f"{shown(written)} is not a usable number")
    if abs(value) >= _FLOAT32_OVERFLOW:
        raise ValueError("beyond the range of float32")
    return float(value)


def shown(value: object) -> str:
    """Quote a value for a message: short and on one line, whatever it holds."""
    return reprlib.repr(value)[:200]
