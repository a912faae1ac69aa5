"""Kernels that read the values out of JSON texts which match a template, and pass over the rest.

They accept only what is plainly right, and never say why a text is not. The data ends in a NUL,
which nothing matches, so no scan runs past it.
"""

import numpy as np

from spamicity.hosts import MAX_LABEL_LENGTH, is_plain_name
from spamicity.kernels import Bools, Bytes, Float32s, Int64s, kernel, step
from spamicity.kernels.bytewise import EACH_BYTE, WORD, are_equal, byte_at, bytes_below, word_at
from spamicity.kernels.numerals import is_digit_at, number_at
from spamicity.limits import MAX_ID_CHARACTERS

Template = tuple[Bytes, Int64s, Int64s]
"""A record's text as literals, with a slot between each two where a value stood: the literals
joined, where each ends, and each slot's role."""

# A slot's role is one of these, or else the column of a feature.
IGNORED, HOST, ID, TERMS = -1, -2, -3, -4
SPANS = 3  # One each for the host, the id and the terms.

_NO_MATCH = -1
_QUOTE, _BACKSLASH, _COMMA, _MINUS, _POINT, _ZERO = b'"\\,-.0'
_SPACE, _NINE, _TILDE, _SMALL_U = b" 9~u"
_SHORT_ESCAPES = tuple(b'"\\/bfnrt')
_LONG_ESCAPE = len(r"\u0000")
_HEX_VALUES = np.array(["0123456789abcdef".find(chr(byte).lower()) for byte in range(256)])
_HIGH_SURROGATES, _LOW_SURROGATES, _SURROGATES_END = 0xD800, 0xDC00, 0xE000
_NULL, _TRUE, _FALSE = tuple(b"null"), tuple(b"true"), tuple(b"false")
_IS_IN_LABELS = np.array([bool(is_plain_name(chr(byte))) for byte in range(256)])
_MISSING = np.float32(np.nan)


@kernel
def scan(
    data: Bytes,
    bounds: Int64s,
    template: Template,
    values: Float32s,
    spans: Int64s,
    unread: Bools,
) -> None:
    """For each `unread` text that matches the template, fill its rows and clear its flag.

    `bounds` is (texts, 2). `values` is (texts, features). `spans` is (texts, SPANS, 2): where
    the host starts and ends, then the id, then the terms.
    """
    for text in range(len(unread)):
        if unread[text]:
            end = _match(data, bounds[text, 0], template, values[text], spans[text])
            unread[text] = end != bounds[text, 1]
            if unread[text]:
                spans[text] = 0


@kernel
def joined_spans(data: Bytes, spans: Int64s) -> Bytes:
    """Join (spans, 2) into the items of a JSON array, with null for an empty span."""
    size = 0
    for span in range(len(spans)):
        size += spans[span, 1] - spans[span, 0] + len(_NULL) + 1
    items, at = np.empty(size, np.uint8), 0
    for span in range(len(spans)):
        start, length = spans[span, 0], spans[span, 1] - spans[span, 0]
        for offset in range(length or len(_NULL)):
            items[np.uint64(at)] = byte_at(data, start + offset) if length else _NULL[offset]
            at += 1
        items[at] = _COMMA
        at += 1
    return items[: at - 1]


@kernel
def doubtful_hosts(data: Bytes, spans: Int64s) -> Int64s:
    """List the texts whose host may not be in its canonical form, given the spans from `scan`."""
    is_doubtful = np.empty(len(spans), np.bool_)
    for text in range(len(spans)):
        start, end = spans[text, 0, 0] + 1, spans[text, 0, 1] - 1
        # In so short a name, no label can be too long.
        is_plain, was_dot = end - start <= MAX_LABEL_LENGTH, True
        for at in range(start, end):
            is_dot = byte_at(data, at) == _POINT
            is_plain &= _IS_IN_LABELS[byte_at(data, at)] | (is_dot & (not was_dot))
            was_dot = is_dot
        is_doubtful[text] = was_dot or not is_plain
    return is_doubtful.nonzero()[0]


@step
def _match(data: Bytes, at: int, template: Template, values: Float32s, spans: Int64s) -> int:
    """Read one text. Like every step here, this gives the place where it ended, or _NO_MATCH."""
    literals, literal_ends, roles = template
    for column in range(len(values)):
        values[column] = _MISSING
    at = _literal_end(data, at, literals, 0, literal_ends[0])
    for slot in range(len(roles)):
        if at == _NO_MATCH:
            break
        start, role = at, roles[slot]
        if role >= 0:
            at, values[np.uint64(role)] = _feature(data, at)
        elif role == IGNORED:
            at = _scalar_end(data, at)
        else:
            at = _text_end(data, at) if role == TERMS else _name_end(data, at, role)
            spans[HOST - role, 0], spans[HOST - role, 1] = start, at
        at = _literal_end(data, at, literals, literal_ends[slot], literal_ends[slot + 1])
    return at


