"""Every test here runs on a folder and on a real S3 server."""

import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count

import numpy as np
import pytest

from spamicity.errors import BadModel, SpamicityError
from spamicity.records.packed import Layout
from spamicity.registry import Registry, Superseded
from spamicity.registry.pointer import Pointer
from spamicity.registry.storage import TooLarge, storage_at
from tests import servers
from tests.models import model_of, tree, voting_model
from trainer import lifecycle


@pytest.fixture(scope="module")
def s3_endpoint(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture(params=["folder", "s3"])
def registry(request, tmp_path, monkeypatch):
    if request.param == "folder":
        return Registry(tmp_path / "models")
    servers.point_at_s3(monkeypatch, request.getfixturevalue("s3_endpoint"))
    return Registry(f"s3://models/{uuid.uuid4().hex}/spam")


def promoted(registry, count):
    models = [registry.publish(voting_model(seed=seed), promote=True) for seed in range(count)]
    return [model.manifest.version for model in models]


def spoil(registry, version):
    storage_at(registry.location).write(f"versions/{version}/arrays.npz", b"PK")


def test_the_first_model_becomes_current_and_a_second_does_not(registry):
    assert registry.pointer() == Pointer()
    with pytest.raises(SpamicityError, match="no current model") as caught:
        registry.load()
    assert not isinstance(caught.value, BadModel)

    first, second = registry.publish(voting_model(0.1)), registry.publish(voting_model(0.9))

    assert registry.load().manifest == first.manifest
    assert registry.load(second.manifest.version).forest.threshold[0] == np.float32(0.9)
    assert registry.manifests() == [first.manifest, second.manifest]


def test_a_reader_sees_each_change_that_another_client_makes(registry):
    writer = Registry(registry.location)
    for seed in range(3):
        assert len(registry.versions()) == len(registry.layout_ids()) == seed
        version = writer.publish(voting_model(seed=seed), promote=True).manifest.version
        writer.save_layout(Layout((f"column {seed}",)))
        assert registry.pointer().current == version


def test_repeated_rollback_walks_further_back_and_skips_bad_models(registry):
    a, b, c, d = promoted(registry, 4)
    spoil(registry, b)

    assert [registry.rollback().current, registry.rollback().current] == [c, a]
    with pytest.raises(SpamicityError, match="no good earlier model"):
        registry.rollback()
    history = [(change.action, change.version) for change in registry.pointer().history]
    assert history[3:] == [("promote", d), ("rollback", c), ("rollback", a)]


def test_a_bad_current_model_falls_back_on_a_promoted_one_that_was_not_rolled_back(registry):
    good, rolled_back = promoted(registry, 2)
    registry.rollback()
    registry.publish(voting_model(seed=7))
    bad = registry.publish(voting_model(seed=8), promote=True).manifest.version
    spoil(registry, bad)

    model, errors = registry.load_last_good()

    assert model.manifest.version == good != rolled_back
    assert [bad in error for error in errors] == [True]
    spoil(registry, good)
    with pytest.raises(BadModel, match="no promoted model is good"):
        registry.load_last_good()


@pytest.mark.parametrize("use", [Registry.promote, Registry.set_shadow])
def test_a_bad_or_unknown_version_cannot_be_put_to_use(registry, use):
    bad, _ = promoted(registry, 2)
    spoil(registry, bad)
    before = registry.pointer()
    for version in (bad, "20200101-000000-00000000", "../versions"):
        with pytest.raises(BadModel):
            use(registry, version)
    assert registry.pointer() == before


def test_promoting_a_model_that_needs_new_features_takes_a_flag(registry):
    (first,) = promoted(registry, 1)
    needy = registry.store(model_of(tree((1, 0, -1, 1)), ["a", "fresh"])).manifest.version
    other_set = registry.store(voting_model(feature_set="crawl-1")).manifest.version
    harmless = registry.store(model_of(tree((0, 0, -1, 1)), ["UNUSED", "fresh"])).manifest.version

    for version, cause in [(needy, "fresh"), (other_set, "crawl-1")]:
        with pytest.raises(SpamicityError, match=f"{cause}.*--allow-new-features"):
            lifecycle.promote(registry, version)
    assert registry.pointer().current == first
    assert lifecycle.promote(registry, needy, allow_new_features=True).current == needy
    registry.rollback()
    assert lifecycle.promote(registry, harmless).current == harmless


def test_promoting_the_shadow_ends_its_shadowing(registry):
    a, _ = promoted(registry, 2)
    assert registry.set_shadow(a).shadow == a
    assert registry.promote(a).shadow is None


def test_prune_spares_the_current_shadow_rollback_and_newest_models_and_all_layouts(registry):
    old, shadow, fallback, broken, current = promoted(registry, 5)
    unused, newest = (registry.store(voting_model(seed=n)).manifest.version for n in (8, 9))
    registry.set_shadow(shadow)
    spoil(registry, broken)
    registry.save_layout(layout := Layout(("a", "b"), "set"))

    assert set(lifecycle.prune(registry, keep=1)) == {old, unused}

    assert set(registry.versions()) == {shadow, fallback, broken, current, newest}
    assert registry.rollback().current == fallback
    assert registry.load_layout(layout.id) == layout


def test_prune_removes_an_abandoned_upload_but_not_one_in_progress(registry):
    promoted(registry, 1)
    abandoned, running = "20200101-000000-00000000", f"{datetime.now(UTC):%Y%m%d-%H%M%S}-00000000"
    spoil(registry, abandoned)
    spoil(registry, running)

    assert lifecycle.prune(registry, keep=0) == [abandoned]
    assert running in registry.versions()


def test_a_model_that_is_being_pruned_cannot_be_promoted(registry, monkeypatch):
    doomed, _, current = promoted(registry, 3)
    monkeypatch.setattr(registry._storage, "remove", lambda name: None)
    lifecycle.prune(registry, keep=0)

    with pytest.raises(SpamicityError, match="was pruned"):
        registry.promote(doomed)
    assert registry.pointer().current == current
    assert lifecycle.prune(Registry(registry.location)) == [doomed]


def test_jobs_at_once_lose_no_promotion(registry):
    def job(seed):
        return Registry(registry.location).publish(voting_model(seed=seed), promote=True)

    with ThreadPoolExecutor(6) as pool:
        versions = sorted(model.manifest.version for model in pool.map(job, range(6)))

    assert sorted(change.version for change in registry.pointer().history) == versions


@pytest.mark.parametrize("already", [0, 1])
def test_of_jobs_that_compared_with_the_same_model_only_one_promotes(registry, already):
    promoted(registry, already)
    since = registry.pointer()
    versions = [registry.store(voting_model(seed=9 + n)).manifest.version for n in range(4)]

    def job(version):
        with suppress(Superseded):
            return Registry(registry.location).promote(version, since=since).current

    with ThreadPoolExecutor(4) as pool:
        assert list(filter(None, pool.map(job, versions))) == [registry.pointer().current]


def test_a_job_that_stops_before_any_of_its_writes_leaves_a_valid_registry(registry):
    (before,) = promoted(registry, 1)
    for allowed in count():
        job, steps = Registry(registry.location), iter(range(allowed))
        for name in ("write", "update"):
            step = getattr(registry._storage, name)
            setattr(job._storage, name, lambda *a, step=step, steps=steps: (next(steps), step(*a)))
        with suppress(StopIteration):
            job.publish(voting_model(seed=allowed + 1), promote=True)
            break
        assert registry.load().manifest.version == before
        assert all(registry.load(manifest.version) for manifest in registry.manifests())
    assert (allowed, registry.load().manifest.seed) == (3, 4)


def test_a_layout_is_found_only_under_its_own_id(registry):
    layout, storage = Layout(("a", "b")), storage_at(registry.location)
    registry.save_layout(layout)
    storage.write(f"layouts/{'1' * 16}.json", b'{"names": ["b", "a"]}')
    storage.write(f"layouts/{'2' * 16}.json", b'{"names": ["\xff')

    assert registry.load_layout(layout.id) == layout
    for unknown in ("0" * 16, "1" * 16, "2" * 16, "../pointer", ""):
        assert registry.load_layout(unknown) is None


def test_a_file_past_its_limit_is_refused_unread(registry):
    storage = storage_at(registry.location)
    storage.write("file", b"12345")
    assert storage.read("file", 5) == b"12345"
    with pytest.raises(TooLarge):
        storage.read("file", 4)


def test_a_corrupt_pointer_is_an_error_and_never_an_empty_registry(registry):
    promoted(registry, 1)
    storage_at(registry.location).write("pointer.json", b'{"current": "2')
    for action in (
        registry.pointer,
        lambda: lifecycle.prune(registry),
        lambda: registry.publish(voting_model()),
    ):
        with pytest.raises(SpamicityError, match=r"pointer\.json .* is corrupt"):
            action()


def test_a_missing_bucket_is_an_error_and_never_an_empty_registry(s3_endpoint, monkeypatch):
    servers.point_at_s3(monkeypatch, s3_endpoint)
    with pytest.raises(SpamicityError, match="cannot use the registry s3://absent/x"):
        Registry("s3://absent/x").pointer()


def test_a_wrong_secret_gives_one_line_that_does_not_show_it(s3_endpoint, monkeypatch):
    servers.point_at_s3(monkeypatch, s3_endpoint)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    with pytest.raises(SpamicityError, match=r"signature.*credentials") as caught:
        Registry("s3://models/x").pointer()
    assert "mistyped" not in str(caught.value)


def test_a_pointer_from_before_baselines_opens_and_gains_one_at_the_gate(registry):
    first, second = promoted(registry, 2)
    storage = storage_at(registry.location)
    stored = json.loads(storage.read("pointer.json", 10**6))
    del stored["baseline"]
    storage.write("pointer.json", json.dumps(stored).encode())

    assert (registry.pointer().promoted, registry.pointer().baseline) == ((second, first), None)
    third = registry.store(voting_model(seed=9)).manifest.version
    assert registry.promote(third, best=third).baseline == second
    assert [registry.rollback().baseline, registry.rollback().baseline] == [second, first]


def test_checking_for_write_access_adds_no_model(registry):
    registry.check_writable()
    assert (registry.versions(), registry.pointer()) == ([], Pointer())


@pytest.fixture
def bucket(s3_endpoint, monkeypatch):
    servers.point_at_s3(monkeypatch, s3_endpoint)
    return Registry(f"s3://models/{uuid.uuid4().hex}")


def test_an_unchanged_pointer_is_not_downloaded_again(bucket, monkeypatch):
    (first,) = promoted(bucket, 1)
    downloads, call = [], bucket._storage._call

    def counting(*arguments, **options):
        response = call(*arguments, **options)
        downloads.append(response["ContentLength"])
        return response

    monkeypatch.setattr(bucket._storage, "_call", counting)
    assert [bucket.pointer().current for _ in range(5)] == [first] * 5
    second = Registry(bucket.location).publish(voting_model(seed=1), promote=True).manifest.version
    assert (bucket.pointer().current, len(downloads)) == (second, 2)
    storage_at(bucket.location).remove("pointer.json")
    assert bucket.pointer() == Pointer()


def test_a_server_that_refuses_quoted_etags_can_be_updated(bucket, monkeypatch):
    call = bucket._storage._call

    def without_quotes(method, name, **options):
        if '"' in options.get("IfMatch", ""):
            options["IfMatch"] = '"no such ETag"'
        return call(method, name, **options)

    monkeypatch.setattr(bucket._storage, "_call", without_quotes)
    assert promoted(bucket, 2)[-1] == bucket.pointer().current


def test_a_client_that_would_drop_the_condition_changes_nothing(bucket, monkeypatch):
    first, _ = promoted(bucket, 2)
    put_object = bucket._storage._s3.s3.meta.service_model.operation_model("PutObject")
    monkeypatch.delitem(put_object.input_shape.members, "IfMatch")
    with pytest.raises(SpamicityError, match=r"aiobotocore 2\.19"):
        bucket.rollback()
    assert bucket.pointer().previous == (first,)
