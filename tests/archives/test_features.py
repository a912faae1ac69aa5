"""Each expected value is worked out by hand from docs/extract.md."""

import zlib
from math import isfinite, log

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

from spamicity.archives.features import PAGE_FEATURES, page_features
from spamicity.archives.markup import MAX_DEPTH
from spamicity.archives.word_list import WordList
from spamicity.archives.words import words_of
from tests.archives.warcs import page, redirect

NO_WORDS = WordList(())


def features(html, popular=NO_WORDS, host="www.shop.example"):
    return dict(zip(PAGE_FEATURES, page_features(html, host, popular), strict=True))


def test_small_page_gives_the_values_worked_out_by_hand():
    html = (
        "<title>Cheap pills here</title><style>p {color: red}</style><script>var a</script>"
        "<p>Buy <b>ch</b>eap<br>pills<!-- not this --></p><a href='/x'>buy now</a>"
    )
    found = features(html)
    text = b"buy cheap pills buy now"
    assert found["words"] == 5
    assert found["title_words"] == 3
    assert found["word_length"] == 19 / 5
    assert found["anchor_fraction"] == 2 / 5
    assert found["visible_fraction"] == 19 / len(html)
    assert found["compression_rate"] == 23 / len(zlib.compress(text))


def test_precision_counts_repeats_and_recall_does_not():
    popular = WordList(tuple(f"w{rank}" for rank in range(1, 1001)))
    found = features("w1 w1 w100 w101 w200 w500 w500 w501 w1000 other", popular)
    tops = 100, 200, 500, 1000
    assert [found[f"precision_{top}"] for top in tops] == [0.3, 0.5, 0.7, 0.9]
    assert [found[f"recall_{top}"] for top in tops] == [2 / 100, 4 / 200, 5 / 500, 7 / 1000]


def test_recall_against_a_short_list_is_a_share_of_that_list():
    assert features("a b x", WordList(("a", "b", "c", "d")))["recall_1000"] == 0.5


def test_trigrams_give_entropy_and_likelihood():
    found = features("a b c a b c")  # abc twice, bca, cab.
    assert found["trigram_entropy"] == approx(log(2) / 2 + 2 * log(4) / 4)
    assert found["trigram_likelihood"] == approx((log(2) + 2 * log(4)) / 4)


def test_links_are_counted_by_where_they_lead():
    internal = ["/a", "b?c=http://x.example", "HTTPS://SHOP.example/", "//www.shop.example:80"]
    external = ["http://a.example/1", " http://A.example./2", "//sub.shop.example"]
    neither = ["", "#top", "mailto:a@b.example", "javascript:go()", "http://[", "ftp://a.example"]
    found = features("".join(f'<a href="{href}">x</a>' for href in internal + external + neither))
    assert (found["links"], found["external_links"], found["external_hosts"]) == (7, 3, 2)


def test_relative_links_follow_the_base_tag():
    assert features("<base href='http://b.example/'><a href=x>x</a>")["external_links"] == 1


def test_empty_page_gives_zeros():
    assert set(features("").values()) == {0}


def test_host_has_its_home_page_with_mean_and_spread_over_all(hosts_of):
    site = "http://www.a-1-22.example:8080"
    records = [
        page(f"{site}/a", 1),
        page(site, 7),
        page(f"{site}/b", 4),
        redirect(f"{site}/c", "/"),
    ]
    found = hosts_of(records)["www.a-1-22.example:8080"]
    expected = {
        "home_words": 7,
        "mean_words": 4,
        "std_words": approx(6**0.5),
        "std_word_length": 0,
        "page_count": 3,
        "redirect_count": 1,
        "name_length": 18,
        "name_labels": 3,
        "name_digits": 3,
        "name_hyphens": 2,
        "name_has_www": 1,
        "name_has_port": 1,
        "name_is_address": 0,
    }
    assert {name: found[name] for name in expected} == expected


def test_addresses_are_told_from_names(hosts_of):
    hosts = hosts_of([page(f"http://{host}", 1) for host in ("192.0.2.1", "[2001:db8::1]", "1.de")])
    found = {host: (row["name_is_address"], row["name_has_port"]) for host, row in hosts.items()}
    assert found == {"192.0.2.1": (1, 0), "[2001:db8::1]": (1, 0), "1.de": (0, 0)}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't PAY_$20", ["don", "t", "pay", "20"]),
        ("東京へ行くiPhone", ["東", "京", "へ", "行", "く", "iphone"]),
        ("น้ำดี", ["น้ํ", "า", "ดี"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("한국어 낱말", ["한국어", "낱말"]),
        ("Stra\u00dfe cafe\u0301", ["strasse", "caf\u00e9"]),
        ("vi\u00adag\u200dra \uff30\uff29\U0001d40b\U0001d40b \u2764\ufe0f", ["viagra", "pill"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    assert words_of(text) == words


def test_long_text_is_normalised_without_cutting_words():
    assert words_of("cafe\u0301 " * 1000) == ["caf\u00e9"] * 1000


def test_reading_stops_where_nesting_is_absurd():
    assert features("seen" + "<div>" * (MAX_DEPTH - 10) + "deep")["words"] == 2
    assert features("seen" + "<div>" * 400_000 + "too deep")["words"] == 1


@pytest.mark.parametrize("trick", ["</html>", "</body>", "<noscript><div></noscript>", "\0"])
def test_broken_markup_hides_no_later_text(trick):
    assert features(f"<p>one {trick}<p>two")["words"] == 2


def test_unclosed_formatting_tags_are_not_multiplied():
    assert features("".join(f"<p><b x={n}>a</p>" for n in range(20_000)))["words"] == 20_000


TAGS = ["<a href=//x>", "</a>", "<p>", "</p>", "<title>", "<b>", "</html>", "<table>", "<!--"]


@given(st.lists(st.sampled_from(TAGS) | st.text(max_size=8)).map("".join))
def test_any_markup_gives_finite_values_and_true_fractions(html):
    found = features(html, WordList(("a", "0")))
    assert all(isfinite(value) and value >= 0 for value in found.values())
    assert found["anchor_fraction"] <= 1
    assert found["external_hosts"] <= found["external_links"] <= found["links"]
