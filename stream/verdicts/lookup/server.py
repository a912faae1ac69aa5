"""Run `lookup`: open the store, keep the counts for its metrics, and serve HTTP until a signal."""

import logging
import math
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn

from spamicity.errors import SpamicityError
from stream.kafka.connection import AccessRefused, KafkaSettings
from stream.kafka.event_loop import switch_threads_quickly
from stream.verdicts.lookup.answers import Lookup, NotReady
from stream.verdicts.lookup.settings import LookupSettings, default_stores
from stream.verdicts.lookup.store import StoreInUse
from stream.verdicts.lookup.web import web_app

_SHUTDOWN_SECONDS = 5
_SHORTEST_REST_SECONDS, _LONGEST_REST_SECONDS = 0.5, 600
_COUNT_REST_FACTOR = 200
"""Counting rests this many times as long as it took, so that it slows few answers."""

log = logging.getLogger(__name__)


def serve_lookups(settings: LookupSettings, port: int, kafka: KafkaSettings, topic: str) -> None:
    """Answer until SIGTERM or SIGINT. Raises AccessRefused if that prevents any first answer."""
    switch_threads_quickly()
    with (
        _listen(settings.listen, port) as listener,
        closing(_open_lookup(settings, kafka, topic)) as lookup,
    ):
        config = uvicorn.Config(
            web_app(lookup),
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server = uvicorn.Server(config)
        details = {"port": listener.getsockname()[1], "store": lookup.store.folder}
        log.info("listening", extra=details)
        with _watching(lookup, server):
            server.run([listener])
        if _is_locked_out(lookup):
            lookup.wait()


def _listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family)
    except OSError as error:
        raise SpamicityError(
            f"cannot listen on {address}:{port} ({error.strerror}): give another --port or --listen"
        ) from None


def _open_lookup(settings: LookupSettings, kafka: KafkaSettings, topic: str) -> Lookup:
    def in_folder(store: Path) -> Lookup:
        return Lookup(
            kafka, topic=topic, overrides=settings.overrides, max_age=settings.max_age, store=store
        )

    if settings.store:
        return in_folder(settings.store)
    folders = default_stores(kafka, topic)
    while True:
        with suppress(StoreInUse):
            return in_folder(next(folders))


def _is_locked_out(lookup: Lookup) -> bool:
    return isinstance(lookup.follower.fault, AccessRefused) and not lookup.follower.is_ready()


@contextmanager
def _watching(lookup: Lookup, server: uvicorn.Server) -> Iterator[None]:
    """Keep the gauges current from a thread, and stop a server that Kafka will not let in."""
    metrics, done = lookup.metrics, threading.Event()
    metrics.age.set_function(lookup.follower.age_seconds)
    metrics.ready.set_function(lookup.follower.is_ready)
    metrics.hosts.set_function(lambda: lookup.store.progress.hosts)
    metrics.unreadable.set_function(lambda: lookup.store.progress.unreadable)
    metrics.blocked_hosts.set(math.nan)  # A zero before the first count would look like a fall.

    def watch() -> None:
        rest = 0.0
        while not done.wait(min(max(rest, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)):
            server.should_exit |= _is_locked_out(lookup)
            started_at = time.thread_time()
            with suppress(NotReady):
                _count_hosts(lookup)
            rest = (time.thread_time() - started_at) * _COUNT_REST_FACTOR

    threading.Thread(target=watch, name="counts", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _count_hosts(lookup: Lookup) -> None:
    with lookup.one_list_at_a_time:
        blocked, lost = lookup.counts()
    plausible_times = lookup.policy().plausible_times
    lookup.metrics.blocked_hosts.set(blocked)
    lookup.metrics.lost_hosts.set(lost)
    lookup.metrics.misdated_hosts.set(lookup.store.count_spam_outside(plausible_times))
