"""Where a registry's files live: a folder or an S3 prefix. Readers never see half a file."""

import os
import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from filelock import FileLock

from spamicity.errors import SpamicityError
from spamicity.files import replacing

Edit = Callable[[bytes | None], bytes]
"""Takes a file's content, or None, and returns its new content. It may be called again."""

_SECONDS_TO_WAIT_FOR_OTHER_WRITERS = 30
_LOST_RACE_CODES = ("PreconditionFailed", "ConditionalRequestConflict")
_NOT_MODIFIED_CODES = ("304", "NotModified")
_ROOM_FOR_A_MODEL_BYTES = 2_000_000


class TooLarge(SpamicityError):
    """A file is longer than its reader allows."""


class Storage(Protocol):
    """Names are relative, with slashes. A storage that cannot be used raises SpamicityError."""

    locks: bool
    """Whether other writers wait during an update. If not, the loser of a race starts again."""

    def read(self, name: str, max_bytes: int) -> bytes | None:
        """Return a file's content, or None if there is no such file."""

    def poll(self, name: str, max_bytes: int) -> bytes | None:
        """Do what `read` does, for a small file that is read often and seldom changes."""

    def check_writable(self) -> None:
        """Try a write that changes no model."""

    def write(self, name: str, content: bytes) -> None:
        """Create or replace a file, atomically and durably."""

    def update(self, name: str, edit: Edit) -> None:
        """Replace a small file, with no other update between reading and writing it."""

    def names(self, name: str) -> list[str]:
        """List the files and folders in a folder."""

    def remove(self, name: str) -> None:
        """Delete a folder with all that it holds."""


def storage_at(location: str) -> Storage:
    scheme, separator, path = location.partition("://")
    if location and not separator:  # An empty one is an unset variable, not the working folder.
        return Folder(Path(os.path.expanduser(location)))  # noqa: PTH111 - Path raises on ~typo
    if "@" in path and ":" in path.partition("/")[0]:
        raise SpamicityError(
            "a registry's address cannot hold a login: give s3://BUCKET/PREFIX, "
            "and set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    if scheme.lower() != "s3" or not path.strip("/"):
        raise SpamicityError(f"{location!r} is no registry: give a folder or s3://BUCKET/PREFIX")
    return Bucket(path)


class Folder:
    """A folder on a local or network disk."""

    locks = True

    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self, name: str, max_bytes: int) -> bytes | None:
        with self._reaching(), suppress(FileNotFoundError), (self._root / name).open("rb") as file:
            _check_size(name, os.fstat(file.fileno()).st_size, max_bytes)
            return file.read()
        return None

    def poll(self, name: str, max_bytes: int) -> bytes | None:
        return self.read(name, max_bytes)

    def check_writable(self) -> None:
        versions = (self._root / "versions").absolute()
        with self._reaching():
            nearest = next(folder for folder in (versions, *versions.parents) if folder.exists())
            with tempfile.TemporaryFile(dir=nearest) as file:
                file.write(os.urandom(_ROOM_FOR_A_MODEL_BYTES))
                file.flush()
                os.fsync(file.fileno())

    def write(self, name: str, content: bytes) -> None:
        path = self._root / name
        with self._reaching():
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(content)
            for folder in Path(name).parents:
                _sync_folder(self._root / folder)

    def update(self, name: str, edit: Edit) -> None:
        path = self._root / name
        # The system releases this lock when its holder dies, so a killed job blocks nobody.
        with self._reaching(), FileLock(f"{path}.lock", _SECONDS_TO_WAIT_FOR_OTHER_WRITERS):
            self.write(name, edit(path.read_bytes() if path.exists() else None))

    def names(self, name: str) -> list[str]:
        with self._reaching(), suppress(FileNotFoundError):
            return [path.name for path in (self._root / name).iterdir()]
        return []

    def remove(self, name: str) -> None:
        with self._reaching(), suppress(FileNotFoundError):
            shutil.rmtree(self._root / name)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SpamicityError(
                f"cannot use the registry {self._root} ({error}): "
                "check the path, its permissions and the disk"
            ) from error


