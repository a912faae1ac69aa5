"""Find the archives that a user named, and read the records of one of them."""

import codecs
import io
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from spamicity.archives import storage
from spamicity.archives.compression import Damage, Read, decompress
from spamicity.archives.records import Record, read_records, starts_like_archive
from spamicity.errors import SpamicityError

_ZIP_MAGIC = b"PK\x03\x04"
_COPY_BYTES = 1 << 20
_MAX_LIST_BYTES = 256 << 20

# Heritrix adds .open until it has closed a file. Other compression is included to be refused.
_has_archive_ending = re.compile(
    r"\.(?:wacz|w?arc(?:\.(?:gz|zstd?|xz|bz2|lz4))?)(?:\.open)?$", re.IGNORECASE
).search
_has_list_ending = re.compile(r"[./](?:paths|txt|lst|list)(?:\.gz)?$", re.IGNORECASE).search


class Found(NamedTuple):
    archives: list[str]
    """The location of each archive, once."""
    other_files: list[str]
    """The files in the named folders that are not named like archives."""


def find_archives(names: Iterable[str], base: str | None = None) -> Found:
    """Expand folders and files of paths. A wrong local file is refused here, before any work.

    The relative paths in a file of paths start at `base`, if it is given.
    """
    archives, other_files = [], []
    for name in names:
        files = storage.files_under(name)
        if files is not None:
            if not any(map(_is_named_as_archive, files)):
                raise SpamicityError(f"{name} holds no WARC, ARC or WACZ file: name the archives")
            archives += [file for file in files if _is_named_as_archive(file)]
            other_files += [file for file in files if not _is_named_as_archive(file)]
        elif _is_list(name):
            archives += _listed_archives(name, base)
        else:
            archives.append(name)
    distinct = {}
    for archive in archives:
        if storage.is_remote(archive):
            distinct[archive] = archive
        else:
            _check_local_archive(archive)
            distinct.setdefault(str(Path(archive).resolve()), storage.absolute(archive))
    return Found(sorted(distinct.values()), other_files)


def read_archive(read: Read) -> Iterator[Record | Damage]:
    """Yield the records of a WARC or ARC file, or of all such files inside a WACZ file."""
    start = io.BytesIO(read(_COPY_BYTES))

    def read_from_start(size: int) -> bytes:
        return start.read(size) or read(size)

    if not start.getvalue().startswith(_ZIP_MAGIC):
        yield from read_records(read_from_start)
        return
    with tempfile.TemporaryFile() as copy:  # A ZIP file's index is at its end.
        copy.writelines(iter(partial(read_from_start, _COPY_BYTES), b""))
        yield from _read_wacz(copy)


def _read_wacz(file: IO[bytes]) -> Iterator[Record | Damage]:
    try:
        package = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        yield Damage(f"is truncated or damaged ({error})")
        return
    members = [member for member in package.infolist() if _is_named_as_archive(member.filename)]
    if not members:
        yield Damage("is a ZIP file with no WARC file in it")
    for member in members:
        try:
            with package.open(member) as stream:
                if member.filename.lower().endswith(".wacz"):  # Browsertrix packs collections so.
                    yield from read_archive(stream.read)
                else:
                    yield from read_records(stream.read)
        # RuntimeError covers a password, an unknown compression and endless nesting.
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            yield Damage(f"is damaged ({error})")


def _is_named_as_archive(location: str) -> bool:
    # macOS leaves a ._NAME beside each file that it copies to another system's disk.
    return bool(_has_archive_ending(location)) and not Path(location).name.startswith("._")


def _is_list(location: str) -> bool:
    """Tell whether a file is named like a list of paths, and does not hold records after all."""
    if not _has_list_ending(storage.without_secrets(location)):
        return False
    return not _is_local_archive(location) or storage.size_of(location) == 0


def _is_local_archive(location: str) -> bool:
    if storage.is_remote(location) or not Path(location).is_file():
        return False
    with Path(location).open("rb") as file:
        return file.peek().startswith(_ZIP_MAGIC) or starts_like_archive(file.read)


def _check_local_archive(path: str) -> None:
    if not Path(path).exists():
        raise SpamicityError(f"there is no file {path}: check the name")
    if Path(path).is_dir():
        raise SpamicityError(f"{path} is a folder: a file of paths must name each archive")
    if Path(path).is_file() and not _is_local_archive(path):  # A pipe can be read only once.
        raise SpamicityError(
            f"{path} is not a WARC file: give WARC or ARC (plain, gzip or Zstandard), WACZ, "
            "or a list of them in a file that ends in .paths or .txt"
        )


def _listed_archives(listing: str, base: str | None) -> list[str]:
    lines = [line.strip() for line in _text_of(listing).splitlines()]
    paths = [line for line in lines if line and not line.startswith("#")]
    if not paths:
        raise SpamicityError(f"{storage.without_secrets(listing)} lists no archive")

    def is_relative(path: str) -> bool:
        if storage.is_remote(path):
            return False
        return storage.is_remote(listing) or not Path(path).is_absolute()

    relative = [path for path in paths if is_relative(path)]
    if not relative:
        return paths
    folder = base or _folder_that_holds(relative[0], listing)
    return [_joined(folder, path) if is_relative(path) else path for path in paths]


def _text_of(listing: str) -> str:
    name = storage.without_secrets(listing)
    data = bytearray()
    with storage.reading(listing) as read:
        for piece in decompress(read):
            if isinstance(piece, Damage):
                raise SpamicityError(f"{name} is empty, cut or damaged: make the list again")
            data += piece
            if len(data) > _MAX_LIST_BYTES:
                raise SpamicityError(f"{name} is over {_MAX_LIST_BYTES >> 20} MiB: split it")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # PowerShell writes this.
        data[:] = data.decode("utf-16", "replace").encode()
    if b"\0" in data:
        raise SpamicityError(f"{name} is not UTF-8 text: save it as UTF-8, with one path a line")
    return os.fsdecode(bytes(data).removeprefix(codecs.BOM_UTF8))


def _folder_that_holds(path: str, listing: str) -> str:
    """Find where a relative path starts: in the list's folder, or in the nearest one above it.

    Common Crawl keeps its lists two folders below the root that their paths start from.
    """
    name = storage.without_secrets(listing)
    if storage.is_remote(listing):
        steps = listing.partition("?")[0].split("/")
        folders = ["/".join(steps[:count]) for count in range(len(steps) - 1, 2, -1)]
    else:
        folders = [*map(str, Path(storage.absolute(listing)).parents), "."]
    for folder in folders:
        if storage.size_of(_joined(folder, path)) is not None:
            return folder
    raise SpamicityError(
        f"cannot find {path[:200]!r}, which {name} lists: "
        "give --base the folder or URL that its paths start from"
    )


def _joined(folder: str, path: str) -> str:
    return f"{folder.rstrip('/')}/{path.lstrip('/')}"
