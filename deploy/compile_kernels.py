"""Compile the service's kernels into the installation, which may then be made read-only."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from spamicity.model import Manifest, Model, ranges
from spamicity.model.forest import LEAF, Forest
from spamicity.model.terms import TermWeights
from spamicity.overrides import read_overrides
from spamicity.registry import Registry
from spamicity.scorer import Scorer
from stream.service.startup import warm_kernels

STUMP = Model(
    Manifest(features=("x",), leaves="margins", threshold=0, recipe="", selector="none", seed=0),
    Forest(
        roots=np.array([0], np.int32),
        feature=np.array([0, LEAF, LEAF], np.int32),
        threshold=np.zeros(3, np.float32),
        missing_left=np.zeros(3, np.bool_),
        left=np.array([1, 0, 0], np.int32),
        right=np.array([2, 0, 0], np.int32),
        value=np.array([0, -1, 1], np.float32),
    ),
    term_weights=TermWeights(np.array([2], np.uint32), np.ones(1, np.float32)),
)

with TemporaryDirectory() as folder:
    # A loaded model's arrays are read-only, which to numba makes them another type.
    registry = Registry(folder)
    registry.publish(replace(STUMP, reference=ranges.reference(STUMP, np.ones((1, 1), np.float32))))
    Scorer(registry.load(), explain="all").warm()

    overrides = Path(folder, "overrides.txt")
    overrides.write_text("*.example.com allow\n")
    read_overrides(overrides)

warm_kernels()
