import random
import re
import unicodedata

import orjson
import pytest

from spamicity.pages import MAX_PAGE_BYTES, NotAPage, Page, records_from_pages, summarize
from spamicity.pages.hashes import MIXER

RUSSIAN = "съешь же ещё этих мягких французских булок да выпей чаю"


def record(body, content_type="text/html", url="http://www.shop.example/"):
    [only] = records_from_pages([Page(url, body, content_type)])
    return only


def field(record, name):
    found = re.search(rf"(?:^| ){name}: (.*?)(?: \w+: |$)", record["terms"])
    return found[1].split(" ") if found else []


def test_small_page_gives_the_documented_record():
    result = record(
        "<title>Cheap pills</title><meta name=Keywords content='pills, casino'>"
        "<script src=//cdn.ads.example/a.js></script><iframe src=//frame.example></iframe>"
        "<p>Buy pills, BUY 20 pills - now. <a href=/more>More</a> <a href=#top></a>"
        "<a href=http://a.farm.example>pills</a><a href=//b.farm.example/x></a>"
        "<a href=mailto:me@mail.example></a><a href=https://shop.example></a>"
    )
    expected = {
        "words": 8,
        "title_words": 2,
        "meta_words": 2,
        "word_length": 30 / 8,
        "anchor_fraction": 2 / 8,
        "capitalized_fraction": 2 / 8,
        "upper_case_fraction": 1 / 8,
        "number_fraction": 1 / 8,
        "comma_rate": 1 / 8,
        "sentence_rate": 1 / 8,
        "symbol_rate": 1 / 8,
        "distinct_fraction": 5 / 8,
        "top_term_fraction": 3 / 8,
        "links": 4,
        "external_links": 2,
        "external_hosts": 2,
        "external_frames": 1,
        "external_scripts": 1,
        "redirects_away": 0,
        "truncated": 0,
    }
    assert {name: result["features"][f"home_{name}"] for name in expected} == expected
    assert field(result, "head") == ["pills", "cheap", "casino"]
    assert field(result, "text") == ["pills", "buy", "20", "now", "more"]
    assert field(result, "link") == ["farm.example", "ads.example", "frame.example"]
    assert result["title"] == "Cheap pills"
    assert result["snippet"] == "Buy pills, BUY 20 pills - now. More pills"
    assert result["addresses"] == "http://www.shop.example/"


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("vi\u200bag\u00adra", "viagra"),
        (unicodedata.normalize("NFD", "Việt Ελλάδα"), "việt ελλάδα"),
        ("\uff30ills \U0001d401uy ﬁn Straße Brand™", "pills buy fin strasse brand"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("网上赌场。钱 abc中文", "网上 上赌 赌场 钱 abc 中文"),
        ("한국어 단어", "한국어 단어"),
        ("x" * 100, "x" * 30),
    ],
)
def test_words_are_found_in_any_script(text, terms):
    assert field(record(text), "text") == terms.split()


@pytest.mark.parametrize(
    "markup",
    [
        "<a href='http:///farm.example'>",
        "<a href=' \x01ht\ttp:/\n/FARM.example:80?x'>",
        "<a href='https:farm.example/x'>",
        "<a href='\\\\farm.example\\x'>",
        "<a href='h&#116;tp&colon;//f%61rm\u3002example.#x'>",
        "<a href='http://shop.example:x@www.farm.example:/'>",
        "<a href=//farm.example href=/>",
        "<a href=page></a><base href=//farm.example/>",
        "<map><area href=//farm.example>",
        "<svg><a xlink:href=//farm.example>",
    ],
)
def test_link_that_a_browser_follows_is_seen(markup):
    result = record(markup)
    assert (field(result, "link"), result["features"]["home_external_links"]) == (
        ["farm.example"],
        1,
    )


@pytest.mark.parametrize(
    "href", ["http:farm.example", "/farm.example", "x/y//z", "?//farm.example"]
)
def test_relative_link_stays_on_the_host(href):
    features = record(f"<a href={href}>")["features"]
    assert (features["home_links"], features["home_external_links"]) == (1, 0)


def test_tenants_of_a_shared_host_are_domains_of_their_own():
    result = record("<a href=//x.a.github.io><a href=//b.github.io><a href=//10.0.0.1:81>")
    assert field(result, "link") == ["a.github.io", "b.github.io", "10.0.0.1"]


@pytest.mark.parametrize(
    ("content", "away"),
    [
        ("0; URL='//farm.example/'", 1),
        ("0;url=//FARM.exam\nple", 1),
        ("5;url=/next", 0),
        ("30", 0),
        pytest.param(f"0;url=//&#{'0' * 5000}102;arm.example/&#{'9' * 5000}", 1, id="long numbers"),
    ],
)
def test_refresh_to_another_host_is_a_feature(content, away):
    result = record(f'<meta http-equiv=Refresh content="{content}">')
    assert result["features"]["home_redirects_away"] == away
    assert field(result, "link") == ["farm.example"] * away


