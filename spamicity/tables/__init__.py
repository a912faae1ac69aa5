"""Read users' tables: CSV and its relatives, ARFF, JSON Lines and Parquet.

`parts` finds the files. `formats` gives each to the reader of its format, which yields a `Batch`
of Arrow columns. `rows` then applies the rules that hold for every format.
"""

from spamicity.tables.batches import BadRow
from spamicity.tables.roles import Request
from spamicity.tables.rows import Rows, read_rows

__all__ = ["BadRow", "Request", "Rows", "read_rows"]
