"""Labels, label files and several tables."""

import io
from unittest import mock

import numpy as np
import pandas as pd
import pytest

from spamicity.errors import SpamicityError
from spamicity.tables import text
from tests.tables.files import CLEAN, FEATURES, HOSTS, IS_SPAM
from trainer.data.reading import read_labelled

UNLABELLED = "hostid,host,words\n4,a.example,62\n5,b.example,1339\n8,c.example,7\n"


def labelled(*words):
    return "n,class\n" + "".join(f"{row},{word}\n" for row, word in enumerate(words))


@pytest.mark.parametrize(
    ("spam", "normal"),
    [("SPAM", "NonSpam"), ("spam", "Normal"), ("1", "ham"), ("1.0", "0.0"), ("+1", "-1")],
)
def test_reading_label_words_sets_the_undecided_apart(file, spam, normal):
    table = read_labelled([file(labelled(spam, "Undecided", normal, "", "TRUE", "false"))])

    assert table.is_spam.tolist() == [True, False, True, False]
    assert table.features.ravel().tolist() == [0, 2, 4, 5]
    assert table.unlabelled.features.ravel().tolist() == [1, 3]


def test_reading_other_label_words_needs_positive(file):
    path = file(labelled("ok", "Junk", "undecided", "adult"))

    with pytest.raises(SpamicityError, match=r"line 2: 'ok' is not a label.*--positive"):
        read_labelled([path])
    table = read_labelled([path], positive="junk")
    assert table.is_spam.tolist() == [False, True, False]
    assert "count as normal: ['ok', 'adult']" in table.notices[0]


def test_reading_both_zero_and_minus_one_is_not_guessed(file):
    path = file(labelled("1", "0", "-1"))

    with pytest.raises(SpamicityError, match="both 0 and -1"):
        read_labelled([path])
    assert read_labelled([path], positive="-1").is_spam.tolist() == [False, False, True]


def test_choosing_a_label_column_keeps_every_label_out_of_the_features(file):
    table = read_labelled([file("n,class,y\n1,1,0\n2,0,1\n")], label_column="Y")

    assert (table.names, table.is_spam.tolist()) == (("n",), [False, True])


def test_reading_leaves_out_ids_and_the_label_in_other_forms(file):
    header = "id,Host_ID,score,assessmentscore,spamicity,class"
    table = read_labelled([file(f"{header}\n1,1,1,1,1,spam\n2,2,2,0,0,ham\n")])
    matlab = read_labelled([file("#hostid n class score\n1 5 1 1.0\n2 6 -1 0.0\n")])

    assert (table.names, matlab.names) == (("score",), ("n",))


def test_reading_text_and_empty_columns_leaves_them_out_with_a_notice(file):
    path = file("n,ip,gap,class\n1,10.200.100.100,,spam\n2,10.0.0.1,,ham\n")
    table = read_labelled([path])

    assert table.names == ("n",)
    assert table.notices == (
        f"{path}: left out text columns: 'ip'",
        f"{path}: left out empty columns: 'gap'",
    )


def test_excluding_a_column_skips_its_junk_and_a_misspelling_is_refused(file):
    path = file(CLEAN.replace("1339", "many"))

    assert read_labelled([path], exclude=["WORDS"]).names == ("pagerank",)
    with pytest.raises(SpamicityError, match="no column 'word' to --exclude"):
        read_labelled([file(CLEAN)], exclude=["word"])


LABEL_FILES = {
    "uk2007": "8 nonspam 0.0 j1:N\n5 spam 1.0 j2:S,j3:S\n4 nonspam 0.0 j1:N\n9 undecided - j1:U\n",
    "uk2006": "a.example j1:N,odp:N 0.0 normal\nb.example j1:S 1.0 spam\nc.example j1:N 0 normal\n",
    "urls": "http://A.example normal\nhttp://b.example/ spam\nhttp://c.example normal\n",
    "below a comment": "# Checked in May\na.example\t0\nb.example\t1\nc.example\t0\n",
    "ids and numbers": "4,0,\n5,1,\n8,0,\n",
    "with a header": "Label;Host;votes\nham;a.example;0\nspam;b.example;3\nham;c.example;0\n",
    "with a repeat": "a.example ham\nb.example spam\nc.example ham\nB.example spam\n",
}


@pytest.mark.parametrize("content", LABEL_FILES.values(), ids=LABEL_FILES)
def test_reading_a_label_file_matches_hosts_and_adds_no_feature(file, content):
    table = read_labelled([file(UNLABELLED)], labels=file(content, "labels.txt"))

    assert (table.names, table.hosts, table.is_spam.tolist()) == (("words",), HOSTS, IS_SPAM)


def test_joining_links_ids_to_names_through_a_third_table(file):
    paths = [
        file("host,words\nA.example.,62\nb.example,1339\nc.example,7\nd.example,1\n", "content"),
        file("hostid,pagerank,class\n8,-12.25,ham\n4.0,2.1e-9,ham\n5,.5,spam\n", "links"),
        file("4 a.example\n5 b.example\n8 c.example\n", "hostnames"),
    ]
    table = read_labelled(paths)

    assert (table.names, table.hosts) == (("words", "pagerank"), HOSTS)
    np.testing.assert_array_equal(table.features, FEATURES)
    assert table.is_spam.tolist() == IS_SPAM


