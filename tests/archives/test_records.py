"""From the bytes of an archive to records and pages."""

import gzip
import io
import random
import tracemalloc
from itertools import accumulate

import pytest
import zstandard
from warcio import ArchiveIterator

from spamicity.archives.captures import Skipped, pages_in
from spamicity.archives.compression import Damage
from spamicity.archives.records import MAX_BLOCK_BYTES, Record, read_records
from spamicity.pages import Page
from tests.archives.warcs import page, record, response

RECORDS = [
    page("http://a.example/", 3),
    record("request", "http://b.example/", b"GET / HTTP/1.1\r\n\r\n"),
    page("http://b.example/", 5),
]
ZSTD = zstandard.ZstdCompressor(write_checksum=True).compress
PACKERS = {"plain": bytes, "gzip": gzip.compress, "zstd": ZSTD}
HTML = b"<p>one two three"
HEADERS = b"\r\nContent-Type: text/html\r\n\r\n"


def read(data, bytes_a_read=1 << 30):
    """Return the records, and the number of damaged places."""
    file = io.BytesIO(data)
    found = list(read_records(lambda size: file.read(min(size, bytes_a_read))))
    records = [each for each in found if isinstance(each, Record)]
    return records, sum(isinstance(each, Damage) for each in found)


WHOLE, _ = read(b"".join(RECORDS))


def test_real_archives_give_the_blocks_that_warcio_gives(real_data):
    for path in [*(real_data / "warc").iterdir(), real_data / "pages" / "hplt.warc.gz"]:
        data = path.read_bytes()
        theirs = ArchiveIterator(io.BytesIO(data), no_record_parse=True)
        records, damage = read(data, bytes_a_read=5000)
        assert [each.block for each in records] == [each.raw_stream.read() for each in theirs]
        assert not damage


@pytest.mark.parametrize("packer", PACKERS)
def test_archive_cut_at_any_byte_gives_its_whole_records_and_reports_the_cut(packer):
    pieces = list(map(PACKERS[packer], RECORDS))
    data, ends = b"".join(pieces), list(accumulate(map(len, pieces)))
    # A plain record lacks nothing without the blank lines after it.
    clean_ends = {end - blank for end in ends for blank in range(5 if packer == "plain" else 1)}
    for size in range(len(data)):
        records, damage = read(data[:size])
        assert damage == (size not in clean_ends), size
        assert records == WHOLE[: len(records)], size
        assert len(records) >= sum(end <= size for end in ends), size


@pytest.mark.parametrize("packer", ["gzip", "zstd"])
def test_damage_at_any_byte_of_a_frame_costs_only_that_record(packer):
    first, middle, last = map(PACKERS[packer], RECORDS)
    for at in range(1, len(middle)):
        flipped = middle[:at] + bytes([middle[at] ^ 0x55]) + middle[at + 1 :]
        for broken in (flipped, middle[:at]):
            records, damage = read(first + broken + last)
            assert (records, bool(damage)) in [(WHOLE, False), (WHOLE[::2], True)], at


@pytest.mark.parametrize("packer", PACKERS)
def test_random_damage_never_raises_and_spares_the_last_record(packer):
    rng = random.Random(1)
    start = b"".join(map(PACKERS[packer], RECORDS[:2]))
    for _ in range(300):
        at = rng.randrange(8, len(start))
        broken = start[:at] + rng.randbytes(rng.randrange(9)) + start[at + rng.randrange(9) :]
        pages = list(pages_in(broken + PACKERS[packer](RECORDS[2]) * 2))
        assert pages[-1].url == "http://b.example/"


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("junk", [b"junk\r\n", b"x" * 600_000, RECORDS[0][:-9]], ids=range(3))
def test_reading_goes_on_after_junk_or_a_cut_record(packer, junk):
    data = b"".join(map(PACKERS[packer], [RECORDS[0], junk, RECORDS[2]]))
    assert read(data) == (WHOLE[::2], 1)


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("bytes_a_read", [1, 7, 1 << 20])
def test_framing_and_padding_change_nothing(packer, bytes_a_read):
    pack = PACKERS[packer]
    assert read(pack(b"".join(RECORDS * 20)), bytes_a_read) == (WHOLE * 20, 0)
    assert read(b"".join(map(pack, RECORDS * 20)) + bytes(9000), bytes_a_read) == (WHOLE * 20, 0)


