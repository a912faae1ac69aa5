"""Users' files: CSV and its relatives, ARFF, JSON Lines and Parquet, through one reader."""

from spamicity.tables.cells import BadRow
from spamicity.tables.rows import Rows, read_rows

__all__ = ["BadRow", "Rows", "read_rows"]
