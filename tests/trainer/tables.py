"""Small synthetic tables for the training tests."""

import csv

import numpy as np

from trainer.data.labelled import LabelledHosts


def noisy_table(hosts=400, features=6, spam_share=0.2, shift=1.5, seed=0):
    """Spam is higher by `shift` deviations in the first two features, and the rest are noise."""
    rng = np.random.default_rng(seed)
    is_spam = rng.permutation(hosts) < spam_share * hosts
    values = rng.normal(size=(hosts, features))
    values[:, :2] += shift * is_spam[:, None]
    return table_of(values, is_spam, [f"www.site{seed}-{row}.co.uk" for row in range(hosts)])


def table_of(values, is_spam, hosts=None):
    features = np.array(values, np.float32)
    names = tuple(f"f{column}" for column in range(features.shape[1]))
    return LabelledHosts(names, features, np.array(is_spam, bool), hosts and tuple(hosts))


def write_csv(path, table):
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["host", *table.names, "class"])
        for host, row, is_spam in zip(table.hosts, table.features, table.is_spam, strict=True):
            writer.writerow([host, *row, "spam" if is_spam else "normal"])
    return path
