"""A trained model, and what is computed from it: scores, labels, reasons and drift."""

from spamicity.model.ensemble import Ensemble, Model
from spamicity.model.figures import Estimate, Figures
from spamicity.model.manifest import FORMAT_VERSION, Generation, Leaves, Manifest, TrainingData
from spamicity.model.terms import Terms

__all__ = [
    "FORMAT_VERSION",
    "Ensemble",
    "Estimate",
    "Figures",
    "Generation",
    "Leaves",
    "Manifest",
    "Model",
    "Terms",
    "TrainingData",
]
