from pathlib import Path
from shlex import quote

from spamicity.model import Manifest
from spamicity.registry import Registry
from spamicity_cli.console import notice, progress_display
from spamicity_cli.options import RegistryOption, TableOptions
from spamicity_cli.training_options import TrainingOptions


def train(
    data: list[Path],
    /,
    *,
    registry: RegistryOption,
    promote: bool = False,
    table: TableOptions = TableOptions(),
    training: TrainingOptions = TrainingOptions(),
) -> None:
    """Train a model on labelled hosts and publish it to a registry.

    Parameters
    ----------
    data
        Tables of hosts. Several are joined by host id or host name.
    promote
        Make the model current even if the registry has one.
    """
    import trainer.training  # Slow to load, and --help does not need it.

    settings, models = training.settings(), Registry(registry)
    models.pointer()  # A registry that cannot be read fails now, and not after the long work.
    hosts = table.read(data)
    with progress_display() as progress:
        model = trainer.training.train(hosts, settings, progress)
    manifest = models.publish(model, promote=promote).manifest

    print(_summary(manifest, len(model.forest.roots), len(model.used_features)))
    if models.pointer().current == manifest.version:
        print("It is now the current model.")
    else:
        print("It is not the current model. To make it so:")
        print(f"  spamicity models promote {manifest.version} --registry {quote(registry)}")
    for caution in manifest.cautions:
        notice(f"Caution: {caution}.")


def _summary(manifest: Manifest, trees: int, features: int) -> str:
    from trainer.measure.evaluation import describe

    origin = "as given"
    if manifest.max_fpr is not None:
        origin = f"set to block about {manifest.max_fpr * 100:g}% of normal hosts"
    lines = [
        f"Published model {manifest.version}: {manifest.recipe} recipe, {trees:,} trees,"
        f" {features:,} of {len(manifest.features):,} features.",
        f"Hosts are spam above spamicity {manifest.threshold:.4g} ({origin}).",
    ]
    if manifest.validation:
        lines += ["On the reserved hosts, held out of training:", describe(manifest.validation)]
    else:
        lines.append(
            "Accuracy was not measured, which takes reserved hosts of both classes whose features"
            " no training host repeats: raise --reserve, or run `spamicity compare`."
        )
    return "\n".join(lines)
