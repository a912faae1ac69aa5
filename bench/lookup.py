"""`lookup` under wrk, beside a FastAPI and Redis service. It needs Linux, wrk and redis-server.

python -m bench.lookup [HOSTS] [--store FOLDER] [--no-peer]

Each service, with its Redis, has one core, and wrk has another. The store is filled directly and
not through Kafka, with synthetic verdicts of which one in twenty is spam. A store that exists is
used again. 50 million hosts take 12 GB of disk, and are too many for the peer's memory.
"""

import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import cyclopts
import httpx
import psutil
import redis

from bench.services import broker, topics
from bench.timing import print_table
from stream.verdicts.lookup.store import Progress, Store
from tests.kafka import clients
from tests.kafka.verdict_topic import NOW, verdict
from tests.servers import free_ports

SECONDS = 6
HOSTS_PER_POST = 1000
NEW_VERDICTS = 100_000
SERVER_CORE, CLIENT_CORE = ["taskset", "-c", "0"], ["taskset", "-c", "1"]

# A store's key is the host backwards, so the digits of host_named are backwards too.
_FILL = """
    WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :hosts)
    INSERT INTO hosts SELECT
        printf('ku.oc.%08x-ynapmoc.www', n),
        iif(n % 20, NULL, :now),
        printf('[%d,0,"%s",%d,{"host":"www.company-%08x.co.uk","label":"%s","spamicity":0.8421875,'
               || '"model":"20270102-031500-9f2c41d7","observed_at":%d}]',
               :now, iif(n % 20, 'normal', 'spam'), :now, n, iif(n % 20, 'normal', 'spam'), :now)
    FROM numbers
"""
_WRK_SCRIPT = """
    local function host()
        return "www.company-" .. string.format("%08x", math.random(HOSTS) - 1):reverse() .. ".co.uk"
    end
    function request()
        if BATCH == 1 then return wrk.format("GET", "/hosts/" .. host()) end
        local hosts = {}
        for i = 1, BATCH do hosts[i] = host() end
        local body = '["' .. table.concat(hosts, '","') .. '"]'
        return wrk.format("POST", "/hosts", {["Content-Type"] = "application/json"}, body)
    end
    function done(summary, latency)
        print("RESULT", summary.requests / summary.duration * 1e6, latency:percentile(99) / 1000,
              summary.errors.status + summary.errors.timeout)
    end
"""


def host_named(number: int) -> str:
    return f"www.company-{f'{number:08x}'[::-1]}.co.uk"


def fill_store(folder: Path, hosts: int) -> None:
    with closing(Store(folder)) as store:
        is_filled = store.progress.hosts >= hosts
        store.add([], 1, Progress(is_complete=True, hosts=hosts))
    if not is_filled:
        with closing(sqlite3.connect(folder / "verdicts.sqlite")) as connection, connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            connection.execute(_FILL, {"hosts": hosts, "now": NOW})


