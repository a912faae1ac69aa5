"""How often a host is blocked on its first pages: python -m bench.ingest_few_pages

Models learn from whole hosts, and judge held-out domains by their first 1, 2 and 3 pages. A crawler
leaves a blocked host, so the last row counts hosts that are blocked after any number of pages.
"""

import argparse
import random
from collections import Counter, defaultdict
from itertools import accumulate

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from bench.timing import data_folder, print_table
from spamicity.archives.captures import pages_in
from spamicity.model.labels import LabelRule
from spamicity.pages import FEATURE_SET, NAMES, HostSummary, Page, record_of, summarize
from spamicity.verdicts import SPAM
from trainer.data import splits
from trainer.data.labelled import LabelledHosts
from trainer.settings import Settings
from trainer.training import train

FOLDS = 5
VIEWS = {
    "whole host": lambda blocked: blocked[-1],
    "1 page": lambda blocked: blocked[:1][-1],
    "2 pages": lambda blocked: blocked[:2][-1],
    "3 pages": lambda blocked: blocked[:3][-1],
    "at any time": any,
}


def growing_records(name, fewest_pages, shuffle):
    """Return each labelled host's records after 1, 2, ... pages, and whether it is spam."""
    folder, summaries = data_folder() / "pages", defaultdict(list)
    labels = dict(map(str.split, (folder / f"{name}-labels.txt").read_text().splitlines()))
    for page in pages_in((folder / f"{name}.warc.gz").read_bytes()):
        if isinstance(page, Page):
            summary = summarize(page)
            summaries[summary.host].append(summary)
    hosts = [host for host in labels if len(summaries[host]) >= fewest_pages]
    for host in hosts:
        shuffle(summaries[host])
    records = [list(map(record_of, accumulate(summaries[h], HostSummary.merge))) for h in hosts]
    return records, np.array([labels[host] == "spam" for host in hosts])


def table_of(records, is_spam):
    return LabelledHosts(
        names=NAMES,
        features=np.array([record.features for record in records]),
        is_spam=is_spam,
        hosts=tuple(record.host for record in records),
        terms=tuple(record.texts["terms"].encode() for record in records),
        feature_set=FEATURE_SET,
    )


def blocked_by(model, rule, records):
    columns = [NAMES.index(name) for name in model.used_features]
    values = np.ascontiguousarray(np.array([record.features for record in records])[:, columns])
    terms = [record.texts["terms"].encode() for record in records]
    return (rule.apply(values, terms).labels == SPAM).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", default="seo2017")
    parser.add_argument("--max-fpr", type=float, default=Settings().max_fpr)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--fewest-pages", type=int, default=1, help="leave out smaller hosts")
    options = parser.parse_args()
    records, is_spam = growing_records(
        options.set, options.fewest_pages, random.Random(options.seed).shuffle
    )
    whole = table_of([each[-1] for each in records], is_spam)
    folds = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=options.seed)
    blocked = Counter()
    for _, held_out in folds.split(is_spam, is_spam, splits.groups(whole)):
        training = ~np.isin(np.arange(len(is_spam)), held_out)
        model = train(whole.take(training), Settings(max_fpr=options.max_fpr, jobs=1))
        rule = LabelRule(model)
        for row in held_out:
            labels = blocked_by(model, rule, records[row])
            blocked.update((name, is_spam[row]) for name, view in VIEWS.items() if view(labels))
    normal, spam = np.bincount(is_spam)
    sizes = Counter(min(len(each), 4) for each in records)
    print(
        f"--max-fpr {options.max_fpr}; hosts with 1, 2, 3 and more pages: {sorted(sizes.items())}"
    )
    print_table(
        ["seen through", f"of {normal:,} normal hosts", f"of {spam:,} spam hosts"],
        (
            [
                name,
                *(
                    f"{blocked[name, c]} ({blocked[name, c] / n:.2%})"
                    for c, n in enumerate((normal, spam))
                ),
            ]
            for name in VIEWS
        ),
    )


if __name__ == "__main__":
    main()
