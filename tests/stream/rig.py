"""A registry, topics, a ledger and any number of replicas, with short timeouts."""

from contextlib import ExitStack

from spamicity.registry import Registry
from tests.models import voting_model
from tests.stream.ledger import Ledger
from tests.stream.service import Service, Topics

SESSION_SECONDS = 4
SHUTDOWN_SECONDS = 4


class Rig(ExitStack):
    def __init__(self, bootstrap, folder, topics=None):
        super().__init__()
        self.bootstrap = bootstrap
        self.registry = Registry(folder)
        self.registry.publish(voting_model())
        self.topics = topics or Topics.created(bootstrap)
        self.ledger = Ledger(bootstrap, self.topics)
        self.callback(self.ledger.stop_feeding)

    def replica(self, broker_timeout=10, options=()):
        timeouts = ["--session-timeout", SESSION_SECONDS, "--shutdown-timeout", SHUTDOWN_SECONDS]
        timeouts += ["--broker-timeout", broker_timeout, *options]
        service = Service(self.registry.location, self.bootstrap, self.topics, *timeouts)
        return self.enter_context(service)
