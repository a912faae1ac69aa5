"""Rows keep their order and their true lines, wherever the file is cut into blocks."""

import csv
import io
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.errors import SpamicityError
from spamicity.tables import read_rows, text
from tests.tables.files import CLEAN, rows_of, write
from trainer.data.reading import read_labelled

notes = st.text('ab ,;"\n', max_size=8)
rows = st.lists(st.tuples(st.sampled_from(["good", "word", "ragged", "blank"]), notes), max_size=30)


@given(rows, st.sampled_from(["\n", "\r\n", "\r"]), st.integers(40, 200))
def test_streaming_accounts_for_each_row_at_its_line(tmp_path_factory, rows, line_end, size):
    content = io.StringIO()
    writer = csv.writer(content, lineterminator="\n")
    writer.writerows([["host", "notes", "n"], ["first", "", 0]])
    good, bad = {2: ("first", 0)}, []
    for number, (kind, note) in enumerate(rows):
        line = content.getvalue().count("\n") + 1
        last = {"good": [number], "word": ["x"], "ragged": [1, 2]}.get(kind)
        writer.writerow([f"h{number}", note, *last] if last else [])
        if kind == "good":
            good[line] = (f"h{number}", number)
        elif last:
            bad.append(line)
    path = write(tmp_path_factory.mktemp("rows"), content.getvalue().replace("\n", line_end))

    with mock.patch.object(text, "BATCH_BYTES", size):
        found, causes = rows_of(path, ["n"])

    assert list(found.items()) == list(good.items())
    assert list(causes) == bad


@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.sampled_from(list("\"',;\t \n\0{}%#@é")))))
def test_reading_a_mangled_file_gives_a_table_or_a_one_line_error(tmp_path_factory, insertions):
    content = CLEAN
    for at, character in insertions:
        content = content[:at] + character + content[at:]
    try:
        outcome = str(read_labelled([write(tmp_path_factory.mktemp("mangled"), content)]).names)
    except SpamicityError as error:
        outcome = str(error)

    assert len(outcome.splitlines()) == 1


def test_streaming_past_open_quotes_loses_no_other_row(file):
    good, bad = rows_of(file('host,n\na,1\n"b,2\nc,3\n"d,4\ne,5\n'))

    assert good == {2: ("a", 1), 4: ("c", 3), 6: ("e", 5)}
    assert list(bad) == [3, 5]
    assert "a quote is left open" in bad[3]


@pytest.mark.parametrize(("breaks", "hosts"), [(999, ["a", "b"]), (1000, ["b"])])
def test_streaming_gives_up_on_a_quote_after_a_thousand_lines(file, breaks, hosts):
    good, _ = rows_of(file('host,notes,n\na,"' + "\n" * breaks + '",1\nb,,2\n'), ["n"])

    assert [host for host, _ in good.values()] == hosts


def test_streaming_many_odd_rows_puts_each_fault_on_its_line(file):
    good, bad = rows_of(file("m,n\n" + "NA,1\n" * 600 + "2,x\ny,3\n"), ["m", "n"])

    assert [row[1:] for row in good.values()] == [(None, 1)] * 600
    assert bad == {602: "column 'n': 'x' is not a number", 603: "column 'm': 'y' is not a number"}


def test_streaming_without_names_uses_host_ids_else_row_numbers(file):
    assert rows_of(file("hostid,n\n70.0,1\n")) == ({2: ("70", 1)}, {})
    assert rows_of(file("m,n\n1,1\n\n2\n3,3\n4,4\n"))[0] == {
        2: ("1", 1, 1),
        5: ("3", 3, 3),
        6: ("4", 4, 4),
    }


def test_streaming_wanted_columns_ignores_junk_and_duplicates_in_others(file):
    path = file("host,x,x,N\na,1,2,3\nb,oops,1e999,4\n")

    assert rows_of(path, ["n", "absent"]) == ({2: ("a", 3), 3: ("b", 4)}, {})


def test_streaming_finds_a_text_column_that_starts_empty(file):
    path = file("n,notes\n" + "1,\n" * 50 + "2,checked\n")

    with mock.patch.object(text, "BATCH_BYTES", 64):
        chunks = list(read_rows(path, notice=(notices := []).append))

    assert sum(len(rows.lines) for rows in chunks) == 51
    assert chunks[-1].names == ("n",)
    assert notices == [f"{path}: left out text columns: 'notes'"]


def test_streaming_reads_only_a_little_ahead(file):
    path = file("m,n\n" + "1,2\n" * 1000)

    with (
        mock.patch.object(text, "BATCH_BYTES", 64),
        mock.patch.object(text, "Block", wraps=text.Block) as made,
    ):
        next(read_rows(path))

    assert made.call_count < 10
