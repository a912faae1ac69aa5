"""Steps that search a text 32 bytes at a time, with the processor's vector instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from spamicity.kernels import Bytes, step
from spamicity.kernels.bytewise import are_equal, byte_at

_WIDTH = 32


@step
def lowest_bit(bits: int) -> int:
    """Return the place of the lowest bit that is 1."""
    return trailing_zeros(bits)  # type: ignore[call-arg]


def _define_matches(_: Any, text: Any, at: Any, byte: Any) -> Any:
    """Give a bit for each of the next _WIDTH bytes that equals `byte`. They must all exist."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        vector = ir.VectorType(ir.IntType(8), _WIDTH)
        start = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
        wanted = vector(None)
        for lane in range(_WIDTH):
            wanted = builder.insert_element(wanted, arguments[2], ir.IntType(32)(lane))
        is_equal = builder.icmp_unsigned("==", builder.load(start, align=1), wanted)
        return builder.zext(builder.bitcast(is_equal, ir.IntType(_WIDTH)), ir.IntType(64))

    return (types.int64(text, types.int64, types.uint8), generate) if text.is_c_contig else None


_matches: Any = intrinsic(_define_matches)


@step
def find(text: Bytes, byte: int, at: int) -> int:
    """Return the next place of a byte, or the length."""
    while at + _WIDTH <= len(text):
        places: int = _matches(text, at, byte)
        if places:
            return at + lowest_bit(places)
        at += _WIDTH
    while at < len(text) and byte_at(text, at) != byte:
        at += 1
    return min(at, len(text))


@step
def find_part(text: Bytes, part: Bytes, at: int) -> int:
    """Return the next place of some bytes, or the length. There must be at least one."""
    last = len(part) - 1
    while at + last < len(text):
        if at + last + _WIDTH <= len(text):
            places = _matches(text, at, part[0]) & _matches(text, at + last, part[last])
            if not places:
                at += _WIDTH
                continue
            at += lowest_bit(places)
        if are_equal(text, at, part, 0, len(part)):
            return at
        at += 1
    return len(text)
