"""What a word is, in any script."""

import re
import unicodedata
from collections.abc import Callable
from itertools import groupby

# Thai, Lao, Myanmar, Khmer, kana and Han. Without a dictionary, each character counts as a word.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
)
_RARE_HAN = "\U00020000-\U0003ffff"
_RARE_ALPHABETS = "\U00010000-\U00016fff\U0001e000-\U0001efff"
_INVISIBLE = "\u00ad\u200c\u200d\u2060\ufe00-\ufe0f\ufeff"
_BASIC_PLANE = range(0x10000)


def _character_class(belongs: Callable[[str], object]) -> str:
    r"""Python's \w leaves out combining marks, and so would cut up words in Hindi or Tamil."""
    runs = groupby(map(chr, _BASIC_PLANE), lambda character: bool(belongs(character)))
    members = (list(run) for is_member, run in runs if is_member)
    return "".join(f"{run[0]}-{run[-1]}" for run in members)


_is_unspaced = re.compile(f"[{_UNSPACED}]").match
_MARKS = _character_class(lambda character: unicodedata.category(character)[0] == "M")
_SPACED = _character_class(lambda character: character.isalnum() and not _is_unspaced(character))
_SINGLE = _character_class(lambda character: character.isalnum() and _is_unspaced(character))

_find_words = re.compile(
    f"[{_SPACED}{_RARE_ALPHABETS}][{_SPACED}{_RARE_ALPHABETS}{_MARKS}]*+"
    f"|[{_SINGLE}{_RARE_HAN}][{_MARKS}]*+"
).findall
_drop_invisible = re.compile(f"[{_INVISIBLE}]").sub
# Normalising takes time that grows with the square of a run of marks, so it goes by stretches.
_find_stretches = re.compile(r".{1,1000}(?:\s|$)|.{1,1000}", re.DOTALL).findall


def words_of(text: str) -> list[str]:
    """Runs of letters and digits with their marks, in NFKC and folded case."""
    if not text.isascii():
        stretches = _find_stretches(_drop_invisible("", text))
        text = "".join(unicodedata.normalize("NFKC", stretch) for stretch in stretches)
    return _find_words(text.casefold())
