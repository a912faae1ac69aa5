"""Read ARFF as Weka writes it, with quotes, comments, sparse rows and instance weights."""

import re
from collections.abc import Iterable, Sequence
from functools import partial

from spamicity.errors import SpamicityError
from spamicity.tables.batches import Notice
from spamicity.tables.delimited import Dialect
from spamicity.tables.text import Line

_tokens = re.compile(
    r"""'(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" | %.* | [{},'"] | [^\s{},%'"][^\s{},%]*+""",
    re.VERBOSE,
).findall


def is_arff(lines: Iterable[Line]) -> bool:
    """Tell whether these lines start an ARFF header."""
    first = next((text for _, text in lines if _is_row(text)), "")
    return first.lstrip().casefold().startswith(("@relation", "@attribute"))


def read_header(lines: Iterable[Line], notice: Notice) -> Dialect:
    """Read the attributes, down to the @data line."""
    names: list[str] = []
    defaults: list[str] = []
    for number, text in lines:
        if not _is_row(text):
            continue
        keyword, *rest = _tokens(text)
        match keyword.casefold(), rest:
            case "@data", _ if names:
                split = partial(_split, defaults=defaults, notice=notice)
                numeric = [default == "0" for default in defaults]
                return Dialect(names, numeric, number + 1, ",", ".", split, _is_row, "'\"{%")
            case "@attribute", [name, "{", first_value, *_]:
                # A sparse row leaves out zeros, and to Weka a nominal's first value is its zero.
                names.append(_unquoted(name).strip())
                defaults.append(_unquoted(first_value))
            case "@attribute", [name, kind, *_] if kind.casefold() != "relational":
                names.append(_unquoted(name).strip())
                defaults.append("" if kind.casefold() in ("string", "date") else "0")
            case "@relation", _:
                pass
            case _:
                raise SpamicityError(f"line {number}: expected @attribute NAME TYPE, then @data")
    raise SpamicityError("the ARFF header has no @data line: is the file cut short?")


def _is_row(text: str) -> bool:
    return text.lstrip()[:1] not in ("", "%")


def _split(
    texts: Sequence[str], start: int, defaults: list[str], notice: Notice
) -> tuple[list[str], int]:
    tokens = [token for token in _tokens(texts[start]) if not token.startswith("%")]
    if "'" in tokens or '"' in tokens:
        raise ValueError("a quote is left open")
    if len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}"):
        notice("left out the instance weights, so every row counts once")
        tokens = tokens[:-4] if tokens[-4] == "," else tokens[:-3]
    if tokens[:1] == ["{"]:
        return _sparse_cells([token for token in tokens[1:] if token != ","], defaults), 1
    cells, before = [], ","
    for token in tokens:
        if token != ",":
            cells.append(_unquoted(token))
        elif before == ",":
            cells.append("")
        before = token
    return cells, 1


def _sparse_cells(tokens: list[str], defaults: list[str]) -> list[str]:
    if len(tokens) % 2 == 0 or tokens.pop() != "}":
        raise ValueError("a sparse row must have the form {index value, index value}")
    cells = defaults.copy()
    for index, value in zip(tokens[::2], tokens[1::2], strict=True):
        if not (index.isdecimal() and int(index) < len(cells)):
            raise ValueError(f"the sparse row's index {index[:20]!r} is not an attribute's")
        cells[int(index)] = _unquoted(value)
    return cells


def _unquoted(token: str) -> str:
    if token[0] not in "'\"":
        return token
    return re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nrt" else escape[1], token[1:-1])
