"""Understand the words that people use for spam and normal."""

import reprlib
from collections.abc import Sequence

from spamicity.errors import SpamicityError
from spamicity.tables.spellings import SPAM_WORDS, UNDECIDED, is_label_word, plain_integer


class NotALabel(SpamicityError):
    """A cell means neither spam nor normal."""

    def __init__(self, message: str, cell: str) -> None:
        super().__init__(message)
        self.cell = cell


def is_spam_word(cell: str) -> bool:
    return _word(cell) in SPAM_WORDS


def has_a_label(cells: Sequence[str | None], positive: str | None) -> bool:
    """Tell whether any of the cells holds a label."""
    words = {_word(cell) for cell in set(cells) if cell}
    return any(map(is_label_word, words)) or (positive is not None and _word(positive) in words)


def spam_flags(
    cells: Sequence[str | None], positive: str | None, notices: list[str]
) -> list[bool | None]:
    """Tell for each cell whether it means spam, or None if it is empty or undecided."""
    words = {cell: _word(cell) for cell in dict.fromkeys(cells) if cell}
    words = {cell: word for cell, word in words.items() if word != UNDECIDED}
    if positive is None:
        _check_usual(words)
        spam = SPAM_WORDS
    elif _word(positive) in words.values():
        spam = frozenset([_word(positive)])
    else:  # The option may be meant for another file, and must not turn this one's spam to normal.
        spam = frozenset(["spam"]) if is_label_word(_word(positive)) else SPAM_WORDS
    normal = [word for word in dict.fromkeys(words.values()) if word not in spam]
    if positive is not None and len(normal) > 1:
        notices.append(f"these labels all count as normal: {reprlib.repr(normal)}")
    return [words[cell] in spam if cell in words else None for cell in cells]


def _check_usual(words: dict[str, str]) -> None:
    for cell, word in words.items():
        if not is_label_word(word):
            remedy = "use spam and nonspam, or name the spam value with --positive"
            raise NotALabel(f"{reprlib.repr(cell)} is not a label: {remedy}", cell)
    if {"0", "-1"} <= set(words.values()):
        raise NotALabel(
            "the labels hold both 0 and -1, so one may mean unknown: "
            "empty those cells, or pass --positive 1 if both mean normal",
            next(cell for cell, word in words.items() if word == "-1"),
        )


def _word(cell: str) -> str:
    return plain_integer(cell.strip().casefold())
