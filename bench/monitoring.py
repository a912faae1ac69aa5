"""What drift, overrides and reasons cost a host, by batch size: python -m bench.monitoring"""

from collections.abc import Callable

import numpy as np

from bench.timing import data_folder, interleaved, print_table, spread
from spamicity import explain
from spamicity.model import Model
from spamicity.model.drift import DriftWindow
from spamicity.overrides import Overrides
from trainer.data.reading import read_labelled
from trainer.settings import Settings
from trainer.training import train

BATCH_SIZES = (1, 16, 256, 4096)
RULES = 5_000


def main() -> None:
    table = read_labelled([data_folder() / "uk2007" / "joined.csv"])
    assert table.hosts is not None
    model = train(table, Settings(selector="none", threshold=0.5))
    # One host in a hundred is overridden.
    overrides = Overrides(
        dict.fromkeys([*table.hosts[::100], *(f"www.a{n}.example" for n in range(RULES))], "allow"),
        dict.fromkeys((f"b{n}.co.uk" for n in range(RULES)), "deny"),
    )
    lines = []
    for size in BATCH_SIZES:
        batches = max(10, 2000 // size)
        rows = np.random.default_rng(0).integers(len(table.hosts), size=size)
        work = _work(model, overrides, table.features[rows], [table.hosts[row] for row in rows])
        timings = interleaved({name: _repeated(each, batches) for name, each in work.items()}, 5)
        costs = [spread(1e6 * t.cpu / batches / size for t in each) for each in timings.values()]
        lines.append([size, *costs])
    print("CPU microseconds a host")
    print_table(["batch", *timings], lines)


def _work(
    model: Model, overrides: Overrides, features: np.ndarray, hosts: list[str]
) -> dict[str, Callable[[], object]]:
    values = np.ascontiguousarray(features[:, model.forest.used_features])
    scores, window = model.ensemble.spamicity(features), DriftWindow(model)
    window.add(values.repeat(5000 // len(values) + 1, 0), scores.repeat(5000 // len(values) + 1))
    explain.reasons(model, values)
    return {
        "drift": lambda: window.add(values, scores),
        "overrides": lambda: overrides.matches(hosts),
        "reasons": lambda: explain.reasons(model, values),
    }


def _repeated(work: Callable[[], object], times: int) -> Callable[[], None]:
    def repeat() -> None:
        for _ in range(times):
            work()

    return repeat


if __name__ == "__main__":
    main()
