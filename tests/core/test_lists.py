import gzip
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.errors import SpamicityError
from spamicity.lists import Site, read_list, sites_in

FORMS = {
    "plain": "# Title: farms\n\nFarm.Example\n*.pills.example  # since May\n",
    "hosts": "::1 localhost\n0.0.0.0 0.0.0.0\n0.0.0.0 farm.example pills.example\n",
    "hosts on another address": "127.0.0.2 farm.example\n127.0.1.1 pills.example\n",
    "ublacklist": "---\nname: Farms\n---\n*://*.farm.example/*\n*://*.pills.example/*  #!x\n",
    "adblock": "[Adblock Plus 2.0]\n! Title: farms\n||farm.example^\n||pills.example^$doc\n",
    "ranked": "1,farm.example\r\n2,pills.example\r\n",
    "spreadsheet": '\ufeffScore;Domain;Kind\n0.5;"farm.example";ads\n1.25;pills.example;ads\n',
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, **options):
        (tmp_path / "list.txt").write_bytes(text.encode())
        return read_list(tmp_path / "list.txt", **options)

    return read_text


@pytest.mark.parametrize("form", FORMS)
def test_every_published_form_gives_the_same_domains(read, form):
    found = read(FORMS[form])
    assert (found.hosts, set(found.domains)) == ({}, {"farm.example", "pills.example"})
    assert found.covers("a.b.farm.example:81")
    assert not found.covers("myfarm.example")


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("*://*.news.example/blog/*", "for one path only"),
        ("*://*.news.example/*/tips/*", "for one path only"),
        ("*://*.news.example/blog", "for one path only"),
        ("||news.example/blog^$doc", "for one path only"),
        ("news.example/answers", "for one path only"),
        ("https://news.example/?user=7", "for one path only"),
        ("https://news.example/feed.xml", "for one path only"),
        ("news.example,/users/7", "for one path only"),
        ("192.0.2.0/24", "for one path only"),
        ("||news.*^$doc", "with a pattern or a condition"),
        ("||news.example^$third-party", "with a pattern or a condition"),
        ("news.example##.advert", "with a pattern or a condition"),
        ("@1*://*.news.example/*", "with a pattern or a condition"),
        (r"/^https?://news\.example/ads/$doc", "with a pattern or a condition"),
        ('host="news.example" & path^="/users/7"', "with a pattern or a condition"),
        ('(host $= ".news.example") & title *= "pills"', "with a pattern or a condition"),
        ('title = "news.example"', "with a pattern or a condition"),
        ("title/news.example/i", "with a pattern or a condition"),
    ],
)
def test_a_rule_for_less_than_a_site_is_counted_and_covers_no_host(read, line, why):
    found = read(f"{line}\n")
    assert (found.hosts, found.domains, found.left_out) == ({}, {}, {why: 1})
    assert f"1 rule {why}" in found.notices[0]


@pytest.mark.parametrize("domain", ["blogspot.com", "wordpress.com", "co.uk", "amazonaws.com"])
def test_a_shared_domain_does_not_cover_its_tenants(read, domain):
    found = read(f"{domain}\nfarm.blogspot.com\n")
    assert not found.covers(f"tenant.s3.{domain}")
    assert found.covers("www.farm.blogspot.com")
    assert found.left_out == {"for the tenants of a shared domain": 1}


def test_a_url_or_an_exact_pattern_names_one_host(read):
    found = read("https://a.example/\n*://b.example/*\nhttp://c.example:81,1000\n")
    assert (set(found.hosts), found.domains) == ({"a.example", "b.example", "c.example:81"}, {})


@pytest.mark.parametrize("exception", ["@@||shop.farm.example^", "@*://*.shop.farm.example/*"])
def test_an_exception_takes_its_hosts_off_the_list(read, exception):
    found = read(f"{exception}\nfarm.example\nshop.farm.example\n")
    assert found.covers("farm.example")
    assert not found.covers("www.shop.farm.example")


def test_a_feed_stands_for_a_good_site_but_not_for_its_platform(read):
    lines = "https://a.example/blog/rss.xml\nhttps://medium.com/feed/x\nhttp://b.example/~x/feed\n"
    assert read(lines, of_good_sites=True).hosts == {"a.example": True}


def test_a_compressed_list_is_read(tmp_path):
    (tmp_path / "top.csv.gz").write_bytes(gzip.compress(FORMS["ranked"].encode()))
    with zipfile.ZipFile(tmp_path / "top.csv.zip", "w") as archive:
        archive.writestr("top.csv", FORMS["ranked"])
    assert [len(read_list(path).domains) for path in tmp_path.iterdir()] == [2, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("host,label\na.example,spam\nb.example,normal\n", "line 2: .* --labels"),
        ("<html>\n<title>Not found</title>\n", "name no site"),
        ("a\0.\0b\0", "not UTF-8"),
    ],
)
def test_a_file_that_is_no_list_is_refused(read, text, cause):
    with pytest.raises(SpamicityError, match=cause):
        read(text)


@pytest.mark.parametrize("rank", ["1", "\N{FULLWIDTH DIGIT ONE}", "0.5", "0x1F", "1.000.000"])
def test_a_rank_is_never_read_as_an_address(read, rank):
    found = read(f"{rank},a.example\n192.0.2.7\n")
    assert (list(found.hosts), list(found.domains)) == (["192.0.2.7"], ["a.example"])


def test_an_empty_list_says_so(read):
    assert read("# Nothing yet.\n").notices[0].endswith("names no sites")


@given(st.lists(st.sampled_from([*"*:/|^$#@,. ?", "://", "||", "a.example", "x"]), max_size=8))
def test_any_line_gives_plain_names_or_reasons(pieces):
    for site in sites_in("".join(pieces)):
        assert not isinstance(site, Site) or set(site.name) <= set("abcdefghijklmnopqrstuvwxyz.")


def test_the_three_forms_of_one_published_list_agree(real_data):
    lists = {
        path.stem: read_list(path, of_good_sites=path.name.startswith("good"))
        for path in (real_data / "lists").iterdir()
    }
    assert all(len(found.hosts) + len(found.domains) > 150 for found in lists.values())
    plain = lists["content-farms-hosts"].domains.keys()
    for form in ("ublacklist", "ubo"):
        domains = lists[f"content-farms-{form}"].domains.keys()
        assert len(domains & plain) > 0.99 * len(domains | plain)
    assert not lists["bad-website-blocklist"].covers("www.norton.com")
