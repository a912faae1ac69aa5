"""Kernels that read the values out of JSON texts which match a template, and pass over the rest.

They accept only what is plainly right, and never say why a text is not. The data ends in a NUL,
which nothing matches, so no scan runs past it.
"""

import numpy as np

from spamicity.kernels import Bools, Bytes, Float32s, Int64s, kernel, step
from spamicity.kernels.bytewise import are_equal, byte_at
from spamicity.kernels.numerals import is_digit_at, number_at
from spamicity.limits import MAX_ID_CHARACTERS

Template = tuple[Bytes, Int64s, Int64s]
"""A record's text as literals, with a slot between each two where a value stood: the literals
joined, where each ends, and each slot's role."""

# A slot's role is one of these, or else the column of a feature.
IGNORED, HOST, ID = -1, -2, -3

_NO_MATCH = -1
_QUOTE, _BACKSLASH, _COMMA, _MINUS, _POINT, _ZERO = b'"\\,-.0'
_NULL = tuple(b"null")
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

    `bounds` is (texts, 2). `values` is (texts, features). `spans` is (texts, 2, 2): where the
    host starts and ends, and the id.
    """
    for text in range(len(unread)):
        if unread[text]:
            end = _match(data, bounds[text, 0], template, values[text], spans[text])
            unread[text] = end != bounds[text, 1]
            if unread[text]:
                spans[text] = 0


@kernel
def joined_spans(data: Bytes, spans: Int64s) -> Bytes:
    """(spans, 2) -> the items of a JSON array, with null for an empty span."""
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


@step
def _match(data: Bytes, at: int, template: Template, values: Float32s, spans: Int64s) -> int:
    """Like every step here, this gives the place where it ended, or _NO_MATCH."""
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
            at = _name_end(data, at, role)
            spans[HOST - role, 0], spans[HOST - role, 1] = start, at
        at = _literal_end(data, at, literals, literal_ends[slot], literal_ends[slot + 1])
    return at


@step
def _literal_end(data: Bytes, at: int, literals: Bytes, start: int, end: int) -> int:
    matches = at != _NO_MATCH and are_equal(data, at, literals, start, end - start)
    return at + end - start if matches else _NO_MATCH


@step
def _feature(data: Bytes, at: int) -> tuple[int, np.float32]:
    if _is_null(data, at):
        return at + len(_NULL), _MISSING
    is_quoted = byte_at(data, at) == _QUOTE
    end, value = _number(data, at + is_quoted)
    if end == _NO_MATCH or not np.isfinite(value) or (is_quoted and byte_at(data, end) != _QUOTE):
        return _NO_MATCH, _MISSING
    return end + is_quoted, value


@step
def _name_end(data: Bytes, at: int, role: int) -> int:
    """A host is a string; an id may also be null or a number."""
    if byte_at(data, at) == _QUOTE:
        end = _string_end(data, at, 0x7E)
    else:
        end = _feature(data, at)[0] if role == ID else _NO_MATCH
    return end if end - at <= MAX_ID_CHARACTERS else _NO_MATCH


@step
def _scalar_end(data: Bytes, at: int) -> int:
    if byte_at(data, at) == _QUOTE:
        return _string_end(data, at, 0xFF)
    return at + len(_NULL) if _is_null(data, at) else _number(data, at)[0]


@step
def _string_end(data: Bytes, at: int, highest_byte: int) -> int:
    """Of a string with no escapes."""
    at += 1
    while byte_at(data, at) != _QUOTE:
        byte = byte_at(data, at)
        if byte < 0x20 or byte > highest_byte or byte == _BACKSLASH:
            return _NO_MATCH
        at += 1
    return at + 1


@step
def _number(data: Bytes, at: int) -> tuple[int, np.float32]:
    """JSON is stricter than `number_at`: a digit comes first, and a leading zero stands alone."""
    first = at + (byte_at(data, at) == _MINUS)
    is_padded = byte_at(data, first) == _ZERO and is_digit_at(data, first + 1)
    value, end = number_at(data, at, _POINT)
    return end if is_digit_at(data, first) and not is_padded else _NO_MATCH, value


@step
def _is_null(data: Bytes, at: int) -> bool:
    for offset, letter in enumerate(_NULL):  # noqa: SIM110 (numba has no all() of a generator)
        if byte_at(data, at + offset) != letter:
            return False
    return True
