import json
from dataclasses import replace

import pytest

from tests.trainer.tables import noisy_table, write_csv
from trainer.boosting import planning


@pytest.fixture
def hosts(tmp_path, monkeypatch):
    # Twenty full trainings would be slow.
    for name in ("SLOW_LEARNING", "FAST_LEARNING", "FITNESS_MODEL"):
        monkeypatch.setattr(planning, name, replace(getattr(planning, name), sets=2))
    return write_csv(tmp_path / "hosts.csv", noisy_table(150, features=3, shift=2))


def test_compare_measures_each_selector_both_recipes_and_the_baselines(cli, hosts):
    status, out, _ = cli("compare", hosts, "--json", "--max-fpr", 0.05, "--generations", 1)
    methods = {row["method"]: row for row in json.loads(out)["methods"]}
    assert status == 0
    assert list(methods) == [
        *(f"default recipe, selector {name}" for name in ("immune", "ica", "ga", "none")),
        "paper recipe, selector immune",
        *("gradient boosting", "random forest", "logistic regression"),
    ]
    assert all(0.85 < row["auc"] < 1 for row in methods.values())
    assert methods["paper recipe, selector immune"]["normal_blocked"] < 0.1


def test_compare_prints_the_chosen_recipe_first_and_says_where_it_cut_a_search_short(cli, hosts):
    status, out, _ = cli("compare", hosts, "--recipe", "paper", "--threshold", 0)
    assert status == 0
    assert out.splitlines()[1].startswith("paper recipe, selector immune, 10 generations  0.9")
    assert "Means over 5 held-out folds" in out


@pytest.mark.slow
def test_compare_shows_what_the_terms_add(cli, hosts):
    lines = hosts.read_text().splitlines()
    words = ("text: pills" if line.endswith("spam") else "text: news" for line in lines[1:])
    hosts.write_text("\n".join(map(",".join, zip(lines, ["terms", *words], strict=True))))
    _, out, _ = cli("compare", hosts, "--json", "--max-fpr", 0.05, "--generations", 1)
    aucs = {row["method"]: row["auc"] for row in json.loads(out)["methods"]}
    assert aucs["default recipe, selector immune"] == 1 > aucs["default recipe without the terms"]
    assert aucs["tf-idf logistic regression on the terms"] == 1


def test_compare_refuses_a_table_that_train_would_refuse(cli, tmp_path):
    status, out, err = cli("compare", write_csv(tmp_path / "leak.csv", noisy_table(shift=50)))
    assert (status, out) == (1, "")
    assert "'f0', 'f1' gives away the label" in err
