import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from bench import extract as benchmark
from bench import extract_peer
from spamicity.archives.features import NAMES
from spamicity.hosts import canonical_host
from spamicity.tables import read_rows
from tests.archives.warcs import page, redirect, response, write_warc
from tests.stream.service import wait_for

HOSTS = ["-1-2", "007", "1e5", "[2001:db8::1]:81", "a.example", "total"]


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def warc():
    records = [page(f"http://{host}/", count) for count, host in enumerate(HOSTS, start=1)]
    return write_warc(Path("a.warc.gz"), records)


def records_in(text):
    return [json.loads(line) for line in text.splitlines()]


def files():
    return sorted(path.name for path in Path().iterdir())


def test_records_go_to_stdout_and_the_saved_list_repeats_their_identity(cli, warc):
    first = cli("extract", warc)
    (saved,) = Path().glob("words-*.txt")
    assert f"--words {saved}" in first.err
    assert [record["host"] for record in records_in(first.out)] == HOSTS
    other = write_warc(Path("b.warc"), [response("http://b.example/", "other text")])
    same, fresh = cli("extract", other, "--words", saved), cli("extract", other)
    identities = [records_in(run.out)[0]["feature_set"] for run in (first, same, fresh)]
    assert identities[0] == identities[1] != identities[2]
    assert len(list(Path().glob("words-*.txt"))) == 2


@pytest.mark.parametrize("name", ["hosts.csv", "hosts.jsonl", "hosts.PARQUET"])
def test_each_format_is_read_back_as_the_same_records(cli, warc, name):
    expected = records_in(cli("extract", warc).out)
    assert cli("extract", warc, "--output", name)[:2] == (0, "")
    (rows,) = read_rows(Path(name))
    assert list(map(canonical_host, rows.hosts)) == HOSTS
    assert (rows.names, rows.feature_set) == (NAMES, expected[0]["feature_set"])
    values = [list(record["features"].values()) for record in expected]
    assert np.array_equal(rows.features, np.float32(values))


def test_no_csv_cell_starts_a_formula(cli, warc):
    cli("extract", warc, "--output", "hosts.csv")
    assert not set("=+-@") & {line[0] for line in Path("hosts.csv").read_text().splitlines()}


def test_truncated_archive_gives_its_whole_pages_and_is_named(cli, warc):
    warc.write_bytes(warc.read_bytes()[:-60])
    whole = write_warc(Path("b.warc"), [page("http://b.example/", 1)])
    status, out, err = cli("extract", warc, whole)
    assert [record["host"] for record in records_in(out)] == [*HOSTS[:-1], "b.example"]
    assert status == 1
    assert "a.warc.gz is truncated" in err
    assert "b.warc" not in err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"host,label\n", "b.warc is not a WARC file"),
        (gzip.compress(b"<html>"), "b.warc is not a WARC file"),
        (page("http://a.example/", 1).replace(b"\r", b""), "bare line feeds"),
        (redirect("http://a.example/", "/x"), "found no HTML page"),
    ],
    ids=["text", "gzip", "line feeds", "no pages"],
)
def test_useless_input_is_one_line_and_leaves_the_old_output(cli, content, cause):
    Path("b.warc").write_bytes(content)
    Path("hosts.csv").write_text("old")
    status, _, err = cli("extract", "b.warc", "--output", "hosts.csv")
    assert (status, err.count("\n")) == (1, 1)
    assert cause in err
    assert (files(), Path("hosts.csv").read_text()) == (["b.warc", "hosts.csv"], "old")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.warc"], "there is no file absent.warc"),
        (["--output", "hosts.xlsx"], ".csv or .jsonl or .parquet"),
        (["--output", "absent/hosts.csv"], "cannot write"),
        (["--words", "absent.txt"], "check --words"),
        (["--jobs", "0"], "--jobs"),
    ],
)
def test_mistake_is_refused_before_anything_is_written(cli, warc, arguments, cause):
    status, out, err = cli("extract", warc, *arguments)
    assert status
    assert cause in err
    assert (out, files()) == ("", [warc.name])


def test_kafka_is_refused_without_a_word_list_or_beside_a_file(cli, warc, embedded_broker):
    to_kafka = "extract", warc, "--bootstrap", embedded_broker
    assert "give --words" in cli(*to_kafka).err
    assert "drop one" in cli(*to_kafka, "--output", "hosts.csv").err
    assert files() == [warc.name]


def test_broker_in_the_environment_does_not_divert_the_records(
    cli, warc, monkeypatch, embedded_broker
):
    monkeypatch.setenv("SPAMICITY_BOOTSTRAP", embedded_broker)
    assert len(records_in(cli("extract", warc).out)) == len(HOSTS)


def test_real_archives_give_the_same_bytes_in_any_order_with_any_jobs(cli, real_data):
    folder = real_data / "warc"
    one = cli("extract", folder, "--jobs", 1)
    assert len(records_in(one.out)) == 19
    assert cli("extract", *sorted(folder.iterdir(), reverse=True), "--jobs", 3)[:2] == (0, one.out)


def test_real_archives_give_what_an_independent_script_computes(real_data):
    archives = sorted((real_data / "warc").iterdir())
    words, ours = benchmark.extract(archives)
    assert not benchmark.differences(ours, extract_peer.extract(archives, words.words))


@pytest.mark.parametrize(
    "victim", ["ctrl-c", "sigterm", "worker", pytest.param("parent", marks=pytest.mark.slow)]
)
def test_stopped_run_leaves_no_process_and_no_partial_output(tmp_path, victim):
    slow_page = gzip.compress(b"<p>a" * 500_000)
    records = (
        response(f"http://{n}.example/", slow_page, "Content-Encoding: gzip") for n in range(2000)
    )
    command = [
        sys.executable,
        "-m",
        "spamicity_cli",
        "extract",
        write_warc(Path("a.warc"), records),
    ]
    process = psutil.Popen(
        [*command, "--jobs", "2", "--output", "hosts.csv"],
        stderr=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        start_new_session=True,
    )

    def busy_workers():
        busy = [child for child in process.children() if child.num_threads() > 1]
        return len(busy) == 2 and all(child.cpu_times().user > 0.7 for child in busy) and busy

    try:
        workers = wait_for(busy_workers)
        if victim == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        elif victim == "sigterm":
            process.terminate()
        else:
            (process if victim == "parent" else workers[0]).kill()
        # The pipe ends only when the workers, which share it, have ended too.
        err = process.communicate(timeout=30)[1].decode()
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
    assert "hosts.csv" not in files()
    if victim != "parent":
        assert process.returncode == (1 if victim == "worker" else 130)
        assert ("worker process was killed" in err) == (victim == "worker")
        assert "Traceback" not in err
        assert files() == ["a.warc"]


def test_folder_gives_unfinished_archives_but_not_their_lookalikes(cli):
    Path("crawl/old.warc").mkdir(parents=True)
    Path("crawl/._a.warc").write_bytes(b"\0\5\x16\7")
    write_warc(Path("crawl/old.warc/a.warc.open"), [page("http://a.example/", 1)])
    status, out, _ = cli("extract", "crawl")
    assert (status, len(records_in(out))) == (0, 1)
    Path("crawl/b.warc.zst").write_bytes(b"\x28\xb5\x2f\xfd")
    assert "b.warc.zst is not a WARC file" in cli("extract", "crawl").err
