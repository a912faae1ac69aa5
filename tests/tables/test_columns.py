"""A column means the same in every format, and none is left out in silence."""

import pandas as pd
import pytest

from spamicity.errors import SpamicityError
from spamicity.tables import Request, read_rows
from tests.tables.files import WRITERS
from trainer.data.reading import read_labelled

BASE = {"host": ["a.example", "b.example", "c.example"], "class": ["spam", "ham", None]}


@pytest.fixture(params=WRITERS)
def saved(request, file):
    """Save columns in each format in turn."""
    return lambda columns: file(WRITERS[request.param](pd.DataFrame(columns)), "table")


def test_text_fields_come_through_as_they_were_written(saved):
    texts = {
        "terms": ["head: é text: a b", "text: NA", None],
        "title": ['A "b", c', "NULL", "404"],
        "snippet": ["two\nlines", None, "2020-01-01"],
        "addresses": ["http://a.example/ http://a.example/b", "", "x"],
    }
    path = saved(BASE | {"n": [1, 2, 3]} | texts)

    [rows] = read_rows(path)
    assert rows.names == ("n",)
    assert rows.texts == {
        name: [(text or "").encode() for text in cells] for name, cells in texts.items()
    }
    table = read_labelled([path])
    assert table.terms == ("head: é text: a b".encode(), b"text: NA")
    assert (table.unlabelled.terms, table.notices) == ((b"",), ())


@pytest.mark.parametrize(
    "name", ["terms", "title", "level_1", "index", "Unnamed: 3", "spamicity", "X"]
)
def test_a_numeric_column_is_a_feature_whatever_its_name(saved, name):
    table = read_labelled([saved(BASE | {name: [1.5, 7, 3]})])

    assert (table.names, table.terms, table.notices) == ((name,), None, ())


def test_counts_named_like_an_index_are_features_unless_they_come_first_and_differ(saved):
    path = saved({"index": [9, 4, 5], "level_0": [2, 2, 1]} | BASE | {"level_1": [1, 2, 3]})
    table = read_labelled([path])

    assert table.names == ("level_0", "level_1")
    assert table.notices == (f"{path}: left out row numbers: 'index'",)


def test_only_a_label_like_column_is_left_out_beside_the_chosen_label(saved):
    path = saved(BASE | {"target": [0.5, 12, 3], "y": [0, 1, 1], "spamicity": [1, 0.5, 0]})
    table = read_labelled([path], label_column="y")

    assert table.names == ("target",)
    assert table.notices == (f"{path}: left out labels: 'spamicity', 'class'",)


def test_true_and_false_are_one_and_zero(saved):
    table = read_labelled([saved(BASE | {"https": [True, False, True]})])

    assert table.features.tolist() == [[1], [0]]


def test_a_row_of_totals_is_refused(saved):
    path = saved(BASE | {"host": ["a.example", "b.example", "Total"], "n": [1, 2, 3]})

    with pytest.raises(SpamicityError, match="'Total' names a summary"):
        read_labelled([path])


def test_the_host_column_can_be_named(saved):
    path = saved(BASE | {"origin": ["x.example", "y.example", "z.example"], "n": [1, 2, 3]})
    table = read_labelled([path], host_column="Origin")

    assert table.hosts == ("x.example", "y.example")
    assert table.notices == (f"{path}: left out text columns: 'host'",)
    with pytest.raises(SpamicityError, match="no column is named 'orign'"):
        read_labelled([path], host_column="orign")


def test_a_title_beside_the_features_and_a_count_among_them_are_both_kept(file):
    path = file('{"host": "a.example", "title": "Hi", "at": 5, "features": {"title": 2}}\n')

    [rows] = read_rows(path, Request(), (notices := []).append)

    assert (rows.names, rows.features.tolist()) == (("title",), [[2]])
    assert rows.texts == {"title": [b"Hi"]}
    assert notices == [f"{path}: left out fields that stand outside 'features': 'at'"]


def test_a_quoted_text_may_be_long(file):
    terms = "a, b " * 100_000
    [rows] = read_rows(file(f'host,terms,n\na.example,"{terms}",1\n\n'))

    assert rows.texts["terms"] == [terms.encode()]


def test_ignored_arff_weights_are_pointed_out_once(file):
    header = "@relation r\n@attribute n numeric\n@attribute class {spam,ham}\n@data\n"
    [notice] = read_labelled([file(header + "1,spam,{3}\n2,ham,{2}\n")]).notices

    assert "left out the instance weights" in notice


@pytest.mark.parametrize("form", ["parquet", "jsonl"])
def test_a_list_is_not_taken_for_terms(file, form):
    frame = pd.DataFrame(BASE | {"n": [1, 2, 3], "terms": [["a"], ["b", "c"], []]})

    assert read_labelled([file(WRITERS[form](frame), "table")]).terms is None