@pytest.mark.parametrize("pack_dictionary", [bytes, ZSTD])
def test_zstandard_dictionary_is_used(pack_dictionary):
    samples = [page(f"http://{n}.example/", n) for n in range(200)]
    dictionary = zstandard.train_dictionary(2000, samples)
    stored = pack_dictionary(dictionary.as_bytes())
    frames = b"".join(map(zstandard.ZstdCompressor(dict_data=dictionary).compress, RECORDS))
    assert read(b"\x5d\x2a\x4d\x18" + len(stored).to_bytes(4, "little") + stored + frames) == (
        WHOLE,
        0,
    )
    assert read(frames) == ([], 3)


@pytest.mark.parametrize("error", [-12, -1, 7, 60, 99_999])
def test_wrong_length_is_mended_and_marked(error):
    length = len(WHOLE[0].block) + error
    wrong = page("http://a.example/", 3, more={"Content-Length": length})
    records, damage = read(wrong + RECORDS[2])
    assert [(each.block, each.flaw) for each in records] == [
        (WHOLE[0].block, "wrong_length"),
        (WHOLE[2].block, ""),
    ]
    assert not damage


def test_bare_line_feeds_and_long_lengths_of_warc_0_18_are_read():
    block = b"HTTP/1.1 200 OK\nContent-Type: text/html\n\n" + HTML
    head = b"WARC/0.18\nWARC-Type: response\nWARC-Target-URI: http://a.example/\n"
    data = head + b"Content-Length: %d\n\n%s\n\n" % (len(block) + 3, block)
    assert list(pages_in(data * 2)) == [Page("http://a.example/", HTML, "text/html")] * 2


def test_record_inside_a_page_is_only_text():
    (found,) = pages_in(response("http://spam.example/", b"\r\n\r\n" + RECORDS[0]))
    assert found.url == "http://spam.example/"


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("fields", [b"text/html", b"text/html 200 checksum - 0 a.arc"])
def test_arc_gives_the_same_page_as_warc(packer, fields):
    block = b"HTTP/1.0 200 OK" + HEADERS + HTML
    arc = b"http://a.example/a b 192.0.2.1 20260101000000 %s %d\n%s\n" % (fields, len(block), block)
    start = b"filedesc://a.arc 0.0.0.0 20260101000000 text/plain 9\n1 0 Test\n\n"
    (expected,) = pages_in(record("response", "http://a.example/a b", block))
    found = list(pages_in(b"".join(map(PACKERS[packer], [start, arc, b"junk\n", arc]))))
    assert found == [Skipped("not_a_response"), expected, Skipped("damaged"), expected]


def test_segments_are_joined_or_else_counted(extract):
    def segment(number, block, **more):
        kind = "response" if number == 1 else "continuation"
        return record(kind, "http://a.example/", block, more={"WARC-Segment-Number": number} | more)

    first, second = segment(1, b"HTTP/1.1 200 OK" + HEADERS + b"<p>o"), segment(2, b"ne two")
    last = segment(3, b" three", **{"WARC-Segment-Total-Length": 60})
    assert [found.body for found in pages_in(first + second + last)] == [HTML]
    _, counts = extract([first, last])
    assert (counts["pages"], counts["missing_segment"], counts["stray_segment"]) == (1, 1, 1)


