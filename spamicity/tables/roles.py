"""Decide what each column is for, from its name and its first cells."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import isnan

from spamicity.columns import name_key
from spamicity.errors import SpamicityError
from spamicity.kernels import Float32s
from spamicity.limits import MAX_FEATURES
from spamicity.records.json_record import field_named
from spamicity.records.texts import TEXT_FIELDS
from spamicity.tables import spellings

SAMPLE_CELLS = 200

# What a column holds, or where it stands. Each is worded for the notice "left out ...".
NUMBERS = "numbers"
EMPTY = "empty columns"
TEXT = "text columns"
HOSTS = "further columns of hosts"
LABELS = "labels"
ROW_NUMBERS = "row numbers"
UNNAMED = "columns with no name, such as a saved index"
NOT_PLAIN = "columns of lists, structs or bytes"
BESIDE_FEATURES = "fields that stand outside 'features'"
IN_FOLDER_NAMES = "columns that only folder names give"

# Common Crawl's web graph and index write www.example.com as com.example.www.
_REVERSED_HOSTS = {"hostrev", "urlhostnamereversed"}
_ROLES = {
    "hostid": "host_id",
    **dict.fromkeys(["class", "label", "isspam", "spam", "target"], "label"),
}
_OTHER_NAMES_FOR_HOST = {
    *("domain", "domainname", "fqdn", "name", "site", "uri", "url", "urlhostname", "website"),
    *_REVERSED_HOSTS,
}
_SHARES_OF_SPAM_VOTES = {"assessmentscore", "spamicity"}
# These are the names that pandas, R, Polars and Spark give to saved row numbers.
_is_made_up_name = re.compile(r"unnamed: ?\d+(\.\d+)?|__index_level_\d+__|\.\.\.1").fullmatch
_is_index_name = re.compile(r"(?i:|index|level_\d+|row[._]?(names|nr))|X|_c0").fullmatch


@dataclass(frozen=True)
class Request:
    """What a caller wants from a table."""

    features: Sequence[str] | None = None
    """None asks for every column that can be a feature."""
    texts: Sequence[str] = TEXT_FIELDS
    exclude: Sequence[str] = ()
    host_column: str | None = None
    label_column: str | None = None
    needs_label: bool = False
    """Whether a column with a label's name is the label, whatever it holds."""
    is_label_file: bool = False
    """If so, the usual names serve where the file lacks `host_column` or `label_column`."""

    @cached_property
    def wanted(self) -> frozenset[str]:
        return frozenset(map(name_key, self.features or ()))

    def excludes(self, name: str) -> bool:
        return any(name_key(name) == name_key(other) for other in self.exclude)

    def is_label_column(self, name: str) -> bool:
        return _is_named(name, self.label_column)

    def role_of(self, name: str) -> str | None:
        """Give the role that a name suggests, with the columns that the user chose."""
        if _is_named(name, self.host_column):
            return "host"
        if self.is_label_column(name):
            return "label"
        role = role_of(name)
        is_replaced = role == "host" and self.host_column is not None and not self.is_label_file
        return None if is_replaced else role

    def needs(self, name: str) -> bool:
        """Tell whether a column could be of use. A format need not read the others."""
        if self.features is None or name_key(name) in self.wanted or _may_name_hosts(name):
            return not self.excludes(name)
        role = self.role_of(name)
        if role == "label":
            return self.needs_label
        return role is not None and (role in self.texts or role not in TEXT_FIELDS)


@dataclass(frozen=True)
class Columns:
    """The places of a batch's useful columns."""

    features: dict[str, int] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)
    roles: dict[str, list[int]] = field(default_factory=dict)
    """Where several columns have one role, a row's first filled cell counts."""


class ColumnChooser:
    """Judges each column by its first filled cells, and keeps to that in later batches."""

    def __init__(self, request: Request) -> None:
        self.left_out: dict[str, str] = {}
        """Why each column that could have been a feature is none."""
        self._request = request
        self._contents: dict[tuple[str, object], str] = {}

    def choose(
        self, names: Sequence[str], sample: Callable[[int], list[str]], aside: Mapping[int, str]
    ) -> Columns:
        """Place the columns. `sample` gives the first filled cells of the column at a place."""
        request, columns = self._request, Columns()
        has_host = any(request.role_of(name) == "host" and request.needs(name) for name in names)
        if request.host_column is not None and names and not (has_host or request.is_label_file):
            raise SpamicityError(f"no column is named {request.host_column!r}: check --host-column")
        used: Counter[tuple[str, bool]] = Counter()
        # The column named exactly `host` goes before others that name the host.
        for place in sorted(range(len(names)), key=lambda place: names[place] != "host"):
            name = names[place]
            if not request.needs(name):
                continue
            use = self._use_of(names, place, sample, aside.get(place))
            if use == HOSTS and not has_host:
                use, has_host = "host", True
            if use == NUMBERS:
                columns.features[name] = place
            elif use == "label":
                columns.labels[name] = place
            elif use in ("host", "host_id", "id", "feature_set", *TEXT_FIELDS):
                columns.roles.setdefault(use, []).append(place)
            else:
                if use != EMPTY and request.features is None:
                    self.left_out[name or f"column {place + 1}"] = use
                continue
            used[name_key(name), place in aside] += 1
            if used[name_key(name), place in aside] > 1:
                first = next(other for other in names if name_key(other) == name_key(name))
                raise SpamicityError(f"several columns are named {first!r}: rename or drop one")
        check_feature_count(len(columns.features))
        return columns

    def _use_of(
        self,
        names: Sequence[str],
        place: int,
        sample: Callable[[int], list[str]],
        aside: str | None,
    ) -> str:
        """Give the column's role, or NUMBERS for a feature, or the reason to leave it out."""
        request, name = self._request, names[place]
        role = request.role_of(name)
        if name_key(name) in request.wanted and aside != BESIDE_FEATURES:
            return NUMBERS
        if aside == NOT_PLAIN:
            return aside
        if role and role not in ("label", *TEXT_FIELDS):
            return role
        is_asked_for = request.needs_label and request.label_column is None
        if role == "label" and (is_asked_for or request.is_label_column(name)):
            return role
        key = name_key(name), aside if name else place
        if self._contents.get(key, EMPTY) == EMPTY:
            self._contents[key] = _content(names, place, sample(place))
        content = self._contents[key]
        if role == "label" and content != NUMBERS:
            return role
        if role in TEXT_FIELDS and (content != NUMBERS or aside):
            return role
        if content not in (NUMBERS, EMPTY):
            return content
        if aside or not name or request.features is not None:
            return EMPTY if content == EMPTY else aside or UNNAMED
        return NUMBERS


