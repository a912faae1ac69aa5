"""The one form in which every format gives its rows."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self, TypeVar

import pyarrow as pa

from spamicity.errors import SpamicityError
from spamicity.records.json_record import field_named
from spamicity.tables.roles import BESIDE_FEATURES, IN_FOLDER_NAMES, NOT_PLAIN

BATCH_BYTES = 4_000_000
BATCH_ROWS = 16_384

DecimalMark = Literal[".", ","] | None
"""None where a file has not shown which it uses."""
Notice = Callable[[str], None]

_PARSING_THREADS = 2
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class EmptyFile(SpamicityError):
    """A file holds no rows. That is no fault in one part of several."""


class BadRow(NamedTuple):
    line: int
    """The line is counted from 1. In Parquet, which has no lines, it is the row's number."""
    cause: str


@dataclass(frozen=True)
class Batch:
    """Some neighbouring rows of a file, as columns of numbers or of strings."""

    names: Sequence[str]
    arrays: Sequence[pa.Array]
    """A column that nobody asked for may hold only nulls."""
    lines: Sequence[int]
    bad: Sequence[BadRow] = ()
    """The rows that could not be split into cells. They are not among `lines`."""
    decimal_mark: DecimalMark = "."
    aside: Mapping[int, str] = field(default_factory=dict)
    """The places of the columns that cannot be ordinary features, each with the reason."""
    ids: Sequence[object] | None = None
    """The ids as JSON values, which a verdict echoes with their types."""

    @classmethod
    def of(cls, names: Sequence[str], arrays: Sequence[pa.Array], lines: Sequence[int]) -> Self:
        """Make a batch in which the members of a struct or map named `features` are columns."""
        columns = list(zip(names, arrays, strict=True))
        aside = {}
        for place, (name, array) in enumerate(columns):
            members = _members(array) if field_named(name) == "features" else None
            if members is not None:
                del columns[place]
                aside = dict.fromkeys(range(len(columns)), BESIDE_FEATURES)
                columns += members
                break
        plain = []
        for place, (_, array) in enumerate(columns):
            is_numeric = pa.types.is_integer(array.type) or pa.types.is_floating(array.type)
            try:
                plain.append(array if is_numeric else array.cast(pa.string()))
            except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
                plain.append(pa.repeat(str(array.type), len(array)))
                aside[place] = NOT_PLAIN
        return cls([name.strip() for name, _ in columns], plain, lines, aside=aside)

    def with_partition(self, partition: Mapping[str, str]) -> Self:
        """Add the columns that the file's folders name, unless the file has them."""
        new = [name for name in partition if name not in self.names]
        places = range(len(self.names), len(self.names) + len(new))
        return replace(
            self,
            names=[*self.names, *new],
            arrays=[*self.arrays, *(pa.repeat(partition[name], len(self.lines)) for name in new)],
            aside={**self.aside, **dict.fromkeys(places, IN_FOLDER_NAMES)},
        )


def rows_in_a_batch(width: int) -> int:
    """Give the number of rows whose float32 features fill a batch."""
    return min(BATCH_ROWS, BATCH_BYTES // (4 * width + 1) + 1)


def map_ahead(parse: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Parse the next few items on other threads, while the caller works on the present one."""
    with ThreadPoolExecutor(_PARSING_THREADS) as pool:
        ahead: deque[Future[_Result]] = deque()
        for item in items:
            ahead.append(pool.submit(parse, item))
            if len(ahead) > _PARSING_THREADS:
                yield ahead.popleft().result()
        yield from (future.result() for future in ahead)


def _members(array: pa.Array) -> list[tuple[str, pa.Array]] | None:
    if pa.types.is_map(array.type):
        array = pa.array([dict(pairs or ()) for pairs in array.to_pylist()])
    if not pa.types.is_struct(array.type):
        return None
    return list(zip([member.name for member in array.type], array.flatten(), strict=True))
