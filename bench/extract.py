"""`spamicity extract` on one core, beside the usual pipeline: python -m bench.extract

Each run is a new process that reads an archive once and writes JSON Lines. It first reads an
archive of one page, which loads its libraries, model and kernels. That start-up is shown apart, as
a crawl pays it once, and it would be most of the time on archives as small as these.
"""

import argparse
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

from bench.timing import data_folder, print_table, spread

PEER, OURS = "FastWARC, Resiliparse and fastText", "spamicity extract --jobs 1"
PAGE = b"<title>Tools</title><p>Spades and rakes. <a href='http://shop.example/'>Buy</a>"
ONE_PAGE = (
    b"WARC/1.1\r\nWARC-Type: resource\r\nWARC-Target-URI: http://garden.example/\r\n"
    b"Content-Type: text/html\r\nContent-Length: %d\r\n\r\n%s\r\n\r\n" % (len(PAGE), PAGE)
)


def start_peer(folder):
    from bench import extract_peer

    return partial(extract_peer.score_hosts, extract_peer.load(folder))


def start_ours(folder):
    from spamicity_cli.main import main

    def extract(archive, output):
        sys.argv = ["spamicity", "extract", str(archive), "--output", str(output), "--jobs", "1"]
        with redirect_stdout(StringIO()), redirect_stderr(StringIO()) as messages:
            try:
                main()
            except SystemExit as stop:
                if stop.code:
                    raise RuntimeError(messages.getvalue()) from None

    return extract


def measure(start, archive, folder):
    """Return the CPU seconds of the start-up and of the archive, and the number of hosts."""
    read, output = start(folder), folder / "hosts.jsonl"
    read(folder / "one-page.warc", output)
    started = time.process_time()
    read(archive, output)
    return started, time.process_time() - started, output.read_bytes().count(b"\n")


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def rows_for(archive, folder, rounds):
    from bench import extract_peer

    extract_peer.train(archive, folder)
    pages = extract_peer.count_pages(archive)
    runs = {PEER: [], OURS: []}
    for _ in range(rounds):
        for name, start in (PEER, start_peer), (OURS, start_ours):
            runs[name].append(in_new_process(measure, start, archive, folder))
    assert len({hosts for each in runs.values() for _, _, hosts in each}) == 1, runs
    for name, each in runs.items():
        yield [
            f"{archive.name} ({pages:,} pages)",
            name,
            spread((pages / seconds for _, seconds, _ in each), ",.0f"),
            spread(peer[1] / run[1] for peer, run in zip(runs[PEER], each, strict=True)),
            spread(started for started, _, _ in each),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["seo2017", "modern"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    archives = [data_folder() / "pages" / f"{name}.warc.gz" for name in options.sets]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "one-page.warc").write_bytes(ONE_PAGE)
        start_ours(folder)(folder / "one-page.warc", folder / "hosts.jsonl")  # It may compile.
        print_table(
            ["archive", "pipeline", "pages/CPU s", "times the peer", "start-up, CPU s"],
            (row for archive in archives for row in rows_for(archive, folder, options.rounds)),
        )


if __name__ == "__main__":
    main()
