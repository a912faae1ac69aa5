"""Label a table's hosts from label files and from lists of sites.

From weakest to strongest, the sources are: the lists, the table's own column, and the label files
in the order given. Within a label file, a later row wins.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

from spamicity.errors import SpamicityError, counted, listed
from spamicity.lists import read_list
from spamicity.tables.batches import EmptyFile
from spamicity.tables.parts import Paths, tables_in
from spamicity.tables.roles import Request, role_of
from trainer.data.joining import shared_key
from trainer.data.label_words import NotALabel
from trainer.data.labelled import LabelSource
from trainer.data.table import Fact, Table, read_table

# A longer label file with no normal host is a list in all but name, not a person's answers.
_MOST_SPAM_ONLY_ANSWERS = 50
_LIST_HINT = "A list of sites goes after --spam-list or --normal-list"


class Label(NamedTuple):
    is_spam: bool
    source: LabelSource
    is_corrected: bool = False
    """Whether it replaced the opposite label."""


@dataclass(frozen=True)
class Labelling:
    """Where the labels come from, and how to read them."""

    label_files: Paths = ()
    spam_lists: Sequence[Path] = ()
    normal_lists: Sequence[Path] = ()
    label_column: str | None = None
    positive: str | None = None
    host_column: str | None = None

    @property
    def has_files(self) -> bool:
        return bool(self.label_files or self.spam_lists or self.normal_lists)

    def labels_of(
        self, facts: Mapping[Fact, Sequence[Any]], notices: list[str]
    ) -> list[Label | None]:
        """Give each row's label, or None. `{"host": canonical_hosts}` is enough for `facts`."""
        labels: list[Label | None] = [None] * max(map(len, facts.values()), default=0)
        if self.spam_lists or self.normal_lists:
            if "host" not in facts:
                raise SpamicityError("lists go by host name: name that column with --host-column")
            labels = self._from_lists(facts["host"], notices)
        for row, is_spam in enumerate(facts.get("label", ())):
            if is_spam is not None:
                labels[row] = Label(is_spam, LabelSource.TABLE)
        tables = self._label_tables(notices)
        if tables and "label" not in facts:
            self._check_label_column(tables)
        for table in tables:
            _apply_answers(table, facts, labels, notices)
        return labels

    def _from_lists(self, hosts: Sequence[str], notices: list[str]) -> list[Label | None]:
        spam = _on_lists(hosts, self.spam_lists, notices, of_good_sites=False)
        normal = _on_lists(hosts, self.normal_lists, notices, of_good_sites=True)
        on_both = spam & normal
        if on_both:
            notices.append(
                f"the lists give no label to {counted(len(on_both), 'host')} that they call both "
                f"spam and normal: {listed(sorted(on_both), most=3)}"
            )
        labels = {host: Label(host in spam, LabelSource.LIST) for host in spam ^ normal}
        return [labels.get(host) for host in hosts]

    def _label_tables(self, notices: list[str]) -> list[Table]:
        tables = []
        given = [self.label_files] if isinstance(self.label_files, str | Path) else self.label_files
        for source, files in (item for path in given for item in tables_in(path).items()):
            try:
                tables.append(self._label_table(source, files, notices))
            except EmptyFile:
                notices.append(f"{source} holds no labels yet")
            except NotALabel as error:
                hint = f". {_LIST_HINT}" if "." in error.cell else ""
                raise SpamicityError(f"{error}{hint}") from None
        return tables

    def _check_label_column(self, tables: list[Table]) -> None:
        """Refuse a misspelt name, since another column would be read in its place."""
        is_named = Request(label_column=self.label_column).is_label_column
        if self.label_column and not any(is_named(name) for t in tables for name in t.header):
            raise SpamicityError(f"no file has the --label-column {self.label_column!r}")

    def _label_table(self, source: str, files: list[Path], notices: list[str]) -> Table:
        request = Request(
            features=(),
            texts=(),
            host_column=self.host_column,
            label_column=self.label_column,
            needs_label=True,
            is_label_file=True,
        )
        table = read_table(source, files, request, self.positive, notices)
        if "label" not in table.facts:
            raise SpamicityError(
                f"{source} has no column named class or label: "
                f"name the label's column with --label-column. {_LIST_HINT}"
            )
        return table


def _on_lists(
    hosts: Sequence[str], paths: Sequence[Path], notices: list[str], of_good_sites: bool
) -> set[str]:
    found: set[str] = set()
    for path in paths:
        sites = read_list(path, of_good_sites=of_good_sites)
        covered = set(filter(sites.covers, hosts))
        notices += [*sites.notices, f"{path} covers {counted(len(covered), 'host')} of the table"]
        found |= covered
    return found


def _apply_answers(
    table: Table,
    facts: Mapping[Fact, Sequence[Any]],
    labels: list[Label | None],
    notices: list[str],
) -> None:
    """Overwrite labels with a label file's. `undecided` removes one, and an empty cell does not."""
    key = shared_key(facts, table.facts)
    if key is None:
        raise SpamicityError(
            f"{table.source} cannot be joined to the table: give both a host column or both "
            "a hostid column, or add a table that has the two"
        )
    if key == "host id" and "host_id" not in map(role_of, table.header):
        notices.append(f"matched {table.source} by id: check that an id is the table's host")
    rows = zip(table.facts[key], table.facts["label"], strict=True)
    given = list(compress(rows, table.facts["has label"]))
    answers, ever_said = dict(given), set(given)
    flags = [flag for flag in answers.values() if flag is not None]
    is_a_list = all(flags) and len(flags) > _MOST_SPAM_ONLY_ANSWERS
    source = LabelSource.LIST if is_a_list else LabelSource.FILE
    for row, host in enumerate(facts[key]):
        if host is not None and host in answers:
            is_spam, earlier = answers[host], labels[row]
            overrules = earlier is not None and (earlier.is_spam != is_spam or earlier.is_corrected)
            is_corrected = overrules or (host, not is_spam) in ever_said
            labels[row] = None if is_spam is None else Label(is_spam, source, is_corrected)
    unknown = answers.keys() - (set(facts[key]) - {None})
    if unknown:
        notices.append(f"{table.source}: left out {counted(len(unknown), 'host')} not in the table")
