"""Answers are saved at once, can be undone, and are labels for the other commands."""

import re
import signal

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spamicity.errors import SpamicityError
from tests.review.reviews import (
    hosts,
    names,
    open_session,
    rows_of,
    running_review,
    some_spam,
    truth,
    write_labels,
    write_table,
)
from trainer.data.labels import Labelling
from trainer.review.answers import AnswerFile, answer_file_for


def labels_in(path, host_names):
    labels = Labelling([path]).labels_of({"host": host_names}, [])
    return [label and label.is_spam for label in labels]


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["spam", "normal", "skip", "undo"]))))
def test_after_any_answers_and_undos_a_new_sitting_goes_on_from_the_same_place(
    tmp_path_factory, steps
):
    folder, table = tmp_path_factory.mktemp("review"), hosts(6, terms=False)
    session = open_session(folder, table, {table.hosts[0]: "normal"})
    before = session.file.path.read_bytes(), names(session, 9), session.labels.copy()
    for row, step in steps:
        if step == "undo":
            session.undo()
        else:
            session.answer(session.hosts[table.hosts[row]], step)
    session.learn()

    later = open_session(folder)
    assert (names(later, 9), later.answers) == (names(session, 9), session.answers)
    while session.undo():
        pass
    session.learn()
    assert (session.file.path.read_bytes(), names(session, 9), session.labels) == before


def test_a_kill_loses_no_answer_and_a_stop_says_how_to_train(tmp_path):
    table, given = hosts(), {}
    write_table(tmp_path / "hosts.csv", table)
    write_labels(tmp_path / "answers.csv", some_spam(table))
    for ending in (signal.SIGKILL, signal.SIGINT):
        with running_review(tmp_path) as (process, address):
            assert address.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=address, headers={"origin": address[:-1]}) as client:
                for _ in range(5):
                    host = re.search("<h1>(.*)</h1>", client.get("/").text)[1]
                    assert host not in given
                    given[host] = truth(table)[host]
                    client.post("/answer", params={"host": host, "answer": given[host]})
            process.send_signal(ending)
            _, err = process.communicate(timeout=60)
        rows = rows_of((tmp_path / "answers.csv").read_text())
        assert {row["host"]: row["label"] for row in rows} == some_spam(table) | given
    assert process.returncode == 0
    assert f"spamicity train {tmp_path}/hosts.csv --labels {tmp_path}/answers.csv" in err


@pytest.mark.parametrize("host", ["-a.example", "nan", "total", "123", "[::1]:81", "1.2.3.4"])
def test_an_odd_host_name_is_read_back_as_it_was_answered(tmp_path, host):
    file = AnswerFile(tmp_path / "answers.csv")
    file.add(host, "spam")
    assert labels_in(file.path, [host, "a.example"]) == [True, None]
    assert file.path.read_text().splitlines()[1][0].isalnum()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"host,label",
        b"host,label\nold.example,normal",
        b"\xef\xbb\xbfhost,label\r\nold.example,normal\r\n",
        b"label,host\nnormal,old.example\n",
        b"host;label\nold.example;normal\n",
        b"host,label\nold.example,0\n",
        b"old.example normal\n",
    ],
)
def test_an_answer_never_spoils_a_label_file(tmp_path, content):
    own = tmp_path / "labels.csv"
    own.write_bytes(content)
    file = AnswerFile(answer_file_for([own]))
    file.add("new.example", "spam")
    assert own.read_bytes().startswith(content)
    assert labels_in(file.path, ["new.example"]) == [True]
    assert labels_in(own, ["old.example"]) == [False if len(content) > 10 else None]
    assert answer_file_for([own]) == file.path


def test_an_answer_that_cannot_be_saved_is_not_counted(tmp_path):
    session = open_session(tmp_path, hosts(20))
    session.file.path.mkdir()
    first = session.upcoming(1)
    with pytest.raises(SpamicityError, match="cannot save answers"):
        session.answer(first[0], "spam")
    assert (session.upcoming(1), session.history, session.labels) == (first, [], {})


def test_undo_leaves_alone_what_another_program_added(tmp_path):
    session = open_session(tmp_path, hosts(20))
    session.answer(session.upcoming(1)[0], "spam")
    AnswerFile(session.file.path).add("other.example", "normal")
    with pytest.raises(SpamicityError, match="another program changed"):
        session.undo()
    assert len(rows_of(session.file.path.read_text())) == 2


def test_answers_are_kept_apart_from_a_label_file_that_is_really_a_list(tmp_path):
    table = hosts(1000)
    session = open_session(tmp_path, table, some_spam(table, 60))
    session.answer(session.upcoming(1)[0], "normal")
    assert session.file.path == tmp_path / "answers-answers.csv"
    assert open_session(tmp_path).answers == {"normal": 1}
    assert open_session(tmp_path, labels=some_spam(table)).answers == {"spam": 5, "normal": 1}
