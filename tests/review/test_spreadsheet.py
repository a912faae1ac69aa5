"""`spamicity review --next`, and what the command refuses."""

import csv
import io
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.registry import Registry
from tests.review.reviews import (
    hosts,
    names,
    open_session,
    rows_of,
    some_spam,
    truth,
    write_labels,
    write_rows,
    write_table,
)
from trainer.review.cards import Card, write_csv
from trainer.review.crawl import Host


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_csv_is_the_pages_queue_and_changes_no_file(cli, tmp_path):
    table = hosts()
    session = open_session(tmp_path, table, some_spam(table))
    saved = session.file.path.read_bytes()

    out = cli("review", "hosts.csv", "--next", 25).out

    assert out.startswith("host,label,")
    assert [(row["host"], row["label"]) for row in rows_of(out)] == [
        (name, "") for name in names(session, 25)
    ]
    assert session.file.path.read_bytes() == saved


def test_a_filled_in_queue_is_a_label_file_for_review_and_train(cli, tmp_path):
    table = hosts()
    write_table(tmp_path / "hosts.csv", table, title=['=1+1, "spam"; normal\n'] * 600)
    (tmp_path / "list.txt").write_text("\n".join(some_spam(table)))
    inputs = "hosts.csv", "--spam-list", "list.txt", "--labels", "queue.csv"
    rows = rows_of(cli("review", *inputs, "--next", 60).out)
    for row in rows[:50]:
        row["label"] = truth(table)[row["host"]]
    write_rows(tmp_path / "queue.csv", rows[0], map(dict.values, rows), delimiter=";")

    left = {row["host"] for row in rows_of(cli("review", *inputs, "--next", 600).out)}
    cli("train", *inputs, "--registry", "models", "--selector", "none", "--jobs", 1)

    assert left == {*table.hosts} - {*some_spam(table), *(row["host"] for row in rows[:50])}
    data = Registry("models").load().manifest.data
    assert data.spam_hosts + data.normal_hosts == 55


def test_answers_are_read_beside_a_table_with_its_own_words_for_labels(cli, tmp_path):
    table = hosts(30)
    write_table(tmp_path / "hosts.csv", table, verdict=["bad", "good", *[""] * 28])
    write_labels(tmp_path / "answers.csv", {table.hosts[2]: "spam", table.hosts[3]: "normal"})
    options = "--label-column", "verdict", "--positive", "bad", "--next", 30
    _, out, err = cli("review", "hosts.csv", *options)
    assert {row["host"] for row in rows_of(out)} == set(table.hosts[4:]), err


@given(st.text(st.sampled_from("=+-@\uff1d,;\"' \t\r\n\x00\x85a1"), max_size=12))
def test_a_pages_text_starts_no_formula_and_no_row(text):
    host = Host(
        "-a.example", (), None, f"link: {text}".encode(), title=text, snippet=text, addresses=text
    )
    file = io.StringIO()
    write_csv([Card(host, 50, [], [])], file)
    lines = file.getvalue().splitlines()
    assert len(lines) == 2
    for delimiter in ",;\t":
        cells = [cell.strip() for cell in next(csv.reader(lines[1:], delimiter=delimiter))]
        assert not any(cell.startswith(tuple("=+-@\uff1d")) for cell in cells)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_tiny_table_gives_what_it_has(cli, tmp_path, count):
    table = hosts(count)
    open_session(tmp_path, table, {table.hosts[0]: "spam"})
    status, out, err = cli("review", "hosts.csv", "--next", 5)
    assert (status, len(rows_of(out)), "the queue has only" in err) == (0, count - 1, True)


def test_without_labels_the_command_points_to_the_search(cli, tmp_path):
    write_table(tmp_path / "hosts.csv", hosts(50))
    assert "--search WORD" in cli("review", "hosts.csv", "--next", 5).err


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("a,b\n1,2\n", [], "has no column named host"),
        ("host,label\na.example,spam\n", [], "no hosts with numeric features"),
        ("host,a\na.example,1\nb example,2\n", [], "line 3"),
        ("host,a\na.example,1\n", ["--queue", "blocked"], "give --registry"),
        ("host,a\na.example,1\n", ["--max-fpr", "2"], "--max-fpr must be"),
        ("host,a\na.example,1\n", ["--labels", "lost.csv", "--labels", "b.csv"], "lost.csv"),
    ],
)
def test_a_mistake_is_named(cli, tmp_path, content, options, cause):
    (tmp_path / "hosts.csv").write_text(content)
    status, out, err = cli("review", "hosts.csv", "--next", 1, *options)
    assert (status, out, cause in err) == (1, "", True), err


def test_a_busy_port_is_named_before_the_table_is_read(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, err = cli("review", "lost.csv", "--port", taken.getsockname()[1])
    assert (status, "give another --port" in err) == (1, True)
