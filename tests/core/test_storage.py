"""What is particular to one kind of storage."""

import errno
import os
import random
import shutil
import subprocess
import sys
import time

import pytest

from spamicity.errors import BadModel, SpamicityError
from spamicity.records.packed import Layout
from spamicity.registry import Registry
from tests import servers
from tests.models import voting_model
from trainer import lifecycle

PUBLISH_FOREVER = """
import sys
from spamicity.registry import Registry
registry = Registry(sys.argv[1])
model = registry.load()
print(flush=True)
for seed in range(10**9):
    manifest = model.manifest.model_copy(update={"seed": seed, "recipe": sys.argv[2]})
    registry.publish(type(model)(manifest, model.forest), promote=True)
"""


def test_jobs_killed_at_random_moments_leave_a_valid_and_unlocked_registry(tmp_path):
    registry, rng = Registry(tmp_path), random.Random(0)
    registry.publish(voting_model())
    commands = [[sys.executable, "-c", PUBLISH_FOREVER, tmp_path, name] for name in "abc"]
    jobs = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    try:
        assert all(job.stdout.readline() for job in jobs)
        for job in jobs:
            time.sleep(rng.uniform(0.1, 0.3))
            assert job.poll() is None
            job.kill()
            registry.load()
    finally:
        for job in jobs:
            job.kill()
            job.communicate()

    assert len(registry.pointer().history) > 1
    assert all(registry.load(version) for version in registry.pointer().promoted)
    assert registry.publish(voting_model(), promote=True).manifest == registry.load().manifest


def test_files_are_readable_by_other_users(tmp_path):
    before = os.umask(0o022)
    try:
        Registry(tmp_path / "models").publish(voting_model())
    finally:
        os.umask(before)
    assert all(path.stat().st_mode & 0o044 == 0o044 for path in tmp_path.rglob("*"))


def test_serving_writes_nothing_so_a_read_only_registry_will_do(tmp_path):
    registry, layout = Registry(tmp_path), Layout(("a",))
    registry.publish(voting_model())
    registry.save_layout(layout)
    paths = [tmp_path, *tmp_path.rglob("*")]
    for path in paths:
        os.utime(path, (0, 0))

    registry.load_last_good()
    registry.save_layout(layout)

    assert registry.layout_ids() == {layout.id}
    assert {path.stat().st_mtime for path in paths} == {0}


def test_the_home_of_an_unknown_user_is_a_folder_like_any_other():
    with pytest.raises(SpamicityError, match="check its location"):
        Registry("~no-such-user/models").load()


def test_a_mistyped_folder_is_not_created(tmp_path):
    registry = Registry(tmp_path / "typo")
    version = "20200101-000000-00000000"
    for action in (
        registry.rollback,
        lambda: lifecycle.prune(registry),
        lambda: registry.promote(version),
    ):
        with pytest.raises(SpamicityError, match="check its location"):
            action()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("replaced_by_a_file", [False, True])
def test_a_folder_that_goes_away_is_not_the_models_fault(tmp_path, replaced_by_a_file):
    folder = tmp_path / "models"
    version = Registry(folder).publish(voting_model()).manifest.version
    shutil.rmtree(folder)
    if replaced_by_a_file:
        folder.touch()
    with pytest.raises(SpamicityError) as caught:
        Registry(folder).load(version)
    assert not isinstance(caught.value, BadModel)


def test_an_unreachable_s3_server_gives_one_line_that_blames_no_model(monkeypatch):
    with servers.refusing_address() as address:
        servers.point_at_s3(monkeypatch, f"http://{address}")
        with pytest.raises(SpamicityError, match="AWS_ENDPOINT_URL") as caught:
            Registry("s3://models/spam").load("20200101-000000-00000000")
    assert not isinstance(caught.value, BadModel)
    assert "\n" not in str(caught.value)
    assert "dummy-secret" not in str(caught.value)


@pytest.mark.parametrize("location", ["gs://bucket/models", "s3://", ""])
def test_a_location_of_another_kind_is_refused(location):
    with pytest.raises(SpamicityError, match="a folder or s3://"):
        Registry(location)


def test_on_a_full_disk_writing_is_refused_at_once_and_prune_makes_room(tmp_path, monkeypatch):
    registry = Registry(tmp_path)
    oldest, *_ = [registry.publish(voting_model(seed=n), promote=True) for n in range(3)]

    def fsync(descriptor):
        if len(registry.versions()) == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(SpamicityError, match="No space left"):
        registry.check_writable()
    assert lifecycle.prune(registry, keep=0) == [oldest.manifest.version]
    registry.check_writable()
