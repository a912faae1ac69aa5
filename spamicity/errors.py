"""The errors that users meet, and the wording that messages share."""

from collections.abc import Sequence


class SpamicityError(Exception):
    """A fault that the user can put right. The message is one line: the cause, then the remedy."""


class BadModel(SpamicityError):
    """A stored model is incomplete, corrupt or beyond what this release can load."""


def counted(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 host" or "2,000 hosts"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + rest
