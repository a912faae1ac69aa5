"""A page's text and links according to Lexbor, a full HTML5 parser, and according to ours."""

from urllib.parse import urlsplit

from ada_url import join_url
from selectolax.lexbor import LexborHTMLParser

from spamicity.pages.html import output
from spamicity.pages.html.parser import parse
from spamicity.pages.words import as_str

BASE = "http://base.example/"
UNSEEN = {"iframe", "noembed", "noframes", "script", "style", "title"}
BLOCKS = {
    *("address", "article", "aside", "blockquote", "br", "button", "caption", "center", "col"),
    *("colgroup", "dd", "details", "dialog", "dir", "div", "dl", "dt", "fieldset", "figcaption"),
    *("figure", "footer", "form", "h1", "h2", "h3", "h4", "h5", "h6", "header", "hgroup", "hr"),
    *("iframe", "img", "input", "legend", "li", "listing", "main", "marquee", "menu", "nav", "ol"),
    *("optgroup", "option", "p", "plaintext", "pre", "search", "section", "select", "summary"),
    *("table", "tbody", "td", "text", "textarea", "tfoot", "th", "thead", "tr", "ul", "xmp"),
}


def their_view(html):
    """Return the text, the text inside links, and the linked hosts."""
    text, linked, hrefs = [], [], set()
    waiting = [(LexborHTMLParser(html).root, False)]
    while waiting:
        node, in_link = waiting.pop()
        if node is None or node.tag == "-text":
            piece = node.text_content if node else " "
            text.append(piece)
            linked.append(piece if in_link else " ")
            continue
        href = node.attributes.get("href", False) if node.tag in ("a", "area") else False
        hrefs.add(href or "")
        is_link = node.tag == "a" and href is not False
        edge = [(None, False)] * (node.tag in BLOCKS or (is_link and bool(node.text())))
        children = [
            (child, in_link or is_link)
            for child in node.iter(include_text=True)
            if child.tag != "-comment" and not (child.tag == "-text" and node.tag in UNSEEN)
        ]
        waiting += [*edge, *reversed(children), *edge]
    return "".join(text), "".join(linked), hosts_of(hrefs)


def our_view(html):
    document = parse(html.encode())
    origins = as_str(document.origins).split("\n")
    hrefs = {origin[1:] for origin in origins if origin.startswith(chr(output.LINK))}
    return text_in(document, output.IN_BODY), text_in(document, output.IN_LINK), hosts_of(hrefs)


def text_in(document, context):
    text = document.text & output.CHARACTER
    text[document.text & context == 0] = ord(" ")
    return " ".join(as_str(text).split())


def hosts_of(hrefs):
    hosts = set()
    for href in hrefs:
        try:
            url = urlsplit(join_url(BASE, href))
        except ValueError:
            continue
        if url.scheme in ("http", "https"):
            hosts.add(url.hostname)
    return hosts - {"base.example"}
