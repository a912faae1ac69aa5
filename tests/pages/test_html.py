import html.entities
import os
import random
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from fastwarc.warc import ArchiveIterator
from selectolax.lexbor import LexborHTMLParser

from spamicity.pages import Page, record_of, summarize
from spamicity.pages.html import output
from spamicity.pages.html.parser import parse
from spamicity.pages.page import html_of
from tests.pages.lexbor import our_view, text_in, their_view
from tests.pages.soup import soup

SPAM = "<p>cheap pills <a href='http://farm.example/'>here</a>"
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    "trick",
    [
        "<svg><style></svg>",
        "<svg><script>",
        "<math><mi><mglyph><style></math>",
        "<b><div><svg></b><style><!--</style>",
        "<p><b></p><svg></b><style><!--</style>",
        "<table><td><svg></td><title><!--</title>",
        "<table><colgroup><svg></colgroup><style>",
        "<svg><foreignObject><style><!--</style>",
        "<script><!--<script></script><!--</script>",
        "<script><!--</script>",
        "<!-->",
        "<!-- --!>",
        "<![CDATA[>",
        "<i x='>' y=\"<!--\">",
        "<stylé><style\0>",
        "</body></html>",
        pytest.param("<wbr>" * 3000, id="many void elements"),
        pytest.param("<p><span>" * 3000, id="many paragraphs"),
        pytest.param("<div>" * 5000, id="deep"),
        pytest.param(f"<!--{'x' * 3_000_000}-->", id="long comment"),
    ],
)
def test_no_trick_hides_what_follows_it(trick):
    for view in our_view, their_view:
        text, _, hosts = view(trick + SPAM)
        assert (text.split(), hosts) == (["cheap", "pills", "here"], {"farm.example"})


@pytest.mark.parametrize("inside", ["<!--", "<style>", "<table><style>", "<i x='", "<svg><script>"])
def test_text_after_noscript_is_seen_as_with_scripts_on(inside):
    assert our_view(f"<noscript>{inside}</noscript>seen")[0] == "seen"


@pytest.mark.parametrize("end", ["<", "</", "</p", "<!", "<!-", "<a href='", "&", "&#", "&am"])
def test_page_that_stops_inside_markup_has_the_text_that_lexbor_finds(end):
    assert our_view(f"<p>a {end}")[0].split() == their_view(f"<p>a {end}")[0].split()


def test_xhtml_has_empty_scripts_and_cdata():
    document = parse(b"<script/><style/>one <![CDATA[two > three]]>", is_xml=True)
    assert text_in(document, output.IN_BODY) == "one two > three"


@pytest.mark.parametrize(
    "between",
    ["<b>", "<x-y></x-y>", "<!-- -->", "</div>", "<td>", "\0", "<script>x</script>", "<a>"],
)
def test_markup_that_leaves_no_gap_does_not_split_a_word(between):
    assert our_view(f"via{between}gra")[0] == "viagra"


@pytest.mark.parametrize(
    ("page", "linked"),
    [
        ("a<a href=/><table><tr><td>b</td></tr></table></a>c", "b"),
        ("<table><td><a href=/>a<td>b</table>c", "a"),
        ("<p><a href=/>a</p>b<a name=x>c", "a b"),
        ("<a href=/>a</a><a href=/>b</a>c", "a b"),
    ],
)
def test_link_ends_where_a_browser_ends_it(page, linked):
    assert our_view(page)[1] == " ".join(their_view(page)[1].split()) == linked


def test_character_references_are_those_of_the_standard():
    names = [name for name, text in html.entities.html5.items() if len(text) == 1]
    numbers = ["#65", "#x41;", "#X4e2d", "#151;", "#0;", "#xD800;", "#9" + "9" * 30, "#;", "#x"]
    page = " ".join(f"&{name}z" for name in [*names, *numbers, "notin", "unknown;", ""])
    assert our_view(page)[0].split() == html.unescape(page).split()


def test_invalid_utf8_spoils_no_neighbour():
    document = parse(b"a\xe4\xb8<b>b\xc0\xbcc\xe0\x80\xbcd\xed\xa0\x80e\xf7\xbf\xbf\xbff\xe4")
    assert text_in(document, output.IN_BODY).replace("\ufffd", "") == "abcdef"


@pytest.mark.parametrize("seeds", [range(3000), pytest.param(range(3000, 100_000), marks=SLOW)])
def test_broken_markup_gives_the_words_and_links_that_lexbor_finds(seeds):
    for page in map(soup, seeds):
        if LexborHTMLParser(page).css_first("title *"):
            continue  # Browsers show nothing of an SVG title, so either answer would do.
        ours, theirs = (
            (set(re.findall(r"w\d+w", text)), hosts)
            for text, _, hosts in (our_view(page), their_view(page))
        )
        assert ours == theirs, page


@pytest.mark.parametrize("every", [25, pytest.param(1, marks=SLOW)])
@pytest.mark.parametrize("name", ["seo2017", "modern", "hplt"])
def test_real_pages_give_the_text_and_links_that_lexbor_finds(real_data, name, every):
    words = missed = 0
    with (real_data / "pages" / f"{name}.warc.gz").open("rb") as file:
        for number, record in enumerate(ArchiveIterator(file)):
            if number % every:
                continue
            page = html_of(Page("", record.reader.read(), "text/html")).data.decode(
                errors="replace"
            )
            # We read templates, as they can be shown, and take control characters for spaces.
            page = re.sub(r"[\x01-\x1f]", " ", re.sub("(?i)(</?)template", r"\1object", page))
            ours, theirs = our_view(page), their_view(page)
            assert ours[2] == theirs[2], number
            assert sorted("".join(ours[0].split())) == sorted("".join(theirs[0].split())), number
            for our_text, their_text in zip(ours[:2], theirs[:2], strict=True):
                words += len(their_text.split())
                missed += (Counter(their_text.split()) - Counter(our_text.split())).total()
    assert missed < words / 2000  # Text that a browser moves out of a table may join other words.


def test_any_bytes_give_a_record():
    chance = random.Random(0)
    dense = [
        "<table><td>",
        "<b>",
        "<",
        "ﬃ",
        "e\u0301",
        "中",
        "<a href=a:>",
        "&lt",
        "a.example",
        "!",
    ]
    pages = [(piece * count).encode() for piece in dense for count in (0, 1, 2, 3, 500)]
    for seed in range(1500):
        page = bytearray(soup(seed).encode())
        for _ in range(chance.randrange(4)):
            page[chance.randrange(len(page))] = chance.randrange(256)
        pages.append(bytes(page[21 : chance.randint(21, len(page))]))
    for page in pages:
        record = record_of(summarize(Page("http://a.example/", page, "text/html; charset=utf-8")))
        assert np.isfinite(record.features).all()


@SLOW
def test_no_index_is_out_of_bounds():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "not real_pages"]
    subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True)
