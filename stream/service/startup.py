"""Put the service together: models, metrics, probes, and the sessions with Kafka."""

import logging
import threading
from contextlib import ExitStack
from pathlib import Path

from spamicity.errors import SpamicityError
from spamicity.registry import Registry
from stream.kafka import topics
from stream.kafka.delivery import warm_delivery
from stream.kafka.event_loop import switch_threads_quickly
from stream.service.judge import Judge
from stream.service.layouts import Layouts
from stream.service.memory import settle_memory
from stream.service.metrics import Metrics
from stream.service.order_check import OrderCheck, warm_order_kernels
from stream.service.outcomes import OutcomeCounter
from stream.service.probes import Health, serving_probes
from stream.service.reload import Models, OverridesFile, refreshing
from stream.service.session import ServiceState
from stream.service.settings import Config
from stream.service.supervisor import Supervisor

log = logging.getLogger(__name__)


def serve(config: Config, stop: threading.Event) -> None:
    """Run until `stop` is set. This raises if it cannot start, or leaves work uncommitted."""
    settings = config.serve
    if not settings.registry:
        raise SpamicityError("no registry is named: give --registry or set SPAMICITY_REGISTRY")
    # A mistake in these is reported before the slow work of loading a model.
    config.kafka.client_options()
    topics.service_topics(config.topics)

    registry = Registry(settings.registry)
    metrics = Metrics()
    overrides = _overrides_file(settings.overrides, metrics) if settings.overrides else None
    models = Models(registry, "spam" if settings.explain else "none", metrics)
    warm_kernels()
    health = Health(stall_seconds=2 * config.kafka.broker_timeout)
    metrics.healthy.set_function(health.is_healthy)
    metrics.ready.set_function(health.is_ready)
    judge = Judge(models, Layouts(registry), overrides, metrics)
    order_check = OrderCheck(config.kafka, config.topics.output_topic, metrics)
    state = ServiceState(judge, OutcomeCounter(metrics), metrics, health, order_check.assign)

    settle_memory()
    switch_threads_quickly()
    with ExitStack() as stack:
        probes = serving_probes(settings.listen, settings.port, health, metrics.registry)
        log.info("listening", extra={"port": stack.enter_context(probes)})
        stack.enter_context(refreshing(models.refresh))
        if overrides:
            stack.enter_context(refreshing(overrides.refresh))
        stack.enter_context(order_check.running())
        Supervisor(config, state).run(stop)
    log.info("stopped")


def _overrides_file(path: Path, metrics: Metrics) -> OverridesFile:
    file = OverridesFile(path, metrics.reload_failing)
    metrics.overrides_rules.set_function(lambda: len(file.rules))
    metrics.overrides_emptied.set_function(lambda: file.is_emptied)
    return file


def warm_kernels() -> None:
    """Compile the kernels that no model brings, so that no batch waits for that."""
    warm_delivery()
    warm_order_kernels()
