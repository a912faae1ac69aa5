"""Run compose.yaml without Docker: our services in the replayed images, and the others natively.

Each address in the file becomes a free port on loopback, so one that matches no listener fails.
"""

import json
import os
import re
import subprocess
from contextlib import ExitStack, closing
from urllib.parse import urlencode

import psutil
import yaml

from tests import servers
from tests.deploy.files import DEPLOY, compose_services, read_yaml
from tests.kafka.brokers import QUICK_START, Broker
from tests.kafka.runtimes import LocalJava, NoBroker
from tests.needs import unavailable

_PUSHGATEWAY = "pushgateway:9091"  # The port is that image's default.


class Container:
    def __init__(self, image, arguments, env, mounts, log, read_only=True):
        # The image listens on every address of its container, and here it has none of its own.
        self.env = image.env | env | {"SPAMICITY_LISTEN": "127.0.0.1"}
        self.image, self._log = image, log
        command = image.command(arguments, read_only=read_only, mounts=mounts)
        with log.open("wb") as output:
            self.process = subprocess.Popen(command, env=self.env, stdout=output, stderr=output)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def address(self):
        return f"127.0.0.1:{self.env['SPAMICITY_PORT']}"

    @property
    def program(self):
        (sandbox,) = psutil.Process(self.process.pid).children()
        return sandbox.children()[0]

    def answers(self, path):
        assert self.process.poll() is None, self.log
        try:
            return servers.http(f"http://{self.address}{path}")
        except OSError:
            return None

    def passes_health_check(self):
        command = self.image.command(self.image.healthcheck)
        return subprocess.run(command, env=self.env, capture_output=True).returncode == 0

    def close(self):
        self.process.kill()
        self.process.wait()


class Stack(ExitStack):
    def __init__(self, images, folder):
        super().__init__()
        self.images, self.folder = images, folder
        self._addresses = {}
        self._started = 0

    def start_kafka(self):
        variables = compose_services()["kafka"]["environment"]
        listeners = re.findall(r":(\d+)", variables["KAFKA_LISTENERS"])
        ports = dict(zip(listeners, servers.free_ports(len(listeners)), strict=True))
        for listed, free in ports.items():
            for host in ("kafka", "127.0.0.1", ""):
                self._addresses[f"{host}:{listed}"] = f"127.0.0.1:{free}"
        properties = {
            name.removeprefix("KAFKA_").lower().replace("_", "."): self.local(value)
            for name, value in variables.items()
        }
        properties["log.dirs"] = self.folder / "kafka" / "data"
        try:
            java = self.enter_context(closing(LocalJava()))
        except NoBroker as error:
            unavailable(str(error))
        (published,) = compose_services()["kafka"]["ports"]
        from_host = {"PLAINTEXT": ports[str(published["target"])]}
        self.kafka = Broker(java, 1, from_host, self.folder / "kafka", QUICK_START)
        self.kafka.format(properties, ())
        self.kafka.launch()

    def start_pushgateway(self):
        url = self.enter_context(servers.pushgateway(self._new_folder("pushgateway")))
        self._addresses[_PUSHGATEWAY] = url.removeprefix("http://")

    def start_prometheus(self, containers):
        """`containers` has the replicas of each Compose service."""
        config = read_yaml("prometheus/prometheus.yml")
        config["global"]["scrape_interval"] = "1s"
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        *ours, gateway = config["scrape_configs"]
        for job in ours:
            (service,) = job.pop("dns_sd_configs")[0]["names"]
            job["static_configs"] = [{"targets": [each.address for each in containers[service]]}]
        (listed,) = gateway["static_configs"]
        listed["targets"] = [self._addresses[target] for target in listed["targets"]]
        folder = self._new_folder("prometheus")
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{servers.free_ports(1)[0]}"
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        command.append(f"--web.listen-address={address}")
        self._api = f"http://{address}/api/v1"
        self.enter_context(servers.running(command, folder, lambda: self.ask("query", query="up")))

    def ask(self, path, **parameters):
        return json.loads(servers.http(f"{self._api}/{path}?{urlencode(parameters)}"))["data"]

    def up(self, name, **env):
        """Start one container of a Compose service."""
        service = compose_services()[name]
        image = self.images[service["build"]["target"]]
        mounts = [part for path in service.get("tmpfs", ()) for part in tmpfs(path)]
        for volume in service.get("volumes", ()):
            mounts += self.volume(
                volume["source"], image, volume["target"], volume.get("read_only")
            )
        arguments = [
            *(service["entrypoint"] or image.entrypoint),
            *(service["command"] or image.cmd),
        ]
        return self.run(
            image, arguments, service["environment"] | env, mounts, service["read_only"]
        )

    def run(self, image, arguments, env, mounts, read_only):
        self._started += 1
        log = self.folder / f"container-{self._started}.log"
        env = {name: self.local(value) for name, value in env.items()}
        ports = "SPAMICITY_PORT", "SPAMICITY_INGEST_PORT", "SPAMICITY_LOOKUP_PORT"
        env |= dict.fromkeys(ports, str(servers.free_ports(1)[0]))
        return self.enter_context(closing(Container(image, arguments, env, mounts, log, read_only)))

    def volume(self, name, image, target, read_only=False):
        """As in Docker, a new volume takes the owner of the folder that it covers."""
        if not (self.folder / name).exists():
            covered = image.path(target).stat()
            os.chown(self._new_folder(name), covered.st_uid, covered.st_gid)
        return ["--ro-bind" if read_only else "--bind", self.folder / name, target]

    def local(self, text):
        return re.sub(r"[\w.]*:\d+", lambda address: self._addresses[address[0]], text)

    def _new_folder(self, name):
        (self.folder / name).mkdir()
        return self.folder / name


def tmpfs(path):
    return ["--perms", "1777", "--tmpfs", path]
