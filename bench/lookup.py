"""`lookup` under wrk, beside a FastAPI and Redis service. It needs Linux, wrk and redis-server.

python -m bench.lookup [HOSTS] [--no-peer] [--rounds N]

Each service, with its Redis, has one core, and wrk has another. The store is filled directly and
not through Kafka, with synthetic verdicts of which one in twenty is spam. It is kept in .cache/.
50 million hosts take 12 GB of disk, and are too many for the peer's memory.
"""

import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import cyclopts
import httpx
import psutil
import redis

from bench.services import broker, topics
from bench.timing import print_table, spread
from stream.verdicts.lookup.store import Progress, Store
from tests.kafka import clients
from tests.kafka.verdict_topic import NOW, verdict
from tests.servers import free_ports

SECONDS = 4
HOSTS_PER_POST = 1000
NEW_VERDICTS = 100_000
SERVER_CORE, CLIENT_CORE = ["taskset", "-c", "0"], ["taskset", "-c", "1"]
_CACHE = Path(__file__).parents[1] / ".cache" / "bench"

Figures = dict[str, float]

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


def filled_store(hosts: int) -> Path:
    """Give a store that has these hosts, and has read nothing of any topic."""
    folder = _CACHE / f"lookup-{hosts}"
    with closing(Store(folder)) as store:
        is_filled = store.progress.is_complete
    if not is_filled:
        with closing(sqlite3.connect(folder / "verdicts.sqlite")) as connection, connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            connection.execute(_FILL, {"hosts": hosts, "now": NOW})
    with closing(Store(folder)) as store:
        store.add([], 1, Progress(is_complete=True, hosts=hosts))
    return folder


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


def under_wrk(client: httpx.Client, hosts: int, folder: Path, *servers: psutil.Process) -> Figures:
    figures = {}
    for batch, connections in (HOSTS_PER_POST, 2), (1, 1), (1, 4):
        script = folder / "wrk.lua"
        # Without a seed, each round would ask for the hosts that the last one left in the cache.
        settings = f"HOSTS, BATCH = {hosts}, {batch}\nmath.randomseed({time.time_ns() % 10**9})"
        script.write_text(settings + _WRK_SCRIPT)
        options = ["-t1", f"-c{connections}", f"-d{SECONDS}s", "--timeout=60s", f"-s{script}"]
        for _ in range(3):  # These wait for the requests that the last run of wrk left behind.
            client.get(f"/hosts/{host_named(0)}")
        before = cpu_seconds(*servers)
        output = subprocess.check_output([*CLIENT_CORE, "wrk", *options, str(client.base_url)])
        rate, p99, errors = map(float, output.partition(b"RESULT")[2].split())
        assert not errors, output
        load = f"{batch:,} per request, {connections} at a time"
        figures[f"hosts a second, {load}"] = rate * batch
        figures[f"p99 ms, {load}"] = p99
        cpu = cpu_seconds(*servers) - before
        figures[f"CPU µs a host, {load}"] = cpu * 1e6 / (rate * batch * SECONDS)
    return figures


def cpu_seconds(*processes: psutil.Process) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def peak_megabytes(*processes: psutil.Process) -> float:
    statuses = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return sum(map(int, re.findall(r"VmHWM:\s+(\d+)", statuses))) * 1024 / 1e6


def following_figures(client: httpx.Client, bootstrap: str, topic: str, hosts: int) -> Figures:
    run, delays = clients.unique("new"), []
    for number in range(9):
        clients.produce(bootstrap, topic, [verdict(f"{number}.{run}.example")])
        delays.append(seconds_until(client, f"{number}.{run}.example"))
    scattered = (host_named(n * 2_654_435_761 % hosts | 1) for n in range(NEW_VERDICTS))
    records = [verdict(host, "normal", partition=0) for host in scattered]
    start = time.perf_counter()
    clients.produce(bootstrap, topic, [*records, verdict(f"{run}.example", partition=0)])
    seconds_until(client, f"{run}.example")
    return {
        "verdicts taken in a second": NEW_VERDICTS / (time.perf_counter() - start),
        "s until a new verdict shows, worst of 9": max(delays),
    }


def measure_lookup(bootstrap: str, hosts: int, folder: Path) -> tuple[Figures, list]:
    """Start `lookup` on its store. Give the figures, and its answers about some hosts."""
    topic, [port] = clients.unique("bench"), free_ports(1)
    options = ["--bootstrap", bootstrap, "--output-topic", topic, "--store", filled_store(hosts)]
    command = [sys.executable, "-m", "spamicity_cli", "lookup", "--port", port, *options]
    with (
        topics(bootstrap, topic),
        serving(*command) as process,
        client_of(port) as client,
    ):
        figures = {"s to restart": seconds_until(client, host_named(0))}
        start = time.perf_counter()
        assert client.get("/blocklist").text.count("\n") >= hosts // 20
        figures["s for the first /blocklist"] = time.perf_counter() - start
        figures |= under_wrk(client, hosts, folder, process)
        figures |= following_figures(client, bootstrap, topic, hosts)
        return figures | {"peak MB": peak_megabytes(process)}, sample_answers(client)


@contextmanager
def running_peer(hosts: int, folder: Path) -> Iterator[Callable[[], tuple[Figures, list]]]:
    """Give a function that does for the peer what `measure_lookup` does."""
    port, redis_port = free_ports(2)
    database = ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
    web = ["-m", "uvicorn", "bench.lookup_peer:app", "--port", port, "--log-level", "warning"]
    with (
        serving(*database, "--dir", folder) as store,
        serving(sys.executable, *web, REDIS_PORT=str(redis_port)) as process,
        client_of(port) as client,
    ):
        time.sleep(1)
        connection = redis.Redis("127.0.0.1", redis_port)
        fields = {"model": "20270102-031500-9f2c41d7", "spamicity": 0.8421875}
        for start in range(0, hosts, 10_000):
            numbers = range(start, min(hosts, start + 10_000))
            batch = [
                verdict(host_named(n), "normal" if n % 20 else "spam", **fields) for n in numbers
            ]
            connection.mset({record.key: record.value for record in batch})
        seconds_until(client, host_named(0))

        def measure() -> tuple[Figures, list]:
            figures = under_wrk(client, hosts, folder, process, store)
            return figures | {"peak MB": peak_megabytes(process, store)}, sample_answers(client)

        yield measure


def client_of(port: int) -> httpx.Client:
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=120)


def sample_answers(client: httpx.Client) -> list:
    answers = client.post("/hosts", json=list(map(host_named, range(100)))).json()
    return [(each["host"], each["blocked"], each["verdict"]["label"]) for each in answers]


def cell(rounds: list[Figures], measure: str) -> str:
    values = [figures[measure] for figures in rounds if measure in figures]
    return spread(values, ",.0f" if max(values) >= 100 else ".2f") if values else ""


def main(hosts: int = 1_000_000, *, peer: bool = True, rounds: int = 3) -> None:
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as name, broker() as bootstrap, ExitStack() as stack:
        measure_peer = peer and stack.enter_context(running_peer(hosts, Path(name)))
        for _ in range(rounds):
            figures, answers = measure_lookup(bootstrap, hosts, Path(name))
            ours.append(figures)
            if measure_peer:
                figures, peer_answers = measure_peer()
                assert answers == peer_answers
                theirs.append(figures)
    rows = [[measure, cell(ours, measure), cell(theirs, measure)] for measure in ours[0]]
    print_table([f"{hosts:,} hosts", "lookup", "FastAPI + Redis"], rows)


if __name__ == "__main__":
    cyclopts.run(main)
