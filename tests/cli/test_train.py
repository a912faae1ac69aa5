import signal
import subprocess
import sys

import numpy as np
import pytest

from spamicity.registry import Registry
from tests.trainer.tables import noisy_table, write_csv
from trainer.data import splits

QUICK = ("--recipe", "paper", "--selector", "none")

# Says when the search has begun, which the command itself does only after some seconds.
ANNOUNCING_COMMAND = """
import contextlib, spamicity_cli.console, spamicity_cli.main
announce = lambda stage, done, total: done == 1 and print(stage, flush=True)
spamicity_cli.console.progress_display = lambda: contextlib.nullcontext(announce)
spamicity_cli.main.main()
"""


@pytest.fixture
def hosts(tmp_path):
    return write_csv(tmp_path / "hosts.csv", noisy_table())


@pytest.fixture
def registry(tmp_path):
    return tmp_path / "models"


def test_train_publishes_a_current_model_and_gives_held_out_figures_with_intervals(
    cli, hosts, registry
):
    status, out, err = cli("train", hosts, "--registry", registry, "--generations", 1)
    manifest = Registry(registry).load().manifest
    auc = manifest.validation.auc
    assert (status, manifest.recipe, manifest.max_fpr) == (0, "default", 0.002)
    assert f"{auc.value:.3f} (95%: {auc.low:.3f} to {auc.high:.3f})" in out
    assert "It is now the current model" in out
    assert "too few normal hosts to support --max-fpr 0.002" in err


def test_a_second_model_becomes_current_only_with_promote(cli, hosts, registry):
    command = ("train", hosts, "--registry", registry, *QUICK)
    cli(*command)
    first = Registry(registry).pointer().current
    assert "spamicity models promote" in cli(*command, "--seed", 1).out
    assert Registry(registry).pointer().current == first
    cli(*command, "--seed", 2, "--promote")
    assert Registry(registry).load().manifest.seed == 2


def test_a_model_that_its_reserved_hosts_contradict_is_stored_and_not_used(cli, tmp_path, registry):
    table = noisy_table(1500, shift=2.5)
    unlike_training = splits.is_reserved(table, 0.2) & ~table.is_spam & (np.arange(1500) < 300)
    table.features[unlike_training, :2] += 3
    hosts = write_csv(tmp_path / "t.csv", table)
    options = ("--registry", registry, "--selector", "none", "--max-fpr", 0.01, "--promote")

    status, out, err = cli("train", hosts, *options)

    (version,) = Registry(registry).versions()
    assert (status, Registry(registry).pointer().current) == (3, None)
    assert "BUT IT BLOCKS MORE" in out
    assert "does not keep to --max-fpr 0.01" in err
    assert "does not keep to" in cli("models", "promote", version, "--registry", registry).err


def test_a_registry_that_cannot_be_written_fails_before_the_table_is_read(cli, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "versions").touch()
    status, _, err = cli("train", tmp_path / "absent.csv", "--registry", tmp_path / "models")
    assert (status, "cannot use the registry" in err) == (1, True)


def test_with_no_reserve_train_claims_no_accuracy(cli, hosts, registry):
    out = cli("train", hosts, "--registry", registry, *QUICK, "--reserve", 0).out
    assert "Accuracy was not measured" in out
    assert "AUC" not in out


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (noisy_table(spam_share=0), "both classes"),
        (noisy_table(spam_share=1), "both classes"),
        (noisy_table(spam_share=0.01), "too few spam hosts"),
        (noisy_table(spam_share=0.99), "too few normal hosts"),
        (noisy_table(shift=50), "gives away the label"),
    ],
)
def test_an_unusable_table_gives_one_line_and_no_registry(cli, tmp_path, registry, table, cause):
    status, out, err = cli("train", write_csv(tmp_path / "t.csv", table), "--registry", registry)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert cause in err
    assert not registry.exists()


def test_leaking_columns_can_be_excluded_or_kept(cli, tmp_path, registry):
    leaky = write_csv(tmp_path / "leaky.csv", noisy_table(shift=50))
    cli("train", leaky, "--registry", registry, *QUICK, "--exclude", "f0", "--keep", "f1")
    assert Registry(registry).load().manifest.features[:2] == ("f1", "f2")


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_ctrl_c_stops_an_endless_search_and_leaves_no_registry(tmp_path, registry, recipe):
    hosts = write_csv(tmp_path / "hosts.csv", noisy_table(features=40))
    arguments = [hosts, "--registry", registry, "--recipe", recipe, "--generations", "1000000"]
    with subprocess.Popen(
        [sys.executable, "-c", ANNOUNCING_COMMAND, "train", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert "Searching" in process.stdout.readline()
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=30)
        finally:
            process.kill()
    assert (process.returncode, err) == (130, "spamicity: interrupted\n")
    assert not registry.exists()
