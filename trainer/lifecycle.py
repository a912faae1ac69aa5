"""The rules for publishing, promoting, rolling back and pruning models.

The registry stores what it is told to. This module decides what that is.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import partial

from spamicity.columns import name_key
from spamicity.errors import SpamicityError, listed
from spamicity.model import Manifest, Model
from spamicity.registry import Registry
from spamicity.registry.artifact import VERSION_TIME_FORMAT
from spamicity.registry.pointer import Pointer

_LONGEST_UPLOAD = timedelta(days=1)


def publish(registry: Registry, model: Model, *, make_current: bool = False) -> Model:
    """Store a model, and make it current if asked, or if it is the first.

    A model whose reserved hosts contradict its rate is only stored.
    """
    if model.manifest.exceeds_max_fpr:
        return registry.store(model)
    stored = registry.publish(model)
    if make_current:
        promote(registry, stored.manifest.version)
    return stored


def promote(registry: Registry, version: str, *, allow_new_features: bool = False) -> Pointer:
    """Make a model current without the gate, unless producers may not send what it needs."""
    serving, _ = registry.first_good(registry.pointer().promoted)
    if serving and not allow_new_features:
        needs = new_needs(registry.load(version), serving)
        if needs:
            raise SpamicityError(
                f"model {version} is stored but not promoted: {needs}; once producers send "
                f"them, run `spamicity models promote {version} --allow-new-features`"
            )
    return registry.promote(version)


def rollback(registry: Registry) -> Pointer:
    """Return to `rollback_target`. Each call goes further back."""
    return registry.rollback(partial(_rollback_choices, registry))


def rollback_target(registry: Registry, pointer: Pointer) -> str | None:
    """Find the nearest good previous model, passing over repeats of the current one if it can."""
    model, _ = registry.first_good(_rollback_choices(registry, pointer))
    return model.manifest.version if model else None


def prune(registry: Registry, keep: int = 10) -> list[str]:
    """Delete all but the newest `keep` models and those in use, and return their versions."""

    def unwanted(pointer: Pointer) -> list[str]:
        whole = [manifest.version for manifest in reversed(registry.manifests())]
        kept = {pointer.current, pointer.shadow, pointer.best, pointer.baseline}
        kept.update([*pointer.previous[:1], rollback_target(registry, pointer)])
        kept.update(just_rolled_back(pointer))  # The gate needs them to refuse similar models.
        kept.update([version for version in whole if version not in pointer.pruned][:keep])
        # A recent version without a manifest may be one that another job is still writing.
        recent = f"{datetime.now(UTC) - _LONGEST_UPLOAD:{VERSION_TIME_FORMAT}}"
        return [
            version
            for version in registry.versions()
            if version not in kept
            and (version in whole or version in pointer.pruned or version < recent)
        ]

    return registry.delete(unwanted)


def just_rolled_back(pointer: Pointer) -> list[str]:
    """List what the last change undid, newest first, if that change was a rollback."""
    was_rollback = pointer.history and pointer.history[-1].action == "rollback"
    return pointer.undone_by(len(pointer.history) - 1) if was_rollback else []


def repeats(one: Manifest | None, other: Manifest | None) -> bool:
    """Tell whether both are known to come from the same table and settings."""
    if one is None or other is None or one.data is None:
        return False
    identity = {"version", "checksum", "created_at"}
    return one.model_dump(exclude=identity) == other.model_dump(exclude=identity)


def new_needs(model: Model, serving: Model) -> str | None:
    """Say what `model` needs in a record that producers feeding `serving` may not send."""
    feature_set = model.manifest.feature_set
    if feature_set not in (None, serving.manifest.feature_set):
        return f"it needs features of the set {feature_set}, unlike the current model"
    known = set(map(name_key, serving.manifest.features))
    new = [name for name in model.used_features if name_key(name) not in known]
    if model.uses_terms and not serving.uses_terms:
        new.insert(0, "terms")
    if not new:
        return None
    return f"it needs features that the current model was not trained with ({listed(new)})"


def _rollback_choices(registry: Registry, pointer: Pointer) -> Iterator[str]:
    # Each night that the table stands still adds a repeat, and going back to one undoes nothing.
    current = registry.manifest(pointer.current) if pointer.current else None
    yield from (each for each in pointer.previous if not repeats(registry.manifest(each), current))
    yield from pointer.previous