def test_page_that_the_crawler_or_the_reader_cut_says_so(hosts_of):
    padding = b"1;%s\r\n \r\n" % bytes(MAX_BLOCK_BYTES // 4) * 5  # Each chunk holds one space.
    hosts = hosts_of(
        [
            response("http://whole.example/", HTML),
            response("http://limit.example/", HTML, more={"WARC-Truncated": "length"}),
            response("http://segment.example/", HTML, more={"WARC-Segment-Number": 1}),
            response("http://chunks.example/", padding, "Transfer-Encoding: chunked"),
        ]
    )
    assert len(hosts) == 4
    assert [name for name, host in hosts.items() if not host["home_truncated"]] == ["whole.example"]


@pytest.mark.parametrize("packer", ["gzip", "zstd"])
def test_huge_record_is_skipped_in_bounded_memory(packer):
    pack, megabytes = PACKERS[packer], 10 * MAX_BLOCK_BYTES >> 20
    head = record("resource", "http://a.example/", b"", more={"Content-Length": megabytes << 20})
    data = pack(head[:-4]) + pack(bytes(10 << 20)) * (megabytes // 10) + pack(RECORDS[2])
    tracemalloc.start()
    records, damage = read(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (len(records[0].block), records[1], damage) == (MAX_BLOCK_BYTES, WHOLE[2], 0)
    assert peak < 5 * MAX_BLOCK_BYTES


@pytest.mark.parametrize(
    "start",
    [
        b"http/1.1 200 ok",
        b"HTTP/1.1\t 200  OK",
        b"\r\n\r\nHTTP/2 200",
        b"HTTP/1.1 200OK",
        b"HTTP/1.0 OK",
        b"HTTP/1.1 203 Cached",
        b"HTTP/1.1 100 Go on\r\n\r\nHTTP/1.1 103 Soon\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK",
    ],
)
def test_odd_start_of_a_response_gives_the_same_page(hosts_of, start):
    plain = hosts_of([response("http://a.example/", HTML)])
    assert plain
    assert hosts_of([record("response", "http://a.example/", start + HEADERS + HTML)]) == plain


def test_codings_on_several_lines_are_all_undone():
    lines = "Content-Encoding: gzip", "content-encoding:\r\n zstd"
    (found,) = pages_in(response("http://a.example/", ZSTD(gzip.compress(HTML)), *lines))
    assert found.body == HTML


URL = "http://x.example/"


@pytest.mark.parametrize(
    ("reason", "no_page"),
    [
        ("bad_response", response(URL, "<html>", "X-Endless: " + "y" * 300_000)),
        ("bad_response", response(URL, "<html>", status=10**12)),
        ("bad_response", record("response", URL, b"\xff\0" * 200_000)),
        ("bad_response", record("response", URL, b"HTTP/1.1 103 Soon\r\n\r\n")),
        ("bad_response", record("response", URL, b"")),
        ("bad_body", response(URL, b"\x1f\x8b" + b"\xff" * 40, "Content-Encoding: gzip")),
        ("bad_url", page("http://=cmd|x/", 1)),
        ("bad_url", page("http://" + "x" * 300, 1)),
        ("other_status", response(URL, "<html>", status=503)),
        ("not_html", response(URL, "%PDF-1.7", type="application/pdf")),
        ("not_html", response(URL, type="image/png", kind="revisit")),
        ("not_a_response", record("response", "dns:x.example", b"1", content_type="text/dns")),
        ("not_a_response", record("metadata", URL, b"<html>", content_type="text/html")),
    ],
    ids=range(13),
)
def test_record_that_is_no_page_is_counted(extract, reason, no_page):
    _, counts = extract([no_page, RECORDS[0]])
    assert counts == {reason: 1, "pages": 1, "hosts": 1}


def test_resource_record_and_bracketed_address_are_pages(hosts_of):
    resource = record("resource", "http://a.example/", b"one two", content_type="text/html")
    hosts = hosts_of([resource, page("<http://b.example/>", 3, date="never")])
    assert [row["home_words"] for row in hosts.values()] == [2, 3]