def test_reading_tables_with_the_same_columns_stacks_them_by_name(file):
    more = file("CLASS,pagerank,Words,host\nspam,3,4,a.example\n", "more.csv")
    table = read_labelled([file(CLEAN), more])

    np.testing.assert_array_equal(table.features, [*FEATURES, [4, 3]])
    assert table.notices == ("kept 1 row whose host an earlier row has too",)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("links,class\n1,spam\n", "cannot be joined"),
        ("host,links\nz.example,1\n", "no host in common"),
        ("host,links,words\nb.example,1,2\n", "disagree on 'words' of host 'b.example'"),
        ("host,links,class\nb.example,1,ham\n", "disagree on the label of host 'b.example'"),
    ],
)
def test_joining_tables_that_do_not_fit_names_the_cause(file, other, message):
    with pytest.raises(SpamicityError, match=message):
        read_labelled([file(CLEAN), file(other, "other.csv")])


def test_reading_records_whose_fields_start_late_fills_in_the_earlier_rows(file):
    first = '{"host": "a", "m": 1}\n' * 3
    later = '{"host": "b", "m": 2, "label": "ham"}\n' * 3 + '{"host": "c", "n": 3, "label": 1}\n'

    with mock.patch.object(text, "BATCH_BYTES", 50):
        table = read_labelled([file(first + later)])

    np.testing.assert_array_equal(table.features, [[2, np.nan]] * 3 + [[np.nan, 3]])
    assert table.hosts == ("b", "b", "b", "c")


def test_taking_rows_keeps_hosts_and_labels_together(file):
    table = read_labelled([file(CLEAN)])

    assert table.take(table.is_spam).hosts == ("b.example",)
    assert table.take(np.array([2, 1])).features.tolist() == FEATURES[[2, 1]].tolist()


@pytest.mark.parametrize(
    ("tables", "labels", "shape", "spam"),
    [
        ("uk2007/content.arff", None, (3849, 96), 208),
        ("uk2007/joined.csv", None, (3713, 139), 208),
        ("uk2007/link.arff uk2007/obvious.arff", None, (3998, 43), 222),
        ("uk2007/link.matlab", "uk2007/WEBSPAM-UK2007-SET1-labels.txt", (3998, 41), 222),
        ("uk2007/link.matlab uk2007/obvious-all-hosts.csv.gz", None, (3998, 43), 222),
        (
            "uk2007/obvious-all-hosts.csv.gz",
            "uk2007/WEBSPAM-UK2007-SET2-labels.txt",
            (2055, 2),
            122,
        ),
        ("uk2006/six-features.csv", "uk2006/set1-labels.txt", (4363, 6), 553),
        ("uk2006/six-features.csv", "uk2006/set2-labels.txt", (1851, 6), 1250),
    ],
)
def test_reading_the_published_files_as_they_are(real_data, tables, labels, shape, spam):
    paths = [real_data / name for name in tables.split()]
    table = read_labelled(paths, labels=labels and real_data / labels)

    assert (table.features.shape, table.is_spam.sum()) == (shape, spam)


def test_reading_the_published_link_features_equals_pythons_own_parsing(real_data):
    path = real_data / "uk2007" / "link.matlab"
    rows = [line.split()[1:-2] for line in path.read_text().splitlines()[1:]]
    expected = np.array([list(map(float, row)) for row in rows], np.float32)

    np.testing.assert_array_equal(read_labelled([path]).features, expected)
    np.testing.assert_array_equal(read_labelled([path.with_suffix(".arff")]).features, expected)


@pytest.mark.parametrize("name", [None, "index", "Domain", "url"])
@pytest.mark.parametrize("form", ["csv", "parquet"])
def test_host_names_are_found_under_another_name_or_in_the_index(tmp_path, name, form):
    frame = pd.read_csv(io.StringIO(CLEAN)).set_index("host").rename_axis(name)
    getattr(frame, f"to_{form}")(path := tmp_path / "table")
    table = read_labelled([path])

    assert (table.hosts, table.names, table.notices) == (HOSTS, ("words", "pagerank"), ())


def test_a_column_that_only_sounds_like_the_host_stays_what_it_is(file):
    table = read_labelled([file("domain,name,class\n1.5,Ann,spam\n2.5,Bob,ham\n")])

    assert (table.hosts, table.names) == (None, ("domain",))


@pytest.mark.parametrize(("cells", "names"), [((1, 2, 4), ("a",)), ((1, 4, 2), ("X", "a"))])
def test_rs_row_numbers_are_no_feature_but_a_feature_may_have_their_name(file, cells, names):
    rows = "".join(f"{cell},0,{cell % 2}\n" for cell in cells)

    assert read_labelled([file("X,a,class\n" + rows)]).names == names


def test_a_join_by_a_bare_id_is_pointed_out(file):
    features, labels = file("id,a\n1,5\n2,6\n"), file("id,class\n1,spam\n2,ham\n", "labels.csv")

    [notice] = read_labelled([features], labels=labels).notices
    assert "by id" in notice


def test_joining_common_crawls_ranks_matches_reversed_names_that_lack_www(file):
    hosts = file("host,n,class\nwww.a.example,1,spam\nb.example,2,ham\n")
    ranks = file("#pr_pos\t#host_rev\n7\texample.b\n9\texample.a\n", "ranks.txt")

    assert read_labelled([hosts, ranks]).features.tolist() == [[1, 9], [2, 7]]
