"""A small table, and ways to write files and to look at what is read from them."""

import numpy as np

from spamicity.tables import Request, read_rows

CLEAN = """\
host,words,pagerank,class
a.example,62,2.1e-9,nonspam
b.example,1339,0.5,spam
c.example,7,-12.25,nonspam
"""
HOSTS = ("a.example", "b.example", "c.example")
FEATURES = np.array([[62, 2.1e-9], [1339, 0.5], [7, -12.25]], np.float32)
IS_SPAM = [False, True, False]
WRITERS = {
    "csv": lambda frame: frame.to_csv(index=False),
    "parquet": lambda frame: frame.to_parquet(),
    "jsonl": lambda frame: frame.to_json(orient="records", lines=True),
}


def write(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def rows_of(path, wanted=None):
    """{line: (host, values...)} with None for missing, and {line: cause}."""
    good, bad = {}, {}
    for rows in read_rows(path, Request(wanted)):
        for line, host, values in zip(rows.lines, rows.hosts, rows.features.tolist(), strict=True):
            good[line] = (host, *(None if np.isnan(value) else value for value in values))
        bad |= dict(rows.bad)
    return good, bad
