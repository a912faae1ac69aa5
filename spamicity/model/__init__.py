"""A trained model, and what is computed from it: scores, labels, reasons and drift."""

from spamicity.model.ensemble import Ensemble, Model
from spamicity.model.figures import Estimate, Figures
from spamicity.model.manifest import FORMAT_VERSION, Generation, Leaves, Manifest, TrainingData

__all__ = [
    "FORMAT_VERSION",
    "Ensemble",
    "Estimate",
    "Figures",
    "Generation",
    "Leaves",
    "Manifest",
    "Model",
    "TrainingData",
]
