"""The features of `spamicity extract` as a plain warcio and BeautifulSoup script.

It is written from docs/extract.md, shares only the lists of tags with the product, and keeps all
pages in memory. It leaves out what the real archives do not need: caps, revisits and <base>.
"""

import math
import re
import statistics
import sys
import unicodedata
import zlib
from collections import Counter, defaultdict
from urllib.parse import unquote, urljoin, urlsplit

from bs4 import BeautifulSoup, NavigableString
from warcio.archiveiterator import ArchiveIterator

from spamicity.archives.markup import INLINE_TAGS, UNSEEN_TAGS

TOPS = (100, 200, 500, 1000)
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
MARKS = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
WORD = re.compile(rf"[^\W_{UNSPACED}]+(?:[{MARKS}]+[^\W_{UNSPACED}]*)*|[^\W_][{MARKS}]*")
INVISIBLE = re.compile("[\u00ad\u200c\u200d\u2060\ufe00-\ufe0f\ufeff]")
WIDER = {"gb2312": "gb18030", "gbk": "gb18030", "iso-8859-1": "cp1252"}


def words_of(text):
    return WORD.findall(unicodedata.normalize("NFKC", INVISIBLE.sub("", text)).casefold())


def text_of(element):
    pieces = []
    for child in element.children:
        if type(child) is NavigableString:
            pieces.append(child)
        elif child.name in INLINE_TAGS:
            pieces.append(text_of(child))
        elif child.name:
            pieces.append(" " if child.name in UNSEEN_TAGS else f" {text_of(child)} ")
    return "".join(pieces)


def read_pages(archives):
    """By host, then by path: the latest capture, and the paths that redirect."""
    pages, redirects = defaultdict(dict), defaultdict(set)
    for archive in archives:
        with archive.open("rb") as file:
            for record in ArchiveIterator(file):
                if record.rec_type != "response" or not record.http_headers:
                    continue
                url = record.rec_headers["WARC-Target-URI"]
                parts = urlsplit(url)
                path = unquote(parts.path + "?" * ("?" in url) + parts.query) or "/"
                status = record.http_headers.get_statuscode()
                content_type = record.http_headers.get("Content-Type", "").lower()
                if status in ("301", "302", "303", "307", "308"):
                    redirects[parts.hostname].add(path)
                elif status == "200" and "html" in content_type:
                    body = record.content_stream().read()
                    capture = record.rec_headers["WARC-Date"], url, content_type, body
                    earlier = pages[parts.hostname].get(path, capture)
                    pages[parts.hostname][path] = max(capture, earlier)
    return pages, redirects


def decode(content_type, body):
    declared = content_type + body[:1024].decode("latin-1").lower()
    label = re.search(r"""charset=["']?([\w-]+)""", declared)
    if label:
        return body.decode(WIDER.get(label[1], label[1]), "replace").removeprefix("\ufeff")
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError:
        return body.decode("cp1252", "replace")


def linked_hosts(anchors, url):
    for href in (anchor["href"].strip() for anchor in anchors):
        try:
            parts = urlsplit(urljoin(url, href))
        except ValueError:
            continue
        if href[:1] not in ("", "#") and parts.scheme in ("http", "https") and parts.hostname:
            yield parts.netloc.lower().removesuffix(":80").rstrip(".")


def page_features(url, html, popular):
    soup = BeautifulSoup(html, "lxml")
    words = words_of(text_of(soup))
    anchors = soup.find_all("a", href=True)
    outermost = [anchor for anchor in anchors if not anchor.find_parent("a", href=True)]
    count, letters = len(words) or 1, sum(map(len, words))
    text = " ".join(words).encode()
    hits = [[word for word in words if word in top] for top in popular]
    trigrams = Counter(zip(words, words[1:], words[2:], strict=False))
    shares = [seen / (count - 2) for seen in trigrams.values()]
    links = list(linked_hosts(anchors, url))
    site = urlsplit(url).hostname.removeprefix("www.")
    external = [host for host in links if host.removeprefix("www.") != site]
    return [
        len(words),
        len(words_of(soup.title.get_text())) if soup.title else 0,
        letters / count,
        len(words_of(" ".join(map(text_of, outermost)))) / count,
        letters / (len(html) or 1),
        len(text) / len(zlib.compress(text)),
        *(len(found) / count for found in hits),
        *(len(set(found)) / len(top) for found, top in zip(hits, popular, strict=True)),
        -sum(share * math.log(share) for share in shares),
        -sum(map(math.log, shares)) / (count - 2) if shares else 0,
        len(links),
        len(external),
        len(set(external)),
    ]


def home_first(path):
    folders, _, query = path.partition("?")
    is_index = re.fullmatch(r"/(index|default|home)(\.\w+)?", path, re.IGNORECASE)
    return path != "/", not is_index, folders.rstrip("/").count("/") + bool(query), len(path), path


def extract(archives, words):
    """Each host's features, in the product's order."""
    sys.setrecursionlimit(10_000)
    popular = [set(words[:top]) for top in TOPS]
    pages, redirects = read_pages(archives)
    hosts = {}
    for host, captures in pages.items():
        latest = (captures[path] for path in sorted(captures, key=home_first))
        rows = [page_features(url, decode(*stored), popular) for _, url, *stored in latest]
        columns = list(zip(*rows, strict=True))
        hosts[host] = [
            *rows[0],
            *map(statistics.fmean, columns),
            *map(statistics.pstdev, columns),
            len(rows),
            len(redirects[host] - captures.keys()),
            len(host),
            len(host.split(".")),
            sum(map(str.isdigit, host)),
            host.count("-"),
            host.startswith("www."),
            ":" in host,
            host.replace(".", "").isdigit(),
        ]
    return hosts
