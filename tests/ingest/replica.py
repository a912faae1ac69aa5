"""`spamicity ingest` as a real process, on topics of its own."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from confluent_kafka import KafkaException

from tests.kafka import clients
from tests.stream.service import Service


class Crawl:
    """The topics of one test. Leaving the context deletes them."""

    def __init__(self, bootstrap):
        self.bootstrap, self.group = bootstrap, clients.unique("crawl")
        self.pages, self.records = f"{self.group}.pages", f"{self.group}.records"
        self.dead, self.state = f"{self.pages}.dead", f"{self.group}.ingest.state"
        self.summaries = f"{self.group}.ingest.summaries"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for topic in self.pages, self.records, self.dead, self.state, self.summaries:
            with suppress(KafkaException):
                clients.delete_topic(self.bootstrap, topic)

    def send(self, values):
        """Send documents or bytes, with keys that scatter a host's pages over the partitions."""
        encoded = (each if isinstance(each, bytes) else json.dumps(each) for each in values)
        messages = ((str(number), value) for number, value in enumerate(encoded))
        clients.produce(self.bootstrap, self.pages, messages, {"message.max.bytes": 16 << 20})

    def read(self, topic):
        return clients.read_topic(self.bootstrap, topic)

    def standing(self):
        """By host, the record that `serve` obeys: the latest, and of those the last."""
        messages = sorted(self.read(self.records), key=lambda message: message.timestamp)
        latest = {message.key.decode(): message.value for message in messages}
        return {host: json.loads(value) for host, value in latest.items() if value}


class Replica(Service):
    def __init__(self, crawl, folder, *options, env=None, module="spamicity_cli"):
        self._cleanup = ExitStack()
        self._log = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory())) / "log"
        command = [sys.executable, "-m", module, "ingest", "--port", "0"]
        command += [] if "--bootstrap" in options else ["--bootstrap", crawl.bootstrap]
        command += ["--group", crawl.group]
        command += ["--pages-topic", crawl.pages, "--input-topic", crawl.records]
        command += ["--state-folder", str(folder), *options]
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(command, stderr=log, env=env)