class Bucket:
    """An S3 prefix. Endpoint, region and credentials come from the usual AWS settings."""

    locks = False

    def __init__(self, path: str) -> None:
        self._path = path.strip("/")
        self._polled: dict[str, tuple[bytes | None, str | None]] = {}

    def read(self, name: str, max_bytes: int) -> bytes | None:
        return self._get(name, max_bytes)[0]

    def poll(self, name: str, max_bytes: int) -> bytes | None:
        known = self._polled.get(name, (None, None))
        content, etag = self._get(name, max_bytes, known)
        self._polled[name] = content, etag
        return content

    def check_writable(self) -> None:
        self._require_conditional_writes()
        self.write("write-test", b"")  # It stays, as training may have no right to delete.

    def write(self, name: str, content: bytes) -> None:
        with self._reaching():
            self._call("put_object", name, Body=content)

    def update(self, name: str, edit: Edit) -> None:
        self._require_conditional_writes()
        deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_OTHER_WRITERS
        while time.monotonic() < deadline:
            content, etag = self._get(name)
            edited = edit(content)
            if self._put_if_unchanged(name, edited, etag):
                return
            # A write whose answer was lost is sent again, and then loses the race to itself.
            if self._get(name)[0] == edited:
                return
            time.sleep(random.uniform(0, 0.1))
        raise SpamicityError(
            f"other jobs keep changing the registry s3://{self._path}, "
            "or its server refuses every conditional write: try again"
        )

    def names(self, name: str) -> list[str]:
        prefix = f"{self._path}/{name}/"
        with self._reaching():  # From the files, since some servers go on listing emptied folders.
            paths = self._s3.find(prefix)
        return list({path.removeprefix(prefix).partition("/")[0] for path in paths})

    def remove(self, name: str) -> None:
        with self._reaching():
            for path in self._s3.find(f"{self._path}/{name}"):
                self._s3.rm_file(path)

    @cached_property
    def _s3(self) -> Any:
        from s3fs import S3FileSystem

        s3 = S3FileSystem(
            use_listings_cache=False,
            skip_instance_cache=True,
            config_kwargs={
                "connect_timeout": 3,
                "read_timeout": 5,
                "retries": {"mode": "standard", "total_max_attempts": 3},
            },
        )
        s3.retries = 1  # Its own attempts would multiply botocore's.
        return s3

    def _call(self, method: str, name: str, **options: object) -> Any:
        bucket, _, key = f"{self._path}/{name}".partition("/")
        return self._s3.call_s3(method, Bucket=bucket, Key=key, **options)

    def _get(
        self,
        name: str,
        max_bytes: float = float("inf"),
        known: tuple[bytes | None, str | None] = (None, None),
    ) -> tuple[bytes | None, str | None]:
        """Fetch the content and its ETag in one request, unless the `known` ones still hold."""
        from fsspec.asyn import sync

        async def download(response: Any) -> bytes:
            async with response["Body"]:
                _check_size(name, response["ContentLength"], max_bytes)
                return bytes(await response["Body"].read())

        condition = {"IfNoneMatch": known[1]} if known[1] else {}
        with self._reaching(), _ignoring("NoSuchKey"):
            with _ignoring(*_NOT_MODIFIED_CODES):
                response = self._call("get_object", name, **condition)
                return sync(self._s3.loop, download, response), response["ETag"]
            return known
        return None, None

    def _put_if_unchanged(self, name: str, content: bytes, etag: str | None) -> bool:
        conditions = [{"IfNoneMatch": "*"}]
        if etag:  # Some servers match an ETag only without its quotes.
            conditions = [{"IfMatch": etag}, {"IfMatch": etag.strip('"')}]
        for condition in conditions:
            with self._reaching(), _ignoring(*_LOST_RACE_CODES):
                self._call("put_object", name, Body=content, **condition)
                return True
        return False

    def _require_conditional_writes(self) -> None:
        """Refuse an old botocore, with which s3fs would drop the condition without a word."""
        with self._reaching():
            put_object = self._s3.s3.meta.service_model.operation_model("PutObject")
        if "IfMatch" not in put_object.input_shape.members:
            raise SpamicityError(
                "this version of botocore cannot make conditional writes, so two jobs could undo "
                "each other's changes: install aiobotocore 2.19 or later"
            )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (SpamicityError, ImportError):
            raise
        except Exception as error:  # s3fs, botocore and aiohttp share no base class.
            cause = " ".join(str(error).split()) or type(error).__name__
            raise SpamicityError(
                f"cannot use the registry s3://{self._path} ({cause}): "
                "check the bucket, AWS_ENDPOINT_URL and the credentials"
            ) from error


@contextmanager
def _ignoring(*s3_error_codes: str) -> Iterator[None]:
    """Suppress these S3 errors. s3fs turns many into the same OSError, so look at its cause."""
    try:
        yield
    except OSError as error:
        response = getattr(error.__cause__, "response", None) or {}
        if response.get("Error", {}).get("Code") not in s3_error_codes:
            raise


def _check_size(name: str, size: int, max_bytes: float) -> None:
    if size > max_bytes:
        raise TooLarge(f"{name} is larger than the limit of {max_bytes:,} bytes")


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some network file systems cannot.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
