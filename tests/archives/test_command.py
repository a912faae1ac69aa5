import csv
import gzip
import io
import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from pyarrow import parquet

from spamicity.archives import output
from spamicity.hosts import canonical_host
from spamicity.pages import NAMES, HostRecord
from spamicity.records.texts import TEXT_FIELDS
from spamicity.tables import read_rows
from tests.archives.warcs import page, record, redirect, response, write_warc
from tests.stream.service import wait_for

HOSTS = ["-1-2", "0.0.0.7", "1e5", "[2001:db8::1]:81", "a.example", "wiki"]


pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.fixture
def warc():
    records = [page(f"http://{host}/", count) for count, host in enumerate(HOSTS, start=1)]
    return write_warc(Path("a.warc.gz"), records)


def records_in(text):
    return [json.loads(line) for line in text.splitlines()]


def files():
    return sorted(path.name for path in Path().iterdir())


def test_records_go_to_stdout_and_no_file_is_left(cli, warc):
    status, out, err = cli("extract", warc)
    assert [record["host"] for record in records_in(out)] == HOSTS
    assert err.endswith("Hosts extracted: 6. Feature set: crawl-v2.\n")
    assert (status, files()) == (0, [warc.name])


@pytest.mark.parametrize("name", ["hosts.csv", "hosts.jsonl", "hosts.PARQUET"])
def test_each_format_is_read_back_as_the_same_records(cli, warc, name):
    expected = records_in(cli("extract", warc).out)
    assert cli("extract", warc, "--output", name)[:2] == (0, "")
    (rows,) = read_rows(Path(name))
    assert list(map(canonical_host, rows.hosts)) == HOSTS
    assert (rows.names, rows.feature_set) == (NAMES, expected[0]["feature_set"])
    values = [list(record["features"].values()) for record in expected]
    assert np.array_equal(rows.features, np.float32(values))


def test_host_named_total_is_not_taken_for_a_sum_in_csv(cli):
    cli("extract", write_warc(Path("a.warc"), [page("http://total/", 1)]), "--output", "hosts.csv")
    (rows,) = read_rows(Path("hosts.csv"))
    assert list(map(canonical_host, rows.hosts)) == ["total"]


def test_text_fields_are_the_same_in_each_format(cli):
    html = '<title>Two, "quoted" 東京</title><p>a\\b "c", d <a href="//shop.example">e</a>'
    warc = write_warc(Path("a.warc"), [response("http://a.example/?q=1,2", html)])
    (expected,) = records_in(cli("extract", warc).out)
    for name in ("hosts.csv", "hosts.parquet"):
        cli("extract", warc, "--output", name)
    (from_csv,) = csv.DictReader(io.StringIO(Path("hosts.csv").read_text()))
    (from_parquet,) = parquet.read_table("hosts.parquet").to_pylist()
    assert expected["terms"]
    for field in TEXT_FIELDS:
        assert from_csv[field] == from_parquet[field] == expected.get(field, "")


@pytest.mark.parametrize("text", ["=1+1", " @SUM(1)", "\t-2", '+1","=2', "a\n=3"])
def test_no_csv_cell_starts_a_formula(text):
    file = io.BytesIO()
    texts = {"terms": f"text: {text}", "title": text, "snippet": text}
    output.write_csv(file, [HostRecord("-a.example", np.zeros(len(NAMES), "f4"), texts)])
    (row,) = csv.DictReader(io.StringIO(file.getvalue().decode()))
    assert not set("=+-@") & {cell.lstrip()[:1] for cell in row.values()}
    assert (row["terms"], row["title"].removeprefix("'")) == (texts["terms"], text)


def test_every_record_is_counted_by_its_reason(cli):
    records = [
        page("http://a.example/", 1),
        page("http://a.example/2", 1, more={"Content-Length": 5}),
        redirect("http://b.example/", "/x"),
        response("http://a.example/x.png", type="image/png"),
        response("http://a.example/y", status=500),
        record("request", "http://a.example/", b"GET / HTTP/1.1\r\n\r\n"),
        page("http://a b/", 1),
    ]
    status, _, err = cli("extract", write_warc(Path("a.warc"), records))
    assert status == 0
    assert "Records used: 2 pages, 0 revisits, 1 redirected or gone." in err
    for reason in ("wrong_length", "not_html", "other_status", "not_a_response", "bad_url"):
        assert f"  1 {reason}: " in err
    assert "no readable page: 1." in err


