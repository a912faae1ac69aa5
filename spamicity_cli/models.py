"""`spamicity models`"""

from collections.abc import Sequence
from dataclasses import dataclass
from shlex import quote
from typing import Annotated

import msgspec
from cyclopts import App, Parameter, validators

from spamicity.errors import SpamicityError
from spamicity.model import Manifest
from spamicity.model.figures import summary_rows
from spamicity.registry import Registry
from spamicity.registry.pointer import Pointer
from spamicity_cli.console import notice
from spamicity_cli.options import RegistryOption
from trainer import lifecycle

_CHANGES_SHOWN = 10

models = App(name="models", help="List, show, promote, roll back, shadow and prune models.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Common:
    registry: RegistryOption
    json: bool = False
    """Print the result as JSON."""

    def print(self, result: object, text: str) -> None:
        print(msgspec.json.format(msgspec.json.encode(result)).decode() if self.json else text)


@models.command(name="list", sort_key=0)
def list_models(*, common: Common) -> None:
    """List the stored models, and which was current when."""
    registry = Registry(common.registry)
    pointer, versions = registry.pointer(), registry.versions()
    if not versions and not pointer.current:
        raise SpamicityError(
            f"the registry {common.registry} has no models: "
            "check its location, or make one with `spamicity train`"
        )
    manifests = registry.manifests()
    unreadable = sorted({*versions, *pointer.promoted} - {each.version for each in manifests})
    brief = {"version", "created_at", "recipe", "selector", "threshold", "data", "validation"}
    roles = _roles(registry, pointer)
    result = roles | {
        "models": [each.model_dump(mode="json", include=brief) for each in manifests],
        "unreadable": unreadable,
        "history": pointer.history,
    }
    rows = [("VERSION", "ROLE", "RECIPE", "HOSTS", "AUC", "SPAM CAUGHT", "NORMAL BLOCKED")]
    rows += [
        (each.version, _role(each.version, roles, pointer), *_cells(each)) for each in manifests
    ]
    rows += [
        (each, _role(each, roles, pointer), "unreadable", "-", "-", "-", "-") for each in unreadable
    ]
    history = [("CURRENT SINCE (UTC)", "BY", "VERSION")] + [
        (f"{change.at:%Y-%m-%d %H:%M:%S}", change.action, change.version)
        for change in pointer.history[-_CHANGES_SHOWN:]
    ]
    common.print(result, f"{_aligned(rows)}\n\n{_aligned(history)}")


@models.command(sort_key=1)
def show(version: str | None = None, /, *, common: Common) -> None:
    """Verify a model, the current one by default, and describe it. JSON gives its manifest."""
    registry = Registry(common.registry)
    model = registry.load(version)
    manifest, pointer = model.manifest, registry.pointer()
    origin = "as given" if manifest.max_fpr is None else f"for --max-fpr {manifest.max_fpr:g}"
    if manifest.exceeds_max_fpr:
        origin += ", which it does not keep to"
    rows = [
        ("Version", manifest.version),
        ("Role", _role(manifest.version, _roles(registry, pointer), pointer)),
        ("Checksum", f"{manifest.checksum} (verified)"),
        ("Recipe", f"{manifest.recipe}, selector {manifest.selector}, seed {manifest.seed}"),
        ("Trees", f"{len(model.forest.roots):,}, with {len(model.forest.feature):,} nodes"),
        ("Features", f"{len(model.used_features):,} used of {len(manifest.features):,}"),
        ("Threshold", f"{manifest.threshold:.4g}, {origin}"),
    ]
    if manifest.feature_set:
        rows.append(("Feature set", manifest.feature_set))
    data, figures = manifest.data, manifest.validation or manifest.skewed_validation
    if data:
        hosts = f"{data.spam_hosts:,} spam and {data.normal_hosts:,} normal hosts"
        if data.unlabelled_hosts:
            hosts += f", {data.unlabelled_hosts:,} unlabelled"
        rows.append(("Table", f"{hosts}, {data.reserve:.0%} reserved ({data.fingerprint})"))
    if figures:
        rows += [
            ("On the reserved hosts", ""),
            *((f"  {name}", text) for name, text in summary_rows(figures).items()),
        ]
    rows += [("Caution", caution) for caution in manifest.cautions]
    common.print(manifest.model_dump(mode="json"), _aligned(rows))


@models.command(sort_key=2)
def promote(version: str, /, *, allow_new_features: bool = False, common: Common) -> None:
    """Make a model current, with no gate. Running services follow.

    Parameters
    ----------
    allow_new_features
        Even if it needs features that the current model was not trained with.
    """
    registry = Registry(common.registry)
    pointer = lifecycle.promote(registry, version, allow_new_features=allow_new_features)
    manifest = registry.manifest(version)
    if manifest and manifest.exceeds_max_fpr:
        notice(f"Caution: {manifest.cautions[0]}.")
    common.print(_roles(registry, pointer), f"{version} is now the current model.")


@models.command(sort_key=3)
def rollback(*, common: Common) -> None:
    """Return to the previous good model, past repeats of this one. Each call goes further back."""
    registry = Registry(common.registry)
    pointer = lifecycle.rollback(registry)
    undone = pointer.undone_by(-1)
    common.print(
        _roles(registry, pointer) | {"rolled_back": undone[0], "to_retract": undone},
        f"{pointer.current} is the current model again.\n"
        "Verdicts that were given meanwhile still stand. To judge those hosts again, wait 5 s and"
        f" run:\n  spamicity retract {' '.join(undone)} --registry {quote(common.registry)}",
    )


@models.command(sort_key=4)
def shadow(version: str | None = None, /, *, clear: bool = False, common: Common) -> None:
    """Have services score a model on live traffic, for metrics only.

    Parameters
    ----------
    clear
        Stop scoring the shadow model.
    """
    if clear == (version is not None):
        raise SpamicityError("give either the version to shadow or --clear")
    registry = Registry(common.registry)
    pointer = registry.set_shadow(version)
    common.print(_roles(registry, pointer), f"The shadow model is now {version or 'off'}.")


@models.command(sort_key=5)
def prune(
    *, keep: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 10, common: Common
) -> None:
    """Delete old models, but never the current, shadow, rollback, best or baseline model.

    Parameters
    ----------
    keep
        How many of the newest to keep as well.
    """
    removed = lifecycle.prune(Registry(common.registry), keep)
    text = "\n".join(f"Removed {version}." for version in removed) or "Nothing to remove."
    common.print({"removed": removed}, text)


def _roles(registry: Registry, pointer: Pointer) -> dict[str, object]:
    return {
        "current": pointer.current,
        "shadow": pointer.shadow,
        "rollback": lifecycle.rollback_target(registry, pointer),
        "best": pointer.best,
        "baseline": pointer.baseline,
    }


def _role(version: str, roles: dict[str, object], pointer: Pointer) -> str:
    held = [role for role, holder in roles.items() if holder == version]
    return ", ".join(held) or ("rolled back" if version in pointer.rolled_back else "-")


def _cells(manifest: Manifest) -> tuple[str, str, str, str, str]:
    data, figures = manifest.data, manifest.validation
    hosts = f"{data.spam_hosts + data.normal_hosts:,}" if data else "-"
    if figures is None:
        return manifest.recipe, hosts, "-", "-", "-"
    auc, recall, fpr = figures.auc.value, figures.recall.value, figures.false_positive_rate.value
    return manifest.recipe, hosts, f"{auc:.3f}", f"{recall:.1%}", f"{fpr:.2%}"


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
