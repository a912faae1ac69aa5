"""Run the manual: every `sh` and `python` block, as it is written."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import pytest

from tests.kafka.brokers import free_ports
from tests.kafka.clients import read_topic
from tests.stream.service import Topics, wait_for

CHECKOUT = Path(__file__).parents[1]
README = CHECKOUT / "README.md"
PAGES = sorted((CHECKOUT / "docs").glob("*.md"))
TUTORIAL = CHECKOUT / "docs" / "tutorial.md"
# The other pages' examples start from a table, a model and a running service.
SET_UP = """
spamicity generate > hosts.csv
spamicity train hosts.csv --registry models
spamicity serve --registry models --bootstrap localhost:9092 &
spamicity send hosts.csv --bootstrap localhost:9092
"""
SLOW_PAGES = {"models.md", "operations.md", "training.md"}  # Each trains several models.


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


@contextmanager
def running(script, programs, folder, bootstrap, topics):
    """Yield the script's output. What it leaves in the background runs until the block ends."""
    port, ingest_port, lookup_port = map(str, free_ports(3))
    script = script.replace("localhost:9092", bootstrap).replace(":9465", f":{lookup_port}")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(folder / "cache"),
        "no_proxy": "127.0.0.1",
        "SPAMICITY_BOOTSTRAP": bootstrap,
        "SPAMICITY_GROUP": topics.group,
        "SPAMICITY_PAGES_TOPIC": f"{topics.input}.pages",
        "SPAMICITY_INPUT_TOPIC": topics.input,
        "SPAMICITY_OUTPUT_TOPIC": topics.output,
        "SPAMICITY_DEAD_LETTER_TOPIC": topics.dead,
        "SPAMICITY_PORT": port,
        "SPAMICITY_INGEST_PORT": ingest_port,
        "SPAMICITY_LOOKUP_PORT": lookup_port,
    }
    command = ["bash", "-euxo", "pipefail", "-c", script]
    place = {"cwd": folder, "env": environment}
    with TemporaryFile("w+") as output:
        shell = subprocess.Popen(command, stdout=output, start_new_session=True, **place)
        try:
            assert shell.wait(600) == 0
            for program in programs:
                subprocess.run([sys.executable, "-c", program], check=True, **place)
            output.seek(0)
            yield output.read()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)


def following(page, *place):
    return running("\n".join(blocks(page, "sh")), blocks(page, "python"), *place)


@pytest.fixture(scope="module")
def with_a_service(broker, tmp_path_factory):
    folder, topics = tmp_path_factory.mktemp("reader"), Topics.unique()
    (folder / "examples").symlink_to(CHECKOUT / "examples")
    with running(SET_UP, [], folder, broker.bootstrap, topics):
        wait_for(lambda: read_topic(broker.bootstrap, topics.output), what="verdict")
        yield folder, broker.bootstrap, topics


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=pytest.mark.slow if page.name in SLOW_PAGES else ())
        for page in PAGES
        if page != TUTORIAL and (blocks(page, "sh") or blocks(page, "python"))
    ],
)
def test_a_pages_commands_run_as_written(with_a_service, page):
    with following(page, *with_a_service):
        pass


def test_the_tutorial_ends_with_spam_blocked_and_the_mistake_undone(broker, tmp_path):
    with following(TUTORIAL, tmp_path, broker.bootstrap, Topics.unique()) as output:
        print(output)
    blocked = set(re.findall(r"^www\.\S+$", output, re.MULTILINE))
    lines = "".join((tmp_path / day / "labels.csv").read_text() for day in ("monday", "tuesday"))
    spam = set(re.findall(r"(.*),spam", lines))
    assert len((tmp_path / "changed.txt").read_text().split()) > 200
    assert len(blocked & spam) > 0.6 * len(spam)
    assert len(blocked - spam) <= 2


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in README.read_text()] == []
