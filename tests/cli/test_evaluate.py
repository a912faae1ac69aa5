import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from spamicity.registry import Registry
from spamicity.scorer import Scorer
from tests.models import voting_model
from trainer.data.synthetic import synthetic_hosts
from trainer.settings import Settings
from trainer.training import train

TABLE = synthetic_hosts(1500, seed=0)
QUICK = Settings(recipe="paper", generations=1, max_fpr=0.02, jobs=1)


def write_table(path, table):
    frame = pd.DataFrame(table.features, columns=table.names)
    if table.hosts:
        frame["host"] = table.hosts
    frame["label"] = np.where(table.is_spam, "spam", "normal")
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def model():
    return train(TABLE, QUICK)


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(model, table, *options):
        Registry(tmp_path / "models").publish(model)
        data = write_table(tmp_path / "hosts.csv", table)
        return cli("evaluate", data, "--registry", tmp_path / "models", *options)

    return run


@pytest.mark.parametrize(
    "table",
    [
        TABLE,
        replace(TABLE, hosts=None, names=TABLE.names[::-1], features=TABLE.features[:, ::-1]),
        replace(TABLE, features=TABLE.features * np.float32(1.0000002)),
    ],
    ids=["the same", "without names", "crawled again"],
)
def test_on_the_training_table_only_the_reserved_hosts_count(evaluate, model, table):
    _, out, err = evaluate(model, table, "--json")
    result, recorded = json.loads(out), model.manifest.validation

    assert result["basis"] == "held_out"
    assert result["training_hosts"] == 1500 - recorded.spam_hosts - recorded.normal_hosts
    assert result["calibrated"]["auc"] == pytest.approx(dict(recorded.auc), abs=0.001)
    assert "were trained on" in err


def test_fresh_hosts_all_count_under_both_rules_and_get_the_services_labels(evaluate, model):
    fresh = synthetic_hosts(1000, seed=1)
    fresh.features[::2, model.forest.used_features[0]] = np.nan
    verdicts = Scorer(model).score_table(fresh.names, fresh.features, fresh.hosts)
    labels = np.array([verdict.label for verdict in verdicts])[fresh.is_spam]

    result = json.loads(evaluate(model, fresh, "--json").out)

    assert (result["training_hosts"], result["notices"]) == (0, [])
    assert result["calibrated"]["recall"]["value"] == np.mean(labels == "spam") > 0
    assert result["paper_rule"]["recall"]["value"] == np.mean(labels != "normal")


def test_figures_from_training_hosts_are_called_that(evaluate):
    _, out, err = evaluate(train(TABLE, replace(QUICK, reserve=0, selector="none")), TABLE)
    assert "TRAINING HOSTS INCLUDED" in out
    assert "flatter" in err


def test_hosts_that_the_service_would_reject_are_counted_and_left_out(evaluate, model):
    fresh = synthetic_hosts(500, seed=1)
    fresh.features[:7, 1:] = np.nan
    result = json.loads(evaluate(model, fresh, "--json").out)
    assert result["rejected_hosts"] == 7
    assert result["calibrated"]["spam_hosts"] + result["calibrated"]["normal_hosts"] == 493


def test_a_table_of_other_features_gives_one_line(evaluate):
    status, out, err = evaluate(voting_model(), TABLE)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "4 features are missing" in err


def test_the_report_is_one_page_that_names_the_worst_mistakes(evaluate, model, tmp_path):
    fresh = synthetic_hosts(1000, seed=1)
    scores = model.ensemble.spamicity(fresh.features)
    fresh.is_spam[scores.argmax()] = False

    assert evaluate(model, fresh, "--report", tmp_path / "report.html").status == 0

    page = (tmp_path / "report.html").read_text()
    assert re.findall(r'(?:src|href)="([^;"]*)', page) == ["data:image/svg+xml"] * 4
    assert fresh.hosts[scores.argmax()] in page
    assert "1,000 hosts held out of training" in page


def test_a_features_name_stays_text_in_the_report(evaluate, tmp_path):
    names = ("<script>alert(1)</script>", "{{ 7 * 7 }}", "c", "d", "unused")
    plain = voting_model()
    model = replace(plain, manifest=plain.manifest.model_copy(update={"features": names}))
    table = replace(TABLE, names=names, features=TABLE.features[:, :5] * np.float32(0.1))

    _, out, _ = evaluate(model, table, "--report", tmp_path / "report.html")

    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "{{ 7 * 7 }}" in page
    assert "may include training hosts" in out


def test_a_report_never_overwrites_a_table(evaluate, tmp_path):
    table = tmp_path / "links.csv"
    table.write_text("host,links\n")
    status, _, err = evaluate(voting_model(), TABLE, "--report", table)
    assert (status, "would overwrite" in err, table.read_text()) == (1, True, "host,links\n")


def test_a_misspelt_column_is_named_as_the_reason_why_nothing_is_blocked(evaluate, model):
    lost = model.used_features[0]
    names = tuple(name + "_" * (name == lost) for name in TABLE.names)
    assert f"lacks the model's columns {lost!r}" in evaluate(model, replace(TABLE, names=names)).err
