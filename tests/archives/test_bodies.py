import gzip
import tracemalloc
import zlib

import cramjam
import pytest

from spamicity.archives.bodies import MAX_PAGE_BYTES, Body, html_of

HTML = b"<html><p>" + b"some words " * 50


def chunked(data):
    chunks = [data[at : at + 26] for at in range(0, len(data), 26)]
    return b"".join(b"%X;x=y\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks) + b"0\r\n\r\n"


PACKERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "Deflate": lambda data: zlib.compress(data, wbits=-15),
    "br": lambda data: bytes(cramjam.brotli.compress(data, 1)),
    "zstd": lambda data: bytes(cramjam.zstd.compress(data)),
    "chunked": chunked,
    "GZIP, chunked": lambda data: chunked(gzip.compress(data)),
}


@pytest.mark.parametrize("codings", PACKERS)
def test_coded_body_is_decoded(codings):
    assert html_of(Body(PACKERS[codings](HTML), "text/html", codings)) == HTML.decode()


@pytest.mark.parametrize("codings", [*PACKERS, "utf-8"])
def test_body_that_the_crawler_decoded_is_taken_as_it_is(codings):
    assert html_of(Body(HTML, "text/html", codings)) == HTML.decode()


@pytest.mark.parametrize("codings", ["gzip", "chunked"])
def test_body_that_the_crawler_cut_gives_its_start(codings):
    html = html_of(Body(PACKERS[codings](HTML)[:-12], "text/html", codings))
    assert html.startswith("<html><p>some words")
    assert HTML.decode().startswith(html)


@pytest.mark.parametrize("codings", ["gzip", "chunked"])
def test_coded_empty_body_is_an_empty_page(codings):
    assert html_of(Body(PACKERS[codings](b""), "text/html", codings)) == ""


@pytest.mark.parametrize("codings", ["gzip", "br", "zstd"])
def test_bomb_is_unpacked_only_to_the_page_limit(codings):
    bomb = PACKERS[codings](b"a" * 20 * MAX_PAGE_BYTES)
    tracemalloc.start()
    html = html_of(Body(bomb, "text/html; charset=utf-8", codings))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(html) == MAX_PAGE_BYTES
    assert peak < 5 * MAX_PAGE_BYTES


RUSSIAN = "Съешь же ещё этих мягких французских булок, да выпей чаю. " * 5


@pytest.mark.parametrize(
    ("text", "encoding", "content_type"),
    [
        (RUSSIAN, "koi8-r", 'text/html; Charset="KOI8-R"'),
        (f"<meta charset=utf-8>{RUSSIAN}", "cp1251", "text/html;charset=windows-1251"),
        ("<meta charset=euc-jp>東京", "euc-jp", "text/html; charset=nonsense"),
        ("①東京", "cp932", "text/html; charset=Shift_JIS"),
        ("œuvre", "cp1252", "text/html; charset=iso-8859-1"),
        ("café", "utf-16", "text/html; charset=iso-8859-1"),
        ("café", "utf-8-sig", "text/html; charset=iso-8859-1"),
        ("<meta charset=utf-16>café", "utf-8", "text/html"),
        (RUSSIAN, "cp1251", "text/html"),
        ("café", "utf-8", "text/html"),
    ],
)
def test_character_set_is_taken_from_the_best_evidence(text, encoding, content_type):
    assert html_of(Body(text.encode(encoding), content_type, "")) == text


def test_stray_byte_spoils_only_its_own_character():
    body = Body("東京".encode() + b"\xff", "text/html; charset=utf-8", "")
    assert html_of(body) == "東京\ufffd"


def test_body_without_a_type_is_a_page_only_if_it_looks_like_one():
    assert html_of(Body(HTML, "", "")) == HTML.decode()
    assert html_of(Body(b"User-agent: *", "", "")) is None


def test_image_served_as_html_is_no_page():
    assert html_of(Body(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "text/html", "")) is None
