"""Make one table of several: stack those with the same columns, and join the others by host."""

from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spamicity.columns import ABSENT, name_key, positions
from spamicity.errors import SpamicityError, counted, listed
from spamicity.tables.roles import check_feature_count, is_reversed, role_of
from trainer.data.table import Fact, Stack, Table, only_feature_set

# Names first: two collections can give one id to different hosts.
_KEYS: tuple[Fact, ...] = ("host", "host id")


def combined(tables: Sequence[Table], notices: list[str]) -> Table:
    """Stack and join the tables, and count in `notices` what is left out."""
    piles: list[list[Table]] = []
    for table in tables:
        pile = next((pile for pile in piles if _are_alike(pile[0], table)), None)
        if pile:
            pile.append(table)
        else:
            piles.append([table])
    result, *rest = sorted(map(_stack, piles), key=lambda table: not table.names)
    while rest:
        # A table with both names and ids may have to come first, to link the others.
        table = next((table for table in rest if shared_key(result.facts, table.facts)), rest[0])
        rest.remove(table)
        result = _joined(result, table, notices)
    return result


def shared_key(ours: Container[Fact], theirs: Container[Fact]) -> Fact | None:
    """Choose the fact by which to match the rows of two tables."""
    return next((key for key in _KEYS if key in ours and key in theirs), None)


def _joined(left: Table, right: Table, notices: list[str]) -> Table:
    """Keep the hosts that both tables have, in the order of `left`."""
    key = shared_key(left.facts, right.facts)
    if key is None:
        raise SpamicityError(
            f"{left.source} and {right.source} cannot be joined: give both a host column or both "
            "a hostid column, or add a table that has the two"
        )
    if key == "host":
        left, right = _with_www(left, right), _with_www(right, left)
    if right.names:  # With labels alone there is no doubt which rows belong together.
        left = left.take(list(_row_of_key(left, key, notices).values()))
    row_of = _row_of_key(right, key, notices)
    matched = [row for row, host in enumerate(left.facts[key]) if host in row_of]
    partners = [row_of[left.facts[key][row]] for row in matched]
    if not matched:
        raise SpamicityError(
            f"{left.source} and {right.source} have no {key} in common: "
            "check that they describe the same collection, or to stack them, that they have the "
            "same columns"
        )
    if key == "host id" and any("host_id" not in map(role_of, t.header) for t in (left, right)):
        notices.append(
            f"joined {left.source} and {right.source} by id: "
            "check that an id is the same host in both"
        )
    for table, other, count in (
        (left, right, len(left) - len(matched)),
        (right, left, len(row_of) - len(set(partners))),
    ):
        if count:
            notices.append(
                f"{table.source}: left out {counted(count, 'host')} not in {other.source}"
            )
    return _side_by_side(left.take(matched), right.take(partners), key)


def _with_www(table: Table, other: Table) -> Table:
    """Put back the `www.` that Common Crawl's graphs of reversed names have dropped."""
    if not any(map(is_reversed, table.header)):
        return table
    known = set(other.facts["host"])
    lacking = known - set(table.facts["host"])
    hosts = [
        f"www.{host}" if host not in known and f"www.{host}" in lacking else host
        for host in table.facts["host"]
    ]
    return replace(table, facts=table.facts | {"host": hosts})


def _are_alike(one: Table, other: Table) -> bool:
    def same(ours: Sequence[str], theirs: Sequence[str]) -> bool:
        return set(map(name_key, ours)) == set(map(name_key, theirs))

    # Headers count too, as a column that is empty in one file is not among its features.
    has_same_columns = same(one.names, other.names) or same(one.header, other.header)
    return has_same_columns and one.facts.keys() ^ other.facts.keys() <= {"terms"}


def _stack(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    facts = {
        fact: [value for table in tables for value in table.facts.get(fact, [None] * len(table))]
        for fact in {fact for table in tables for fact in table.facts}
    }
    stack = Stack()
    for table in tables:
        stack.add_columns(table.names)
        stack.add_rows(table.names, table.features)
    source = " + ".join(table.source for table in tables)
    feature_set = only_feature_set([table.feature_set for table in tables])
    return Table(source, tables[0].header, stack.names, stack.features, facts, feature_set)


def _row_of_key(table: Table, key: Fact, notices: list[str]) -> dict[str, int]:
    """Find each host's row. A repeated row counts once, and a host whose rows differ has none."""
    labels = table.facts.get("label")
    row_of: dict[str, int] = {}
    in_conflict: dict[str, None] = {}
    for row, host in enumerate(table.facts[key]):
        first = row_of.setdefault(host, row) if host is not None else row
        if first != row and not (
            np.array_equal(table.features[first], table.features[row], equal_nan=True)
            and (labels is None or labels[first] == labels[row])
        ):
            in_conflict[host] = None
    if in_conflict:
        notices.append(
            f"{table.source}: left out {counted(len(in_conflict), 'host')} "
            f"with rows that disagree: {listed(list(in_conflict), most=3)}"
        )
    unnamed = table.facts[key].count(None)
    if unnamed:
        notices.append(f"{table.source}: left out {counted(unnamed, 'row')} with no {key}")
    return {host: row for host, row in row_of.items() if host not in in_conflict}


def _side_by_side(left: Table, right: Table, key: Fact) -> Table:
    """Merge two tables of the same hosts in the same order. What they both say must agree."""

    def check(what: str, differs: Any) -> None:
        if np.any(differs):
            raise SpamicityError(
                f"{left.source} and {right.source} disagree on {what} of {key} "
                f"{left.facts[key][np.argmax(differs)]!r}: correct or --exclude it"
            )

    places = positions(right.names, left.names)
    for column in np.flatnonzero(places != ABSENT):
        ours, theirs = left.features[:, places[column]], right.features[:, column]
        check(repr(right.names[column]), ~np.isclose(ours, theirs, 0, 0, equal_nan=True))
    facts = right.facts | left.facts
    if "label" in left.facts and "label" in right.facts:
        pairs = list(zip(left.facts["label"], right.facts["label"], strict=True))
        check("the label", [None not in pair and pair[0] != pair[1] for pair in pairs])
        facts["label"] = [theirs if ours is None else ours for ours, theirs in pairs]

    new = np.flatnonzero(places == ABSENT)
    names = left.names + tuple(right.names[column] for column in new)
    check_feature_count(len(names))
    features = np.hstack([left.features, right.features[:, new]]) if len(new) else left.features
    feature_set = only_feature_set([t.feature_set for t in (left, right) if t.feature_set])
    source = f"{left.source} + {right.source}"
    return Table(source, left.header + right.header, names, features, facts, feature_set)
