import json

import pytest

from spamicity.model import TrainingData
from spamicity.registry import Registry
from tests.models import model_of, tree, voting_model


@pytest.fixture
def versions(tmp_path):
    """Three models, of which the first is current."""
    published = [Registry(tmp_path).publish(voting_model(seed=seed)) for seed in range(3)]
    return [model.manifest.version for model in published]


@pytest.fixture
def models(cli, tmp_path):
    return lambda *arguments: cli("models", *arguments, "--registry", tmp_path)


def test_promote_shadow_and_rollback_show_in_the_list_and_its_history(models, versions):
    a, b, c = versions
    assert models("promote", b).status == models("shadow", c).status == 0
    assert json.loads(models("rollback", "--json").out)["rolled_back"] == b

    listed = json.loads(models("list", "--json").out)
    assert (listed["current"], listed["shadow"]) == (a, c)
    assert [model["version"] for model in listed["models"]] == versions
    history = [(change["action"], change["version"]) for change in listed["history"]]
    assert history == [("promote", a), ("promote", b), ("rollback", a)]
    text = models("list").out
    assert all(row in text for row in (f"{a}  current", f"{b}  rolled back", f"{c}  shadow"))
    assert json.loads(models("shadow", "--clear", "--json").out)["shadow"] is None


def test_show_verifies_a_model_and_list_names_one_that_is_unreadable(models, versions, tmp_path):
    assert json.loads(models("show", "--json").out)["version"] == versions[0]
    assert "4 used of 5" in models("show", versions[1]).out
    (tmp_path / "versions" / versions[1] / "manifest.json").write_text("{")

    assert "half copied" in models("show", versions[1]).err
    assert json.loads(models("list", "--json").out)["unreadable"] == [versions[1]]


def test_promote_needs_its_flag_for_new_features(models, versions, tmp_path):
    needy = Registry(tmp_path).publish(model_of(tree((0, 0, -1, 1)), ["new"])).manifest.version
    assert models("promote", needy).status == 1
    assert models("promote", needy, "--allow-new-features").status == 0


def test_prune_says_what_it_removed(models, versions):
    assert models("prune").out == "Nothing to remove.\n"
    assert json.loads(models("prune", "--keep", 1, "--json").out) == {"removed": [versions[1]]}


@pytest.mark.parametrize(
    "arguments", [["shadow"], ["rollback"], ["promote", "latest"], ["prune", "--keep=-1"]]
)
def test_a_mistake_gives_one_line_and_changes_nothing(models, versions, tmp_path, arguments):
    before = Registry(tmp_path).pointer()
    status, out, err = models(*arguments)
    assert (status > 0, out, err.count("\n")) == (True, "", 1)
    assert Registry(tmp_path).pointer() == before


def test_listing_an_empty_registry_says_how_to_fill_it(models):
    assert "spamicity train" in models("list").err


def test_rollback_passes_over_nightly_repeats_and_names_all_to_retract(models, tmp_path):
    def night(table):
        data = TrainingData(fingerprint=table, spam_hosts=1, normal_hosts=1, reserve=0.2)
        return Registry(tmp_path).publish(voting_model(data=data), promote=True).manifest.version

    first, good, *bad = map(night, ["good", "good", "bad", "bad", "bad"])
    assert json.loads(models("list", "--json").out)["rollback"] == good
    assert json.loads(models("prune", "--keep", 0, "--json").out)["removed"] == sorted(
        [first, bad[0]]
    )

    assert f"spamicity retract {' '.join(reversed(bad))} --registry" in models("rollback").out
    pointer = Registry(tmp_path).pointer()
    assert (pointer.current, pointer.rolled_back) == (good, set(bad))
