from itertools import count

import pytest

from spamicity.archives.extraction import extract_hosts
from spamicity.archives.work_folder import open_work_folder
from spamicity.archives.workers import in_this_process
from spamicity.pages import NAMES
from tests.archives.warcs import write_warc


@pytest.fixture
def extract(tmp_path):
    """Extract archives, each given as a list of records, to their host records and counts."""
    numbers = count()

    def run(*archives):
        paths = [write_warc(tmp_path / f"{next(numbers)}.warc", records) for records in archives]
        with open_work_folder(str(tmp_path), "test", print) as folder:
            result = extract_hosts(list(map(str, paths)), folder, in_this_process)
            return list(result.records), result.counts

    return run


@pytest.fixture
def hosts_of(extract):
    """Extract undamaged archives to {host: {feature or text field: value}}."""

    def run(*archives):
        records, counts = extract(*archives)
        assert not counts["damaged"]
        return {
            host: dict(zip(NAMES, features.tolist(), strict=True)) | texts
            for host, features, texts in records
        }

    return run


@pytest.fixture
def in_scratch_folder(tmp_path, monkeypatch):
    """Make an empty folder both the working folder and TMPDIR."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
