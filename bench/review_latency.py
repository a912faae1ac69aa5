"""How soon `review` starts on a large table, its memory, and how soon the next host appears.

    python -m bench.review_latency [--hosts 1000000] [--answers 100] [--table FILE] [--labels FILE]

The table repeats the records of seo2017 under new names. Parquet stores each repeated text once,
so a real table of this size takes longer to read from disk. The answers come five a second, so
the model is learning all the time. A wait runs from sending an answer to having the next page.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from bench.review_curve import KNOWN_SPAM, add_table_options, table_and_labels
from bench.timing import print_table
from spamicity.records.texts import TEXT_FIELDS
from trainer.data.reading import read_labelled

SECONDS_BETWEEN_ANSWERS = 0.2


def write_repeats(records: pa.Table, hosts: int, path: Path) -> None:
    rows, columns = np.arange(hosts, dtype=np.int32) % len(records), {}
    for name in records.column_names:
        column = records[name].combine_chunks()
        columns[name] = (column.dictionary_encode() if name in TEXT_FIELDS else column).take(rows)
    columns["host"] = pa.array(f"www.site-{number}.example" for number in range(hosts))
    parquet.write_table(
        pa.table(columns), path, dictionary_pagesize_limit=2**30, store_schema=False
    )


def waits(client: httpx.Client, is_spam: np.ndarray, answers: int) -> list[float]:
    """Answer truly, and return the milliseconds until each next host."""
    page, found = client.get("/"), []
    for _ in range(answers):
        host, number = re.search(r"<h1>(www.site-(\d+).example)", page.text).groups()
        answer = "spam" if is_spam[int(number) % len(is_spam)] else "normal"
        time.sleep(SECONDS_BETWEEN_ANSWERS)
        started = time.perf_counter()
        page = client.post("/answer", params={"host": host, "answer": answer}).raise_for_status()
        found.append(1000 * (time.perf_counter() - started))
    return found


def measure(table: Path, known: Path, is_spam: np.ndarray, answers: int) -> dict[str, str]:
    command = [sys.executable, "-m", "spamicity_cli", "review", table, "--port", "0"]
    command += ["--spam-list", known, "--labels", table.with_name("answers.csv")]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            origin = process.stdout.readline().split()[1].rstrip("/")
            start_up = time.perf_counter() - started
            options = {"follow_redirects": True, "trust_env": False, "timeout": 60}
            with httpx.Client(base_url=origin, headers={"origin": origin}, **options) as client:
                times = waits(client, is_spam, answers)
                search = client.get("/", params={"search": "nowhere"}).elapsed.total_seconds()
            status = Path(f"/proc/{process.pid}/status").read_text()
        finally:
            process.kill()
    kibibytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return {
        "start-up, s": f"{start_up:.0f}",
        "peak MB": f"{kibibytes * 1024 / 1e6:.0f}",
        "next host, median ms": f"{np.median(times):.0f}",
        "longest ms": f"{max(times):.0f}",
        "a new search, s": f"{search:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=1_000_000)
    parser.add_argument("--answers", type=int, default=100)
    add_table_options(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        table, known = Path(name) / "repeats.parquet", Path(name) / "known.txt"
        path, labels = table_and_labels(options, Path(name))
        records, labelled = parquet.read_table(path), read_labelled([path], labels=labels)
        is_spam = np.isin(records["host"].to_pylist(), np.array(labelled.hosts)[labelled.is_spam])
        write_repeats(records, options.hosts, table)
        numbers = np.flatnonzero(is_spam)[:KNOWN_SPAM]
        known.write_text("".join(f"www.site-{number}.example\n" for number in numbers))
        figures = measure(table, known, is_spam, options.answers)
    print_table(["hosts", *figures], [[f"{options.hosts:,}", *figures.values()]])


if __name__ == "__main__":
    main()