@pytest.mark.parametrize(("unreadable", "status"), [(2, 0), (3, 1)])
def test_run_fails_when_most_pages_cannot_be_read(cli, unreadable, status):
    records = [page(f"http://{name}.example/", 1) for name in "ab"]
    records += [record("response", "http://c.example/", b"220 ftp ready\r\n")] * unreadable
    outcome = cli("extract", write_warc(Path("a.warc"), records))
    assert (outcome.status, len(records_in(outcome.out))) == (status, 2)
    assert ("most pages could not be read (3 of 5)" in outcome.err) == bool(status)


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
        (b"PK\3\4 and no more", "found no HTML page"),
        (redirect("http://a.example/", "/x"), "found no HTML page"),
    ],
    ids=["text", "gzip", "cut zip", "no pages"],
)
def test_useless_input_is_refused_and_leaves_the_old_output(cli, content, cause):
    Path("b.warc").write_bytes(content)
    Path("hosts.csv").write_text("old")
    status, _, err = cli("extract", "b.warc", "--output", "hosts.csv")
    assert status == 1
    assert cause in err.splitlines()[-1]
    assert (files(), Path("hosts.csv").read_text()) == (["b.warc", "hosts.csv"], "old")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.warc"], "there is no file absent.warc"),
        (["--output", "hosts.xlsx"], ".csv or .jsonl or .parquet"),
        (["--output", "absent/hosts.csv"], "cannot write"),
        (["--jobs", "2", "--cluster", "127.0.0.1:1"], "drop --jobs"),
        (["--jobs", "0"], "--jobs"),
    ],
)
def test_mistake_is_refused_before_anything_is_written(cli, warc, arguments, cause):
    status, out, err = cli("extract", warc, *arguments)
    assert status
    assert cause in err
    assert (out, files()) == ("", [warc.name])


def test_kafka_is_refused_beside_a_file(cli, warc, embedded_broker):
    to_kafka = "extract", warc, "--bootstrap", embedded_broker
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
    assert cli("extract", *sorted(folder.iterdir(), reverse=True), "--jobs", 2)[:2] == (0, one.out)


def test_one_archive_from_a_pipe_is_shared_among_processes(cli, warc):
    command = [sys.executable, "-m", "spamicity_cli", "extract", "/dev/stdin", "--jobs", "2"]
    piped = subprocess.run(command, input=warc.read_bytes(), capture_output=True, check=True)
    assert piped.stdout.decode() == cli("extract", warc).out


@pytest.mark.parametrize(
    "victim", ["ctrl-c", "sigterm", "worker", pytest.param("parent", marks=pytest.mark.slow)]
)
def test_stopped_run_leaves_no_process_and_no_partial_output(tmp_path, victim):
    slow_page = gzip.compress(b"<p>a" * 500_000)
    records = (
        response(f"http://{n}.example/", slow_page, "Content-Encoding: gzip") for n in range(8000)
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
    assert "not named like archives: 'crawl/._a.warc'" in cli("extract", "crawl").err
    Path("crawl/b.warc.xz").write_bytes(b"\xfd7zXZ\0")
    assert "b.warc.xz is not a WARC file" in cli("extract", "crawl").err


def test_wacz_gives_each_of_its_archives_and_survives_a_damaged_one(cli, warc):
    with zipfile.ZipFile("a.wacz", "w") as package:
        package.writestr("archive/0.warc", page("http://lost.example/", 3))
        package.writestr("archive/1.warc.gz", warc.read_bytes())
        package.writestr("pages/pages.jsonl", "{}")
    assert len(records_in(cli("extract", "a.wacz").out)) == len(HOSTS) + 1
    Path("a.wacz").write_bytes(Path("a.wacz").read_bytes().replace(b"word", b"ward", 1))
    status, out, err = cli("extract", "a.wacz")
    assert (status, out) == (1, cli("extract", warc).out)
    assert "a.wacz is damaged" in err


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("crawl/1/warc.paths.gz", "utf-8"), ("crawl/1/warc.paths", "utf-8"), ("list.txt", "utf-16le")],
)
def test_relative_paths_start_at_the_list_or_above_it(cli, warc, name, encoding):
    Path("crawl/1/segment").mkdir(parents=True)
    moved = warc.rename("crawl/1/segment/a b.warc.gz")
    text = f"\ufeff# The crawl\r\n{moved}\r\n\r\n{moved.absolute()}\r\n".encode(encoding)
    Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    status, out, err = cli("extract", name)
    assert (status, out) == (0, cli("extract", moved).out)
    assert "Archives: 1." in err


def test_paths_that_start_elsewhere_need_a_base(cli, warc):
    Path("elsewhere").mkdir()
    warc.rename("elsewhere/only-here.warc.gz")
    Path("warc.paths").write_text("only-here.warc.gz")
    assert "give --base" in cli("extract", "warc.paths").err
    assert cli("extract", "warc.paths", "--base", "elsewhere").status == 0


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"# None\n", "lists no archive"),
        ("a.warc".encode("utf-32"), "not UTF-8"),
    ],
)
def test_useless_list_of_paths_is_refused_with_its_cause(cli, content, cause):
    Path("warc.paths").write_bytes(content)
    assert cause in cli("extract", "warc.paths").err
