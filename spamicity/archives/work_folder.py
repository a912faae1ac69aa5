"""The folder that keeps an extraction's finished parts, so that a stopped run can resume.

A part is named by a hash of all that it depends on: the code, the step and the step's input. So
a part is reused only where making it again would give the same rows.
"""

import hashlib
import os
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

import spamicity
from spamicity.archives import storage
from spamicity.archives.parts import Part, Report, Row, find_part, write_part
from spamicity.errors import SpamicityError

_MARKER = "spamicity-extract"
_SOURCES = ("archives/**/*", "pages/**/*", "kernels/**/*", "hosts.py")
_LIBRARIES = ("ada_url", "fastwarc", "publicsuffixlist", "w3lib")


class WorkFolder(NamedTuple):
    location: str
    code_version: str

    def part(self, inputs: object, make_rows: Callable[[Report], Iterable[Row]]) -> Part:
        """Return the part for these inputs, and make it only if no earlier run did."""
        if code_version() != self.code_version:
            raise SpamicityError(
                "a worker has another version of Spamicity or of its libraries: "
                "install the same versions everywhere"
            )
        location = f"{self.location}/{_digest(self.code_version, inputs)}.part"
        part = find_part(location)
        if part:
            return part
        if storage.size_of(f"{self.location}/{_MARKER}") is None:
            raise SpamicityError(
                f"a worker cannot see {self.location}: "
                "give --work-dir a folder or s3:// URL that all workers share"
            )
        report = Report()
        return write_part(location, make_rows(report), report)


@contextmanager
def open_work_folder(
    parent: str | None, run: object, notify: Callable[[str], None]
) -> Iterator[WorkFolder]:
    """Open the folder of the run that `run` identifies, inside `parent` or else in TMPDIR.

    The folder is removed at the end, unless the block fails and there is finished work to keep.
    """
    parent = storage.absolute(parent or tempfile.gettempdir()).rstrip("/")
    name = f"spamicity-extract-{_digest(run)}"
    with ExitStack() as stack:
        if storage.is_remote(parent):
            location = f"{parent}/{name}"
        else:
            location = stack.enter_context(_locked_folder(Path(parent), name))
        with storage.writing(f"{location}/{_MARKER}") as marker:
            marker.write(b"`spamicity extract` resumes from this folder. It is safe to delete.\n")
        is_kept = False
        try:
            yield WorkFolder(location, code_version())
        except BaseException as error:
            # A closed pipe, as after `| head`, means that the reader has all that it wants.
            is_kept = not isinstance(error, BrokenPipeError) and _may_hold_parts(location)
            if is_kept:
                notify(f"Finished work is kept in {location}. Run the same command to resume.")
            raise
        finally:
            if not is_kept:
                storage.remove_folder(location)


@cache
def code_version() -> str:
    """Hash the source files and the versions of the libraries that decide what a part holds."""
    package = Path(spamicity.__file__).parent
    files = sorted(file for pattern in _SOURCES for file in package.glob(pattern))
    sources = [f.read_bytes() for f in files if f.is_file() and "__pycache__" not in f.parts]
    # A distribution's folder has its version in its name, and this is far quicker than metadata.
    installed = (folder for path in sys.path for folder in Path(path).glob("*.dist-info"))
    libraries = {folder.name for folder in installed if folder.name.lower().startswith(_LIBRARIES)}
    python = sys.version_info[:2]  # Each has its own version of Unicode.
    return _digest(hashlib.sha256(b"".join(sources)).digest(), sorted(libraries), python)


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:24]


@contextmanager
def _locked_folder(parent: Path, name: str) -> Iterator[str]:
    """Make and lock a folder. If another run or another user has it, use the next number."""
    parent.mkdir(parents=True, exist_ok=True)
    is_public = sys.platform != "win32" and bool(parent.stat().st_mode & stat.S_IWOTH)
    for number in count(1):
        folder = parent / f"{name}-{number}"
        folder.mkdir(mode=0o700 if is_public else 0o777, exist_ok=True)
        # In a place like /tmp, another user could have made the folder and put parts in it.
        if is_public and folder.lstat().st_uid != os.getuid():
            continue
        lock = FileLock(folder / "lock")
        try:
            lock.acquire(blocking=False)
        except Timeout:
            continue
        try:
            yield str(folder)
        finally:
            lock.release()
        return


def _may_hold_parts(location: str) -> bool:
    return storage.is_remote(location) or any(Path(location).glob("*.part"))
