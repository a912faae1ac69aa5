"""Recognise what a cell holds from how it is written."""

import re

from spamicity.records.numbers import MISSING_WORDS, TRUTH_WORDS, number_pattern

SPAM_WORDS = frozenset({"spam", "1", "true"})
NORMAL_WORDS = frozenset({"nonspam", "non-spam", "normal", "ham", "0", "-1", "false"})
UNDECIDED = "undecided"

is_number = re.compile(number_pattern(".,")).fullmatch
could_be_thousands = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}").fullmatch
# As a spreadsheet shows it: 1,234.5 or 12%. Not 10.200.100.100, which is an address.
is_formatted = re.compile(
    r"(?!(?:\d+\.){3}\d+$)[-+\u2212]?(?:\d{1,3}(?:[.,'\u2019\s]\d{3})+|\d+)(?:[.,]\d+)?\s?%?"
).fullmatch
is_summary = re.compile(
    r"(?:grand |sub-?)?totals?(?: result)?:?|(?:sum|average|mean|median|count|min|max):?"
    r"|summe|gesamt(?:ergebnis)?|total général|total general|totale|totaal",
    re.IGNORECASE,
).fullmatch
looks_like_a_host = re.compile(r"(?:\w+://)?(?:[\w-]+\.)+[^\W\d][\w-]+\.?(?:[:/].*)?").fullmatch

_MISSING = frozenset(word.casefold() for word in MISSING_WORDS)
_NUMERIC_WORDS = {*TRUTH_WORDS, "inf", "infinity"}


def is_missing(cell: str) -> bool:
    return cell.casefold() in _MISSING


def is_meant_as_number(cell: str) -> bool:
    """Tell a number, even one that is badly written or too large, from a word."""
    is_word_for_one = cell.casefold().lstrip("+-") in _NUMERIC_WORDS
    return is_word_for_one or bool(is_number(cell) or is_formatted(cell))


def is_label_word(cell: str) -> bool:
    word = cell.casefold()
    return word in SPAM_WORDS or word in NORMAL_WORDS or word == UNDECIDED


def plain_integer(cell: str) -> str:
    """Undo saving as a float: pandas writes 12 as 12.0, and R writes 100000 as 1e+05."""
    power = re.fullmatch(r"([1-9])e\+(\d\d)", cell)
    if power:
        return power[1] + "0" * int(power[2])
    return re.sub(r"^\+?(-?\d+)(?:[.,]0*)?$", r"\1", cell)
