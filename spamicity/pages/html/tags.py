"""The elements of HTML, their numbers, and the traits that the parser goes by."""

import numpy as np

from spamicity.kernels import Int64s, step
from spamicity.pages.html.characters import key_of

# The tree remembers the nearest open element of each of these groups.
GROUPS = 7
IN_HTML, SPECIAL, SCOPE, TABLE_SCOPE, MARKER, ITEM_SCOPE, LIST = range(GROUPS)
# These are traits too. An element's traits are the bits of one number.
BLOCK, CLOSES_P, VOID, IGNORED, FORMATTING, TABLE_PART, RAW, UNSEEN, LEAVES_FOREIGN, HOLDS_HTML = (
    range(GROUPS, GROUPS + 10)
)

_CONTAINERS = (
    "article aside blockquote center dd details dir dl dt fieldset figcaption figure footer form "
    "h1 header hgroup li listing main menu nav ol pre search section summary ul"
)
_CELLS = "applet caption marquee object td template th"
_TABLE_PARTS = "caption col colgroup tbody td tfoot th thead tr"
_STRUCTURE = f"{_CONTAINERS} {_CELLS} {_TABLE_PARTS} button noscript select table"
_PARAGRAPH_ENDS = f"{_CONTAINERS} address dialog div hr p plaintext xmp"
_UNSEEN = "iframe noembed noframes script style title"
_HTML_TRAITS = {
    SPECIAL: f"{_STRUCTURE} address div p",
    SCOPE: f"{_CELLS} select table",
    TABLE_SCOPE: "table template",
    MARKER: _CELLS,
    ITEM_SCOPE: _STRUCTURE,
    LIST: "ol ul",
    BLOCK: f"{_PARAGRAPH_ENDS} {_TABLE_PARTS} br button iframe img input legend marquee optgroup "
    "option select table textarea",
    CLOSES_P: _PARAGRAPH_ENDS,
    VOID: "area base basefont bgsound br col colgroup embed frame hr img input keygen link meta "
    "param source track wbr",
    IGNORED: "body frameset head html",
    FORMATTING: "a b big code em font i nobr s small strike strong tt u",
    TABLE_PART: _TABLE_PARTS,
    RAW: "iframe noembed noframes plaintext script style textarea title xmp",
    UNSEEN: _UNSEEN,
    LEAVES_FOREIGN: "b big blockquote body br center code dd div dl dt em embed h1 head hr i img "
    "li listing menu meta nobr ol p pre ruby s small span strike strong sub sup table tt u ul var",
}
_SVG_TRAITS = {
    **dict.fromkeys((SPECIAL, SCOPE, ITEM_SCOPE, HOLDS_HTML), "desc foreignobject title"),
    BLOCK: "text",
    UNSEEN: _UNSEEN,
}
_MATH_TRAITS = {
    **dict.fromkeys((SPECIAL, SCOPE, ITEM_SCOPE), "annotation-xml mi mn mo ms mtext"),
    HOLDS_HTML: "mi mn mo ms mtext",
    UNSEEN: _UNSEEN,
}
_SAME_AS = {"image": "img", **dict.fromkeys(("h2", "h3", "h4", "h5", "h6"), "h1")}

_ALL_NAMES = " ".join([*_HTML_TRAITS.values(), *_SVG_TRAITS.values(), *_MATH_TRAITS.values()])
_NAMES = ["", *sorted({*_ALL_NAMES.split(), "svg", "math", "mglyph", "malignmark"})]
number_of = _NAMES.index
KNOWN_TAGS = len(_NAMES)
MAX_TAGS = 512
"""A page's own names are numbered after the known ones. Any beyond this many share number 0."""

HTML, SVG, MATHML = range(3)
"""These namespaces are the rows of TRAITS."""

_SLOTS = 1021  # A prime, about twice MAX_TAGS.


def _traits() -> Int64s:
    table = np.zeros((3, MAX_TAGS), np.int64)
    table[HTML] = 1 << IN_HTML
    for namespace, traits in enumerate((_HTML_TRAITS, _SVG_TRAITS, _MATH_TRAITS)):
        for trait, names in traits.items():
            table[namespace, [number_of(name) for name in names.split()]] |= 1 << trait
    return table


@step
def has(bits: int, bit: int) -> bool:
    return bits >> bit & 1 != 0


@step
def slot_of(numbers: Int64s, key: int) -> int:
    """Find the row of a hash table of (key, number) that holds a name, or is free for it."""
    slot = key % _SLOTS
    while numbers[slot, 0] != key and numbers[slot, 0] != 0:
        slot = (slot + 1) % _SLOTS
    return slot


def _known_numbers() -> Int64s:
    numbers = np.zeros((_SLOTS, 2), np.int64)
    for name in [*_NAMES[1:], *_SAME_AS]:
        numbers[slot_of(numbers, key_of(name))] = key_of(name), number_of(_SAME_AS.get(name, name))
    return numbers


TRAITS = _traits()
KNOWN_NUMBERS = _known_numbers()
