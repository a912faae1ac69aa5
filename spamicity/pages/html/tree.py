"""The stack of open elements (HTML Standard, 13.2.6), with constant work for each tag.

The stack decides whether `<style>` starts raw text, and which text is in a link. Where
the standard searches the stack, this looks up the depth of the nearest element of a name or group.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spamicity.kernels import Int32s, Int64s, step
from spamicity.pages.html import tags
from spamicity.pages.html.tags import HTML, MATHML, TRAITS, has, number_of

_A, _P, _BR, _LI, _DD, _DT, _H1 = map(number_of, ("a", "p", "br", "li", "dd", "dt", "h1"))
_TABLE, _TBODY, _THEAD, _TFOOT = map(number_of, ("table", "tbody", "thead", "tfoot"))
_TR, _TD, _TH, _TEMPLATE, _FORM = map(number_of, ("tr", "td", "th", "template", "form"))
_BUTTON, _SELECT, _INPUT, _OPTION = map(number_of, ("button", "select", "input", "option"))
_SVG, _MGLYPH, _MALIGNMARK = map(number_of, ("svg", "mglyph", "malignmark"))
_ANNOTATION, _NOBR = map(number_of, ("annotation-xml", "nobr"))

ELEMENT = np.dtype(
    [
        ("tag", np.int16),
        ("namespace", np.int8),
        ("traits", np.int32),
        ("namesake", np.int32),  # The depth of the next element of this name, further out.
        # A link goes on until its end tag or the end of its table cell, so the cell remembers it.
        ("is_in_link", np.bool_),
        ("has_open_link", np.bool_),
    ],
    align=True,
)
TREE_STATE = ("depth", "ends_word")


class Tree(NamedTuple):
    state: Any
    """A record with the fields TREE_STATE. `ends_word` is set when a block opens or closes."""
    elements: NDArray[Any]
    """An ELEMENT for each depth. The root is at depth 0."""
    nearest: Int32s
    """(depths, GROUPS): the depth of the nearest element of each group."""
    innermost: Int64s
    """(2, MAX_TAGS): the depth of the innermost HTML and foreign element of each name, or 0."""
    unclosed: Int64s
    """(MAX_TAGS,): how many formatting elements ended without an end tag, and so would reopen."""


@step
def plant(tree: Tree) -> None:
    """Make the root, in a tree whose `elements` and `nearest` are not initialised."""
    root = tree.elements[0]
    root["tag"], root["namespace"], root["traits"] = 0, HTML, 1 << tags.IN_HTML
    root["is_in_link"] = root["has_open_link"] = False
    for group in range(tags.GROUPS):
        tree.nearest[0, group] = 0


@step
def current(tree: Tree) -> Any:
    return tree.elements[tree.state["depth"]]


@step
def nearest(tree: Tree, group: int) -> int:
    return np.int64(tree.nearest[tree.state["depth"], group])  # type: ignore[return-value]


@step
def cell(tree: Tree) -> Any:
    """Return the nearest table cell or the like, or else the root."""
    return tree.elements[nearest(tree, tags.MARKER)]


@step
def is_in_link(tree: Tree) -> bool:
    return cell(tree)["is_in_link"] or cell(tree)["has_open_link"]  # type: ignore[no-any-return]


@step
def push(tree: Tree, tag: int, namespace: int) -> None:
    depth, traits = tree.state["depth"] + 1, TRAITS[namespace, tag]
    element = tree.elements[depth]
    element["tag"], element["namespace"], element["traits"] = tag, namespace, traits
    element["is_in_link"], element["has_open_link"] = is_in_link(tree), False
    element["namesake"] = tree.innermost[min(namespace, 1), tag]
    tree.innermost[min(namespace, 1), tag] = depth
    for group in range(tags.GROUPS):
        tree.nearest[depth, group] = depth if has(traits, group) else tree.nearest[depth - 1, group]
    tree.state["depth"] = depth


@step
def pop_to(tree: Tree, depth: int) -> None:
    """Close all elements that are deeper than `depth`."""
    while tree.state["depth"] > depth:
        element = current(tree)
        tree.innermost[min(element["namespace"], 1), element["tag"]] = element["namesake"]
        tree.state["ends_word"] |= has(element["traits"], tags.BLOCK)
        tree.unclosed[element["tag"]] += has(element["traits"], tags.FORMATTING)
        tree.state["depth"] -= 1


@step
def namespace_for(tree: Tree, tag: int, leaves_foreign: bool) -> int:
    """Return the namespace whose rules a start tag follows, after closing SVG that it ends."""
    element = current(tree)
    namespace: int = element["namespace"]
    if namespace == HTML or (namespace == MATHML and element["tag"] == _ANNOTATION and tag == _SVG):
        return HTML
    if has(element["traits"], tags.HOLDS_HTML):
        is_token = namespace == MATHML and element["tag"] != _ANNOTATION
        return MATHML if is_token and tag in (_MGLYPH, _MALIGNMARK) else HTML
    if not leaves_foreign:
        return namespace
    _leave_foreign(tree)
    return HTML


@step
def make_room_for(tree: Tree, tag: int) -> bool:
    """Close the elements that an HTML start tag ends. Return False if browsers ignore the tag."""
    traits = TRAITS[HTML, tag]
    if has(traits, tags.IGNORED) or (tag == _FORM and tree.innermost[HTML, _FORM] > 0):
        return False
    if has(traits, tags.TABLE_PART):
        return _make_room_in_table(tree, tag)
    if tag in (_A, _NOBR):
        _close_formatting(tree, tag)
    ended = _element_ended_by(tree, tag)
    if ended:
        pop_to(tree, ended - 1)
    if has(traits, tags.CLOSES_P) and _depth_in_scope(tree, _P):
        pop_to(tree, tree.innermost[HTML, _P] - 1)
    if tag in (_H1, _OPTION) and tree.innermost[HTML, tag] == tree.state["depth"] > 0:
        pop_to(tree, tree.state["depth"] - 1)
    return not (ended and tag == _SELECT)


@step
def close(tree: Tree, tag: int) -> None:
    """Act on an end tag."""
    if tag in (_P, _BR):
        _leave_foreign(tree)
        tree.state["ends_word"] = True
    depth = tree.innermost[1, tag]
    if depth <= nearest(tree, tags.IN_HTML):
        if has(TRAITS[HTML, tag], tags.FORMATTING):
            _close_formatting(tree, tag)
            return
        depth = _depth_in_scope(tree, tag)
        if tag == _FORM and 0 < depth < tree.state["depth"]:
            _forget(tree, depth)
            return
    if depth:
        pop_to(tree, depth - 1)


@step
def _leave_foreign(tree: Tree) -> None:
    while not current(tree)["traits"] & (1 << tags.IN_HTML | 1 << tags.HOLDS_HTML):
        pop_to(tree, tree.state["depth"] - 1)


@step
def _depth_in_scope(tree: Tree, tag: int) -> int:
    """Return the depth of the HTML element that an end tag would close, or 0."""
    traits = TRAITS[HTML, tag]
    limit = nearest(tree, tags.SCOPE)
    if tag == _TEMPLATE:
        limit = 0
    elif tag == _TABLE or has(traits, tags.TABLE_PART):
        limit = nearest(tree, tags.TABLE_SCOPE)
    elif tag == _P:
        limit = max(limit, tree.innermost[HTML, _BUTTON])
    elif tag == _LI:
        limit = max(limit, nearest(tree, tags.LIST))
    elif not traits & (1 << tags.SPECIAL | 1 << tags.FORMATTING | 1 << tags.CLOSES_P):
        limit = nearest(tree, tags.SPECIAL)
    depth: int = tree.innermost[HTML, tag]
    return depth if depth >= limit else 0


@step
def _element_ended_by(tree: Tree, tag: int) -> int:
    """Return the depth of an element that cannot hold this one, such as `li` for `li`, or 0."""
    if tag in (_LI, _DD, _DT):
        depth = nearest(tree, tags.ITEM_SCOPE)
        item = tree.elements[depth]["tag"]
        return depth if item == tag or (tag != _LI and item in (_DD, _DT)) else 0
    if tag in (_BUTTON, _SELECT, _INPUT):
        return _depth_in_scope(tree, _SELECT if tag == _INPUT else tag)
    if tag == _TABLE and tree.innermost[HTML, _TABLE] > nearest(tree, tags.MARKER):
        return tree.innermost[HTML, _TABLE]  # type: ignore[no-any-return]
    return 0


@step
def _make_room_in_table(tree: Tree, tag: int) -> bool:
    """Go back to the row, section or table that holds this part, and open those left out."""
    table = nearest(tree, tags.TABLE_SCOPE)
    if not table:
        return False
    innermost = tree.innermost
    section = max(innermost[HTML, _TBODY], innermost[HTML, _THEAD], innermost[HTML, _TFOOT])
    needs_row = tag in (_TD, _TH)
    needs_section = needs_row or tag == _TR
    pop_to(tree, max(table, section * needs_section, innermost[HTML, _TR] * needs_row))
    if needs_section and section < table:
        push(tree, _TBODY, HTML)
    if needs_row and innermost[HTML, _TR] < table:
        push(tree, _TR, HTML)
    return True


@step
def _close_formatting(tree: Tree, tag: int) -> None:
    """End an element such as `b`. As in the adoption agency algorithm, blocks in it stay open."""
    if tag == _A:
        cell(tree)["has_open_link"] = False
    depth = _depth_in_scope(tree, tag)
    if depth:
        _forget(tree, depth)
    elif tree.unclosed[tag]:
        tree.unclosed[tag] -= 1
        depth = nearest(tree, tags.IN_HTML) + 1  # It would have reopened just outside any SVG.
    if depth:
        pop_to(tree, max(depth - 1, nearest(tree, tags.SPECIAL)))


@step
def _forget(tree: Tree, depth: int) -> None:
    """Take away an HTML element's name, so that no tag finds it, and leave its content open."""
    element = tree.elements[depth]
    tree.innermost[HTML, element["tag"]] = element["namesake"]
    element["tag"], element["namesake"], element["traits"] = 0, 0, 1 << tags.IN_HTML
