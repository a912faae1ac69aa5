"""`spamicity extract` beside a plain warcio and BeautifulSoup script: python -m bench.extract

Both are checked to give the same features before they are timed. Start-up is not timed, except
in the rows for the command.
"""

import argparse
import gzip
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from bench import extract_peer
from bench.timing import data_folder, interleaved, print_table, spread
from spamicity.archives.extraction import open_crawl
from spamicity.archives.features import NAMES
from spamicity.archives.word_list import save_word_list

PEER = "warcio and BeautifulSoup, one core"


def extract(archives, words=None):
    with open_crawl(archives, jobs=1) as crawl:
        words = words or crawl.popular_words()
        return words, dict(crawl.extract(words).rows)


def differences(ours, theirs):
    """(host, feature, our value, the peer's) wherever they differ by more than rounding."""
    assert ours.keys() == theirs.keys(), ours.keys() ^ theirs.keys()
    return [
        (host, name, mine, peers)
        for host, row in ours.items()
        for name, mine, peers in zip(NAMES, row, theirs[host], strict=True)
        if not np.isclose(mine, peers, rtol=1e-6, atol=1e-9)
    ]


def one_large_archive(sources, copies, path):
    """The real archives several times over, each time under other host names."""
    data = b"".join(gzip.decompress(source.read_bytes()) for source in sources)
    records = re.split(rb"(?<=\r\n\r\n)(?=WARC/\d\.\d+\r\nWARC-)", data)
    with path.open("wb") as file:
        for copy in range(copies):
            for record in records:
                renamed = re.sub(
                    rb"(WARC-Target-URI: https?://)", rb"\1c%d." % copy, record, count=1
                )
                file.write(gzip.compress(renamed, 6))
    return path


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--copies", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sources = sorted((data_folder() / "warc").glob("*.warc.gz"))
    with tempfile.TemporaryDirectory() as folder:
        archives = [one_large_archive(sources, options.copies, Path(folder, "crawl.warc.gz"))]
        words, ours = extract(archives)
        unequal = differences(ours, extract_peer.extract(archives, words.words))
        assert not unequal, unequal[:10]
        command = [sys.executable, "-m", "spamicity_cli", "extract", *archives]
        command += ["--words", save_word_list(words, Path(folder))]

        def run(*arguments):
            subprocess.run([*command, *arguments], check=True, capture_output=True)

        contenders = {
            PEER: lambda: extract_peer.extract(archives, words.words),
            "Spamicity, one core": lambda: extract(archives, words),
            "Spamicity, one core, building the word list too": lambda: extract(archives),
            "The command, one core": lambda: run("--jobs", "1"),
            "The command, all cores": run,
        }
        timings = interleaved(contenders, options.rounds)
    pages = int(sum(row[NAMES.index("page_count")] for row in ours.values()))
    print(f"{pages:,} pages of {len(ours)} hosts in one file. All {len(NAMES)} features agree.\n")
    print_table(
        ["", "pages/s", "pages/CPU s", "times the peer"],
        (
            [
                name,
                spread((pages / run.wall for run in runs), ".0f"),
                spread((pages / run.cpu for run in runs), ".0f"),
                spread(peer.wall / run.wall for peer, run in zip(timings[PEER], runs, strict=True)),
            ]
            for name, runs in timings.items()
        ),
    )


if __name__ == "__main__":
    main()