@step
def _literal_end(data: Bytes, at: int, literals: Bytes, start: int, end: int) -> int:
    matches = at != _NO_MATCH and are_equal(data, at, literals, start, end - start)
    return at + end - start if matches else _NO_MATCH


@step
def _feature(data: Bytes, at: int) -> tuple[int, np.float32]:
    if byte_at(data, at) > _NINE:
        return _constant(data, at)
    is_quoted = byte_at(data, at) == _QUOTE
    end, value = _number(data, at + is_quoted)
    if end == _NO_MATCH or not np.isfinite(value) or (is_quoted and byte_at(data, end) != _QUOTE):
        return _NO_MATCH, _MISSING
    return end + is_quoted, value


@step
def _name_end(data: Bytes, at: int, role: int) -> int:
    """Pass over a host, which is a string, or an id, which may also be null or a number."""
    if byte_at(data, at) == _QUOTE:
        end = _ascii_end(data, at)
    elif role == ID and byte_at(data, at) not in (_TRUE[0], _FALSE[0]):
        end = _feature(data, at)[0]
    else:
        end = _NO_MATCH
    return end if end - at <= MAX_ID_CHARACTERS else _NO_MATCH


@step
def _scalar_end(data: Bytes, at: int) -> int:
    if byte_at(data, at) == _QUOTE:
        return _text_end(data, at)
    return _constant(data, at)[0] if byte_at(data, at) > _NINE else _number(data, at)[0]


@step
def _ascii_end(data: Bytes, at: int) -> int:
    """Pass over a string of printable ASCII with no escapes."""
    at += 1
    while byte_at(data, at) != _QUOTE:
        byte = byte_at(data, at)
        if byte < _SPACE or byte > _TILDE or byte == _BACKSLASH:
            return _NO_MATCH
        at += 1
    return at + 1


@step
def _text_end(data: Bytes, at: int) -> int:
    """Pass over any valid string, eight bytes at a time where none of them is special."""
    if byte_at(data, at) != _QUOTE:
        return _NO_MATCH
    at += 1
    while at != _NO_MATCH:
        while not _has_special_byte(word_at(data, at)):
            at += WORD
        byte = byte_at(data, at)
        if byte == _QUOTE:
            return at + 1
        if byte == _BACKSLASH:
            at = _escape_end(data, at)
        else:
            at = at + 1 if byte >= _SPACE else _NO_MATCH
    return _NO_MATCH


@step
def _has_special_byte(word: int) -> bool:
    quotes, backslashes = word ^ _QUOTE * EACH_BYTE, word ^ _BACKSLASH * EACH_BYTE
    return (bytes_below(word, _SPACE) | bytes_below(quotes, 1) | bytes_below(backslashes, 1)) != 0


@step
def _escape_end(data: Bytes, at: int) -> int:
    """Pass over one escape, or over two if they are a surrogate pair."""
    if byte_at(data, at + 1) in _SHORT_ESCAPES:
        return at + 2
    unit = _code_unit(data, at)
    if _HIGH_SURROGATES <= unit < _LOW_SURROGATES:
        is_paired = _LOW_SURROGATES <= _code_unit(data, at + _LONG_ESCAPE) < _SURROGATES_END
        return at + 2 * _LONG_ESCAPE if is_paired else _NO_MATCH
    is_valid = unit != _NO_MATCH and not _LOW_SURROGATES <= unit < _SURROGATES_END
    return at + _LONG_ESCAPE if is_valid else _NO_MATCH


@step
def _code_unit(data: Bytes, at: int) -> int:
    """Give the value of an escape with four hex digits, or _NO_MATCH."""
    if byte_at(data, at) != _BACKSLASH or byte_at(data, at + 1) != _SMALL_U:
        return _NO_MATCH
    unit = 0
    for offset in range(2, _LONG_ESCAPE):
        digit = _HEX_VALUES[byte_at(data, at + offset)]
        if digit < 0:
            return _NO_MATCH
        unit = 16 * unit + digit
    return unit


@step
def _number(data: Bytes, at: int) -> tuple[int, np.float32]:
    """Read a JSON number, in which a digit comes first and a leading zero stands alone."""
    first = at + (byte_at(data, at) == _MINUS)
    is_padded = byte_at(data, first) == _ZERO and is_digit_at(data, first + 1)
    value, end = number_at(data, at, _POINT)
    return end if is_digit_at(data, first) and not is_padded else _NO_MATCH, value


@step
def _constant(data: Bytes, at: int) -> tuple[int, np.float32]:
    if _is_word(data, at, _NULL):
        return at + len(_NULL), _MISSING
    if _is_word(data, at, _TRUE):
        return at + len(_TRUE), np.float32(1)
    return at + len(_FALSE) if _is_word(data, at, _FALSE) else _NO_MATCH, np.float32(0)


@step
def _is_word(data: Bytes, at: int, letters: tuple[int, ...]) -> bool:
    for offset, letter in enumerate(letters):  # noqa: SIM110 (numba has no all() of a generator)
        if byte_at(data, at + offset) != letter:
            return False
    return True
