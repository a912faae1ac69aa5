"""Steps that tell whether a `style` attribute hides its element."""

from spamicity.kernels import Bytes, step
from spamicity.pages.html.characters import (
    COLON,
    DOT,
    HYPHEN,
    SEMICOLON,
    ZERO,
    find,
    is_digit,
    is_letter,
    key_at,
    key_of,
    peek,
    skip_spaces,
)

_DISPLAY, _VISIBILITY, _OVERFLOW = map(key_of, ("display", "visibility", "overflow"))
_NONE, _HIDDEN, _PX, _FONT_SIZE = map(key_of, ("none", "hidden", "px", "font-size"))
_SIZES = tuple(map(key_of, ("height", "width")))
_OFFSETS = tuple(map(key_of, ("left", "right", "top", "margin-left", "margin-top", "text-indent")))
_OFF_SCREEN = 900
_TINY_PIXELS = 2


@step
def hides(style: Bytes) -> bool:
    """Tell whether a style removes its element, moves it off the screen, or makes it tiny."""
    is_tiny = is_clipped = False
    at = 0
    while at < len(style):
        name, at = _word_at(style, skip_spaces(style, at))
        at = skip_spaces(style, at)
        if peek(style, at) == COLON:
            at = skip_spaces(style, at + 1)
            is_negative = peek(style, at) == HYPHEN
            size, at = _number_at(style, at + is_negative)
            word, at = _word_at(style, at)
            is_small = size == 0 or (0 < size <= _TINY_PIXELS and word == _PX)
            if (
                (name == _DISPLAY and word == _NONE)
                or (name == _VISIBILITY and word == _HIDDEN)
                or (name == _FONT_SIZE and is_small)
                or (name in _OFFSETS and is_negative and size >= _OFF_SCREEN)
            ):
                return True
            is_tiny |= name in _SIZES and is_small
            is_clipped |= name == _OVERFLOW and word == _HIDDEN
        at = find(style, SEMICOLON, at) + 1
    return is_tiny and is_clipped


@step
def _word_at(style: Bytes, start: int) -> tuple[int, int]:
    end = start
    while is_letter(peek(style, end)) or peek(style, end) == HYPHEN:
        end += 1
    return key_at(style, start, end, True), end


@step
def _number_at(style: Bytes, start: int) -> tuple[int, int]:
    """Return a whole number and the place after it. Anything else, a fraction too, gives -1."""
    number, end = 0, start
    while is_digit(peek(style, end)):
        number = min(10 * number + peek(style, end) - ZERO, _OFF_SCREEN)
        end += 1
    return number if end > start and peek(style, end) != DOT else -1, end
