"""`spamicity extract` on one core, beside the usual pipeline: python -m bench.extract

Each run is a new process that reads an archive once and writes JSON Lines. For the steady rate, the
process first reads an archive of one page, which loads its libraries, model and kernels. The whole
command is timed in another process, from its start to its exit.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

from bench.timing import data_folder, print_table, spread, timed

PEER, OURS = "FastWARC, Resiliparse and fastText", "spamicity extract --jobs 1"
TWO_JOBS = "spamicity extract --jobs 2"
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


def steady_seconds(start, archive, folder):
    """Return the CPU seconds for an archive, once everything is loaded."""
    read, output = start(folder), folder / "hosts.jsonl"
    read(folder / "one-page.warc", output)
    return timed(partial(read, archive, output)).cpu


def in_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def whole_command(name, archive, folder):
    """Return the timing of a command, and the number of hosts that it wrote."""
    output = folder / "hosts.jsonl"
    if name == PEER:
        command = [sys.executable, "-m", "bench.extract_peer", folder, archive, output]
    else:
        program, *arguments = name.split()
        command = [Path(sys.executable).with_name(program), *arguments, archive, "--output", output]
    timing = timed(partial(subprocess.run, command, check=True, capture_output=True))
    return timing, output.read_bytes().count(b"\n")


def times_faster(peers, ours):
    return spread(peer / own for peer, own in zip(peers, ours, strict=True))


def rows_for(archive, folder, rounds):
    from bench import extract_peer

    extract_peer.train(archive, folder)
    pages = extract_peer.count_pages(archive)
    steady, whole, host_counts = {PEER: [], OURS: []}, {PEER: [], OURS: [], TWO_JOBS: []}, set()
    for _ in range(rounds):
        for name, start in (PEER, start_peer), (OURS, start_ours):
            steady[name].append(in_new_process(steady_seconds, start, archive, folder))
        for name, timings in whole.items():
            timing, hosts = whole_command(name, archive, folder)
            timings.append(timing)
            host_counts.add(hosts)
    assert len(host_counts) == 1, host_counts
    for name, timings in whole.items():
        seconds, cpu = steady.get(name), [timing.cpu for timing in timings]
        yield [
            f"{archive.name} ({pages:,} pages)",
            name,
            spread((pages / each for each in seconds), ",.0f") if seconds else "",
            times_faster(steady[PEER], seconds) if seconds else "",
            spread(cpu),
            times_faster([timing.cpu for timing in whole[PEER]], cpu),
            spread(timing.wall for timing in timings),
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
            [
                *("archive", "pipeline", "steady pages/CPU s", "times the peer"),
                *("whole command, CPU s", "times the peer", "whole command, wall s"),
            ],
            (row for archive in archives for row in rows_for(archive, folder, options.rounds)),
        )


if __name__ == "__main__":
    main()
