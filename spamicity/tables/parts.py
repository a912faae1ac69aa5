"""Find the files of a table that Spark, Athena or BigQuery has saved in parts."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from spamicity.errors import SpamicityError

Paths = str | Path | Sequence[str | Path]

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TRANSACTION_LOGS = {"_delta_log", ".hoodie"}
_is_marker = re.compile(
    r"_SUCCESS|_temporary|_(common_)?metadata|_(started|committed)_\w+"
    r"|.*(\.crc|\.metadata|-manifest\.csv|_\$folder\$)"
).fullmatch


def tables_in(paths: Paths) -> dict[str, list[Path]]:
    """Give the files of each table, by a name for messages.

    A folder is one table, and so are the `part-` files of one folder. Marker files are passed over.
    """
    given = [Path(paths)] if isinstance(paths, str | Path) else list(map(Path, paths))
    tables: dict[str, list[Path]] = {}
    for path in given:
        if len(given) > 1 and _is_marker(path.name):
            continue
        is_part = path.name.startswith("part-") or (path.is_dir() and "=" in path.name)
        source = _above_partitions(path.parent) if is_part and len(given) > 1 else path
        tables.setdefault(str(source), []).extend(_walk(path) if path.is_dir() else [path])
    if not any(tables.values()):
        raise SpamicityError(f"found no table in {', '.join(map(str, given)) or 'the arguments'}")
    return {source: files for source, files in tables.items() if files}


def files_in(paths: Paths) -> list[Path]:
    """Give the files of all the tables, in order."""
    return [file for files in tables_in(paths).values() for file in files]


def partition_of(path: Path) -> dict[str, str]:
    """Give the columns that the folders around a file name, as in `class=spam/part-0`."""
    folders = path.parent.relative_to(_above_partitions(path.parent)).parts
    pairs = (map(unquote, folder.split("=", 1)) for folder in folders)
    return {name: "" if value == _HIVE_NULL else value for name, value in pairs}


def _above_partitions(folder: Path) -> Path:
    while "=" in folder.name:
        folder = folder.parent
    return folder


def _walk(folder: Path) -> Iterator[Path]:
    try:
        names = [path.name for path in folder.iterdir()]
    except OSError as error:
        raise SpamicityError(f"{folder} cannot be read: {error.strerror}") from None
    if _TRANSACTION_LOGS.intersection(names):
        raise SpamicityError(
            f"{folder} is a Delta or Hudi table, whose files hold deleted rows too: "
            "export it as plain Parquet"
        )
    # The numbers in names are compared as numbers, so that part-2 comes before part-10.
    for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name)):
        is_hidden = name.startswith((".", "_")) and "=" not in name
        if not (is_hidden or _is_marker(name)):
            yield from _walk(folder / name) if (folder / name).is_dir() else [folder / name]
