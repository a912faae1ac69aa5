"""Write synthetic hosts or sites: `spamicity generate`."""

import csv
import sys
from pathlib import Path
from typing import Annotated

import orjson
from cyclopts import Parameter, validators

from spamicity.files import replacing
from trainer.data.synthetic import synthetic_hosts
from trainer.data.synthetic_sites import Site, page_documents, synthetic_sites, write_archive

_KNOWN_SPAM_SITES = 5


def generate(
    *,
    hosts: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=10_000_000))] = 5000,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    terms: bool = False,
    crawl: Path | None = None,
) -> None:
    """Write a CSV table of synthetic labelled hosts to stdout, to try the other commands on.

    Parameters
    ----------
    hosts
        How many.
    seed
        Each seed gives other hosts.
    terms
        Add a column of made-up words and linked domains.
    crawl
        Write synthetic sites to this folder instead: their pages as crawl.warc.gz and as
        pages.jsonl, every label in labels.csv, and five spam sites in known-spam.txt.
    """
    if crawl:
        _write_crawl(crawl, synthetic_sites(hosts, seed))
        return
    table = synthetic_hosts(hosts, seed, terms=terms)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["host", *table.names, *(["terms"] if terms else []), "class"])
    for row, host in enumerate(table.hosts or ()):
        texts = [table.terms[row].decode()] if table.terms else []
        label = "spam" if table.is_spam[row] else "normal"
        writer.writerow([host, *table.features[row], *texts, label])


def _write_crawl(folder: Path, sites: list[Site]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / "crawl.warc.gz") as file:
        write_archive(file, sites)
    spam = [site.host for site in sites if site.is_spam]
    lines = {
        "pages.jsonl": (orjson.dumps(page).decode() for page in page_documents(sites)),
        "labels.csv": ["host,label", *(f"{site.host},{site.label}" for site in sites)],
        "known-spam.txt": spam[:_KNOWN_SPAM_SITES],
    }
    for name, texts in lines.items():
        with replacing(folder / name) as file:
            file.writelines(f"{text}\n".encode() for text in texts)
    print(f"Synthetic sites written to {folder}: {len(sites):,}, of which {len(spam):,} are spam.")
