"""The names that `import spamicity` offers."""

from pathlib import Path

from spamicity.overrides import read_overrides
from spamicity.records.packed import PackedEncoder
from spamicity.registry import Registry
from spamicity.scorer import Scorer
from spamicity.verdicts import Reject, Verdict

__all__ = ["PackedEncoder", "Registry", "Reject", "Scorer", "Verdict", "load"]


def load(
    registry: str | Path,
    version: str | None = None,
    *,
    overrides: str | Path | None = None,
    explain: bool = False,
) -> Scorer:
    """Load a scorer for the registry's current model, or for `version`. It follows no changes."""
    return Scorer(
        Registry(registry).load(version),
        read_overrides(overrides) if overrides else None,
        "all" if explain else "none",
    )
