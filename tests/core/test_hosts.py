import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.hosts import BadHost, canonical_host, without_port


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("www.example.co.uk", "www.example.co.uk"),
        ("WWW.Example.COM.", "www.example.com"),
        ("  example.com\n", "example.com"),
        ("https://user:secret@example.com:443/a b?c#d", "example.com"),
        ("//example.com/", "example.com"),
        ("example.com:80", "example.com"),
        ("example.com:8080", "example.com:8080"),
        ("http://example.com:443", "example.com"),
        ("faß.de", "xn--fa-hia.de"),
        ("XN--FA-HIA.de", "xn--fa-hia.de"),
        ("A_b.bücher.example", "a_b.xn--bcher-kva.example"),
        ("例え\u3002テスト", "xn--r8jz45g.xn--zckzah"),
        ("http://www.m%c3%bcller.example/", "www.xn--mller-kva.example"),
        ("I\N{HEAVY BLACK HEART}.example", "xn--i-7iq.example"),
        ("https://example.com?" + "x" * 9000, "example.com"),
        ("HTTP://Example.com/" + "x" * 9000, "example.com"),
        ("%41.example.", "a.example"),
        ("192.0.2.1:81", "192.0.2.1:81"),
        ("http://[2001:DB8:0::1]:80/", "[2001:db8::1]"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_every_spelling_of_a_host_gives_its_one_key(written, canonical):
    assert canonical_host(written) == canonical


@pytest.mark.parametrize(
    "text",
    [
        *("", ".", "a..b", "a b.com", "a\nb.com", "a\0.com", "*.example.com", "<b>.com", "/path"),
        *("a.com:http", "a.com:99999", "me@example.com", "http://a.com\\@b.com", "[::1", "\ud800"),
        *(
            "x" * 64 + ".com",
            "a." * 130 + "com",
            "é" * 100_000,
            "a%2Fb.com",
            "a%0Ab.com",
            "%2A.com",
        ),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_an_absurd_host_is_refused_in_a_short_line(text):
    with pytest.raises(BadHost) as refusal:
        canonical_host(text)
    assert len(str(refusal.value)) < 100
    assert "\n" not in str(refusal.value)


urls = st.from_regex(r"(https?://|ftp://|//)?[a-cA]{1,3}\.?(:(80|443|81|080))?/?", fullmatch=True)


@given(urls | st.text("abXZ09-_.:/[]@%ßé\u3002 \n", max_size=20) | st.text(max_size=20))
def test_any_text_is_refused_or_gives_a_stable_ascii_key(text):
    try:
        host = canonical_host(text)
    except BadHost:
        return
    assert host.isascii()
    assert host.isprintable()
    assert canonical_host(host) == host


def test_the_port_is_dropped_but_not_the_end_of_an_ipv6_address():
    hosts = ["a.com:81", "a.com", "[::1]", "[::1]:81"]
    assert list(map(without_port, hosts)) == ["a.com", "a.com", "[::1]", "[::1]"]
