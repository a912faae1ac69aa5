"""Real Scrapy crawls synthetic sites on loopback, through Kafka, `ingest` and `serve`."""

import gzip
import json
import os
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

import spamicity
from tests.kafka import clients
from tests.servers import refusing_address
from tests.stream.service import Service, Topics, wait_for
from trainer.data.synthetic_sites import page_documents, synthetic_sites


@contextmanager
def serving(sites):
    """Yield a proxy that answers for the sites itself, and the paths asked of each."""
    pages, asked = {site.host: site.pages for site in sites}, defaultdict(list)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            asked[url.hostname].append(url.path)
            body = gzip.compress(pages[url.hostname].get(url.path, "").encode())
            self.send_response(301 if url.path == "/start" else 200)
            self.send_header("Location", "/")
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Encoding", "gzip")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


def crawl(sites, delay, settings):
    with serving(sites) as (proxy, asked):
        hosts = [site.host for site in sites]
        command = [sys.executable, "-m", "tests.stream.crawl_with_scrapy", proxy, str(delay)]
        result = subprocess.run(
            [*command, *hosts],
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=200,
        )
    assert result.returncode == 0, result.stderr
    return asked, json.loads(result.stdout), result.stderr


@contextmanager
def ingesting(settings):
    command = [sys.executable, "-m", "spamicity_cli", "ingest", "--port", "0"]
    with subprocess.Popen(command, env=os.environ | settings) as process:
        try:
            yield
        finally:
            process.kill()


@pytest.mark.slow
def test_the_crawl_leaves_spam_sites_and_fetches_all_of_the_good_ones(broker, cli, tmp_path):
    cli("generate", "--crawl", tmp_path, "--hosts", 1500)
    cli("extract", tmp_path / "crawl.warc.gz", "--output", tmp_path / "hosts.jsonl")
    options = ["--labels", tmp_path / "labels.csv", "--selector", "none", "--max-fpr", 0.005]
    assert cli("train", tmp_path / "hosts.jsonl", *options, "--registry", tmp_path).status == 0
    spam = [site for site in synthetic_sites(60, seed=1, pages=100) if site.is_spam][:3]
    good = [site for site in synthetic_sites(8, seed=2, pages=20) if not site.is_spam]

    topics = Topics.unique()
    settings = {
        "SPAMICITY_BOOTSTRAP": broker.bootstrap,
        "SPAMICITY_PAGES_TOPIC": f"{topics.input}.pages",
        "SPAMICITY_INPUT_TOPIC": topics.input,
        "SPAMICITY_OUTPUT_TOPIC": topics.output,
        "SPAMICITY_GROUP": topics.group,
        "XDG_CACHE_HOME": str(tmp_path),
    }
    with Service(tmp_path, broker.bootstrap, topics).joined() as service, ingesting(settings):
        wait_for(lambda: f"{topics.input}.pages" in topics_on(broker), 120, "pages topic")
        first = json.dumps({"url": "http://first.example/", "html": "<p>Hello"}).encode()
        clients.produce(broker.bootstrap, f"{topics.input}.pages", [(None, first)])
        service.wait_for_outcomes(1)

        asked, statistics, _ = crawl([*spam, *good], 0.4, settings)
        assert [asked[site.host] for site in good] == [["/start", *site.pages] for site in good]
        assert max(len(asked[site.host]) for site in spam) < 50
        assert statistics["spamicity/requests_dropped"] == len(spam) == 3
        assert statistics["spamicity/pages_sent"] == sum(map(len, asked.values()))

        sent = clients.read_topic(broker.bootstrap, f"{topics.input}.pages")
        assert {json.loads(each.value).get("content_type") for each in sent} == {None, "text/html"}

        redirect = spamicity.Page(f"http://{good[0].host}/start", status=301, location="/")
        pages = [spamicity.Page(page["url"], page["html"]) for page in page_documents(good[:1])]
        [expected] = spamicity.records_from_pages([redirect, *pages])
        wait_for(lambda: expected in records_on(broker, topics.input), what="complete record")


def topics_on(broker):
    return clients.admin(broker.bootstrap).list_topics(timeout=30).topics


def records_on(broker, topic):
    return [json.loads(record.value) for record in clients.read_topic(broker.bootstrap, topic)]


def test_the_crawl_goes_on_and_says_so_when_spamicity_is_down():
    sites = synthetic_sites(2, seed=0, pages=3)
    with refusing_address() as address:
        asked, statistics, log = crawl(sites, 0, {"SPAMICITY_BOOTSTRAP": address})
    assert [asked[site.host] for site in sites] == [["/start", *site.pages] for site in sites]
    assert statistics["spamicity/pages_not_sent"] == statistics["spamicity/requests_unchecked"] == 8
    assert "the crawl goes on unfiltered" in log
    assert "8 pages did not reach Spamicity" in log
