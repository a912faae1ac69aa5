"""`spamicity score` on a large CSV, against pandas and ONNX Runtime.

Each contender is a whole process, start-up included, and writes JSON verdicts to a file.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from bench import models
from bench.peers import onnx_model
from bench.timing import data_folder, interleaved, print_table, spread
from spamicity.registry import Registry

# On Linux a child starts with its parent's peak memory on record, so a small parent measures it.
_MEASURE_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(peak * (1 if sys.platform == "darwin" else 1024), file=sys.stderr)
"""


def write_csv(path: Path, feature_count: int, size: int) -> int:
    """Repeat the real rows, with their published digits, to this many bytes. Gives the rows."""
    header, rows = (data_folder() / "uk2007" / "joined.csv").read_text().split("\n", 1)
    if feature_count != 139:
        table = models.table(feature_count)
        frame = pd.DataFrame(table.features, table.hosts, table.names)
        header, rows = frame.to_csv(index=bool(table.hosts), index_label="host").split("\n", 1)
    repeats = max(size // len(rows), 1)
    with path.open("w") as file:
        file.write(header + "\n")
        file.writelines([rows] * repeats)
    return repeats * rows.count("\n")


def commands(table: Path, registry: Path, folder: Path) -> dict[str, list[object]]:
    model = Registry(registry).load()
    graph = onnx_model(model.forest.narrowed(model.used_columns), len(model.used_features))
    (folder / "model.onnx").write_bytes(graph)
    about = model.manifest.model_dump(include={"leaves", "threshold", "version"})
    about |= {"used": model.used_features, "trees": len(model.forest.roots)}
    (folder / "model.json").write_text(json.dumps(about))
    ours = [sys.executable, "-m", "spamicity_cli", "score"]
    peer = [sys.executable, "-m", "bench.score_file_peer", table, folder]
    return {
        "spamicity score": [*ours, table, "--registry", registry],
        "pandas in chunks + ONNX Runtime": [*peer, "c"],
        "pandas with pyarrow, whole file + ONNX Runtime": [*peer, "pyarrow"],
    }


def run(command: list[object], output: Path, peaks: list[int]) -> None:
    with output.open("wb") as file:
        measured = [sys.executable, "-c", _MEASURE_PEAK, *map(str, command)]
        result = subprocess.run(measured, stdout=file, stderr=subprocess.PIPE, text=True)
    if result.returncode:
        raise SystemExit(result.stderr)
    peaks.append(int(result.stderr.split()[-1]))


def check_equal(ours: Path, theirs: Path, rows: int) -> None:
    """ONNX Runtime adds in float32, so its spamicity may differ in the last digits."""
    a, b = (pd.read_json(path, lines=True, engine="pyarrow") for path in (ours, theirs))
    same = len(a) == len(b) == rows and (a["host"] == b["host"]).all()
    if not (same and np.allclose(a["spamicity"], b["spamicity"], rtol=0, atol=1e-4)):
        raise SystemExit(f"{theirs.stem}: the hosts or their spamicity differ from ours")
    differing = (a["label"] != b["label"]).sum()
    if differing:
        raise SystemExit(f"{theirs.stem}: {differing} labels differ from ours")


def measure(recipe: str, feature_count: int, size: int, rounds: int, folder: Path) -> None:
    table = folder / "hosts.csv"
    contenders = commands(table, models.trained(recipe, feature_count), folder)
    outputs = {name: folder / f"{name}.jsonl" for name in contenders}
    peaks: dict[str, list[int]] = {name: [] for name in contenders}
    work = {name: partial(run, contenders[name], outputs[name], peaks[name]) for name in contenders}
    write_csv(table, feature_count, 0)
    interleaved(work, rounds=1)  # Fills numba's cache, and the system's.
    rows = write_csv(table, feature_count, size)
    for peak in peaks.values():
        peak.clear()
    timings = interleaved(work, rounds)

    ours, *others = contenders
    for name in others:
        check_equal(outputs[ours], outputs[name], rows)
    walls = {name: [timing.wall for timing in timings[name]] for name in contenders}
    megabytes = table.stat().st_size / 1e6
    print(f"{recipe} model, {feature_count} features, {rows:,} rows, {megabytes:,.0f} MB\n")
    print_table(
        ["", "seconds", "CPU seconds", "peak MB", "times our seconds"],
        [
            [
                name,
                spread(walls[name]),
                spread(timing.cpu for timing in timings[name]),
                f"{max(peaks[name]) / 1e6:,.0f}",
                f"{median(walls[name]) / median(walls[ours]):.1f}",
            ]
            for name in contenders
        ],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--recipes", nargs="+", choices=models.RECIPES, default=["default"])
    parser.add_argument(
        "--features", nargs="+", type=int, choices=models.FEATURE_COUNTS, default=[139]
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for recipe in options.recipes:
        for feature_count in options.features:
            with tempfile.TemporaryDirectory() as folder:
                size = options.megabytes * 10**6
                measure(recipe, feature_count, size, options.rounds, Path(folder))


if __name__ == "__main__":
    main()
