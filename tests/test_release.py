"""What the last release stored must keep opening. These tests run that release's own code."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.kafka import clients
from tests.stream.service import Service, Topics, wait_for

pytestmark = pytest.mark.slow

RELEASE = "b572400"
CHECKOUT = Path(__file__).parents[1]
HOSTS = 3000
LAYOUT_PROGRAM = """
import spamicity
names = spamicity.load("models").model.manifest.features
encoder = spamicity.PackedEncoder([*names, "unused"])
spamicity.Registry("spare").save_layout(encoder.layout)
print(encoder.layout.id, encoder.encode("late.example", [1] * (len(names) + 1))[1].hex())
"""


class Release:
    """The release's code, and a folder with a table and two models that it made."""

    def __init__(self, folder):
        self.folder, code = folder, folder / "code"
        subprocess.run(["git", "clone", "--quiet", CHECKOUT, code], check=True)
        subprocess.run(["git", "checkout", "--quiet", RELEASE], cwd=code, check=True)
        self.environment = os.environ | {"PYTHONPATH": str(code)}
        self.table, self.registry = folder / "hosts.csv", folder / "models"
        self.table.write_text(self.run("generate", "--hosts", HOSTS))
        for recipe in ("paper", "default"):
            options = "--recipe", recipe, "--generations", 1, "--max-fpr", 0.01, "--promote"
            self.run("train", self.table, "--registry", self.registry, *options)

    def python(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)

    def run(self, *arguments):
        return self.python("-m", "spamicity_cli", *arguments)


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(tmp_path_factory.mktemp("release"))


def test_each_released_model_gives_the_same_verdicts_and_reasons(release, cli):
    overrides = release.folder / "overrides.txt"
    first, second = (line.split(",")[0] for line in release.table.read_text().split()[1:3])
    overrides.write_text(f"{first} deny  # A comment.\nallow *.{second}\n")
    for version in (path.name for path in (release.registry / "versions").iterdir()):
        options = "--registry", release.registry, "--model", version, "--overrides", overrides
        command = "score", release.table, *options, "--explain"
        verdicts = cli(*command).out
        assert verdicts == release.run(*command)
        assert verdicts.count('"override"') == 2


def test_the_gate_and_rollback_work_on_a_released_registry(release, cli, tmp_path):
    registry = tmp_path / "models"
    subprocess.run(["cp", "-r", release.registry, registry], check=True)
    before = json.loads(cli("models", "show", "--registry", registry, "--json").out)
    assert cli("evaluate", release.table, "--registry", registry).status == 0
    retraining = cli("retrain", release.table, "--registry", registry, "--max-fpr", 0.01)
    assert retraining.status == 0, retraining.out
    assert cli("models", "rollback", "--registry", registry).status == 0
    assert json.loads(cli("models", "show", "--registry", registry, "--json").out) == before


def test_a_new_service_takes_over_the_released_ones_topics(release, broker, cli, monkeypatch):
    topics, bootstrap = Topics.unique(), broker.bootstrap
    kafka = "--bootstrap", bootstrap, *topics.options()
    sending = "send", release.table, "--bootstrap", bootstrap, "--topic", topics.input
    layout, packed = release.python("-c", LAYOUT_PROGRAM).split()
    monkeypatch.chdir(release.folder)  # Python would prefer the code in the current folder.
    with Service(release.registry, bootstrap, topics, env=release.environment) as old:
        old.joined()
        release.run(*sending, "--packed", "--registry", release.registry)
        unknown = b"late.example", bytes.fromhex(packed), [("layout", layout.encode())]
        clients.produce(bootstrap, topics.input, [unknown])
        old.wait_for_outcomes(HOSTS + 1)
        assert old.stop() == 0
    blocked = release.run("blocklist", *kafka)
    assert blocked
    assert cli("blocklist", *kafka).out == blocked

    [layout_file] = (release.folder / "spare/layouts").iterdir()
    layout_file.rename(release.registry / "layouts" / layout_file.name)
    with Service(release.registry, bootstrap, topics) as new:
        new.joined()
        assert cli("replay", *kafka, "--group", topics.group).status == 0
        wait_for(lambda: new.metric("verdicts_total") == 1, what="verdict on the dead letter")
        why = cli("why", blocked.split()[0], *kafka, "--registry", release.registry, "--json")
        assert json.loads(why.out)["reasons"]
        release.run(*sending)
        new.wait_for_outcomes(HOSTS + 1)
        assert new.metric("dead_letters_total") == 0
    assert set(cli("blocklist", *kafka).out.split()) - {"late.example"} == set(blocked.split())
