import re
import subprocess
import sys

import pytest

from tests.kafka import clients


def run_demo(*options, executable=(sys.executable, "-m", "spamicity_cli"), folder=None):
    """Check what every run must show, and return its output."""
    command = [*executable, "demo", *options]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    streamed = re.search(r"Streaming ([\d,]+) ", result.stderr)[1]
    by_model = re.findall(r"^([\d,]+) verdicts by model", result.stdout, re.MULTILINE)
    assert len(by_model) == 2
    outcomes = re.findall(r"^(?:normal|suspect|spam) +([\d,]+) +([\d,]+)$", result.stdout, re.M)
    assert f"{sum(int(count.replace(',', '')) for row in outcomes for count in row):,}" == streamed
    assert "1 dead-lettered as bad_json" in result.stdout
    return result.stdout


def test_the_demo_streams_synthetic_pages_through_two_models_and_catches_spam():
    output = run_demo()
    assert "synthetic" in output
    assert re.search(r"^Blocked .*\n  .*word.* towards spam", output, re.MULTILINE | re.DOTALL)
    caught, innocent = map(int, re.search(r"^spam +(\d+) +(\d+)$", output, re.MULTILINE).groups())
    assert caught > 2 * innocent


@pytest.mark.slow
def test_the_demo_of_pages_on_a_real_cluster_leaves_no_topic_behind(broker):
    run_demo("--bootstrap", broker.bootstrap)
    topics = clients.admin(broker.bootstrap).list_topics(timeout=30).topics
    assert not [topic for topic in topics if topic.startswith("spamicity-demo")]


def test_the_demo_on_a_real_table_and_cluster_leaves_no_topic_behind(broker, real_data):
    table = real_data / "uk2007" / "obvious.arff"
    assert "synthetic" not in run_demo("--data", table, "--bootstrap", broker.bootstrap)
    topics = clients.admin(broker.bootstrap).list_topics(timeout=30).topics
    assert not [topic for topic in topics if topic.startswith("spamicity-demo")]
