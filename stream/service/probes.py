"""Serve `/metrics`, `/healthz` and `/readyz` on a thread, which answers when the loop cannot."""

import socket
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from spamicity.errors import SpamicityError


class Health:
    """Carries the loop's state to the probes. It takes no account of the input's quality."""

    def __init__(self, stall_seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.broker_reached = False
        self._stall_seconds = stall_seconds
        self._clock = clock
        self._progress_at = clock()

    def note_progress(self) -> None:
        """Note that a batch was acknowledged, or that this replica could be doing nothing more."""
        self._progress_at = self._clock()

    def is_healthy(self) -> bool:
        return self._clock() - self._progress_at < self._stall_seconds

    def is_ready(self) -> bool:
        """Say whether the broker answers. It is contacted only once a model is loaded."""
        return self.broker_reached


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, as probes come every few seconds and would drown the log."""


@contextmanager
def serving_probes(
    address: str, port: int, health: Health, metrics: CollectorRegistry
) -> Iterator[int]:
    """Serve the probes until the block ends, and give the port that they are on."""
    probes = {"/healthz": health.is_healthy, "/readyz": health.is_ready}
    scrape = make_wsgi_app(metrics)

    def answer(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        path = request["PATH_INFO"]
        if path == "/metrics":
            return list(scrape(request, start_response))
        status = "404 Not Found"
        if path in probes:
            status = "200 OK" if probes[path]() else "503 Service Unavailable"
        start_response(status, [("Content-Type", "text/plain")])
        return [f"{status}\n".encode()]

    class Server(ThreadingWSGIServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET

    try:
        server = make_server(address, port, answer, Server, _QuietHandler)
    except OSError as error:
        raise SpamicityError(
            f"cannot listen on {address}:{port} ({error.strerror}): give another --port or --listen"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
