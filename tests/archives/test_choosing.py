"""Which pages stand for a host."""

import base64
import hashlib
import tracemalloc

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spamicity.archives import extraction, parts, sources
from spamicity.archives.work_folder import open_work_folder
from spamicity.archives.workers import in_this_process
from tests.archives.warcs import page, redirect, response, write_warc

SITE = "http://a.example"
EARLY, LATE = "2026-01-01T00:00:00Z", "2026-01-01T00:00:00.5Z"
MONTHS_LATER = "2026-12-01T00:00:00Z"


def test_host_spread_over_files_and_spellings_is_one_host(hosts_of):
    hosts = hosts_of([page("HTTP://Faß.DE.:80/a", 2)], [page("https://xn--fa-hia.de", 4)])
    assert {host: row["mean_words"] for host, row in hosts.items()} == {"xn--fa-hia.de": 3}


def test_page_captured_twice_counts_once_as_last_seen(hosts_of):
    records = [page("https://a.example/#x", 9, date=LATE), page(f"{SITE}/", 2, date=EARLY)]
    row = hosts_of(records)["a.example"]
    assert (row["page_count"], row["mean_words"]) == (1, 9)


@pytest.mark.parametrize(
    ("home", "others"),
    [
        ("/", ["/index.html", "/?a"]),
        ("/index.php", ["/a", "/?a"]),
        ("/about/", ["/a/b", "/a?b"]),
        ("/b", ["/aa", "/c"]),
    ],
)
def test_page_nearest_to_the_root_is_the_home_page(hosts_of, home, others):
    records = [*(page(SITE + path, 1) for path in others), page(SITE + home, 5)]
    assert hosts_of(records)["a.example"]["home_words"] == 5


def test_home_page_is_where_the_root_redirects(hosts_of):
    redirects = [redirect(SITE, "https://a.example/en"), redirect(f"{SITE}/en", "en/st%61rt")]
    row = hosts_of(redirects, [page(f"{SITE}/index.html", 1), page(f"{SITE}/en/start", 5)])
    assert (row["a.example"]["home_words"], row["a.example"]["redirect_count"]) == (5, 2)


@pytest.mark.parametrize(("date", "home_words"), [(LATE, 100), (MONTHS_LATER, 2)])
@pytest.mark.parametrize("status", [301, 404, 410])
def test_page_that_a_later_crawl_found_moved_or_gone_no_longer_counts(
    hosts_of, status, date, home_words
):
    later = [response(SITE, "", "Location: /en/", status=status, date=date), page(f"{SITE}/en/", 2)]
    assert hosts_of([page(SITE, 100)], later)["a.example"]["home_words"] == home_words


def test_redirect_to_https_does_not_displace_the_page(hosts_of):
    to_https = redirect(SITE, "https://a.example/", date=MONTHS_LATER)
    records = [page("https://a.example/", 5), to_https]
    row = hosts_of(records)["a.example"]
    assert (row["home_words"], row["redirect_count"]) == (5, 0)


def test_redirect_loop_or_bad_location_leaves_the_nearest_page(hosts_of):
    loop = [redirect(SITE, "/x"), redirect(f"{SITE}/x", "/"), redirect(f"{SITE}/y", "http://[")]
    assert hosts_of([*loop, page(f"{SITE}/a", 5)])["a.example"]["home_words"] == 5


def test_host_that_only_redirects_is_not_judged_by_its_target(hosts_of):
    records = [redirect(SITE, "http://b.example/"), page("http://b.example/", 5)]
    assert list(hosts_of(records)) == ["b.example"]


def test_revisit_brings_its_original_to_its_own_address_and_date(hosts_of):
    def revisit(url, digest):
        return response(url, kind="revisit", digest=digest, date="2026-02-01T00:00:00Z")

    revisits = [revisit(SITE, "sha1:A"), revisit("http://b.example", "sha1:A")]
    originals = [page(SITE, 5, digest="sha1:A"), page(SITE, 2, digest="sha1:B", date=LATE)]
    hosts = hosts_of([*revisits, revisit("http://c.example", "sha1:ELSEWHERE")], originals)
    found = {host: (row["page_count"], row["home_words"]) for host, row in hosts.items()}
    assert found == {"a.example": (1, 5), "b.example": (1, 5)}


SHA1 = hashlib.sha1(b"any page").digest()
BY_ADDRESS = {"WARC-Refers-To-Target-URI": f"<{SITE}/x>", "WARC-Refers-To-Date": EARLY}


