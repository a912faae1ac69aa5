"""Archives on a web server and on S3, and a Dask cluster. Everything listens on loopback only."""

import gzip
import json
import subprocess
import sys
import threading
import zlib
from collections import Counter
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import fsspec
import psutil
import pytest

from spamicity.archives import extraction, steps
from tests.archives.warcs import page, response, write_warc
from tests.servers import free_ports, point_at_s3, seaweedfs

pytestmark = pytest.mark.usefixtures("in_scratch_folder")

PATHS = [f"crawl-data/one/segments/{number}.warc.gz" for number in range(6)]
LISTING = "crawl-data/one/warc.paths.gz"


class Handler(BaseHTTPRequestHandler):
    """Serves the working folder, without ranges. `server.faults` holds a path's next faults."""

    def do_HEAD(self):
        self.send_headers()

    def do_GET(self):
        path = self.path[1:].partition("?")[0]
        self.server.downloads[path] += 1
        faults = self.server.faults.get(path)
        fault = faults.pop(0) if faults else None
        if isinstance(fault, int):
            return self.send_error(fault)
        data = self.send_headers()
        self.wfile.write(data[: len(data) // 2] if fault else data)
        if callable(fault):
            fault(self.client_address)
        return None

    def send_headers(self):
        path = Path(self.path[1:].partition("?")[0])
        if not path.is_file():
            self.send_error(404)
            return b""
        data = path.read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(data)))
        if self.server.has_etags:
            self.send_header("ETag", f'"{zlib.crc32(data)}"')
        self.end_headers()
        return data

    def log_message(self, *_):
        pass


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(steps, "SECONDS_BEFORE_RETRIES", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.downloads, server.faults, server.has_etags = Counter(), {}, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def expected(cli, in_scratch_folder):
    """Write a crawl whose hosts and revisits span its files, and extract it in one process."""
    Path(PATHS[0]).parent.mkdir(parents=True)
    for number, path in enumerate(PATHS):
        records = [page(f"http://{n}.example/{number}", n + number) for n in range(20)]
        records.append(page(f"http://only{number}.example/", number, digest=f"sha1:{number}"))
        url, digest = f"http://copy{number}.example/", f"sha1:{5 - number}"
        write_warc(Path(path), [*records, response(url, kind="revisit", digest=digest)])
    Path(LISTING).write_bytes(gzip.compress("\n".join(PATHS).encode()))
    out = cli("extract", *PATHS, "--jobs", 1).out
    assert len(out.splitlines()) == 32
    return out


def test_cut_download_and_busy_server_are_tried_again(cli, web, expected):
    web.faults = {PATHS[1]: ["cut", 503]}
    assert cli("extract", f"{web.url}/{LISTING}", "--jobs", 1)[:2] == (0, expected)
    assert [web.downloads[path] for path in PATHS] == [1, 3, 1, 1, 1, 1]


@pytest.mark.parametrize(("has_etags", "downloads"), [(True, [1, 2]), (False, [2, 2])])
def test_failed_run_resumes_only_from_files_known_to_be_unchanged(
    cli, web, expected, has_etags, downloads
):
    web.faults, web.has_etags = {PATHS[4]: [503] * 3}, has_etags
    command = "extract", f"{web.url}/{LISTING}", "--jobs", 1
    status, out, err = cli(*command)
    assert (status, out) == (1, "")
    assert "4.warc.gz (503" in err
    with Path(PATHS[1]).open("ab") as file:
        file.write(gzip.compress(page("http://zz.example/", 1)))
    out = cli(*command).out
    assert json.loads(out.removeprefix(expected))["host"] == "zz.example"
    assert [web.downloads[path] for path in PATHS[:2]] == downloads


def test_missing_archive_is_named_without_its_signature(cli, web):
    status, _, err = cli("extract", f"{web.url}/a.warc.gz?signature=secret", "--jobs", 1)
    assert status == 1
    assert f"there is no file {web.url}/a.warc.gz" in err
    assert "secret" not in err


@contextmanager
def dask_cluster(worker_count):
    """Yield a scheduler's address and its worker processes."""
    ports = free_ports(2 + worker_count)
    address = f"tcp://127.0.0.1:{ports[0]}"
    with ExitStack() as stack:

        def start(role, http_port, *options):
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *options]
            command += ["--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", f"127.0.0.1:{http_port}"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        start("scheduler", ports[1], "--port", str(ports[0]))
        options = address, "--no-nanny", "--nthreads", "2"
        yield address, [start("worker", port, *options) for port in ports[2:]]


@pytest.fixture
def extract_while_losing_a_worker(cli, web, monkeypatch):
    """Extract on two workers, and kill the one that is halfway through an archive's download."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setattr(extraction, "BYTES_A_PARTITION", 10_000)
    monkeypatch.setattr(extraction, "MAX_UNMERGED_PARTS", 4)
    monkeypatch.setattr(extraction, "PARTS_A_MERGE", 2)

    def run(*arguments):
        with dask_cluster(2) as (address, workers):

            def kill_the_reader(client_address):
                for worker in workers:
                    connections = psutil.Process(worker.pid).net_connections()
                    if any(each.laddr == client_address for each in connections):
                        worker.kill()

            web.faults = {PATHS[4]: [kill_the_reader]}
            outcome = cli("extract", *arguments, "--cluster", address)
            assert sorted(worker.poll() is None for worker in workers) == [False, True]
        assert web.downloads[PATHS[4]] > 1
        return outcome[:2]

    return run


def test_cluster_gives_what_one_process_gives(web, expected, extract_while_losing_a_worker):
    assert extract_while_losing_a_worker(f"{web.url}/{LISTING}") == (0, expected)


@pytest.mark.slow
def test_cluster_with_archives_and_work_on_s3_gives_what_one_process_gives(
    web, expected, extract_while_losing_a_worker, monkeypatch, tmp_path_factory
):
    with seaweedfs(tmp_path_factory.mktemp("s3")) as endpoint:
        point_at_s3(monkeypatch, endpoint)
        fsspec.get_filesystem_class("s3").clear_instance_cache()
        s3 = fsspec.filesystem("s3", use_listings_cache=False)
        for path in PATHS[:3]:
            s3.put_file(path, f"s3://models/{path}")
        archives = "s3://models/crawl-data", *(f"{web.url}/{path}" for path in PATHS[3:])
        outcome = extract_while_losing_a_worker(*archives, "--work-dir", "s3://models/work")
        assert outcome == (0, expected)
        assert not [name for name in s3.find("models/work") if name.endswith(".part")]
