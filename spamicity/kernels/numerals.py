"""Read a decimal number inside a kernel, rounded exactly as a full parser would round it.

Only float32 is wanted, so the float64 on the way need not be the nearest one. That matters only
very close to a tie between two float32s, and there these steps give up on a long number.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from spamicity.kernels import Bytes, step
from spamicity.kernels.bytewise import EACH_BYTE, WORD, byte_at, first_bytes, word_at

_PLUS, _MINUS, _ZERO, _NINE, _SMALL_E, _LARGE_E = b"+-09eE"
_MOST_EXPONENT = 64
_POWERS_OF_TEN = np.array([float(f"1e{n}") for n in range(-_MOST_EXPONENT, _MOST_EXPONENT + 1)])
_DOUBT = 2.0**-44  # Over twice what the roundings in a number of 103 digits can add up to.
_LEAST_INEXACT, _MOST_EXACT_EXPONENT = 2.0**53, 22
_GIVE_UP = np.float32(np.inf)


@step
def number_at(text: Bytes, at: int, decimal_mark: int) -> tuple[np.float32, int]:
    """Read a number and give its end. It is NaN if there is none, and infinite if in doubt.

    Something other than a digit must end the text.
    """
    is_negative = byte_at(text, at) == _MINUS
    mantissa, end = 0.0, at + is_negative
    while is_digit_at(text, end):  # Most have one digit here, so the branch is seldom missed.
        mantissa, end = 10 * mantissa + (byte_at(text, end) - _ZERO), end + 1
    exponent = 0
    if byte_at(text, end) == decimal_mark and is_digit_at(text, end + 1):
        fraction = end + 1
        mantissa, end = _digits(text, fraction, mantissa)
        exponent = fraction - end
    if end == at + is_negative:
        return np.float32(np.nan), at
    if byte_at(text, end) in (_SMALL_E, _LARGE_E):
        power, end = _power(text, end)
        exponent += power
    value = _rounded(mantissa, exponent)
    return -value if is_negative else value, end


@step
def is_digit_at(text: Bytes, at: int) -> bool:
    return _ZERO <= byte_at(text, at) <= _NINE


@step
def _power(text: Bytes, at: int) -> tuple[int, int]:
    """Read an exponent such as e-09, and give its end."""
    sign = byte_at(text, at + 1)
    first = at + 2 if sign in (_PLUS, _MINUS) else at + 1
    size, end = _digits(text, first, 0.0)
    power = int(min(size, _LEAST_INEXACT))
    return -power if sign == _MINUS else power, end if end > first else at


@step
def _digits(text: Bytes, at: int, number: float) -> tuple[float, int]:
    """Append a run of digits, and give its end. A branch for each digit would often be missed."""
    count = WORD
    while count == WORD:
        digits = word_at(text, at) ^ _ZERO * EACH_BYTE
        over_nine = ((digits + (0x7F - 9) * EACH_BYTE) | digits) >> 7 & EACH_BYTE
        count = trailing_zeros(over_nine) >> 3  # type: ignore[call-arg]
        number = number * _power_of_ten(count) + _value_of(first_bytes(digits, count))
        at += count
    return number, at


@step
def _value_of(digits: int) -> int:
    """Eight digits, one a byte, are joined in twos, then in fours, then all together."""
    twos = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF
    fours = (twos * 100 + (twos >> 16)) & 0x0000_FFFF_0000_FFFF
    return (fours * 10_000 + (fours >> 32)) & 0xFFFF_FFFF


@step
def _power_of_ten(exponent: int) -> float:
    return _POWERS_OF_TEN[np.uint64(exponent + _MOST_EXPONENT)]  # type: ignore[no-any-return]


@step
def _rounded(mantissa: float, exponent: int) -> np.float32:
    if abs(exponent) > _MOST_EXPONENT:
        return _GIVE_UP
    near = mantissa * _power_of_ten(exponent)
    if np.float32(near * (1 - _DOUBT)) == np.float32(near * (1 + _DOUBT)):
        return np.float32(near)
    # Large float32s are often printed right on a tie. One operation on exact numbers settles it.
    if mantissa >= _LEAST_INEXACT or abs(exponent) > _MOST_EXACT_EXPONENT:
        return _GIVE_UP
    power = _power_of_ten(abs(exponent))
    return np.float32(mantissa / power if exponent < 0 else mantissa * power)
