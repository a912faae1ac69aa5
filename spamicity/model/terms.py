"""Split, hash and weigh the terms of many hosts at once.

A term is a token together with its field, so `head: pills` and `text: pills` differ. The model
knows it by a 32-bit key. In a field of n tokens, each has the value (n + 16) ** -0.25, so that a
long field counts for more than a short one, but does not drown it. A host's margin is the sum of
value * weight over its terms.

Stored models depend on the hash and on that formula, so a change to either needs a new format.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from spamicity.errors import BadModel
from spamicity.kernels import Bools, Bytes, Float32s, Float64s, Int64s, kernel, step
from spamicity.kernels.bytewise import WORD, byte_at, word_at

Terms = Sequence[bytes]
"""Each host's `terms` field in UTF-8, or b"" where it has none."""
Keys = NDArray[np.uint32]

MAX_TERMS = 500_000
"""The most terms that a model may weigh."""
MARKUP_BIT = 1
"""This bit is set in the keys of the fields whose tokens are hashes, and mean nothing to people."""

_MARKUP_FIELDS = tuple(int.from_bytes(name, "little") for name in (b"markup:", b"tags:", b"shape:"))
_COLON = ord(":")
_EACH_BYTE = 0x0101010101010101
_MULTIPLIER = 0x2545F4914F6CDD1D
_FIELD_SMOOTHING = 16
_EMPTY = 0
_SLOT = np.dtype([("key", "u4"), ("weight", "f4")])
_HOSTS_AT_ONCE = 256
_TOKEN = re.compile(rb"([^\0- ]+)")
_LAST_FIELD = re.compile(rb".*(?<![^\0- ])([^\0- ]*:)[\0- ]", re.DOTALL)


class HashedTerms(NamedTuple):
    """The terms of some hosts, host after host."""

    keys: Keys
    values: Float32s
    offsets: Int64s
    """Where each term's token starts in its host's text."""
    starts: Int64s
    """(hosts + 1,) Where each host's terms start in the other arrays."""


@dataclass(frozen=True, eq=False)
class TermWeights:
    """A linear model over terms. It may be shared between threads."""

    keys: Keys
    """These ascend, and none is 0."""
    weights: Float32s
    required: bool = False
    """Whether every training host had terms."""
    least_known_share: float = 0
    """A host of whose terms a smaller share is known is unlike the training hosts."""

    def __post_init__(self) -> None:
        keys, weights = self.keys, self.weights
        if keys.dtype != np.uint32 or weights.dtype != np.float32 or keys.ndim != 1:
            raise BadModel("the term weights are not flat arrays of uint32 and float32")
        if keys.shape != weights.shape or not np.isfinite(weights).all():
            raise BadModel("the term weights do not have one finite number for each term")
        if len(keys) > MAX_TERMS:
            raise BadModel(f"the model weighs more than {MAX_TERMS:,} terms")
        if _EMPTY in keys[:1] or (keys[1:] <= keys[:-1]).any():
            raise BadModel("the terms' keys are out of order")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        if arrays["limits"].shape != (2,) or arrays["limits"].dtype != np.float64:
            raise BadModel("the term weights' limits are not two numbers")
        required, least_known_share = arrays["limits"].tolist()
        return cls(arrays["keys"], arrays["weights"], bool(required), least_known_share)

    def arrays(self) -> dict[str, np.ndarray]:
        limits = np.array([self.required, self.least_known_share], np.float64)
        return {"keys": self.keys, "weights": self.weights, "limits": limits}

    def margins(self, terms: Terms) -> Float64s:
        """Sum value * weight over each host's terms. An unknown term weighs nothing."""
        parts = [_sum_weights(text, ends, self._table) for text, ends in _joined(terms)]
        return np.concatenate([np.empty(0), *parts])

    def known_shares(self, terms: Terms) -> Float64s:
        """Measure the share of each host's terms that have a weight, or NaN if it has none."""
        parts = [_known_shares(text, ends, self._table) for text, ends in _joined(terms)]
        return np.concatenate([np.empty(0), *parts])

    def are_unfamiliar(self, terms: Terms) -> Bools:
        """Tell which hosts must not be blocked, as their language or templates are new.

        Such a host lacks the terms that speak for normal hosts, so its score is too high.
        """
        return self.known_shares(terms) < self.least_known_share

    def warm(self) -> None:
        """Build the table, and compile or load the kernels, so that no batch waits for that."""
        self.margins([b""])
        self.known_shares([b""])

    def weights_of(self, keys: Keys) -> Float32s:
        """Look up the weight of each key, which is 0 if it is unknown."""
        return _look_up(keys, self._table)

    @cached_property
    def _table(self) -> NDArray[np.void]:
        """A hash table with linear probing, at most a quarter full to keep the probes short."""
        table = np.zeros(2 << (2 * len(self.keys)).bit_length(), _SLOT)
        # To numba, a loaded model's read-only arrays would be a second type to compile for.
        _fill(table, self.keys.copy(), self.weights.copy())
        return table


def hashed(terms: Terms) -> Iterator[HashedTerms]:
    """Hash the terms, a few hundred hosts at a time."""
    for text, ends in _joined(terms):
        yield HashedTerms(*_hash_hosts(text, ends))


def commonest_keys(terms: Terms, fewest: float) -> tuple[Keys, Int64s]:
    """List the keys that occur at least `fewest` times, up to MAX_TERMS, with their counts."""
    every_key = np.concatenate([np.empty(0, np.uint32), *(p.keys.copy() for p in hashed(terms))])
    keys, counts = np.unique(every_key, return_counts=True)
    is_common = (counts >= fewest) & (keys != _EMPTY)
    keys, counts = keys[is_common], counts[is_common]
    chosen = np.sort(np.argsort(-counts, kind="stable")[:MAX_TERMS])
    return keys[chosen], counts[chosen]