@contextmanager
def serving(*command: object, **environment: str) -> Iterator[psutil.Process]:
    arguments = [*SERVER_CORE, *map(str, command)]
    with psutil.Popen(
        arguments, env=os.environ | environment, stdout=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def seconds_until(client: httpx.Client, host: str) -> float:
    """Time how long it takes until the service says that the host is blocked."""
    start = time.perf_counter()
    while time.perf_counter() - start < 120:
        with suppress(httpx.TransportError):
            if client.get(f"/hosts/{host}").json().get("blocked"):
                return time.perf_counter() - start
        time.sleep(0.01)
    raise TimeoutError(host)


def under_wrk(client: httpx.Client, hosts: int, folder: Path) -> dict[str, str]:
    figures = {}
    for batch, connections in (HOSTS_PER_POST, 2), (1, 1), (1, 4):
        script = folder / "wrk.lua"
        script.write_text(f"HOSTS, BATCH = {hosts}, {batch}\n{_WRK_SCRIPT}")
        options = ["-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", str(script)]
        output = subprocess.check_output([*CLIENT_CORE, "wrk", *options, str(client.base_url)])
        rate, p99, errors = map(float, output.partition(b"RESULT")[2].split())
        assert not errors, output
        load = f"{batch:,} per request, {connections} connections"
        figures[f"hosts a second, {load}"] = f"{rate * batch:,.0f}"
        figures[f"p99 ms, {load}"] = f"{p99:.2f}"
    return figures


def peak_megabytes(*processes: psutil.Process) -> str:
    statuses = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    peaks = re.findall(r"VmHWM:\s+(\d+)", statuses)
    return f"{sum(map(int, peaks)) / 1024:,.0f}"


def following_figures(client: httpx.Client, bootstrap: str, topic: str, hosts: int) -> dict:
    run, delays = clients.unique("new"), []
    for number in range(9):
        clients.produce(bootstrap, topic, [verdict(f"{number}.{run}.example")])
        delays.append(seconds_until(client, f"{number}.{run}.example"))
    spread = (host_named(n * 2_654_435_761 % hosts | 1) for n in range(NEW_VERDICTS))
    records = [verdict(host, "normal", partition=0) for host in spread]
    start = time.perf_counter()
    clients.produce(bootstrap, topic, [*records, verdict(f"{run}.example", partition=0)])
    seconds_until(client, f"{run}.example")
    return {
        "verdicts taken in a second": f"{NEW_VERDICTS / (time.perf_counter() - start):,.0f}",
        "s until a new verdict shows, median": f"{statistics.median(delays):.2f}",
        "s until a new verdict shows, worst": f"{max(delays):.2f}",
    }


def measure_lookup(store: Path, hosts: int, folder: Path) -> dict[str, str]:
    topic, [port] = clients.unique("bench"), free_ports(1)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)
    with broker() as bootstrap, topics(bootstrap, topic):
        options = ["--bootstrap", bootstrap, "--output-topic", topic, "--store", store]
        command = [sys.executable, "-m", "spamicity_cli", "lookup", "--port", port, *options]
        with serving(*command) as process:
            figures = {"s to restart": f"{seconds_until(client, host_named(0)):.1f}"}
            start = time.perf_counter()
            assert client.get("/blocklist").text.count("\n") >= hosts // 20
            figures["s for the first /blocklist"] = f"{time.perf_counter() - start:.1f}"
            figures |= under_wrk(client, hosts, folder)
            figures |= following_figures(client, bootstrap, topic, hosts)
            return figures | {"peak MB": peak_megabytes(process)}


def measure_peer(hosts: int, folder: Path) -> dict[str, str]:
    port, redis_port = free_ports(2)
    client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
    database = ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
    web = ["-m", "uvicorn", "bench.lookup_peer:app", "--port", port, "--log-level", "warning"]
    with (
        serving(*database, "--dir", folder) as store,
        serving(sys.executable, *web, REDIS_PORT=str(redis_port)) as process,
    ):
        time.sleep(0.5)
        connection = redis.Redis("127.0.0.1", redis_port)
        fields = {"model": "20270102-031500-9f2c41d7", "spamicity": 0.8421875}
        for start in range(0, hosts, 10_000):
            numbers = range(start, min(hosts, start + 10_000))
            batch = [
                verdict(host_named(n), "normal" if n % 20 else "spam", **fields) for n in numbers
            ]
            connection.mset({record.key: record.value for record in batch})
        seconds_until(client, host_named(0))
        return under_wrk(client, hosts, folder) | {"peak MB": peak_megabytes(process, store)}


def main(hosts: int = 1_000_000, *, store: Path | None = None, peer: bool = True) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fill_store(store or folder / "store", hosts)
        ours = measure_lookup(store or folder / "store", hosts, folder)
        theirs = measure_peer(hosts, folder) if peer else {}
    rows = [[measure, figure, theirs.get(measure, "")] for measure, figure in ours.items()]
    print_table([f"{hosts:,} hosts", "lookup", "FastAPI + Redis"], rows)


if __name__ == "__main__":
    cyclopts.run(main)
