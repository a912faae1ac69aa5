"""Read and write files by location, which is a local path or a URL that fsspec knows.

Local files do not go through fsspec, as loading it would slow every short run.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from spamicity.archives.compression import Read
from spamicity.errors import SpamicityError
from spamicity.files import replacing

_REMOTE_BLOCK_BYTES = 16 << 20
_SECONDS_OF_SILENCE = 120
_VERSION_FIELDS = ("ETag", "etag", "Last-Modified", "LastModified", "mtime")

_match_protocol = re.compile(r"([a-zA-Z][a-zA-Z0-9+]+)://").match


class RemoteError(SpamicityError):
    """A server could not be reached, or it failed. Another attempt may succeed."""


class MissingFile(SpamicityError):
    """A server says that a file does not exist, or that we may not read it."""


def is_remote(location: str) -> bool:
    return bool(_match_protocol(location))


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def without_secrets(text: str) -> str:
    """Remove the password and the query from each URL in a text, as a signed URL has a key."""
    return re.sub(r"(?<=://)[^/\s]*@", "", re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", text))


def size_of(location: str) -> int | None:
    """Return a file's size, or None if there is no such file."""
    try:
        if not is_remote(location):
            return Path(location).stat().st_size
        with _remote(location) as filesystem:
            return int(filesystem.size(location) or 0)
    except (FileNotFoundError, NotADirectoryError, MissingFile):
        return None


def version_of(location: str) -> str | None:
    """Return a text that changes whenever a file does, or None if its server offers none."""
    if not is_remote(location):
        path = Path(location)
        status = path.stat()
        version = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return version if path.is_file() else None
    with _remote(location) as filesystem:
        details = filesystem.info(location)
    marks = [str(details[field]) for field in _VERSION_FIELDS if details.get(field)]
    return f"{details.get('size')} {marks}" if marks else None


def files_under(folder: str) -> list[str] | None:
    """List the files in a folder and its subfolders, or return None if it is not a folder."""
    if not is_remote(folder):
        if not Path(folder).is_dir():
            return None
        return sorted(str(path) for path in Path(folder).rglob("*") if not path.is_dir())
    if is_web(folder):
        return None
    with _remote(folder) as filesystem:
        if not filesystem.isdir(folder):
            return None
        return sorted(map(filesystem.unstrip_protocol, filesystem.find(folder)))


@contextmanager
def reading(location: str) -> Iterator[Read]:
    """Open a file to read it once, from its start to its end."""
    if not is_remote(location):
        with Path(location).open("rb") as file:
            yield file.read
        return
    with _remote(location) as filesystem:
        # A size of 0 makes one streaming request, which needs no support for ranges.
        block_size = 0 if is_web(location) else _REMOTE_BLOCK_BYTES
        remote_file = filesystem.open(location, "rb", block_size=block_size)

    def read(size: int) -> bytes:
        with _explaining_failure(location):
            return bytes(remote_file.read(size))

    with remote_file:
        yield read


def read_range(location: str, start: int, end: int) -> bytes:
    if not is_remote(location):
        with Path(location).open("rb", buffering=0) as file:
            file.seek(start)
            return file.read(end - start)
    with _remote(location) as filesystem:
        return bytes(filesystem.cat_file(location, start=start, end=end))


@contextmanager
def writing(location: str) -> Iterator[IO[bytes]]:
    """Write a file that appears only when it is whole."""
    if not is_remote(location):
        with replacing(Path(location)) as file:
            yield file
        return
    with tempfile.NamedTemporaryFile() as draft:
        yield draft
        draft.flush()
        with _remote(location) as filesystem:
            filesystem.put_file(draft.name, location)


def remove_folder(folder: str) -> None:
    if not is_remote(folder):
        shutil.rmtree(folder, ignore_errors=True)
        return
    with _remote(folder) as filesystem:
        filesystem.rm(folder, recursive=True)


def absolute(location: str) -> str:
    """Return a location that means the same in a process with another working folder."""
    if is_remote(location):
        return location
    return os.path.abspath(location)  # noqa: PTH100 (resolving /dev/stdin would lose the pipe)


@contextmanager
def _remote(location: str) -> Iterator[Any]:
    import fsspec

    options: dict[str, Any] = {"use_listings_cache": False}  # Other processes write here too.
    if is_web(location):
        from aiohttp import ClientTimeout

        # The default limits a whole download to five minutes.
        timeout = ClientTimeout(sock_connect=_SECONDS_OF_SILENCE, sock_read=_SECONDS_OF_SILENCE)
        options["client_kwargs"] = {"timeout": timeout, "trust_env": True}
    try:
        filesystem = fsspec.filesystem(location.partition("://")[0].lower(), **options)
    except ValueError as error:
        raise SpamicityError(without_secrets(f"cannot use {location} ({error})")) from None
    with _explaining_failure(location):
        yield filesystem


@contextmanager
def _explaining_failure(location: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Each fsspec backend raises the errors of its own client library.
        # Over HTTP, fsspec turns every failure into FileNotFoundError, with the real one as cause.
        cause = (error.__cause__ or error) if is_web(location) else error
        is_missing = isinstance(cause, FileNotFoundError) or getattr(cause, "status", 0) == 404
        is_refused = isinstance(cause, PermissionError) or getattr(cause, "status", 0) in (401, 403)
        if is_missing:
            message = f"there is no file {location} (check the name)"
        else:
            message = f"cannot use {location} ({str(cause) or type(cause).__name__})"
        failure = MissingFile if is_missing or is_refused else RemoteError
        raise failure(without_secrets(message)) from None
