"""A stopped run goes on from its finished archives, and never from stale ones."""

import os
from pathlib import Path

import pytest

from spamicity.archives import output, steps, work_folder
from tests.archives.warcs import page, write_warc

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

COMMAND = "extract", "crawl", "--jobs", 1, "--output", "hosts.jsonl"


@pytest.fixture
def opened(monkeypatch):
    """Collect the names of the archives that are read."""
    names, reading = [], steps.storage.reading

    def note_and_read(location):
        names.append(Path(location).name)
        return reading(location)

    monkeypatch.setattr(steps.storage, "reading", note_and_read)
    return names


@pytest.fixture
def _stopped_in_third_archive(cli, in_scratch_folder):
    Path("crawl").mkdir()
    for name in "abc":
        records = [page(f"http://{name}.example/", 2), page(f"http://all.example/{name}", 3)]
        write_warc(Path(f"crawl/{name}.warc"), [*records, b"junk" if name == "a" else b""])
    summarize = steps.summarize

    def stop_at_c(capture):
        if capture.url == "http://all.example/c":
            raise KeyboardInterrupt
        return summarize(capture)

    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(steps, "summarize", stop_at_c)
        status, _, err = cli(*COMMAND)
    assert status == 130
    assert "Run the same command to resume" in err


def assert_same_as_a_fresh_run(cli):
    assert Path("hosts.jsonl").read_text() == cli("extract", "crawl").out
    assert sorted(path.name for path in Path().iterdir()) == ["crawl", "hosts.jsonl"]


@pytest.mark.usefixtures("_stopped_in_third_archive")
class TestAfterAStop:
    def test_only_the_unfinished_archive_is_read_and_all_are_counted(self, cli, opened):
        status, _, err = cli(*COMMAND)
        assert opened == ["c.warc"]
        assert "2 had been read by an earlier run" in err
        assert "6 pages" in err
        assert (status, "a.warc is truncated" in err) == (1, True)
        assert_same_as_a_fresh_run(cli)

    def test_changed_archive_is_read_again_and_a_deleted_one_is_forgotten(self, cli, opened):
        changed = Path("crawl/b.warc")
        before = changed.stat()
        changed.write_bytes(changed.read_bytes().replace(b"b.example", b"z.example"))
        os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
        Path("crawl/a.warc").unlink()
        cli(*COMMAND)
        assert opened == ["b.warc", "c.warc"]
        assert_same_as_a_fresh_run(cli)

    def test_work_of_another_version_is_not_reused(self, cli, opened, monkeypatch):
        monkeypatch.setattr(work_folder, "code_version", lambda: "next")
        cli(*COMMAND)
        assert opened == ["a.warc", "b.warc", "c.warc"]

    @pytest.mark.parametrize("lost_bytes", [1, 8, 30, 100_000])
    def test_part_that_is_not_whole_is_made_again(self, cli, opened, lost_bytes):
        for part in Path().glob("*/*.part"):
            part.write_bytes(part.read_bytes()[:-lost_bytes])
        cli(*COMMAND)
        assert opened == ["a.warc", "b.warc", "c.warc"]
        assert_same_as_a_fresh_run(cli)

    def test_failure_to_write_the_output_loses_no_work(self, cli, opened, monkeypatch):
        def fail(record):
            raise OSError("No space left on device")

        with monkeypatch.context() as patches:
            patches.setattr(output, "json_of", fail)
            assert "No space left" in cli(*COMMAND).err
        cli(*COMMAND)
        assert opened == ["c.warc"]
        assert_same_as_a_fresh_run(cli)


def test_runs_at_the_same_time_have_their_own_folders():
    with work_folder.open_work_folder(None, "same", print) as first:
        with work_folder.open_work_folder(None, "same", print) as second:
            assert second.location != first.location
        assert Path(first.location).is_dir()


@pytest.mark.parametrize(
    ("change", "remedy"),
    [({"code_version": "other"}, "same versions"), ({"location": "unshared"}, "--work-dir")],
)
def test_worker_with_other_code_or_another_disk_refuses_to_work(change, remedy):
    archive = write_warc(Path("a.warc"), [page("http://a.example/", 1)])
    with (
        work_folder.open_work_folder(None, "run", print) as folder,
        pytest.raises(work_folder.SpamicityError, match=remedy),
    ):
        steps.summarize_archive(folder._replace(**change), str(archive))
