from pathlib import Path
from shlex import quote

from spamicity.model import Manifest
from spamicity.registry import Registry
from spamicity_cli.console import notice, progress_display
from spamicity_cli.options import RegistryOption, TableOptions
from spamicity_cli.training_options import EXIT_REFUSED, TrainingOptions
from trainer import lifecycle


def train(
    data: list[Path],
    /,
    *,
    registry: RegistryOption,
    promote: bool = False,
    table: TableOptions = TableOptions(),
    training: TrainingOptions = TrainingOptions(),
) -> int:
    """Train a model on labelled hosts and publish it to a registry.

    Exits with 3 if the reserved hosts contradict --max-fpr. The model is then only stored.

    Parameters
    ----------
    data
        Tables of hosts. Several are joined by host id or host name.
    promote
        Make the model current even if the registry has one.
    """
    import trainer.training  # Slow to load, and --help does not need it.

    settings, models = training.settings(), Registry(registry)
    models.check_writable()  # Now, and not after the long work.
    hosts = table.read(data)
    with progress_display() as progress:
        model = trainer.training.train(hosts, settings, progress)
    manifest = lifecycle.publish(models, model, make_current=promote).manifest

    print(_summary(manifest, len(model.forest.roots), len(model.used_features)))
    if models.pointer().current == manifest.version:
        print("It is now the current model.")
    else:
        print("It is not the current model. To make it so:")
        print(f"  spamicity models promote {manifest.version} --registry {quote(registry)}")
    for caution in manifest.cautions:
        notice(f"Caution: {caution}.")
    return EXIT_REFUSED if manifest.exceeds_max_fpr else 0


def _summary(manifest: Manifest, trees: int, features: int) -> str:
    from trainer.measure.evaluation import describe

    origin = "as given"
    if manifest.max_fpr is not None:
        origin = f"set to block at most {manifest.max_fpr * 100:g}% of normal hosts"
    if manifest.exceeds_max_fpr:
        origin += ", BUT IT BLOCKS MORE"
    verb = "Stored" if manifest.exceeds_max_fpr else "Published"
    lines = [
        f"{verb} model {manifest.version}: {manifest.recipe} recipe, {trees:,} trees,"
        f" {features:,} of {len(manifest.features):,} features.",
        f"Hosts are spam above spamicity {manifest.threshold:.4g} ({origin}).",
    ]
    if manifest.data and manifest.data.unlabelled_hosts:
        lines.append(
            f"The table's {manifest.data.unlabelled_hosts:,} unlabelled hosts were used too."
        )
    figures = manifest.validation or manifest.skewed_validation
    if figures:
        lines += ["On the reserved hosts, held out of training:", describe(figures)]
    else:
        lines.append(
            "Accuracy was not measured, which takes reserved hosts of both classes whose features"
            " no training host repeats: raise --reserve, or run `spamicity compare`."
        )
    return "\n".join(lines)
