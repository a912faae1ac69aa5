import shutil
from dataclasses import replace

import numpy as np
import pytest

from spamicity.errors import SpamicityError
from spamicity.registry import Registry, artifact
from stream.service.metrics import Metrics
from stream.service.probes import Health
from stream.service.reload import Models, OverridesFile
from tests.models import voting_model


@pytest.fixture
def registry(tmp_path):
    registry = Registry(tmp_path / "models")
    registry.publish(voting_model())
    return registry


@pytest.fixture
def metrics():
    return Metrics()


def value(metrics, name, **labels):
    return metrics.registry.get_sample_value(f"spamicity_{name}", labels)


def version(serving):
    return serving.scorer.model.manifest.version


def test_a_half_copied_model_is_refused_once_and_taken_when_it_is_whole(
    registry, metrics, tmp_path
):
    models = Models(registry, "none", metrics)
    old, new = (
        version(models.current),
        registry.publish(voting_model(2), promote=True).manifest.version,
    )
    arrays = tmp_path / "models" / "versions" / new / "arrays.npz"
    whole = arrays.read_bytes()
    arrays.write_bytes(whole[: len(whole) // 2])
    for _ in range(12):
        models.refresh()
    assert version(models.current) == old
    assert value(metrics, "model_reloads_total", result="refused") == 1
    assert value(metrics, "reload_failing", source="current") == 1
    arrays.write_bytes(whole)
    for _ in range(5):
        models.refresh()
    assert version(models.current) == new
    assert value(metrics, "reload_failing", source="current") == 0
    assert value(metrics, "model_info", version=old, role="current") is None


def test_a_bad_shadow_leaves_the_current_model_alone_and_can_be_cleared(
    registry, metrics, tmp_path
):
    models = Models(registry, "none", metrics)
    current, shadow = models.current, registry.publish(voting_model(2)).manifest.version
    registry.set_shadow(shadow)
    shutil.rmtree(tmp_path / "models" / "versions" / shadow)
    models.refresh()
    assert (models.current, models.shadow) == (current, None)
    assert value(metrics, "reload_failing", source="shadow") == 1
    registry.set_shadow(None)
    models.refresh()
    assert value(metrics, "reload_failing", source="shadow") == 0


def test_a_start_falls_back_past_a_bad_drift_reference(registry, metrics, monkeypatch):
    good = registry.pointer().current
    with monkeypatch.context() as writer:
        writer.setattr(artifact, "checked_reference", lambda model: {})
        registry.publish(replace(voting_model(2), reference={"edges": np.zeros(3)}), promote=True)
    assert version(Models(registry, "none", metrics).current) == good


def test_a_service_with_no_model_says_how_to_make_one(tmp_path, metrics):
    with pytest.raises(SpamicityError, match="spamicity train"):
        Models(Registry(tmp_path), "none", metrics)


@pytest.mark.parametrize(
    "damage", [lambda path: path.write_text("what?\n"), lambda path: path.unlink()]
)
def test_a_broken_overrides_file_keeps_the_last_good_list(tmp_path, metrics, damage):
    path = tmp_path / "overrides.txt"
    path.write_text("a.example allow\n")
    file = OverridesFile(path, metrics.reload_failing)
    damage(path)
    for _ in range(2):
        file.refresh()
    assert file.rules.match("a.example") == "allow"
    assert value(metrics, "reload_failing", source="overrides") == 1


def test_an_overrides_file_that_comes_back_unchanged_is_no_longer_failing(tmp_path, metrics):
    (folder := tmp_path / "mount").mkdir()
    (folder / "rules").write_text("a.example allow\n")
    file = OverridesFile(folder / "rules", metrics.reload_failing)
    for old, new, failing in [(folder, tmp_path / "away", 1), (tmp_path / "away", folder, 0)]:
        old.rename(new)
        for _ in range(2):
            file.refresh()
        assert value(metrics, "reload_failing", source="overrides") == failing


def test_an_overrides_file_caught_empty_in_mid_save_is_not_taken(tmp_path, metrics):
    path = tmp_path / "overrides.txt"
    path.write_text("a.example allow\n")
    file = OverridesFile(path, metrics.reload_failing)
    for content in ("", "a.example allow\nb.example deny\n"):
        path.write_text(content)
        file.refresh()
        assert file.rules.match("a.example") == "allow"
    file.refresh()
    assert file.rules.match("b.example") == "deny"


def test_an_emptied_overrides_file_is_followed_loudly(tmp_path, metrics, caplog):
    path = tmp_path / "overrides.txt"
    path.write_text("a.example allow\n")
    file = OverridesFile(path, metrics.reload_failing)
    for content, is_emptied in [("", True), ("b.example deny\n", False)]:
        path.write_text(content)
        for _ in range(2):
            file.refresh()
        assert (file.is_emptied, file.rules.match("a.example")) == (is_emptied, None)
    errors = [line.message for line in caplog.records if line.levelname == "ERROR"]
    assert errors == ["the overrides file was emptied"]


def test_a_list_that_the_overrides_file_names_is_followed_too(tmp_path, metrics):
    (tmp_path / "overrides.txt").write_text("list spam.txt deny\n")
    (tmp_path / "spam.txt").write_text("a.example\n")
    file = OverridesFile(tmp_path / "overrides.txt", metrics.reload_failing)
    for host in ("bb.example", "ccc.example"):
        (tmp_path / "spam.txt").write_text(f"{host}\n")
        for _ in range(2):
            file.refresh()
        assert file.rules.match(host) == "deny"


def test_health_lapses_without_progress_and_returns_with_it():
    now = 0
    health = Health(stall_seconds=60, clock=lambda: now)
    now = 59
    assert health.is_healthy()
    now = 61
    assert not health.is_healthy()
    health.note_progress()
    assert health.is_healthy()