def term_at(text: bytes, offset: int) -> str:
    """Spell out the term that starts at an offset that `hashed` gave, such as "text: pills"."""
    token = _TOKEN.match(text, offset)
    field = _LAST_FIELD.match(text, 0, offset)
    parts = [found[1] for found in (field, token) if found]
    return b" ".join(parts).decode(errors="replace")


def _joined(terms: Terms) -> Iterator[tuple[Bytes, Int64s]]:
    """Join a few hosts' terms at a time, so that the copy stays in the processor's cache."""
    for first in range(0, len(terms), _HOSTS_AT_ONCE):
        texts = terms[first : first + _HOSTS_AT_ONCE]
        ends = np.fromiter(accumulate(map(len, texts), initial=0), np.int64, len(texts) + 1)
        yield np.frombuffer(b"".join(texts), np.uint8), ends


@kernel
def _sum_weights(text: Bytes, ends: Int64s, table: NDArray[np.void]) -> Float64s:
    room = np.diff(ends).max() // 2 + 1
    keys, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    offsets = np.empty(room, np.int64)
    margins = np.empty(len(ends) - 1)
    for host in range(len(margins)):
        # Hashing all the terms first lets their lookups wait for memory side by side.
        count = _hash_host(text[ends[host] : ends[host + 1]], keys, values, offsets)
        margin = 0.0
        for term in range(count):
            margin += values[term] * table[_slot_of(keys[term], table)]["weight"]
        margins[host] = margin
    return margins


@kernel
def _known_shares(text: Bytes, ends: Int64s, table: NDArray[np.void]) -> Float64s:
    keys, _, _, starts = _hash_hosts(text, ends)
    shares = np.empty(len(ends) - 1)
    for host in range(len(shares)):
        weights = _look_up(keys[starts[host] : starts[host + 1]], table)
        shares[host] = np.count_nonzero(weights) / len(weights)
    return shares


@kernel
def _hash_hosts(text: Bytes, ends: Int64s) -> tuple[Keys, Float32s, Int64s, Int64s]:
    room = len(text) // 2 + len(ends)
    keys, values = np.empty(room, np.uint32), np.empty(room, np.float32)
    offsets, starts = np.empty(room, np.int64), np.zeros(len(ends), np.int64)
    count = 0
    for host in range(len(ends) - 1):
        own_text = text[ends[host] : ends[host + 1]]
        count += _hash_host(own_text, keys[count:], values[count:], offsets[count:])
        starts[host + 1] = count
    return keys[:count], values[:count], offsets[:count], starts


@step
def _hash_host(text: Bytes, keys: Keys, values: Float32s, offsets: Int64s) -> int:
    """Write each term's key, value and offset, and return the number of terms."""
    at = count = field_start = field_hash = markup_bit = 0
    while at < len(text):
        token_hash, end = _hash_token(text, at)
        if end == at:
            pass  # Two separators in a row.
        elif byte_at(text, end - 1) == _COLON:
            _set_values(values, field_start, count)
            field_start, field_hash = count, _mixed(token_hash)
            name = word_at(text[:end], at)
            markup_bit = MARKUP_BIT if name in _MARKUP_FIELDS else 0
        else:
            key = (token_hash ^ field_hash) * _MULTIPLIER >> 32
            keys[np.uint64(count)], offsets[np.uint64(count)] = key & ~MARKUP_BIT | markup_bit, at
            count += 1
        at = end + 1
    _set_values(values, field_start, count)
    return count


@step
def _hash_token(text: Bytes, at: int) -> tuple[int, int]:
    """Hash the bytes up to the next space or control character, and return where that is."""
    token_hash = 0
    while True:
        word = word_at(text, at)
        # The lowest bit that is set here lies in the first byte below 0x21.
        separators = (word - 0x21 * _EACH_BYTE) & ~word & (_EACH_BYTE << 7)
        if separators:
            length = trailing_zeros(separators) >> 3  # type: ignore[call-arg]
            return _mixed(token_hash ^ word & ((1 << 8 * length) - 1)), at + length
        token_hash = _mixed(token_hash ^ word)
        at += WORD


@step
def _mixed(bits: int) -> int:
    product = bits * _MULTIPLIER
    return product ^ (product >> 32 & 0xFFFFFFFF)


@step
def _set_values(values: Float32s, start: int, end: int) -> None:
    value = 1 / np.sqrt(np.sqrt(end - start + _FIELD_SMOOTHING))
    for term in range(np.uint64(start), np.uint64(end)):
        values[term] = value


@step
def _slot_of(key: np.uint32, table: NDArray[np.void]) -> np.uint64:
    """Find the key's slot, or else the empty one where it would go."""
    mask = np.uint64(len(table) - 1)
    slot = np.uint64(key) >> np.uint64(1) & mask
    # One test covers both outcomes, as a branch on which of them it is would often be missed.
    while min(table[slot]["key"] ^ key, table[slot]["key"]) != _EMPTY:
        slot = slot + np.uint64(1) & mask
    return slot


@kernel
def _fill(table: NDArray[np.void], keys: Keys, weights: Float32s) -> None:
    for term in range(len(keys)):
        slot = table[_slot_of(keys[term], table)]
        slot["key"], slot["weight"] = keys[term], weights[term]


@kernel
def _look_up(keys: Keys, table: NDArray[np.void]) -> Float32s:
    weights = np.empty(len(keys), np.float32)
    for term in range(len(keys)):
        weights[term] = table[_slot_of(keys[term], table)]["weight"]
    return weights
