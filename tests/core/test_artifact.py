import io
import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.errors import BadModel
from spamicity.limits import MAX_MODEL_BYTES
from spamicity.model.drift import DriftWindow
from spamicity.records.packed import Layout
from spamicity.registry import Registry, artifact
from tests.models import model_of, random_forest, voting_model

FILES = artifact.pack(voting_model())


def resealed(arrays=FILES.arrays, **fields):
    """Changed, but with a checksum that matches, so that the checks behind it are reached."""
    stored = json.loads(FILES.manifest) | fields
    stored["checksum"] = artifact.checksum(stored, arrays)
    return artifact.Artifact(json.dumps(stored).encode(), arrays)


def arrays_with(**changes):
    buffer = io.BytesIO()
    arrays = voting_model().forest.arrays() | changes
    np.savez(buffer, **{name: array for name, array in arrays.items() if array is not None})
    return buffer.getvalue()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "versions" / Registry(tmp_path).publish(voting_model()).manifest.version


@given(st.integers(0, 1000), st.lists(st.text(), min_size=8, max_size=8), st.floats(0, 1))
def test_a_model_comes_back_as_it_was_packed(seed, names, threshold):
    model = model_of(random_forest(seed), names, threshold=threshold)
    model = replace(model, reference={"extremes": np.array([[1e-9, np.inf]], np.float32)})

    loaded = artifact.unpack(artifact.pack(model))

    assert artifact.is_version(loaded.manifest.version)
    assert (loaded.manifest.features, loaded.manifest.threshold) == (tuple(names), threshold)
    np.testing.assert_equal(loaded.forest.arrays(), model.forest.arrays())
    np.testing.assert_equal(loaded.reference, model.reference)


@given(st.sampled_from(["manifest", "arrays"]), st.floats(0, 0.99), st.booleans())
def test_a_file_that_is_cut_short_or_has_a_bit_flipped_is_refused(name, place, cut):
    content = getattr(FILES, name)
    at = int(place * len(content))
    damaged = content[:at] if cut else content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :]
    with pytest.raises(BadModel):
        artifact.unpack(replace(FILES, **{name: damaged}))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (resealed(format_version=3), "needs a newer Spamicity"),
        (resealed(threshold=-0.5), "bad threshold"),
        (resealed(features=["a"]), "does not name"),
        (resealed(arrays_with(left=np.full(12, 99, np.int32))), "out of range"),
        (resealed(arrays_with(left=np.zeros(12, np.int32))), "cycle"),
        (resealed(arrays_with(value=None)), "lacks the array 'value'"),
        (resealed(arrays_with(value=np.array([{}]))), "allow_pickle=False"),
        (resealed(b"not a zip file"), "cannot be read"),
        (artifact.Artifact(b"[" * 100_000, b""), "not JSON"),
        (artifact.Artifact(b"[]", b""), "no format version"),
    ],
)
def test_an_unsafe_model_is_refused_with_its_cause(files, cause):
    with pytest.raises(BadModel, match=cause):
        artifact.unpack(files)


def test_fields_and_arrays_that_a_later_release_adds_are_ignored():
    files = resealed(arrays_with(novel=np.zeros(3)), novel={"a": 1})
    assert artifact.unpack(files).used_features == ("a", "b", "c", "d")


def test_arrays_that_expand_past_the_limit_are_refused():
    buffer = io.BytesIO()
    with (
        zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("value.npy", "w") as member,
    ):
        member.write(bytes(MAX_MODEL_BYTES + 1))
    with pytest.raises(BadModel, match="larger than the limit of 200,000,000"):
        artifact.unpack(resealed(buffer.getvalue()))


@pytest.mark.parametrize("name", ["manifest.json", "arrays.npz"])
def test_a_stored_file_past_the_limit_is_refused(tmp_path, folder, name):
    with (folder / name).open("wb") as file:
        file.truncate(MAX_MODEL_BYTES + 1)
    with pytest.raises(BadModel, match=f"{name} is larger than the limit"):
        Registry(tmp_path).load()


@pytest.mark.parametrize("name", ["manifest.json", "arrays.npz"])
def test_a_version_that_lacks_a_file_is_refused(tmp_path, folder, name):
    (folder / name).unlink()
    with pytest.raises(BadModel, match=f"no {name}"):
        Registry(tmp_path).load()


def test_a_version_under_another_name_is_refused(tmp_path, folder):
    renamed = folder.rename(folder.with_name("20200101-000000-00000000"))
    with pytest.raises(BadModel, match=f"those of {folder.name}"):
        Registry(tmp_path).load(renamed.name)


def test_a_registry_of_format_1_still_opens():
    """It holds `voting_model`s. Never make it again: users' registries will not be remade."""
    registry = Registry(Path(__file__).with_name("registry_format_1"))
    model, earlier = map(registry.load, registry.pointer().promoted)
    hosts = np.array([[1, 1, 1, 0.3, 0], [0, 0, np.nan, 0, 0]], np.float32)

    assert model.ensemble.spamicity(hosts).tolist() == [0.5, -1]
    assert earlier.ensemble.spamicity(hosts).tolist() == [1, -1]
    assert registry.load_layout(*registry.layout_ids()) == Layout(("a", "b", "c", "d"))
    window = DriftWindow(model)
    window.add(np.full((1000, 4), 9, np.float32), np.ones(1000))
    assert window.indexes().features["a"] > 1
