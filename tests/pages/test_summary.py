from functools import reduce

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.pages import BadSummary, HostSummary, Page, records_from_pages, summarize, summary

DAY = 86400


def page(path, words=1, day=0, status=200, location=""):
    return Page(f"http://a.example{path}", "<p>" + "w " * words, "", status, day * DAY, location)


def features(*pages):
    records = records_from_pages(pages)
    assert records == records_from_pages(reversed(pages))
    return records[0]["features"] if records else None


def merged(pages):
    return reduce(HostSummary.merge, map(summarize, pages), HostSummary("a.example"))


paths = st.sampled_from(["/", "/index.html", *(f"/{'d/' * (n % 3)}{n}" for n in range(12))])
captures = st.builds(
    page, paths, st.integers(0, 2), st.integers(0, 3), st.sampled_from([200, 200, 301, 404]), paths
)


@given(st.lists(captures, max_size=40), st.randoms())
def test_order_grouping_and_repeats_make_no_difference(pages, chance):
    with pytest.MonkeyPatch.context() as patch:
        for name, limit in ("SAMPLED_PAGES", 3), ("NEAREST_PAGES", 2), ("COUNTED_ADDRESSES", 4):
            patch.setattr(summary, name, limit)
        parts = [HostSummary("a.example"), *map(summarize, pages + pages[::2])]
        while len(parts) > 1:
            chance.shuffle(parts)
            parts.append(HostSummary.from_bytes(parts.pop().merge(parts.pop()).to_bytes()))
        assert parts[0].to_bytes() == merged(pages).to_bytes()


def test_later_capture_replaces_an_earlier_one():
    result = features(page("/", 9), page("/", 2, day=1)._replace(url="https://A.example"))
    assert (result["home_words"], result["page_count"]) == (2, 1)


@pytest.mark.parametrize("status", [301, 302, 404, 410])
def test_removal_replaces_a_page_only_after_a_day(status):
    assert features(page("/"), page("/", day=0.5, status=status))["page_count"] == 1
    assert features(page("/"), page("/", day=2, status=status)) is None
    assert features(page("/", day=3), page("/", day=2, status=status))["redirect_count"] == 0


def test_redirect_to_https_replaces_nothing():
    redirect = page("/", day=9, status=301, location="https://a.example/")
    assert features(page("/"), redirect)["page_count"] == 1


def test_home_page_is_the_root_or_its_target_or_the_nearest():
    others = [page(f"/d/e/{number}") for number in range(100)]
    deep, shallow, index = page("/en/home", 2), page("/about", 3), page("/index.php", 4)
    assert features(*others, deep, shallow)["home_words"] == 3
    assert features(*others, deep, shallow, index)["home_words"] == 4
    assert features(*others, deep, index, page("/", 5))["home_words"] == 5
    hops = page("/", status=302, location="/en"), page("/en", status=301, location="en/home")
    result = features(*others, deep, index, *hops)
    assert (result["home_words"], result["redirect_count"], result["page_count"]) == (2, 2, 102)


def test_mean_and_spread_are_over_the_pages():
    result = features(page("/", 2), page("/a", 6))
    assert (result["mean_words"], result["std_words"]) == (4, 2)


def test_long_page_leaves_room_for_the_words_of_a_short_one():
    long = Page("http://a.example/", "<p>" + " ".join(f"w{n}" for n in range(999)))
    [record] = records_from_pages([long, Page("http://a.example/x", "<p>casino")])
    assert "text: w0 casino w1 " in record["terms"]


def test_large_host_stays_small_and_many_redirects_do_not_crowd_out_its_pages():
    pages = [page(f"/{number}") for number in range(3000)]
    whole = merged(pages + [page(f"/old/{number}", status=301) for number in range(9000)])
    assert whole.pages == merged(pages).pages
    assert len(whole.to_bytes()) < 20_000
    assert whole.counts() == pytest.approx((3000, 9000), rel=0.2)


def test_revisit_is_the_same_body_at_another_address():
    revisit = summarize(page("/", 3)).revisited("http://a.example/b", 2 * DAY)
    assert revisit == summarize(page("/b", 3, day=2))


@pytest.mark.parametrize("data", [b"", b"\x92\xa8crawl-v1\xa1a", b"{}"])
def test_other_bytes_are_refused(data):
    with pytest.raises(BadSummary):
        HostSummary.from_bytes(data)


def test_hosts_do_not_merge():
    with pytest.raises(ValueError, match="cannot merge"):
        HostSummary("a.example").merge(HostSummary("b.example"))
