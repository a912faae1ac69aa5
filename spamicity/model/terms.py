"""Weigh what a host's pages say."""

from collections.abc import Sequence
from dataclasses import dataclass

Terms = Sequence[bytes]
"""Each host's `terms` field in UTF-8, or b"" where it has none."""


@dataclass(frozen=True, eq=False)
class TermWeights:
    """A linear model over terms."""

    required: bool
    """Whether every training host had terms."""
