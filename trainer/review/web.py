"""Serve the review page on loopback, to its own user's browser tab and to no other site."""

import signal
import socket
import sys
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.resources import files
from typing import cast, get_args
from urllib.parse import urlencode

import jinja2
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from spamicity.errors import SpamicityError
from spamicity.hosts import BadHost, canonical_host
from spamicity.model.descriptions import describe_reason
from trainer.review.answers import Answer
from trainer.review.cards import card_of, visible
from trainer.review.ranking import FEWEST_SPAM_DOMAINS
from trainer.review.session import QueueName, Session

LOOPBACK = "127.0.0.1"

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # With no-referrer, our own forms would send a null Origin.
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}
_ASSETS = {"page.css": "text/css", "page.js": "text/javascript"}
_LONGEST_QUERY = 200
_ENOUGH_MATCHES = 100
_GIL_SWITCH_SECONDS = 0.0005
"""A request may wait this long for the thread that learns: a tenth of Python's default."""


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise SpamicityError(
            f"cannot listen on port {port} ({error.strerror}): give another --port"
        ) from None


def address(queue: QueueName, query: str = "", host: str = "") -> str:
    """Write the path of the page that shows this queue, search or host."""
    place = {"queue": "" if queue == "learn" else queue, "search": query, "host": host}
    return f"/?{urlencode({key: value for key, value in place.items() if value})}".rstrip("?")


def serve(session: Session, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Serve the page until SIGTERM or SIGINT, while a thread learns from the answers."""
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)

    def keep_learning() -> None:
        while session.changed.wait():
            session.learn()

    threading.Thread(target=keep_learning, name="learning", daemon=True).start()
    config = uvicorn.Config(
        web_app(session),
        log_level="warning",
        proxy_headers=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    # uvicorn raises a signal again once it has stopped, which must not end the caller.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    on_ready()
    server.run([listener])


def web_app(session: Session) -> Starlette:
    page = _Page(session)
    return Starlette(
        routes=[
            Route("/", page.show),
            Route("/answer", page.answer, methods=["POST"]),
            Route("/undo", page.undo, methods=["POST"]),
            Route("/search-everywhere", page.search_everywhere, methods=["POST"]),
            *(Route(f"/{name}", _asset(name, kind)) for name, kind in _ASSETS.items()),
        ],
        middleware=[
            # A hostile name that resolves to loopback would otherwise count as the page's own site.
            Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"]),
            Middleware(BaseHTTPMiddleware, dispatch=_own_site_only),
        ],
        exception_handlers={SpamicityError: _show_fault},
    )


async def _own_site_only(
    request: Request, call_next: Callable[[Request], Awaitable[Response]]
) -> Response:
    """Let another site link to the start page, and do nothing else."""
    headers = request.headers
    own_origin = f"http://{headers['host']}"
    origin = headers.get("origin", None if request.method == "POST" else own_origin)
    is_link = headers.get("sec-fetch-dest") == "document" and not request.url.query
    is_from_here = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    if origin == own_origin and (is_from_here or is_link):
        response = await call_next(request)
    else:
        response = PlainTextResponse("Only the review page itself may ask for this.", 403)
    response.headers.update(_HEADERS)
    return response


def _show_fault(_: Request, error: Exception) -> Response:
    return PlainTextResponse(f"Nothing was changed: {error}. Then go back and try again.", 409)


def _asset(name: str, media_type: str) -> Callable[[Request], Response]:
    content = files(__package__).joinpath(name).read_bytes()
    return lambda _: Response(content, media_type=media_type)


class _Page:
    """The handlers. The address holds the queue and the search, so each tab can have its own."""

    def __init__(self, session: Session) -> None:
        self._session = session
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters |= {"visible": visible, "in_words": describe_reason}
        environment.filters["number"] = "{:,}".format
        self._template = environment.get_template("page.html")

    def show(self, request: Request) -> Response:
        session, (queue, query) = self._session, self._place(request)
        host = session.hosts.get(request.query_params.get("host", ""))
        with suppress(BadHost):
            host = host or session.hosts.get(canonical_host(query))
        if host and host.name in query.lower():
            query = ""  # A search for one host ends with its answer.
        host = host or next(iter(session.upcoming(1, queue, query)), None)
        content = self._template.render(
            session=session,
            card=host and card_of(host, session, queue),
            queue=queue,
            query=query,
            place=urlencode({"queue": queue, "search": query}),
            fewest_spam_domains=FEWEST_SPAM_DOMAINS,
        )
        return HTMLResponse(content)

    def answer(self, request: Request) -> Response:
        host = self._session.hosts.get(request.query_params.get("host", ""))
        answer = request.query_params.get("answer")
        if host is None or answer not in get_args(Answer):
            raise HTTPException(400, "Give a host of this review, and spam, normal or skip.")
        self._session.answer(host, cast(Answer, answer))
        return self._back_to_page(request)

    def undo(self, request: Request) -> Response:
        host = self._session.undo()
        return self._back_to_page(request, host=host.name if host else "")

    def search_everywhere(self, request: Request) -> Response:
        self._session.search_everywhere(self._place(request)[1], _ENOUGH_MATCHES)
        return self._back_to_page(request)

    def _place(self, request: Request) -> tuple[QueueName, str]:
        queue = request.query_params.get("queue")
        query = request.query_params.get("search", "")[:_LONGEST_QUERY].strip()
        return queue if queue in self._session.shortlists else "learn", query

    def _back_to_page(self, request: Request, host: str = "") -> Response:
        return RedirectResponse(address(*self._place(request), host), 303)
