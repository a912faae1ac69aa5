"""Real Apache Kafka clusters on loopback, for tests and benchmarks. Needs no pytest.

`python -m tests.kafka.brokers PORT` runs one broker until it is interrupted.
"""

import signal
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException

from tests.kafka.clients import admin
from tests.kafka.runtimes import open_runtime

QUICK_START = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
FULL_SPEED = ("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")

_CLUSTER_ID = "c3BhbWljaXR5LXRlc3RzIQ"
_QUIET = ("-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
_PATIENCE_SECONDS = 180
_PROPERTIES = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    # A killed broker cannot register again until its old session has expired.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.dedupe.buffer.size": 16 << 20,
    "log.cleaner.backoff.ms": 500,
    "log.index.size.max.bytes": 1 << 20,
    "num.network.threads": 2,
    "num.io.threads": 4,
}


class Broker:
    """One server. It keeps its ports and its data when it is stopped or killed."""

    def __init__(self, runtime, node_id, ports, folder, java_options):
        self.node_id = node_id
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
        self.bootstrap = self.addresses["PLAINTEXT"]
        self.log = folder / "server.log"
        self.pid = None
        self._runtime, self._folder, self._java_options = runtime, folder, java_options
        self._config = folder / "server.properties"

    def start(self):
        """Return once the broker serves. Harmless if it already does."""
        self.launch()
        self.wait_until_serving()

    def stop(self):
        self._end(signal.SIGTERM)

    def kill(self):
        self._end(signal.SIGKILL)

    def freeze(self):
        """Keep its connections open but answer nothing, until `start`."""
        self._runtime.signal(self.pid, signal.SIGSTOP)
        time.sleep(0.5)  # The signal reaches the server's threads a moment later.

    def format(self, properties, options):
        self._folder.mkdir()
        self._config.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        tool = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c", str(self._config)]
        self.pid = self._runtime.spawn([*QUICK_START, *_QUIET, *tool, *options], self.log)
        self._wait_for(lambda: not self._runtime.is_running(self.pid), "format its storage")

    def launch(self):
        if self._runtime.is_running(self.pid):
            self._runtime.signal(self.pid, signal.SIGCONT)
        else:
            server = [*self._java_options, *_QUIET, "kafka.Kafka", str(self._config)]
            self.pid = self._runtime.spawn(server, self.log)

    def wait_until_serving(self):
        client = admin(self.bootstrap)

        def is_serving():
            if not self._runtime.is_running(self.pid):
                raise self._failure("start")
            with suppress(KafkaException):
                return self.node_id in client.list_topics(timeout=1).brokers

        self._wait_for(is_serving, "start")

    def _end(self, number):
        self._runtime.signal(self.pid, number)
        self._runtime.signal(self.pid, signal.SIGCONT)
        self._wait_for(lambda: not self._runtime.is_running(self.pid), "stop")

    def _wait_for(self, condition, action):
        give_up_at = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > give_up_at:
                raise self._failure(action)
            time.sleep(0.05)

    def _failure(self, action):
        return RuntimeError(f"Kafka did not {action}:\n{self.log.read_text()[-3000:]}")


@contextmanager
def running_cluster(
    size=3,
    *,
    properties=None,
    listeners=None,
    advertised=None,
    files=None,
    format_options=(),
    java_options=QUICK_START,
    port=None,
):
    """Give a list of serving brokers, or raise NoBroker. Their data is deleted afterwards.

    `listeners` maps more listeners' names to their protocols; see `Broker.addresses`. `files` maps
    names to bytes, which a property finds at `{folder}/NAME`. `port` is the first broker's.
    `advertised` maps listeners' names to ports that they advertise in place of their own.
    """
    protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
    free = iter(free_ports(size * len(protocols)))
    ports = {node: {name: next(free) for name in protocols} for node in range(1, size + 1)}
    ports[1]["PLAINTEXT"] = port or ports[1]["PLAINTEXT"]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-"))).resolve()
        for name, content in (files or {}).items():
            (folder / name).write_bytes(content)
        every_port = [number for node in ports.values() for number in node.values()]
        runtime = stack.enter_context(closing(open_runtime(folder, every_port)))
        extra = {k: str(v).replace("{folder}", str(folder)) for k, v in (properties or {}).items()}
        brokers = [Broker(runtime, n, ports[n], folder / str(n), java_options) for n in ports]
        for broker in brokers:
            network = _network(broker.node_id, ports, protocols, runtime.listen_address, advertised)
            storage = {"log.dirs": folder / str(broker.node_id) / "data", **_replication(size)}
            broker.format(_PROPERTIES | network | storage | extra, format_options)
            broker.launch()
        for broker in brokers:
            broker.wait_until_serving()
        yield brokers


@contextmanager
def running_broker(**options):
    """A cluster of one. Takes the options of `running_cluster`."""
    with running_cluster(1, **options) as (broker,):
        yield broker


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


def _network(node, ports, protocols, listen_address, advertised):
    def listeners(host, ports):
        return ",".join(f"{name}://{host}:{port}" for name, port in ports.items())

    return {
        "node.id": node,
        "listeners": listeners(listen_address, ports[node]),
        "advertised.listeners": listeners("127.0.0.1", ports[node] | (advertised or {})),
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "controller.quorum.voters": ",".join(
            f"{voter}@127.0.0.1:{ports[voter]['CONTROLLER']}" for voter in ports
        ),
    }


def _replication(size):
    majority = size // 2 + 1
    return {
        "default.replication.factor": size,
        "offsets.topic.replication.factor": size,
        "transaction.state.log.replication.factor": size,
        "share.coordinator.state.topic.replication.factor": size,
        "min.insync.replicas": majority,
        "transaction.state.log.min.isr": majority,
    }


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_broker(port=int(sys.argv[1])) as running:
        print(f"export SPAMICITY_TEST_BOOTSTRAP={running.bootstrap}", flush=True)
        signal.pause()
