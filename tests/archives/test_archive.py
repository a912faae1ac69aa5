import gzip
from itertools import accumulate

import pytest

from spamicity.archives.archive import DamagedArchive, read_bodies, read_captures
from spamicity.errors import SpamicityError
from tests.archives.warcs import page, record, response, write_warc

RECORDS = [
    page("http://a.example/", 3),
    record("request", "http://b.example/", b"GET / HTTP/1.1\r\n\r\n"),
    page("http://b.example/", 5),
]


def read(path):
    """The captures, and whether damage was reported."""
    captures = {}
    try:
        for number, capture in read_captures(path):
            captures[number] = capture
    except DamagedArchive:
        return captures, True
    return captures, False


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_archive_cut_at_any_byte_gives_its_whole_pages_and_reports_the_cut(tmp_path, pack):
    path, pieces = tmp_path / "cut", list(map(pack, RECORDS))
    data, ends = b"".join(pieces), list(accumulate(map(len, pieces)))
    path.write_bytes(data)
    whole, _ = read(path)
    assert list(whole) == [0, 2]
    # A plain record lacks nothing without the blank lines after it.
    clean_ends = {end - blank for end in ends for blank in range(5 if pack is bytes else 1)}
    for size in range(len(data)):
        path.write_bytes(data[:size])
        captures, is_damaged = read(path)
        assert is_damaged == (size not in clean_ends), size
        assert captures.items() <= whole.items(), size
        assert all(number in captures for number in whole if ends[number] <= size), size
        assert list(read_bodies(path, captures)) == [found.body for found in captures.values()]


def test_archive_zipped_as_a_whole_reads_like_a_plain_one(tmp_path):
    plain = write_warc(tmp_path / "a.warc", RECORDS)
    assert read(write_warc(tmp_path / "a.warc.gz", [plain.read_bytes()])) == read(plain)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_junk_between_records_is_reported(tmp_path, pack):
    path = write_warc(tmp_path / "junk", [pack(RECORDS[0]), b"junk\r\n", pack(RECORDS[2])])
    captures, is_damaged = read(path)
    assert (list(captures), is_damaged) == ([0], True)


@pytest.mark.parametrize(
    "no_page",
    [
        response("http://x.example/", "<html>", "X-Endless: " + "y" * 300_000),
        response("http://x.example/", "<html>", status=503),
        response("http://x.example/", "<html>", status=10**12),
        response("http://x.example/", "<html>", type="application/pdf"),
        record("response", "http://x.example/", b"\xff\0" * 200_000),
        record("response", "http://x.example/", b""),
        record("response", "dns:x.example", b"192.0.2.1", content_type="text/dns"),
        record("metadata", "http://x.example/", b"<html>", content_type="text/html"),
        page("http://=cmd|x/", 1),
        page("http://" + "x" * 300, 1),
    ],
    ids=range(10),
)
def test_record_that_is_no_page_is_passed_over(tmp_path, no_page):
    captures, is_damaged = read(write_warc(tmp_path / "a.warc", [no_page, RECORDS[0]]))
    assert (list(captures), is_damaged) == ([1], False)


@pytest.mark.parametrize("statuses", [[100], [103], [100, 103, 103]])
def test_page_after_interim_responses_is_the_same_page(hosts_of, statuses):
    final = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<p>one two three"
    interim = b"".join(b"HTTP/1.1 %d Soon\r\nLink: </a.css>\r\n\r\n" % code for code in statuses)
    plain = hosts_of([record("response", "http://a.example/", final)])
    assert plain
    assert hosts_of([record("response", "http://a.example/", interim + final)]) == plain
    assert not hosts_of([record("response", "http://a.example/", interim)])


def test_resource_record_and_bracketed_address_are_pages(hosts_of):
    resource = record("resource", "http://a.example/", b"one two", content_type="text/html")
    hosts = hosts_of([resource, page("<http://b.example/>", 3, date="never")])
    assert [row["home_words"] for row in hosts.values()] == [2, 3]


def test_archive_that_shrinks_between_passes_is_an_error(tmp_path):
    with pytest.raises(SpamicityError, match="changed while it was read"):
        list(read_bodies(write_warc(tmp_path / "a.warc", RECORDS[:1]), [0, 2]))


@pytest.mark.parametrize("at", [10, 170, 300, 100_000, 200_300])
def test_ctrl_c_inside_the_parser_is_not_taken_for_damage(tmp_path, monkeypatch, at):
    records = [response("http://a.example/", "x" * 200_000, "X: " + "y" * 60), *RECORDS]
    path = write_warc(tmp_path / "a.warc.gz", records)
    read1 = gzip.GzipFile.read1

    def interrupted_read1(file, size):
        if (position := file.tell()) == at and not interruptions:
            interruptions.append(position)
            raise KeyboardInterrupt
        return read1(file, min(size, at - position) if position < at else size)

    interruptions = []
    monkeypatch.setattr(gzip.GzipFile, "read1", interrupted_read1)
    with pytest.raises(KeyboardInterrupt):
        read(path)
