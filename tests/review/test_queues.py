"""Which hosts a review asks about."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.hosts import registered_domain
from spamicity.registry import Registry
from tests.models import model_of, tree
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
from trainer import coverage
from trainer.data.reading import read_labelled
from trainer.review import crawl
from trainer.review.ranking import Known, asking_order


def answer_truly(session, table, rounds):
    for _ in range(rounds):
        for host in session.upcoming(10):
            session.answer(host, truth(table)[host.name])
        session.learn()


@pytest.mark.parametrize("terms", [True, False])
def test_the_queue_finds_spam_far_more_often_than_chance(tmp_path, terms):
    table = hosts(1000, terms=terms)
    session = open_session(tmp_path, table, some_spam(table))
    assert session.estimate is None

    answer_truly(session, table, rounds=6)

    found = [given.answer for given in session.history].count("spam")
    assert found > 5 * 60 * table.is_spam.mean()
    assert len({given.host.name for given in session.history} - some_spam(table).keys()) == 60
    assert 0 < session.estimate.known_spam_caught <= session.estimate.known_spam == found + 5
    assert session.estimate.innocent_share <= session.max_fpr


def test_answers_change_what_is_asked_next(tmp_path):
    words = [b"text: plain %s" % (b"casino", b"pills", b"cats", b"dogs")[n % 4] for n in range(200)]
    table = hosts(200, features=np.ones_like(hosts(200).features))
    session = open_session(tmp_path, table, terms=[text.decode() for text in words])
    for word in ("casino", "pills"):
        while session.undo():
            pass
        for host in session.upcoming(5, query=word):
            session.answer(host, "spam")
        session.learn()
        assert all(word.encode() in host.terms for host in session.upcoming(20))


@pytest.mark.parametrize(("domain", "most"), [("farm.example", 2), ("blogspot.com", 30)])
def test_one_owners_subdomains_do_not_use_up_the_answers(tmp_path, domain, most):
    plain = hosts(1000)
    pairs = enumerate(zip(plain.hosts, plain.is_spam, strict=True))
    table = hosts(1000, hosts=[f"s{n}.{domain}" if spam else host for n, (host, spam) in pairs])
    session = open_session(tmp_path, table, some_spam(table, 1))

    answer_truly(session, table, rounds=3)

    asked = sum(given.host.name.endswith(domain) for given in session.history)
    assert most / 3 <= asked <= most
    assert len(names(session, 2000)) == 1000 - 31  # They wait, and are not dropped.


def test_a_batch_for_a_spreadsheet_is_spread_over_domains_too(tmp_path):
    table = hosts(300, hosts=[f"s{n}.site-{n % 30}.example" for n in range(300)])
    session = open_session(tmp_path, table, some_spam(table, 1))
    assert max(Counter(map(registered_domain, names(session, 50))).values()) == 2


@pytest.mark.parametrize("spam_answers", [0, 60])
def test_where_spam_is_common_the_answers_reach_down_to_the_normal_hosts(spam_answers):
    scores = np.random.default_rng(0).permutation(5000) / 5000
    is_spam, answered = scores > 0.8, np.zeros(5000, bool)
    answered[np.argsort(-scores)[:spam_answers]] = True
    for _ in range(4):
        known = Known(answered, is_spam & answered, answered, np.ones(5000, bool))
        answered[asking_order(scores, known)[:50]] = True
    in_each_fifth_of_spam, _ = np.histogram(scores[answered], 5, (0.8, 1))
    assert in_each_fifth_of_spam.min() >= 5
    assert 10 <= (answered & ~is_spam).sum() <= 100


@given(st.lists(st.tuples(st.floats(-1, 1), st.sampled_from([None, None, True, False]))))
def test_the_order_holds_each_unlabelled_host_once(rows):
    labelled = np.array([label is not None for _, label in rows], bool)
    is_spam = np.array([bool(label) for _, label in rows], bool)
    known = Known(labelled, is_spam, labelled, np.ones(len(rows), bool))
    order = asking_order(np.array([score for score, _ in rows]), known)
    assert sorted(order) == list(np.flatnonzero(~labelled))


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("CASINO", ["in-title", "in-text"]),
        ("casino bonus", ["in-text"]),
        ("ｃａｓｉｎｏ　bonus", ["in-text"]),  # noqa: RUF001
        ("farm.example", ["in-link"]),
        ("百家乐", ["in-chinese"]),
        ("markup", []),
        ("xyz", []),
    ],
)
def test_a_search_needs_no_labels_and_reads_only_words(tmp_path, query, found):
    terms = {
        "in-text": "text: casino bonus",
        "in-title": "text: cards",
        "in-link": "text: news link: farm.example",
        "in-chinese": "text: 百家 家乐",
        "in-hashes": "text: news markup: xyz",
    }
    table = hosts(5, hosts=[f"{name}.example" for name in terms])
    session = open_session(tmp_path, table, terms=terms.values(), title=["", "Casino", "", "", ""])
    assert names(session, 5, "learn", query) == [f"{name}.example" for name in found]


def test_a_large_table_is_sampled_as_in_training_and_searched_whole(cli, tmp_path, monkeypatch):
    for module in (crawl, coverage):
        monkeypatch.setattr(module, "MOST_UNLABELLED", 100)
    table, titles = hosts(), ["needle" if n % 50 == 0 else "hay" for n in range(600)]
    session = open_session(tmp_path, table, some_spam(table), title=titles)
    files = tmp_path / "hosts.csv", "--labels", tmp_path / "answers.csv"

    trained_on, _ = coverage.with_unlabelled(read_labelled(files[:1], labels=files[2:]))
    found = rows_of(cli("review", *files, "--search", "needle", "--next", 20).out)

    assert session.hosts.keys() == set(trained_on.hosts)
    assert {row["host"] for row in found} == set(table.hosts[::50]) - some_spam(table).keys()


@pytest.fixture
def two_models(tmp_path):
    """The current model blocks hosts with a above 5, and a newer one those with b above 5."""
    registry = Registry(tmp_path / "models")
    for feature in range(2):
        shape = (feature, 5, -1, (feature, 7, 1, (feature, 8, 2, 3)))
        other = (1 - feature, -1, -1, shape)
        registry.publish(model_of(tree(other), "ab", leaves="margins", threshold=0.1))
    rows = {"sure": (9, 9), "near": (6, 6), "old": (8, 0), "new": (0, 9), "clean": (0, 0)}
    cells = [(f"{name}.example", *values) for name, values in rows.items()]
    table = write_rows(tmp_path / "hosts.csv", ["host", "a", "b"], cells)
    return "review", table, "--labels", tmp_path / "answers.csv", "--registry", tmp_path / "models"


@pytest.mark.parametrize(
    ("queue", "expected"), [("blocked", ["near", "old", "sure"]), ("disagree", ["new", "old"])]
)
def test_the_other_queues_put_the_most_doubtful_hosts_first(cli, two_models, queue, expected):
    rows = rows_of(cli(*two_models, "--queue", queue, "--next", 9).out)
    assert [row["host"] for row in rows] == [f"{name}.example" for name in expected]
    assert all("towards spam" in row["reasons"] for row in rows)


def test_a_blocked_host_on_a_normal_list_comes_first_and_an_answered_one_never(
    cli, two_models, tmp_path
):
    (tmp_path / "good.txt").write_text("sure.example\n")
    write_labels(tmp_path / "answers.csv", {"old.example": "spam"})
    options = "--normal-list", tmp_path / "good.txt", "--queue", "blocked", "--next", 9
    rows = rows_of(cli(*two_models, *options).out)
    assert [row["host"] for row in rows] == ["sure.example", "near.example"]


def test_the_shadow_model_is_the_rival_before_a_newer_one(cli, two_models, tmp_path):
    registry = Registry(tmp_path / "models")
    never = model_of(tree((0, 99, -1, 1)), "ab", leaves="margins", threshold=0.1)
    registry.set_shadow(registry.publish(never).manifest.version)
    registry.publish(model_of(registry.load().forest, "ab", leaves="margins", threshold=0.11))
    rows = rows_of(cli(*two_models, "--queue", "disagree", "--next", 9).out)
    assert [row["host"] for row in rows] == ["sure.example", "old.example", "near.example"]


def test_models_that_cannot_read_the_table_are_refused(cli, two_models, tmp_path):
    write_table(tmp_path / "hosts.csv", hosts(20))
    status, _, err = cli(*two_models, "--next", 1)
    assert (status, "can score no row here" in err) == (1, True)
