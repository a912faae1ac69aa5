"""Label files and lists, and which of them wins."""

import pytest

from spamicity.errors import SpamicityError
from trainer.data.labelled import LabelSource
from trainer.data.labels import Label, Labelling
from trainer.data.reading import read_labelled

HOSTS = ["farm.example", "www.farm.example", "shop.example", "ann.github.io", "news.example"]
CRAWL = "host,n\n" + "".join(f"{host},{n}\n" for n, host in enumerate(HOSTS))
LABELLED = "host,n,class\na.example,1,spam\nb.example,2,ham\nc.example,3,ham\nd.example,4,\n"


def labels_in(table):
    return dict(zip(table.hosts, table.is_spam.tolist(), strict=True))


def test_a_spam_list_alone_covers_subdomains_but_no_path_or_tenant(file):
    rules = "||farm.example^\n*://shop.example/pills/*\n0.0.0.0 github.io\n"
    table = read_labelled([file(CRAWL)], spam_lists=[file(rules, "spam.txt")])

    assert labels_in(table) == {"farm.example": True, "www.farm.example": True}
    assert table.labelled_by(LabelSource.LIST).all()
    assert table.unlabelled.hosts == tuple(HOSTS[2:])
    assert table.unlabelled.features.ravel().tolist() == [2, 3, 4]
    left_out, covered = table.notices
    assert "1 rule for one path only, 1 rule for the tenants" in left_out
    assert covered.endswith("covers 2 hosts of the table")


def test_a_host_on_both_kinds_of_list_gets_no_label(file):
    spam = [file("farm.example\n", "one.txt"), file("shop.example\n", "two.txt")]
    normal = [file("1,shop.example\n2,news.example\n", "ranks.csv")]
    table = read_labelled([file(CRAWL)], spam_lists=spam, normal_lists=normal)

    assert labels_in(table) == {HOSTS[0]: True, HOSTS[1]: True, "news.example": False}
    assert "1 host that they call both spam and normal: 'shop.example'" in table.notices[-1]


def test_label_files_win_over_the_table_and_the_table_over_lists(file):
    table = read_labelled(
        [file(LABELLED)],
        labels=[file("a.example ham\nz.example ham\n", "answers.txt")],
        spam_lists=[file("a.example\nb.example\nd.example\n", "spam.txt")],
    )

    assert table.is_spam.tolist() == [False, False, False, True]
    assert [LabelSource(source).name for source in table.sources] == [
        "FILE",
        "TABLE",
        "TABLE",
        "LIST",
    ]
    assert table.notices[-1].endswith("answers.txt: left out 1 host not in the table")


def test_a_later_row_and_a_later_file_win(file):
    first = file("b.example ham\nc.example spam\nd.example ham\nB.example spam\n", "first.txt")
    second = file("host,label\nc.example,normal\n", "second.csv")

    table = read_labelled([file(LABELLED)], labels=[first, second])

    assert table.is_spam.tolist() == [True, True, False, False]
    assert table.corrected.tolist() == [False, True, True, False]


def test_corrections_may_be_appended_to_webspams_labels_in_the_short_form(file):
    labels = file("1 spam 1.0 j1:S\n2 spam 1.0 j1:S\n3 spam 1.0 j1:S\n2 nonspam\n", "labels.txt")
    table = read_labelled([file("hostid,n\n1,5\n2,6\n3,7\n")], labels=labels)

    assert table.is_spam.tolist() == [True, False, True]


def test_in_a_review_queue_undecided_takes_an_answer_back_and_an_empty_cell_does_not(file):
    queue = (
        "host,label,spamicity,title\n"
        'b.example,spam,0.9,"Pills, cheap"\nc.example,spam,0.8,x\nd.example,normal,0.1,x\n'
        "b.example,undecided,0.9,x\nc.example,,0.8,x\na.example,,-0.5,x\n"
    )
    table = read_labelled([file(LABELLED)], labels=file(queue, "queue.csv"))

    assert labels_in(table) == {"a.example": True, "c.example": True, "d.example": False}
    assert table.unlabelled.hosts == ("b.example",)


@pytest.mark.parametrize("content", ["", "host,label\n"])
def test_a_label_file_with_no_answers_yet_is_no_fault(file, content):
    table = read_labelled([file(LABELLED)], labels=file(content, "answers.csv"))

    assert table.is_spam.tolist() == [True, False, False]
    assert table.notices[0].endswith("holds no labels yet")


def test_options_for_the_tables_columns_leave_a_review_queue_as_it_is(file):
    path = file("where,n,kind\na.example,1,junk\nb.example,2,ok\nc.example,3,\n")
    queue = file("host,label\nc.example,spam\n", "queue.csv")

    table = read_labelled(
        [path], labels=queue, label_column="kind", positive="junk", host_column="where"
    )
    assert table.is_spam.tolist() == [True, False, True]
    with pytest.raises(SpamicityError, match="no file has the --label-column 'knid'"):
        read_labelled([path], labels=queue, label_column="knid", host_column="where")


def test_a_tables_unreadable_labels_are_left_out_where_a_file_gives_others(file):
    path = file("host,n,class\na.example,1,shop\nb.example,2,blog\n")
    table = read_labelled([path], labels=file("a.example spam\nb.example ham\n", "labels.txt"))

    assert table.is_spam.tolist() == [True, False]
    assert table.notices == (f"{path}: left out labels: 'class'",)


@pytest.mark.parametrize("prefix", ["", "0.0.0.0 "])
def test_a_list_given_as_labels_is_pointed_to_its_option(file, prefix):
    path = file("".join(f"{prefix}{host}\n" for host in HOSTS), "spam.txt")

    with pytest.raises(SpamicityError, match="--spam-list"):
        read_labelled([file(CRAWL)], labels=path)


def test_lists_need_host_names_and_a_spam_host_in_the_table(file):
    spam = [file("other.example\n", "spam.txt")]

    with pytest.raises(SpamicityError, match="lists go by host name"):
        read_labelled([file("hostid,n\n1,2\n")], spam_lists=spam)
    with pytest.raises(SpamicityError, match=r"0 spam .* covers 0 hosts"):
        read_labelled([file(CRAWL)], spam_lists=spam)


@pytest.mark.parametrize(("count", "source"), [(50, LabelSource.FILE), (51, LabelSource.LIST)])
def test_a_long_label_file_of_spam_alone_counts_as_a_list(file, count, source):
    path = file("".join(f"h{n}.example spam\n" for n in range(count)))

    labels = Labelling([path]).labels_of({"host": ["h0.example", "other.example"]}, [])

    assert labels == [Label(True, source), None]


def test_a_slip_in_the_tables_labels_is_an_error_beside_a_label_file_too(file):
    path = file(LABELLED.replace("c.example,3,ham", "c.example,3,hma"))

    with pytest.raises(SpamicityError, match="line 4: 'hma' is not a label"):
        read_labelled([path], labels=file("d.example spam\n", "labels.txt"))


def test_the_tables_own_codes_stay_labels_beside_a_label_file(file):
    path = file(LABELLED.replace("spam", "2").replace("ham", "1"))
    table = read_labelled([path], labels=file("d.example spam\n", "labels.txt"), positive="2")

    assert (table.names, table.is_spam.tolist()) == (("n",), [True, False, False, True])
