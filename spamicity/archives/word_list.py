"""The popular words that pages are compared with, and the file that keeps them."""

import hashlib
import re
import reprlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from spamicity.archives.words import words_of
from spamicity.errors import SpamicityError
from spamicity.files import replacing

LIST_LENGTH = 1000
_MAX_WORD_LENGTH = 50
_MAX_LINE_LENGTH = 10_000
_TITLE = "Spamicity word list"
_COLUMN_NAMES = {"word", "words", "term", "token", "count", "frequency", "rank"}

_find_cells = re.compile(r'[^\s,;|"]+').findall
_is_number = re.compile(r"\d[\d.]*(?:e[+-]?\d+)?%?", re.IGNORECASE).fullmatch
_find_stated_digest = re.compile(rf"{_TITLE}\s+([0-9a-f]{{12}})", re.IGNORECASE).search


@dataclass(frozen=True)
class WordList:
    words: tuple[str, ...]
    """The most popular first."""

    @cached_property
    def ranks(self) -> dict[str, int]:
        return {word: rank for rank, word in enumerate(self.words)}

    @property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(self.words).encode()).hexdigest()[:12]


def most_popular(counts: Counter[str]) -> WordList:
    """Ties go by spelling. Only words that come back unchanged from a file are taken."""
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    words = []
    for word in ranked:
        if len(word) <= _MAX_WORD_LENGTH and word[0].isalpha() and words_of(word) == [word]:
            words.append(word)
        if len(words) == LIST_LENGTH:
            break
    return WordList(tuple(words))


def save_word_list(words: WordList, folder: Path) -> Path:
    """The name holds the digest, so that no other list, which a model may need, is replaced."""
    path = folder / f"words-{words.digest}.txt"
    with replacing(path) as file:
        file.write("\n".join([f"# {_TITLE} {words.digest}", *words.words, ""]).encode())
    return path


def read_word_list(path: Path) -> WordList:
    """The first LIST_LENGTH distinct words. Counts, ranks and a header beside them are ignored."""
    found: dict[str, None] = {}
    stated_digest = None
    for number, line in _lines(path):
        if title := _find_stated_digest(line):
            stated_digest = title[1].lower()
        cells = [cell for cell in _find_cells(line.partition("#")[0]) if not _is_number(cell)]
        if not found and not stated_digest and set(words_of(" ".join(cells))) <= _COLUMN_NAMES:
            continue
        if len(cells) > 1:
            raise SpamicityError(
                f"{path}, line {number}: {reprlib.repr(line.strip())} is more than one word: "
                "put one word on each line, and # before a comment"
            )
        found |= dict.fromkeys(words_of("".join(cells)))
        if len(found) >= LIST_LENGTH:
            break
    words = WordList(tuple(found)[:LIST_LENGTH])
    if stated_digest not in (None, words.digest):
        raise SpamicityError(
            f"{path} no longer holds word list {stated_digest}, which its title names: "
            "restore the file, or delete the title to use it as a new list"
        )
    if not words.words:
        raise SpamicityError(f"{path} holds no words: put one on each line, the most popular first")
    return words


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE_LENGTH), ""), 1):
                if "\0" in line or len(line) == _MAX_LINE_LENGTH:
                    raise ValueError(line)
                yield number, line
    except ValueError:
        raise SpamicityError(f"{path} is no word list: save it as UTF-8, one word a line") from None
    except OSError as error:
        raise SpamicityError(f"cannot read {path} ({error.strerror}): check --words") from None
