"""Keep a review's answers in a plain label file, which is on disk before the next host is shown."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from spamicity.errors import SpamicityError
from trainer.data.labelled import LabelSource
from trainer.data.labels import Labelling

Answer = Literal["spam", "normal", "skip"]

DEFAULT_FILE = Path("answers.csv")
_HEADER = b"host,label\n"
_is_plain = re.compile(
    rb"(?:\xef\xbb\xbf)?host,label"
    rb"(?:\r?\n(?:[\w.:/\[\]-]+,(?:spam|normal|nonspam|undecided)?)?)*+"
).fullmatch
_skipped_hosts = re.compile(r"^(?:http://)?(\S+),$", re.MULTILINE).findall
_spam_hosts = re.compile(r"(\S+),spam").findall
_PLAIN_SUFFIXES = (".csv", ".txt", "")


def host_cell(host: str) -> str:
    """Write a host so that no spreadsheet or table reader takes it for anything else."""
    return host if host[0].isalnum() and "." in host else f"http://{host}"


def answer_file_for(label_files: Sequence[Path]) -> Path:
    """Choose the last label file if rows can safely be added to it, and else a file beside it."""
    path = label_files[-1] if label_files else DEFAULT_FILE
    while True:
        beside = path.absolute().with_name(f"{path.stem}-answers.csv")
        if not beside.exists() and _takes_answers(path):
            return path
        path = beside


def _takes_answers(path: Path) -> bool:
    if path.suffix.lower() not in _PLAIN_SUFFIXES or (path.exists() and not path.is_file()):
        return False
    content = path.read_bytes() if path.exists() else b""
    return not content or (bool(_is_plain(content)) and not _is_a_list(path, content.decode()))


def _is_a_list(path: Path, content: str) -> bool:
    """One normal answer would turn a list's hosts into answers, which can lower the threshold."""
    labels = Labelling([path]).labels_of({"host": _spam_hosts(content)}, [])
    return any(label and label.source == LabelSource.LIST for label in labels)


class AnswerFile:
    """A CSV file of `host` and `label`. A skipped host has an empty label, which changes none."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def skipped(self) -> set[str]:
        return set(_skipped_hosts(self.path.read_text("utf-8"))) if self.path.exists() else set()

    def create(self) -> None:
        """Write the header if there is none. This fails now if no answer could be saved later."""
        self._append(b"")

    def add(self, host: str, answer: Answer) -> None:
        self._append(_row(host, answer))

    def take_back(self, host: str, answer: Answer) -> None:
        """Remove the last row, which must be this answer."""
        content, row = self.path.read_bytes(), _row(host, answer)
        if not content.endswith(b"\n" + row):
            raise SpamicityError(f"another program changed {self.path}: correct {host} there")
        os.truncate(self.path, len(content) - len(row))

    def _append(self, row: bytes) -> None:
        # The file is opened each time, because an editor may have replaced it.
        try:
            with self.path.open("a+b", buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - 1, 0))
                start = {b"": _HEADER, b"\n": b""}.get(file.read(1), b"\n")
                if file.write(start + row) != len(start + row):
                    file.truncate(size)
                    raise OSError(0, "the disk is full")
                os.fsync(file.fileno())
        except OSError as error:
            raise SpamicityError(f"cannot save answers in {self.path} ({error.strerror})") from None


def _row(host: str, answer: Answer) -> bytes:
    return f"{host_cell(host)},{'' if answer == 'skip' else answer}\n".encode()
