"""How often a host is blocked on its first pages: python -m bench.ingest_few_pages

Models learn from whole hosts, and judge held-out domains by their first 1, 2 and 3 pages, in a
random order. A crawler leaves a blocked host, so the last row counts blocks at any moment.
"""

import argparse
import random
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import accumulate

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from bench.timing import data_folder, print_table
from spamicity.archives.captures import pages_in
from spamicity.pages import HostSummary, Page, record_of, summarize
from tests.ingest.first_pages import blocked_by, synthetic_records, table_of
from trainer.data import splits
from trainer.settings import Settings
from trainer.training import train

FOLDS = 5
VIEWS = {
    "1 page": lambda blocked: blocked[0],
    "2 pages": lambda blocked: blocked[:2][-1],
    "3 pages": lambda blocked: blocked[:3][-1],
    "all its pages": lambda blocked: blocked[-1],
    "any number": any,
}


def real_records(name, rng):
    """Return each labelled host's records after 1, 2, ... pages, and whether it is spam."""
    folder, summaries = data_folder() / "pages", defaultdict(list)
    labels = dict(map(str.split, (folder / f"{name}-labels.txt").read_text().splitlines()))
    for page in pages_in((folder / f"{name}.warc.gz").read_bytes()):
        if isinstance(page, Page):
            summary = summarize(page)
            summaries[summary.host].append(summary)
    hosts = [host for host in labels if summaries[host]]
    for host in hosts:
        rng.shuffle(summaries[host])
    records = [list(map(record_of, accumulate(summaries[h], HostSummary.merge))) for h in hosts]
    return records, np.array([labels[host] == "spam" for host in hosts])


def count_blocks(records, is_spam, may_train, settings):
    """Count by view, class, and whether the model kept its thresholds for few pages."""
    whole = table_of([each[-1] for each in records], is_spam)
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=settings.seed)
    counts = Counter()
    for training, held_out in folds.split(is_spam, is_spam, splits.groups(whole)):
        model = train(whole.take(training[may_train[training]]), settings)
        plain = model.manifest.model_copy(update={"few_page_thresholds": ()})
        models = {True: model, False: replace(model, manifest=plain, reference={})}
        for is_kept, each in models.items():
            blocks = blocked_by(each, [records[row] for row in held_out])
            for row, blocked in zip(held_out, blocks, strict=True):
                seen = [name for name, view in VIEWS.items() if view(blocked)]
                counts.update((name, is_spam[row], is_kept) for name in seen)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="seo2017", help="or `synthetic`, for sites of 12 pages")
    parser.add_argument("--max-fpr", type=float, default=Settings().max_fpr)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--one-page-share",
        type=float,
        default=1,
        help="train on only this share of the normal hosts of one page, as after a deep crawl",
    )
    options = parser.parse_args()
    rng = random.Random(options.seed)
    if options.set == "synthetic":
        records, is_spam = synthetic_records(3000, options.seed, pages=12)
    else:
        records, is_spam = real_records(options.set, rng)
    is_chosen = [len(each) > 1 or rng.random() < options.one_page_share for each in records]
    settings = Settings(max_fpr=options.max_fpr, seed=options.seed, jobs=1)
    counts = count_blocks(records, is_spam, is_spam | is_chosen, settings)

    sizes = Counter(min(len(each), 4) for each in records)
    print(f"Hosts with 1, 2, 3 and more pages: {[sizes[pages] for pages in (1, 2, 3, 4)]}")
    hosts = {False: (~is_spam).sum(), True: is_spam.sum()}
    columns = {
        f"of {hosts[False]:,} normal": (False, True),
        f"of {hosts[True]:,} spam": (True, True),
        "normal, with one threshold": (False, False),
        "spam, with one threshold": (True, False),
    }

    def cell(view, spam, is_kept):
        count = counts[view, spam, is_kept]
        return f"{count} ({count / hosts[spam]:.2%})"

    rows = ([view, *(cell(view, *column) for column in columns.values())] for view in VIEWS)
    print_table(["blocked after", *columns], rows)


if __name__ == "__main__":
    main()
