"""Each command on the path from a crawl to an undo, on a small and a large synthetic crawl."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cyclopts import run

import spamicity
from bench import services
from bench.timing import Timing, print_table, timed
from stream.verdicts.lookup import Lookup
from tests.stream.service import Service, Topics


def main(small: int = 2_000, large: int = 20_000) -> None:
    seconds: dict[str, list[str]] = {}
    with services.broker() as bootstrap:
        for hosts in (small, large):
            with tempfile.TemporaryDirectory() as folder:
                for name, timing in _timings(hosts, Path(folder), bootstrap):
                    seconds.setdefault(name, []).append(f"{timing.wall:.2g}")
    header = "work", f"{small:,} hosts, s", f"{large:,} hosts, s"
    print_table(header, ((name, *times) for name, times in seconds.items()))


def _timings(hosts: int, folder: Path, bootstrap: str) -> Iterator[tuple[str, Timing]]:
    topics = Topics.unique()
    environment = os.environ | {
        "SPAMICITY_REGISTRY": "models",
        "SPAMICITY_PAGES_TOPIC": f"{topics.input}.pages",
        "SPAMICITY_INPUT_TOPIC": topics.input,
        "SPAMICITY_OUTPUT_TOPIC": topics.output,
        "SPAMICITY_DEAD_LETTER_TOPIC": topics.dead,
        "SPAMICITY_GROUP": topics.group,
        "SPAMICITY_BOOTSTRAP": bootstrap,
    }

    def command(name: str, more: str = "") -> tuple[str, Timing]:
        arguments = [sys.executable, "-m", "spamicity_cli", *name.split(), *more.split()]
        place = {"cwd": folder, "env": environment, "stdout": subprocess.DEVNULL}
        return f"`{name}`", timed(lambda: subprocess.check_call(arguments, **place))

    command("generate", f"--crawl . --hosts {hosts}")
    (folder / "overrides.txt").write_text("*.example.org allow\n")
    spam_site = (folder / "known-spam.txt").read_text().split()[0]
    yield command("extract", "crawl.warc.gz --output hosts.parquet")
    yield command("review --next 25", "hosts.parquet --spam-list known-spam.txt")
    yield command("train", "hosts.parquet --labels labels.csv")
    yield command("evaluate", "hosts.parquet --labels labels.csv")
    yield command("score", "hosts.parquet")
    yield command("score --explain", "hosts.parquet")
    yield command("send", "hosts.parquet")
    yield command("send --pages", "pages.jsonl")
    with Service(folder / "models", bootstrap, topics) as service:
        service.wait_for_outcomes(hosts)
    yield command("blocklist")
    yield command("why", spam_site)
    yield command("unblock", "--overrides overrides.txt")
    yield command("replay")
    yield command("retract --since", "2020-01-01")

    with (folder / "pages.jsonl").open() as lines:
        pages = [spamicity.Page(page["url"], page["html"]) for page in map(json.loads, lines)]
    yield "`records_from_pages`", timed(lambda: list(spamicity.records_from_pages(pages)))

    def ask() -> None:
        with Lookup(bootstrap, topic=topics.output) as lookup:
            lookup.answers([page.url for page in pages])

    yield "`Lookup`, from its start, for every page", timed(ask)


if __name__ == "__main__":
    run(main)
