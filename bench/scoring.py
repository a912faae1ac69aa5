"""Scoring arrays on one thread, against ONNX Runtime and TL2cgen."""

import statistics
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from cyclopts import run

from bench import models, peers
from bench.timing import interleaved, print_table, spread
from spamicity.registry import Registry

_BATCHES = (1, 64, 1024)
_HOSTS = 16384


def main(
    cases: tuple[str, ...] = ("default-96", "default-139", "default-274", "paper-96"),
    tl2cgen: bool = False,
) -> None:
    """A case is RECIPE-FEATURES. TL2cgen takes minutes to compile, and is the slower peer."""
    names = "Spamicity", "ONNX Runtime", *["TL2cgen"] * tl2cgen
    print("Microseconds a host:\n")
    rows = (row for case in cases for row in _measure(*case.split("-"), tl2cgen))
    print_table(("model", "trees", "batch", *names, "ratio", "by CPU time"), rows)


def _measure(recipe: str, features: str, tl2cgen: bool):
    model = Registry(models.trained(recipe, int(features))).load()
    real = models.table(int(features)).features
    rows = real[np.random.default_rng(0).integers(len(real), size=_HOSTS)]
    session = peers.onnx_session(model)
    scorers = {
        "ours": model.ensemble.compiled.totals,
        "onnx": lambda features: session.run(None, {"features": features})[0],
    }
    if tl2cgen:
        with tempfile.TemporaryDirectory() as folder:
            scorers["tl2cgen"] = peers.tl2cgen_scorer(model, real, Path(folder))
    for score in scorers.values():  # The peers add in float32.
        np.testing.assert_allclose(score(real).ravel(), scorers["ours"](real), atol=1e-3)
    for size in _BATCHES:
        hosts = _HOSTS if size > 1 else _HOSTS // 8
        batches = np.split(rows[:hosts], hosts // size)
        work = {name: partial(_score_all, score, batches) for name, score in scorers.items()}
        timings = interleaved(work, rounds=5)
        wall = {name: [run.wall / hosts * 1e6 for run in timings[name]] for name in work}
        cpu = {name: [run.cpu for run in timings[name]] for name in work}
        times = map(spread, wall.values())
        yield (
            f"{recipe}, {features}",
            len(model.forest.roots),
            size,
            *times,
            _lead(wall),
            _lead(cpu),
        )


def _score_all(score, batches) -> None:
    for batch in batches:
        score(batch)


def _lead(times: dict[str, list[float]]) -> str:
    ours, *others = map(statistics.median, times.values())
    return f"{min(others) / ours:.1f}x"


if __name__ == "__main__":
    run(main)
