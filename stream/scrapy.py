"""A Scrapy add-on that sends pages to `ingest`, and drops requests to blocked hosts.

Turn it on with `ADDONS = {"stream.scrapy.Spamicity": 0}`. The crawl never waits for Kafka once it
has begun, and goes on if Spamicity is down.
"""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

import orjson
from confluent_kafka import KafkaError, KafkaException, Producer
from scrapy import Request, signals
from scrapy.crawler import Crawler
from scrapy.exceptions import IgnoreRequest
from scrapy.http import HtmlResponse, Response
from scrapy.settings import BaseSettings

from spamicity.errors import SpamicityError
from spamicity.pages import MAX_PAGE_BYTES
from stream.kafka.connection import KafkaSettings
from stream.verdicts.lookup import Lookup, NotReady

_AFTER_DECOMPRESSION = 585
"""Responses meet Scrapy's decompression at 590, and its meta refresh at 580."""
_REDIRECTS = (301, 302, 303, 307, 308)
_GONE = (404, 410)
_SECONDS_BETWEEN_WARNINGS = 60
_SECONDS_TO_FLUSH = 10
_PRODUCER_SETTINGS = {
    "enable.idempotence": True,
    "compression.type": "zstd",
    "allow.auto.create.topics": False,  # `ingest` creates it, with room for large pages.
    "message.max.bytes": 4 * MAX_PAGE_BYTES,
    "queue.buffering.max.kbytes": 256 << 10,
    "message.timeout.ms": 0,  # Pages wait out an outage for as long as the queue has room.
    "log_level": 0,
}

log = logging.getLogger(__name__)


class Spamicity:
    """The add-on, which installs the middleware."""

    def update_settings(self, settings: BaseSettings) -> None:
        settings["DOWNLOADER_MIDDLEWARES"].set(SpamFilter, _AFTER_DECOMPRESSION, "addon")


class SpamFilter:
    """A downloader middleware. Each SPAMICITY_ setting comes from Scrapy or the environment."""

    def __init__(self, crawler: Crawler) -> None:
        def setting(name: str) -> Any:
            key = f"SPAMICITY_{name.upper()}"
            return crawler.settings.get(key) or os.environ.get(key) or None

        given = {name: setting(name) for name in KafkaSettings.model_fields}
        kafka = KafkaSettings(**{name: value for name, value in given.items() if value})
        self._crawler = crawler
        self._warned_at: dict[str, float] = {}
        self._sender = _PageSender(kafka, setting("pages_topic") or "pages", self._warn)
        self._lookup = Lookup(
            kafka,
            topic=setting("output_topic"),
            overrides=setting("overrides"),
            max_age=setting("max_age") or "30d",
            store=setting("store"),
        )

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        middleware = cls(crawler)
        crawler.signals.connect(middleware._wait_for_verdicts, signals.spider_opened)
        crawler.signals.connect(middleware._send_redirect, signals.response_downloaded)
        crawler.signals.connect(middleware._close, signals.spider_closed)
        return middleware

    def process_request(self, request: Request) -> None:
        try:
            [answer] = self._lookup.answers([request.url])
        except NotReady as error:
            self._count("requests_unchecked")
            self._warn("Spamicity has no verdicts, so the crawl goes on unfiltered", error)
            return
        if answer.age_seconds:
            self._warn("Spamicity's verdicts are out of date", f"by {answer.age_seconds} s")
        if answer.blocked:
            self._count("requests_dropped")
            raise IgnoreRequest(f"{answer.host} is blocked as spam")

    def process_response(self, request: Request, response: Response) -> Response:
        if "cached" not in response.flags:
            if response.status in _GONE:
                self._send(response)
            elif isinstance(response, HtmlResponse) and 200 <= response.status < 300:
                self._send_page(response)
        return response

    def _send_page(self, response: HtmlResponse) -> None:
        html = response.text[: MAX_PAGE_BYTES + 1]
        content_type = response.headers.get("Content-Type") or b"text/html"
        self._send(response, html, content_type=content_type.decode(errors="replace"))

    def _send_redirect(self, response: Response) -> None:
        """Send a redirect now, since Scrapy follows it before this middleware sees it."""
        if response.status in _REDIRECTS:
            location = response.headers.get("Location") or b""
            self._send(response, location=location.decode(errors="replace"))

    def _send(self, response: Response, html: str = "", **fields: str) -> None:
        page = {"url": response.url, "html": html, "status": response.status, **fields}
        self._sender.send(orjson.dumps(page))

    def _wait_for_verdicts(self) -> None:
        with suppress(SpamicityError):  # The first request reports it.
            self._lookup.wait()

    def _close(self) -> None:
        counts = self._sender.close()
        self._lookup.close()
        for name, count in counts.items():
            self._count(name, count)
        if counts["pages_not_sent"]:
            log.error("%d pages did not reach Spamicity", counts["pages_not_sent"])

    def _count(self, name: str, count: int = 1) -> None:
        self._crawler.stats.inc_value(f"spamicity/{name}", count)

    def _warn(self, message: str, cause: object) -> None:
        now = time.monotonic()
        if now - self._warned_at.get(message, -float("inf")) > _SECONDS_BETWEEN_WARNINGS:
            self._warned_at[message] = now
            log.warning("%s (%s)", message, cause)


class _PageSender:
    """Queues pages for Kafka without ever blocking, and counts what becomes of them."""

    def __init__(
        self, kafka: KafkaSettings, topic: str, warn: Callable[[str, object], None]
    ) -> None:
        self._topic, self._warn = topic, warn
        self._offered = self._delivered = 0
        options = kafka.librdkafka_config() | _PRODUCER_SETTINGS
        self._producer = Producer(options | {"error_cb": self._report})
        self._closing = threading.Event()
        self._poller = threading.Thread(target=self._poll, name="spamicity", daemon=True)
        self._poller.start()

    def send(self, page: bytes) -> None:
        self._offered += 1
        try:
            self._producer.produce(self._topic, page, on_delivery=self._note_delivery)
        except (BufferError, KafkaException) as error:
            self._report(error)

    def close(self) -> dict[str, int]:
        """Wait a little for the queued pages, and count those that were and were not sent."""
        self._closing.set()
        self._poller.join()
        self._producer.flush(_SECONDS_TO_FLUSH)
        self._producer.purge(blocking=False)
        return {"pages_sent": self._delivered, "pages_not_sent": self._offered - self._delivered}

    def _poll(self) -> None:
        while not self._closing.is_set():
            self._producer.poll(0.1)

    def _note_delivery(self, error: KafkaError | None, _: object) -> None:
        if error:
            self._report(error)
        else:
            self._delivered += 1

    def _report(self, cause: object) -> None:
        self._warn(f"Cannot send pages to the topic {self._topic}, and the crawl goes on", cause)
