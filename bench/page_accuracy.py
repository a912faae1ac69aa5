"""Accuracy on labelled pages, against Waterloo, fastText and tf-idf logistic regression.

    python -m bench.page_accuracy [peers|tuning] [OPTIONS]

Every method gets the same folds, grouped by domain. `tuning` tries each peer's settings on folds
of its own, and `peers` uses the settings that did best there, for each set of pages.
"""

from collections import defaultdict
from urllib.parse import urlsplit

import numpy as np
from fastwarc.warc import ArchiveIterator

from bench.page_peers import Corpus
from bench.timing import data_folder
from spamicity.pages import NAMES, Page, records_from_pages
from trainer.data.labelled import LabelledHosts

SETS = ("seo2017", "hplt")
TUNING_SEED = 0


def read(name: str, page_bytes: int | None = None) -> tuple[LabelledHosts, Corpus]:
    """Read a set's labelled hosts, as our records and as pages. Pages may be cut short."""
    folder, pages = data_folder() / "pages", defaultdict(list)
    labels = dict(map(str.split, (folder / f"{name}-labels.txt").read_text().splitlines()))
    with (folder / f"{name}.warc.gz").open("rb") as file:
        for record in ArchiveIterator(file):
            url, body = record.headers["WARC-Target-URI"], record.reader.read()[:page_bytes]
            pages[urlsplit(url).netloc].append(Page(url, body, record.headers["Content-Type"]))
    records = [records_from_pages(pages[host])[0] for host in labels]
    table = LabelledHosts(
        names=NAMES,
        features=np.array([[r["features"].get(name) for name in NAMES] for r in records], "f4"),
        is_spam=np.array([label == "spam" for label in labels.values()]),
        hosts=tuple(record["host"] for record in records),
        terms=tuple(record.get("terms", "").encode() for record in records),
    )
    return table, Corpus([[page.body for page in pages[host]] for host in labels], table.is_spam)
