"""The text and links of an HTML page.

No tree is built. HTML5 tree construction reopens unclosed formatting tags in each paragraph, so
that a few kilobytes of them take gigabytes.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from lxml import etree

MAX_DEPTH = 2000

UNSEEN_TAGS = {"iframe", "noembed", "noframes", "script", "style", "title"}
INLINE_TAGS = {
    *("abbr", "b", "bdi", "bdo", "big", "cite", "code", "del", "em", "font", "i", "ins", "kbd"),
    *("mark", "nobr", "q", "s", "small", "span", "strike", "strong", "sub", "sup", "tt", "u"),
    *("var", "wbr"),
}
"""These may stand inside a word. Any other tag ends one."""


@dataclass
class Content:
    """Texts are in pieces, to be joined with nothing between them."""

    text: list[str] = field(default_factory=list)
    anchor_text: list[str] = field(default_factory=list)
    title: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    base: str | None = None


def content_of(html: str) -> Content:
    """Reading stops at the first element that lies deeper than MAX_DEPTH."""
    collector = _Collector()
    parser = etree.HTMLParser(target=collector, encoding="utf-8", huge_tree=True, no_network=True)
    with suppress(_TooDeep, etree.XMLSyntaxError):
        parser.feed(html.encode())
        parser.close()
    return collector.content


class _TooDeep(Exception):
    pass


class _Collector:
    """A parser target. lxml closes each element that it opens, whatever the page does."""

    def __init__(self) -> None:
        self.content = Content()
        self._has_title = False
        # For each open element, the texts that its characters belong to.
        self._open: list[tuple[list[str], ...]] = [(self.content.text,)]

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) > MAX_DEPTH:
            raise _TooDeep
        texts = self._open[-1]
        if tag not in INLINE_TAGS:
            self.data(" ")
            if tag in UNSEEN_TAGS:
                texts = self._unseen(tag)
            elif tag == "a" and "href" in attributes:
                self.content.links.append(attributes["href"])
                texts = self.content.text, self.content.anchor_text
            elif tag == "base" and self.content.base is None:
                self.content.base = attributes.get("href")
        self._open.append(texts)

    def end(self, tag: str) -> None:
        if tag not in INLINE_TAGS:
            self.data(" ")
        self._open.pop()

    def data(self, characters: str) -> None:
        for text in self._open[-1]:
            text.append(characters)

    def close(self) -> None:
        """lxml requires it."""

    def _unseen(self, tag: str) -> tuple[list[str], ...]:
        if tag != "title" or self._has_title:
            return ()
        self._has_title = True
        return (self.content.title,)