def feature_places(names: Sequence[str], values: Float32s) -> dict[str, int]:
    """Find the features among the columns of a matrix, as if it were read from a file."""

    def sample(place: int) -> list[str]:
        return [str(value) for value in values[:SAMPLE_CELLS, place].tolist() if not isnan(value)]

    return ColumnChooser(Request()).choose(names, sample, {}).features


@lru_cache(maxsize=2 * MAX_FEATURES)
def role_of(name: str) -> str | None:
    """Give the role that a column's name suggests: one of a record's fields, host_id or label."""
    role = field_named(name) or _ROLES.get(_bare(name))
    return None if role == "features" else role


def is_reversed(name: str) -> bool:
    """Tell whether a column's name says that its hosts start with the top-level domain."""
    return _bare(name) in _REVERSED_HOSTS


def unreversed(name: str, cells: list[str]) -> list[str]:
    """Give a column's hosts with their parts in the usual order."""
    return [".".join(reversed(cell.split("."))) for cell in cells] if is_reversed(name) else cells


def check_feature_count(count: int) -> None:
    if count > MAX_FEATURES:
        raise SpamicityError(f"{count:,} features are over the limit of {MAX_FEATURES:,}")


def _content(names: Sequence[str], place: int, cells: list[str]) -> str:
    """Tell what a column holds. Its name is never enough to leave it out."""
    name = names[place]
    if not cells:
        return EMPTY
    if _may_name_hosts(name) and _are_most(spellings.looks_like_a_host, unreversed(name, cells)):
        return HOSTS
    if role_of(name) in TEXT_FIELDS:
        return NUMBERS if _are_most(spellings.is_number, cells) else TEXT
    if _are_most(lambda cell: not spellings.is_meant_as_number(cell), cells):
        return TEXT
    if role_of(name) == "label":
        words = set(map(spellings.plain_integer, cells))
        are_two_codes = len(words) <= 2 < len(cells) and all(map(str.isdecimal, words))
        return LABELS if are_two_codes or all(map(spellings.is_label_word, words)) else NUMBERS
    # WEBSPAM's tables give the share of judges who said spam. Its Matlab files call that `score`.
    is_score = [name_key(other) for other in names[place - 1 : place + 1]] == ["class", "score"]
    if is_score or _bare(name) in _SHARES_OF_SPAM_VOTES:
        numbers = [float(cell.replace(",", ".")) for cell in cells if spellings.is_number(cell)]
        return LABELS if all(0 <= number <= 1 for number in numbers) else NUMBERS
    return ROW_NUMBERS if _are_row_numbers(names, place, cells) else NUMBERS


def _are_row_numbers(names: Sequence[str], place: int, cells: list[str]) -> bool:
    if not _may_be_index(names[place]):
        return False
    digits = list(map(spellings.plain_integer, cells))
    if not all(map(str.isdecimal, digits)):
        return False
    if _is_made_up_name(name_key(names[place])):
        return True
    # A person might choose one of the other names, so the place and the values must fit too.
    numbers = list(map(float, digits))
    may_be_shuffled = names[place] not in ("X", "_c0")
    are_distinct = (sorted(numbers) if may_be_shuffled else numbers) == sorted(set(numbers))
    return are_distinct and all(map(_may_be_index, names[:place]))


def _are_most(test: Callable[[str], object], cells: list[str]) -> bool:
    return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)


def _may_be_index(name: str) -> bool:
    return bool(_is_index_name(name) or _is_made_up_name(name_key(name)))


def _may_name_hosts(name: str) -> bool:
    return _bare(name) in _OTHER_NAMES_FOR_HOST or _may_be_index(name)


def _is_named(name: str, chosen: str | None) -> bool:
    return chosen is not None and name_key(name).lstrip("#") == name_key(chosen).lstrip("#")


def _bare(name: str) -> str:
    return re.sub(r"[\s_.#-]", "", name.casefold())
