"""Packed records: the host as key, little-endian float32s as value, the layout in a header.

If the layout names text fields, they follow the floats in UTF-8, with a NUL between each two.
"""

import hashlib
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from spamicity.columns import name_key, select
from spamicity.errors import SpamicityError, counted, listed
from spamicity.hosts import BadHost, canonical_host
from spamicity.limits import MAX_FEATURES, MAX_ID_CHARACTERS
from spamicity.records.batches import Batch, Unscored, each
from spamicity.records.envelopes import unwrap_key
from spamicity.records.json_record import checked_id, field_named
from spamicity.records.messages import Messages
from spamicity.records.texts import TERMS, TEXT_FIELDS
from spamicity.verdicts import RecordId, Reject, Unscorable

LAYOUT_HEADER = "layout"
ID_HEADER = "id"

_FLOAT = np.dtype("<f4")


class Layout(msgspec.Struct, frozen=True):
    """The ordered column names of packed records."""

    names: tuple[str, ...]
    feature_set: str | None = None
    texts: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        content = msgspec.json.encode([self.names, self.feature_set, *self.texts])
        return hashlib.sha256(content).hexdigest()[:16]


class PackedEncoder:
    """Writes packed records. Store `layout` in the registry before sending any."""

    def __init__(
        self, names: Iterable[str], feature_set: str | None = None, texts: Iterable[str] = ()
    ) -> None:
        self.layout = Layout(tuple(names), feature_set, tuple(texts))
        if not set(self.layout.texts) <= set(TEXT_FIELDS):
            raise SpamicityError(f"a layout's texts must be among {listed(TEXT_FIELDS)}")
        if not 0 < len(self.layout.names) <= MAX_FEATURES:
            raise SpamicityError(f"a layout needs from 1 to {MAX_FEATURES:,} columns")
        if len(set(map(name_key, self.layout.names))) < len(self.layout.names):
            raise SpamicityError("a layout names a column twice; give each its own name")
        self._layout_header = (LAYOUT_HEADER, self.layout.id.encode())

    def encode(
        self, host: str, row: ArrayLike, id: RecordId = None, texts: Mapping[str, str] | None = None
    ) -> tuple[bytes, bytes, list[tuple[str, bytes]]]:
        """Give a Kafka record's key, value and headers. NaN or None is a missing value."""
        texts = texts or {}
        if not texts.keys() <= set(self.layout.texts):
            raise SpamicityError(f"name the texts {listed(list(texts))} when you make the encoder")
        tail = "\0".join([texts.get(name, "").replace("\0", " ") for name in self.layout.texts])
        values = np.asarray(row, _FLOAT)
        if values.shape != (len(self.layout.names),):
            raise SpamicityError(f"{values.size} values for {len(self.layout.names)} columns")
        headers = [self._layout_header]
        if id is not None:
            headers.append((ID_HEADER, str(id).encode()))
        return canonical_host(host).encode(), values.tobytes() + tail.encode(), headers


def decode_packed(messages: Messages, layout: Layout, wanted: Sequence[str]) -> Batch:
    """Decode records of one layout into the wanted columns."""
    size = len(layout.names) * _FLOAT.itemsize
    sizes = messages.values[:, 1] - messages.values[:, 0]
    unscored: Unscored = {
        row: Reject("bad_packing", f"{sizes[row]} bytes, but the layout has {size}")
        for row in np.flatnonzero(sizes < size if layout.texts else sizes != size).tolist()
    }
    terms = None
    if TERMS in layout.texts:
        values = [messages.data[start:end] for start, end in messages.values.tolist()]
        texts = each(partial(packed_texts, layout), values, unscored, {TERMS: b""})
        terms = [fields[TERMS] for fields in texts]
    return Batch(
        hosts=hosts_in_keys(messages, unscored),
        ids=_ids(messages, unscored),
        values=select(messages.rows(size).view(_FLOAT), layout.names, wanted),
        unscored=unscored,
        terms=terms,
    )


def packed_texts(layout: Layout, value: bytes) -> dict[str, bytes]:
    """Give the text fields of one packed record, in UTF-8. Raises Unscorable."""
    texts = value[len(layout.names) * _FLOAT.itemsize :].split(b"\0") if layout.texts else []
    if len(texts) != len(layout.texts):
        detail = f"{counted(len(texts), 'text')}, but the layout has {len(layout.texts)}"
        raise Unscorable("bad_packing", detail)
    return dict(zip(layout.texts, texts, strict=True))


def hosts_in_keys(messages: Messages, unscored: Unscored) -> list[str]:
    """Give the canonical host in each key. A key that names none is noted in `unscored`."""
    return each(_host_in_key, messages.texts(messages.keys), unscored, "")


def _host_in_key(key: str | None) -> str:
    try:
        return canonical_host(key or "")
    except BadHost:
        value = unwrap_key((key or "").encode(errors="surrogateescape"))
    if isinstance(value, dict):
        value = next((value[name] for name in value if field_named(name) == "host"), None)
    try:
        return canonical_host(value if isinstance(value, str) else "")
    except BadHost:
        raise Unscorable("bad_host", f"the key {reprlib.repr(key)} names no host") from None


def _ids(messages: Messages, unscored: Unscored) -> Sequence[RecordId]:
    spans = messages.header(ID_HEADER)
    ids = messages.texts(spans)
    are_short = (spans[:, 1] - spans[:, 0] <= MAX_ID_CHARACTERS).all()
    are_plain = are_short and "".join(filter(None, ids)).isascii()
    return ids if are_plain else each(_checked_id, ids, unscored, None)


def _checked_id(id: str | None) -> RecordId:
    try:
        (id or "").encode()
    except UnicodeEncodeError:
        raise Unscorable("bad_id", "the id header is not UTF-8") from None
    return checked_id(id)
