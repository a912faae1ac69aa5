"""C4.5 release 8 for numeric features and two classes, as in Weka's J48.

A tree is made by `growing`, which asks `splitting` about each feature, and then by `pruning`.
`sorting` and `cache` only save work. `grower` drives them all from Python.
"""

from trainer.paper.c45.grower import Grower, grow

__all__ = ["Grower", "grow"]
