import json
from dataclasses import replace

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from spamicity.model.drift import DriftWindow
from spamicity.registry import Registry
from tests import servers
from tests.cli.test_evaluate import write_table
from trainer.data import splits
from trainer.data.reading import read_labelled
from trainer.data.synthetic import synthetic_hosts
from trainer.retraining import pushgateway

TABLE = synthetic_hosts(2000, seed=0)
QUICK = ("--recipe", "paper", "--selector", "none", "--jobs", 1)


@pytest.fixture
def retrain(cli, tmp_path):
    def run(table, *options):
        data = write_table(tmp_path / "hosts.csv", table) if table else tmp_path / "hosts.csv"
        return cli("retrain", data, "--registry", tmp_path / "models", *QUICK, *options)

    return run


def test_on_real_hosts_more_data_passes_and_broken_labels_are_refused(retrain, real_data, tmp_path):
    table = read_labelled([real_data / "uk2007" / "joined.csv"])
    rng, registry = np.random.default_rng(0), Registry(tmp_path / "models")
    assert retrain(table.take(rng.random(len(table.is_spam)) < 0.6)).status == 0

    status, out, _ = retrain(table, "--json")

    promoted = json.loads(out)["candidate"]
    assert (status, registry.pointer().current) == (0, promoted)
    for broken, cause in [
        (replace(table, is_spam=rng.permutation(table.is_spam)), "FAIL  labels"),
        (replace(table, is_spam=~table.is_spam), "FAIL  labels"),
        (table.take(np.arange(2000)), "FAIL  class_sizes"),
    ]:
        status, out, _ = retrain(broken)
        assert (status, cause in out, registry.pointer().current) == (3, True, promoted)


def test_real_hosts_that_the_model_never_saw_stay_quiet_until_a_feature_is_rescaled(
    retrain, real_data, tmp_path
):
    table = read_labelled([real_data / "uk2007" / "joined.csv"])
    later = splits.is_reserved(table, 0.3)
    retrain(table.take(~later), "--reserve", 0.5)
    model = Registry(tmp_path / "models").load()

    def drift_of(features):
        window = DriftWindow(model)
        window.add(features[:, model.forest.used_features], model.ensemble.spamicity(features))
        return window.indexes()

    features = table.features[later]
    quiet = drift_of(features)
    assert max(quiet.score, *quiet.features.values()) < 0.1
    features[:, model.forest.used_features[0]] *= 1000
    loud = [name for name, index in drift_of(features).features.items() if index > 0.25]
    assert loud == [model.used_features[0]]


def test_a_file_that_is_cut_in_mid_line_is_refused(retrain, tmp_path):
    assert retrain(TABLE).status == 0
    text = (tmp_path / "hosts.csv").read_text()
    (tmp_path / "hosts.csv").write_text(text[: text.index("\n", len(text) // 2) - 60])

    status, out, _ = retrain(None, "--json")

    assert (status, json.loads(out)["outcome"]) == (3, "refused")


def test_a_run_that_fails_says_so_in_json_too(retrain, tmp_path):
    status, out, err = retrain(None, "--json")
    assert (status, json.loads(out)["outcome"], err.count("\n")) == (1, "failed", 1)
    assert not (tmp_path / "models").exists()


def test_each_outcome_reaches_a_real_pushgateway(retrain, tmp_path):
    def pushed():
        families = text_string_to_metric_families(servers.http(f"{gateway}/metrics"))
        return {
            family.name: {
                next(
                    (s.labels[key] for key in ("outcome", "check", "role") if key in s.labels), ""
                ): s.value
                for s in family.samples
            }
            for family in families
            if family.name.startswith("spamicity_retrain_")
        }

    with servers.pushgateway(tmp_path) as gateway:
        decision = json.loads(retrain(TABLE, "--pushgateway", gateway, "--json").out)
        promoted = pushed()
        retrain(TABLE.take(np.arange(1000)), "--pushgateway", gateway)
        refused = pushed()
        (tmp_path / "hosts.csv").unlink()
        retrain(None, "--pushgateway", gateway)
        failed = pushed()

    assert set(promoted) == {metric.name for metric in pushgateway.METRICS}
    assert promoted[pushgateway.AUC.name] == {
        "candidate": decision["candidate_figures"]["auc"]["value"]
    }
    assert refused[pushgateway.OUTCOME.name] == {"promoted": 0, "refused": 1, "failed": 0}
    assert refused[pushgateway.CHECK.name]["class_sizes"] == 0
    assert failed[pushgateway.OUTCOME.name]["failed"] == 1
    assert pushgateway.AUC.name not in failed
    assert failed[pushgateway.LAST_PROMOTION.name] == promoted[pushgateway.LAST_PROMOTION.name]


def test_an_absent_pushgateway_changes_no_outcome_and_its_password_is_not_shown(retrain):
    with servers.refusing_address() as address:
        status, _, err = retrain(TABLE, "--pushgateway", f"http://job:hunter2@{address}")
    assert (status, "cannot push" in err, "hunter2" in err) == (0, True, False)


@pytest.mark.parametrize("scheme", ["s3", "https"])
def test_a_login_in_the_registrys_address_is_refused_and_not_shown(cli, scheme):
    registry = f"{scheme}://key:hunter2/x@bucket/models"
    status, out, err = cli("retrain", "hosts.csv", "--registry", registry, "--json")
    assert (status, "cannot hold a login" in err, "hunter2" in out + err) == (1, True, False)
