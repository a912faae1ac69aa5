"""What each column is for, going mostly by its name."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from spamicity.columns import name_key
from spamicity.errors import SpamicityError
from spamicity.limits import MAX_FEATURES

Role = Literal["host", "host_id", "id", "feature_set", "label", "terms"]

_ROLES: dict[str, Role] = {
    "host": "host",
    "hostname": "host",
    "hostid": "host_id",
    "id": "id",
    "terms": "terms",
    "featureset": "feature_set",
    **dict.fromkeys(["class", "label", "isspam", "spam", "target"], "label"),
}
_LABEL_IN_ANOTHER_FORM = {"assessmentscore", "assessments", "spamicity"}
# What pandas, R, readr and Polars call the row numbers that they save.
_is_saved_index = re.compile(
    r"|unnamed: ?\d+(\.\d+)?|index|level_\d+|__index_level_\d+__|row[._]?(names|nr)|\.\.\.1"
).fullmatch
_OTHER_NAMES_FOR_HOST = {"domain", "domainname", "fqdn", "name", "site", "uri", "url", "website"}
_looks_like_a_host = re.compile(r"(?:\w+://)?(?:[\w-]+\.)+[^\W\d][\w-]+\.?(?:[:/].*)?").fullmatch


@dataclass(frozen=True)
class Request:
    """What a caller wants from a file."""

    features: Sequence[str] | None = None
    """None asks for every column that can be a feature."""
    exclude: Sequence[str] = ()
    with_label: bool = False
    label_column: str | None = None


@dataclass(frozen=True)
class Columns:
    """Where the requested columns stand among a file's names."""

    names: tuple[str, ...]
    features: dict[str, int]
    roles: dict[Role, int]


def role_of(name: str) -> Role | None:
    return _ROLES.get(_bare(name))


def choose_columns(
    header: Sequence[str], request: Request, sample: Callable[[int], Sequence[str]] = lambda _: ()
) -> Columns:
    """`sample` gives the first cells of the column at a place."""
    names = tuple(name.strip() for name in header)
    features = _feature_places(names, request)
    roles = _role_places(names, request)
    counts = Counter(map(name_key, names))
    if "host" not in roles and (host := _unnamed_host_place(names, request, sample)) is not None:
        roles["host"], features = host, [place for place in features if place != host]
        counts[name_key(names[host])] = 1  # Several may have no name.
    for place in [*features, *roles.values()]:
        if counts[name_key(names[place])] > 1:
            raise SpamicityError(f"several columns are named {names[place]!r}: rename or drop one")
    return Columns(names, {names[place]: place for place in features}, roles)


def check_feature_count(count: int) -> None:
    if count > MAX_FEATURES:
        raise SpamicityError(f"{count:,} features are over the limit of {MAX_FEATURES:,}")


def _feature_places(names: Sequence[str], request: Request) -> list[int]:
    unwanted = {name_key(name) for name in [*request.exclude, request.label_column or ""]}
    places = [
        place
        for place, name in enumerate(names)
        if name_key(name) not in unwanted and _can_be_feature(name, names[max(place - 1, 0)])
    ]
    check_feature_count(len(places))
    if request.features is None:
        return places
    wanted = set(map(name_key, request.features))
    return [place for place, name in enumerate(names) if name_key(name) in wanted]


def _can_be_feature(name: str, name_before: str) -> bool:
    is_matlab_assessment = (name_key(name_before), name_key(name)) == ("class", "score")
    return not (
        role_of(name)
        or _is_saved_index(name_key(name))
        or _bare(name) in _LABEL_IN_ANOTHER_FORM
        or is_matlab_assessment
    )


def _role_places(names: Sequence[str], request: Request) -> dict[Role, int]:
    excluded = set(map(name_key, request.exclude))
    places: dict[Role, int] = {}
    labels = {}
    for place, name in enumerate(names):
        role = None if name_key(name) in excluded else role_of(name)
        if request.label_column is None:
            is_label = role == "label"
        else:
            is_label = name_key(name) == name_key(request.label_column)
        if is_label and request.with_label:
            labels[name_key(name)] = places["label"] = place
        elif role and role != "label":
            places.setdefault(role, place)
    if len(labels) > 1:
        choices = " and ".join(repr(names[place]) for place in labels.values())
        raise SpamicityError(f"{choices} could each be the label: choose with --label-column")
    return places


def _unnamed_host_place(
    names: Sequence[str], request: Request, sample: Callable[[int], Sequence[str]]
) -> int | None:
    """Without their names, one domain's hosts would be both trained and measured on."""
    excluded = set(map(name_key, request.exclude))
    for place, name in enumerate(names):
        may_be = _bare(name) in _OTHER_NAMES_FOR_HOST or _is_saved_index(name_key(name))
        if may_be and name_key(name) not in excluded:
            cells = sample(place)
            if 2 * sum(bool(_looks_like_a_host(cell)) for cell in cells) > len(cells):
                return place
    return None


def _bare(name: str) -> str:
    return re.sub(r"[\s_.#-]", "", name.casefold())
