"""What training and serving share, and the Python API."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from spamicity.errors import BadModel, SpamicityError

if TYPE_CHECKING:
    from spamicity.api import PackedEncoder, Registry, Reject, Scorer, Verdict, load
    from spamicity.pages import Page, records_from_pages

__all__ = [
    "BadModel",
    "PackedEncoder",
    "Page",
    "Registry",
    "Reject",
    "Scorer",
    "SpamicityError",
    "Verdict",
    "load",
    "records_from_pages",
]


def __getattr__(name: str) -> object:
    """Import on first use: numba alone takes longer to load than `spamicity --help` may."""
    if name in ("Page", "records_from_pages"):  # These need the libraries of the [crawl] extra.
        return getattr(import_module("spamicity.pages"), name)
    if name in __all__:
        return getattr(import_module("spamicity.api"), name)
    raise AttributeError(f"module 'spamicity' has no attribute {name!r}")
