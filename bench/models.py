"""The real rows that benchmarks score, and models trained on them, which are kept in .cache/."""

from functools import cache
from pathlib import Path

import numpy as np

from bench.timing import data_folder
from spamicity.registry import Registry
from trainer.data.labelled import LabelledHosts
from trainer.data.reading import read_labelled
from trainer.settings import Settings
from trainer.training import train

FEATURE_COUNTS = (96, 139, 274)
RECIPES = ("paper", "default")

_CACHE = Path(__file__).parents[1] / ".cache" / "bench"


@cache
def table(feature_count: int) -> LabelledHosts:
    """96 is content.arff and 139 joined.csv. 274 adds logarithms and ratios of link features."""
    name = "content.arff" if feature_count == 96 else "joined.csv"
    real = read_labelled([data_folder() / "uk2007" / name])
    if not (extra := feature_count - len(real.names)):
        return real
    links = real.features[:, 96:137].astype(np.float64) + 1e-12
    derived = [np.log(links), *(links / np.roll(links, step, axis=1) for step in (1, 2, 3))]
    features = np.hstack([real.features, np.hstack(derived)[:, :extra]]).astype(np.float32)
    names = (*real.names, *(f"derived_link_{number}" for number in range(extra)))
    return LabelledHosts(names, features, real.is_spam, real.hosts)


def trained(recipe: str, feature_count: int) -> Path:
    """A registry whose current model has this recipe, with its default settings."""
    folder = _CACHE / f"{recipe}-{feature_count}"
    registry = Registry(folder)
    if registry.pointer().current is None:
        registry.publish(train(table(feature_count), Settings(recipe=recipe)))
    return folder
