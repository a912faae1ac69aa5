import gzip
import tracemalloc
import zlib

import cramjam
import pytest

from spamicity.archives.bodies import decoded_body
from spamicity.pages import MAX_PAGE_BYTES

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
    assert decoded_body(PACKERS[codings](HTML), codings) == HTML


@pytest.mark.parametrize("codings", [*PACKERS, "utf-8"])
def test_body_that_the_crawler_decoded_is_taken_as_it_is(codings):
    assert decoded_body(HTML, codings) == HTML


@pytest.mark.parametrize("codings", ["gzip", "chunked"])
def test_body_that_the_crawler_cut_gives_its_start(codings):
    html = decoded_body(PACKERS[codings](HTML)[:-12], codings)
    assert html.startswith(b"<html><p>some words")
    assert HTML.startswith(html)


@pytest.mark.parametrize("codings", ["gzip", "chunked"])
def test_coded_empty_body_is_an_empty_page(codings):
    assert decoded_body(PACKERS[codings](b""), codings) == b""


@pytest.mark.parametrize("codings", ["gzip", "br", "zstd"])
def test_bomb_is_unpacked_only_to_the_page_limit(codings):
    bomb = PACKERS[codings](b"a" * 8 * MAX_PAGE_BYTES)
    tracemalloc.start()
    html = decoded_body(bomb, codings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(html) == MAX_PAGE_BYTES + 1
    assert peak < 4 * MAX_PAGE_BYTES


def test_wrong_checksum_is_forgiven_but_damaged_compression_is_not():
    packed = gzip.compress(HTML)
    assert decoded_body(packed[:-8] + b"\0" * 8, "gzip") == HTML
    assert decoded_body(packed[:10] + b"\xff" * 30, "gzip") is None
