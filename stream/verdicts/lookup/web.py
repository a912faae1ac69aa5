"""The HTTP interface of `lookup`. It is read-only."""

import hashlib
import os
import time
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import msgspec
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from spamicity.errors import SpamicityError
from stream.verdicts.blocklist import FORMATS, FormatName
from stream.verdicts.lookup.answers import Answer, Lookup

MAX_NAMES = 10_000
MAX_BODY_BYTES = 8_000_000

_CHUNK_BYTES = 1 << 20
_LIST_REUSE_FACTOR = 10
"""A list is served again for this many times as long as it took to make."""

_decode_names = msgspec.json.Decoder(list[str]).decode
_encode = msgspec.json.Encoder().encode


class _WrittenList(NamedTuple):
    etag: str
    reuse_until: float


class _Endpoints:
    """Questions about hosts are quick, and run on the event loop. A list is made on a thread."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._lists: dict[FormatName, _WrittenList] = {}
        self._blocked, self._not_blocked, self._bad_name = (
            lookup.metrics.answers.labels(kind) for kind in ("blocked", "not_blocked", "bad_name")
        )

    async def one_host(self, request: Request) -> Response:
        [answer] = self._answers([request.path_params["name"]])
        if answer.error:
            raise HTTPException(400, answer.error)
        return self._json(answer)

    async def many_hosts(self, request: Request) -> Response:
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY_BYTES:
                raise HTTPException(413, f"the body is over {MAX_BODY_BYTES:,} bytes: send less")
        try:
            names = _decode_names(body)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise HTTPException(400, f"send a JSON list of hosts or URLs ({error})") from None
        if len(names) > MAX_NAMES:
            raise HTTPException(413, f"there are over {MAX_NAMES:,} names: send fewer")
        return self._json(self._answers(names))

    def blocklist(self, request: Request) -> Response:
        wanted = request.query_params.get("format") or "hosts"
        name = next((name for name in FORMATS if name == wanted), None)
        if name is None:
            raise HTTPException(400, f"the format must be one of {', '.join(FORMATS)}")
        self._lookup.check_ready()
        path = self._lookup.store.folder / f"blocklist.{name}"
        with self._lookup.one_list_at_a_time:
            if name not in self._lists or time.monotonic() > self._lists[name].reuse_until:
                self._lists[name] = self._write_list(name)
            etag, file = self._lists[name].etag, path.open("rb")
        headers = {"ETag": etag, "Cache-Control": "no-cache", **self._age_header()}
        if etag in request.headers.get("If-None-Match", ""):
            file.close()
            return Response(status_code=304, headers=headers)
        headers["Content-Length"] = str(os.fstat(file.fileno()).st_size)
        media_type = "application/json" if name == "stormcrawler" else "text/plain"
        return StreamingResponse(_chunks(file), headers=headers, media_type=media_type)

    async def metrics(self, request: Request) -> Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(self._lookup.metrics.registry), media_type=content_type)

    async def health(self, _: Request) -> Response:
        if not self._lookup.follower.is_running():
            raise HTTPException(503, "the thread that follows the verdicts has ended")
        return Response("200 OK\n", media_type="text/plain")

    async def readiness(self, _: Request) -> Response:
        self._lookup.check_ready()
        return Response("200 OK\n", media_type="text/plain")

    def _answers(self, names: list[str]) -> list[Answer]:
        answers = self._lookup.answers(names)
        blocked = sum([answer.blocked for answer in answers])
        bad = sum([answer.error is not None for answer in answers])
        self._blocked.inc(blocked)
        self._bad_name.inc(bad)
        self._not_blocked.inc(len(answers) - blocked - bad)
        return answers

    def _write_list(self, name: FormatName) -> _WrittenList:
        started_at = time.monotonic()
        hosts, lost, policy = self._lookup.blocklist()
        path = self._lookup.store.folder / f"blocklist.{name}"
        FORMATS[name].write(path, FORMATS[name].nameable(sorted(hosts + lost)), policy)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        seconds = time.monotonic() - started_at
        return _WrittenList(f'"{digest[:32]}"', started_at + seconds * _LIST_REUSE_FACTOR)

    def _json(self, body: object) -> Response:
        return Response(_encode(body), headers=self._age_header(), media_type="application/json")

    def _age_header(self) -> dict[str, str]:
        return {"Age": str(int(self._lookup.age_seconds))}


def web_app(lookup: Lookup) -> Starlette:
    endpoints = _Endpoints(lookup)
    routes = [
        Route("/hosts/{name:path}", endpoints.one_host),
        Route("/hosts", endpoints.many_hosts, methods=["POST"]),
        Route("/blocklist", endpoints.blocklist),
        Route("/metrics", endpoints.metrics),
        Route("/healthz", endpoints.health),
        Route("/readyz", endpoints.readiness),
    ]
    handlers = {HTTPException: _refusal, SpamicityError: _refusal, ClientDisconnect: _refusal}
    return Starlette(routes=routes, exception_handlers=handlers)


async def _refusal(_: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        error = HTTPException(503, str(error), {"Retry-After": "1"})
    body = _encode({"error": error.detail})
    return Response(body, error.status_code, error.headers, "application/json")


def _chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