@pytest.mark.parametrize(
    ("digest", "more", "is_found"),
    [
        (f"SHA-1:{SHA1.hex()}", {}, True),
        ("sha256:OTHER", BY_ADDRESS, True),
        (f"sha1:{SHA1.hex()}", BY_ADDRESS, True),
        (None, BY_ADDRESS | {"WARC-Refers-To-Date": MONTHS_LATER}, False),
        (None, {}, False),
    ],
)
def test_revisit_finds_its_original_by_any_name_or_is_counted(extract, digest, more, is_found):
    original = page(f"{SITE}/x", 5, date=LATE, digest=f"sha1:{base64.b32encode(SHA1).decode()}")
    revisit = response("http://b.example/", kind="revisit", digest=digest, more=more)
    records, counts = extract([revisit, revisit], [original])
    assert (len(records), counts["no_original"]) == ((2, 0) if is_found else (1, 2))


def test_large_host_keeps_its_home_page(hosts_of):
    row = hosts_of([*(page(f"{SITE}/{n}", 1) for n in range(200)), page(SITE, 40)])["a.example"]
    assert (row["page_count"], row["home_words"]) == (201, 40)


URLS = st.builds(
    "http://{}.example/{}".format, st.sampled_from("ab"), st.sampled_from(["", *"wxyz"])
)
FIELDS = {
    "date": st.sampled_from([EARLY, LATE, MONTHS_LATER]),
    "digest": st.sampled_from(["A", "B", None]),
}
RECORDS = st.one_of(
    st.builds(page, URLS, st.integers(0, 30), **FIELDS),
    st.builds(response, URLS, status=st.just(404), **FIELDS),
    st.builds(redirect, URLS, URLS, **FIELDS),
    st.builds(response, URLS, kind=st.just("revisit"), **FIELDS),
)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(RECORDS, min_size=8, max_size=30), st.randoms())
def test_order_and_division_of_the_work_change_nothing(hosts_of, records, random):
    expected = hosts_of(records)
    shuffled = random.sample(records, len(records))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(parts, "SORT_BYTES", 1000)
        monkeypatch.setattr(extraction, "BYTES_A_PARTITION", 2000)
        monkeypatch.setattr(extraction, "MAX_UNMERGED_PARTS", 2)
        monkeypatch.setattr(extraction, "PARTS_A_MERGE", 2)
        assert hosts_of(shuffled[:4], shuffled[4:], shuffled[2:6]) == expected


def test_memory_does_not_grow_with_pages_or_hosts(tmp_path, monkeypatch, hosts_of):
    monkeypatch.setattr(parts, "SORT_BYTES", 100_000)
    monkeypatch.setattr(parts, "_PART_BLOCK_BYTES", 20_000)
    monkeypatch.setattr(parts, "_RUN_BLOCK_BYTES", 1000)
    monkeypatch.setattr(sources, "_COPY_BYTES", 1000)
    hosts_of([page(SITE, 1)])  # What is loaded once must not count.

    def peak(count):
        urls = (f"{SITE}/{n}" if n % 2 else f"http://{n}.example/" for n in range(count))
        path = write_warc(tmp_path / f"{count}.warc.gz", (page(url, 300) for url in urls))
        tracemalloc.start()
        with open_work_folder(str(tmp_path), "test", print) as folder:
            result = extraction.extract_hosts([str(path)], folder, in_this_process)
            assert sum(1 for _ in result.records) == count // 2 + 1
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert 1.3 * peak(500) > peak(1500)


@pytest.mark.parametrize("read_here", [False, True])
def test_each_stage_reports_its_progress_to_the_end(tmp_path, read_here):
    paths = [str(write_warc(tmp_path / f"{n}.warc", [page(SITE, n)])) for n in range(3)]
    shares = {}

    def progress(stage, done, total):
        shares[stage] = done / total

    with open_work_folder(str(tmp_path), "test", print) as folder:
        extraction.extract_hosts(paths, folder, in_this_process, progress, read_here=read_here)
    assert shares == {"Reading archives": 1, "Making records": 1}


def test_robots_file_served_as_html_is_no_page(hosts_of):
    assert hosts_of([page("http://a.example/robots.txt", 4)]) == {}


@pytest.mark.parametrize("label", [None, "Application/HTTP; msgtype=response"])
def test_response_is_read_however_its_block_is_labelled(hosts_of, label):
    hosts = hosts_of([page("http://a.example/", 3, content_type=label)])
    assert hosts["a.example"]["home_words"] == 3