def test_terms_do_not_depend_on_the_name_in_self_links():
    page = "<p>Spades <a href='http://www.{0}.{1}/a'>here</a> <a href='//{1}/'>there</a>"
    first, second = (
        record(page.format(*name), url="http://{}.{}/".format(*name))["terms"]
        for name in (("tools", "garden.example"), ("a", "other-name.co.uk"))
    )
    assert first == second


def test_markup_holds_each_run_of_four_bytes_outside_the_hosts_names():
    chance = random.Random(0)
    pieces = ["shop.garden.example", "garden.example", "garden.exampl", "s", "<p>", "é", " " * 9]
    for _ in range(300):
        page = "<p>" + "".join(
            f"{chance.choice(pieces)}{n:03}" for n in range(chance.randrange(20))
        )
        parts = re.split(rb"(?:shop\.)?garden\.example", page.encode())
        grams = {part[at : at + 4] for part in parts for at in range(len(part) - 3)}
        hashes = {int.from_bytes(gram, "little") * MIXER % 2**64 >> 45 for gram in grams}
        terms = record(page, url="http://shop.garden.example/")["terms"]
        assert len(terms.partition("markup:")[2].split()) == len(hashes), page


def test_repetitive_padding_takes_no_terms_away():
    page = "<title>Pills</title><p>Cheap pills. <a href=//farm.example>Buy</a>"
    plain, padded = record(page), record(f"<!--{'pad ' * 500_000}-->{page}")
    assert set(plain["terms"].split()) <= set(padded["terms"].split())


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        (RUSSIAN, "mac-cyrillic", "text/html; charset=x-mac-cyrillic"),
        (f"<meta charset=utf-8>{RUSSIAN}", "cp1251", 'text/html; Charset="windows-1251"'),
        (RUSSIAN, "cp1251", "text/html"),
        ("<meta charset=euc-jp>東京", "euc-jp", "text/html; charset=nonsense"),
        ("①東京", "cp932", "text/html; charset=Shift_JIS"),
        ("œuvre", "cp1252", "text/html; charset=iso-8859-1"),
        ("<p>café", "utf-16", ""),
        ("café", "utf-8-sig", "text/html; charset=iso-8859-1"),
        ("<meta charset=utf-16>\0café", "utf-8", "text/html"),
    ],
)
def test_bytes_give_the_record_of_their_text(text, encoding, content_type):
    assert record(text.encode(encoding), content_type) == record(text)


@pytest.mark.parametrize(
    ("page", "reason"),
    [
        (Page("ftp://a.example/", "<p>"), "bad_url"),
        (Page("http://a.example/\ud800", "<p>"), "bad_url"),
        (Page("http://a.example/robots.txt", "<p>"), "robots_txt"),
        (Page("http://a.example/", "<p>", status=503), "other_status"),
        (Page("http://a.example/", "<p>", "image/png"), "not_html"),
        (Page("http://a.example/", b"%PDF-1.7"), "not_html"),
    ],
)
def test_capture_that_is_no_page_names_the_reason(page, reason):
    with pytest.raises(NotAPage) as refusal:
        summarize(page)
    assert refusal.value.reason == reason


def test_page_that_meets_a_limit_says_so():
    names = "".join(f"<x{number}>" for number in range(600))
    for page in " " * MAX_PAGE_BYTES + "late", names:
        assert record("early " + page)["features"]["home_truncated"] == 1


def test_password_is_not_kept_as_evidence():
    assert record("", url="http://me:secret@a.example/a b")["addresses"] == "http://a.example/a%20b"


@pytest.mark.parametrize(
    "letters", ["abcdefgh", "абвгдеж", "网上赌场钱", "\U00020000\U00020001", '"\\a']
)
def test_largest_record_is_under_10_kb(letters):
    chance = random.Random(0)
    host = ".".join(["a" * 62] * 4) + ":65535"

    def words(count):
        signs = "".join(f"{chr(0x4E00 + chance.randrange(999))}" for _ in range(count))
        made = ("".join(chance.choices(letters, k=chance.randint(1, 9))) for _ in range(count))
        return "".join(word + chance.choice(" ,.-|") for word in made) + signs

    def page(number):
        links = "".join(
            f"<a x{n} href=//site-{n}-{number}.example>a</a>"
            for n in range(chance.randint(99, 200))
        )
        body = f"<title>{words(300)}</title>{words(chance.randint(900, 3000))}{links}"
        return Page(f"http://{host}/{number}?" + "\\" * 300, body)

    [result] = records_from_pages(map(page, range(7)))
    tokens = result["terms"].split(" ")
    assert not re.search(r"""[\s"'\\]""", "".join(tokens))
    assert [token for token in tokens if token.endswith(":")] == (
        ["head:", "text:", "link:", "tags:", "shape:", "markup:"]
    )
    result["features"] = dict.fromkeys(result["features"], 0.000012345678)  # The longest number.
    assert 9000 < len(orjson.dumps(result)) < 10_000
