from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.errors import SpamicityError
from spamicity.overrides import MAX_OVERRIDES_BYTES, Overrides, read_overrides

RULES = """\
# Ticket 1: a link farm, but for its shop
*.farm.example        deny
*.shop.farm.example   allow
bad.shop.farm.example deny   # hacked
https://WWW.Faß.example./about allow
both.example deny
both.example allow
both.example deny
deny port.example:8080
"""

EXPECTED = {
    "farm.example": "deny",
    "a.b.farm.example:81": "deny",
    "myfarm.example": None,
    "farm.example.org": None,
    "www.shop.farm.example": "allow",
    "bad.shop.farm.example": "deny",
    "www.xn--fa-hia.example": "allow",
    "xn--fa-hia.example": None,
    "both.example": "allow",
    "www.both.example": None,
    "port.example:8080": "deny",
    "port.example": None,
    "[::1]": None,
    "": None,
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "overrides.txt").write_bytes(text.encode(encoding))
        return read_overrides(tmp_path / "overrides.txt")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        RULES,
        "\ufeff" + RULES.replace("\n", "\r\n\r\n"),
        RULES.replace(" deny", ";DENY;").replace(" allow", ',"Allow"'),
        RULES.replace("*.", "."),
    ],
)
def test_the_most_specific_rule_wins_and_allow_wins_a_tie(read, text):
    overrides = read(text)
    assert {host: overrides.match(host) for host in EXPECTED} == EXPECTED


names = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map(".".join)
hosts = st.builds(str.__add__, names | st.just("[::1]"), st.sampled_from(["", "", ":81"]))
actions = st.sampled_from(["allow", "deny"])


@given(
    st.dictionaries(hosts, actions), st.dictionaries(names, actions), st.lists(hosts, min_size=8)
)
def test_a_batch_matches_as_each_host_does_alone(exact, domains, batch):
    overrides = Overrides(exact, domains)
    expected = {
        row: overrides.match(host) for row, host in enumerate(batch) if overrides.match(host)
    }
    assert overrides.matches(batch) == expected


@pytest.mark.parametrize(
    "line",
    [
        "example.com",
        "example.com alow",
        "a.example b.example deny",
        "allow deny",
        "* deny",
        "*. deny",
        "ads*.example deny",
        "*.example.com:81 deny",
        "https://blogs.example/~spammer deny",
        "me@example.com deny",
        "*.co.uk deny",
        ".com deny",
        "*://*.github.io/* deny",
        "*://*.example.com/blog/* allow",
        "192.0.2.0/24 allow",
        "[2001:db8::]/32 allow",
        "list absent.txt deny",
    ],
)
def test_a_broken_line_is_named(read, line):
    with pytest.raises(SpamicityError, match=r"overrides\.txt, line 3: "):
        read(f"good.example allow\n\n{line}\n")


@pytest.mark.parametrize("rule", ["*.corp.example deny\n", "deny *.corp.example\n"])
def test_a_rule_that_is_cut_short_never_denies_another_domain(read, rule):
    accepted = []
    for length in range(1, len(rule) + 1):
        with suppress(SpamicityError):
            accepted.append(read(rule[:length]).match("corp.example"))
    assert set(accepted) == {"deny"}


def test_published_lists_become_rules_below_the_files_own(read, tmp_path):
    (tmp_path / "my farms.txt").write_text(
        "||farm.example^\n@@||shop.farm.example^\nx.good.example\nblogspot.com\nboth.example\n"
    )
    (tmp_path / "good.csv").write_text("1,both.example\n")
    overrides = read(
        "list good.csv allow\nlist my farms.txt deny\n*.good.example allow\n"
        "www.farm.example allow\n*://*.pills.example/* deny\n*.gov.uk allow\n"
    )
    denied = ["a.farm.example", "a.pills.example"]
    allowed = ["shop.farm.example", "www.farm.example", "x.good.example", "both.example"]
    assert list(map(overrides.match, denied + allowed)) == ["deny"] * 2 + ["allow"] * 4
    assert overrides.match("tenant.blogspot.com") is None
    assert [path.name for path in overrides.files] == ["overrides.txt", "good.csv", "my farms.txt"]
    assert "shared domain" in overrides.notices[0]


def test_an_empty_file_overrides_nothing_and_says_so(read):
    assert "no rules" in read("").notices[0]
    assert read("# nothing yet\n").matches(["example.com"] * 20) == {}


def test_a_file_that_is_absent_too_large_or_not_utf8_is_refused(read, tmp_path):
    with pytest.raises(SpamicityError, match="cannot read"):
        read_overrides(tmp_path / "absent")
    with pytest.raises(SpamicityError, match="not UTF-8"):
        read(RULES, "utf-16")
    with pytest.raises(SpamicityError, match="is over 50,000,000 bytes"):
        read("#" * (MAX_OVERRIDES_BYTES + 1))


@pytest.mark.parametrize("page", ["/#!/spammer", "#spammer", "//spammer", "/~spammer", "?user=1"])
@pytest.mark.parametrize("scheme", ["", "https://"])
def test_no_form_of_a_pages_address_denies_its_whole_host(tmp_path, scheme, page):
    (path := tmp_path / "rules").write_text(f"deny {scheme}shared.example{page}\n")
    with pytest.raises(SpamicityError, match="line 1"):
        read_overrides(path)
