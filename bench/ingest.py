"""`spamicity ingest`: python -m bench.ingest throughput|latency|memory

Throughput is in pages for each CPU second of all the process's threads, without its start-up.
"""

import json
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition
from cyclopts import App
from w3lib.encoding import html_to_unicode

from bench import extract, services
from bench.timing import data_folder, print_table, spread
from spamicity.archives.captures import pages_in
from spamicity.pages import FEATURE_SET, NAMES, Page
from spamicity.registry import Registry
from tests.ingest.replica import Crawl, Replica
from tests.kafka import clients
from tests.models import model_of, voting_model
from tests.stream.service import Service, Topics, wait_for

OURS, PEER = "spamicity ingest", "Quix Streams, Resiliparse and fastText"
MODULES = {OURS: "spamicity_cli", PEER: "bench.ingest_peer"}

app = App(help=__doc__)


def tiny_page(host, number=0):
    return {"url": f"http://{host}/{number}", "html": f"<title>Tea</title><p>Green tea {number}"}


def wait_until_committed(crawl, look=lambda: None):
    """Wait until the group has committed every page and every summary."""
    settings = {"bootstrap.servers": crawl.bootstrap, "group.id": f"{crawl.group}.ingest"}
    with closing(Consumer(settings)) as consumer:

        def is_committed(topic):
            look()
            time.sleep(0.5)
            ends = clients.end_offsets(crawl.bootstrap, topic)
            committed = consumer.committed([TopicPartition(topic, number) for number in ends], 30)
            return all(max(each.offset, 0) == ends[each.partition] for each in committed)

        wait_for(lambda: is_committed(crawl.pages) and is_committed(crawl.summaries), 3600)


def cpu_seconds_for(documents, module, bootstrap, folder):
    with Crawl(bootstrap) as crawl, Replica(crawl, folder, module=module).joined() as replica:
        process = psutil.Process(replica.process.pid)
        before = sum(process.cpu_times()[:2])
        crawl.send(documents)
        wait_until_committed(crawl)
        assert not crawl.read(crawl.dead)
        return sum(process.cpu_times()[:2]) - before


@app.command
def throughput(sets: tuple[str, ...] = ("seo2017", "modern"), *, rounds: int = 3):
    """Compare it with `extract`, and with the usual filter on the same engine."""
    from bench import extract_peer

    rows = []
    with services.broker() as bootstrap, tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "one-page.warc").write_bytes(extract.ONE_PAGE)
        for archive in (data_folder() / "pages" / f"{name}.warc.gz" for name in sets):
            extract_peer.train(archive, folder)
            documents = list(map(document_of, pages_in(archive.read_bytes())))
            runs = {extract.OURS: [], OURS: [], PEER: []}
            for _ in range(rounds):
                work = extract.steady_seconds, extract.start_ours, archive, folder
                runs[extract.OURS].append(extract.in_new_process(*work))
                for name, module in MODULES.items():
                    runs[name].append(cpu_seconds_for(documents, module, bootstrap, folder))
            for name, seconds in runs.items():
                rates = spread((len(documents) / each for each in seconds), ",.0f")
                ratios = spread(each / ours for each, ours in zip(seconds, runs[OURS], strict=True))
                rows.append([f"{archive.name} ({len(documents):,} pages)", name, rates, ratios])
    print_table(["pages", "pipeline", "pages/CPU s", "ingest's speed over this"], rows)


def document_of(page: Page):
    _, html = html_to_unicode(page.content_type, page.body)
    document = {"url": page.url, "html": html, "content_type": page.content_type}
    return json.dumps(document, ensure_ascii=False).encode()


class Stopwatch:
    """Sends pages, and times the messages that they cause."""

    def __init__(self, crawl, topics):
        self._crawl, common = crawl, {"bootstrap.servers": crawl.bootstrap}
        self._producer = Producer(common | {"linger.ms": 0})
        self._consumer = Consumer(common | {"group.id": clients.unique("stopwatch")})
        partitions = [(t, n) for t in topics for n in clients.end_offsets(crawl.bootstrap, t)]
        self._consumer.assign([TopicPartition(*each, OFFSET_END) for each in partitions])
        self._consumer.poll(2)

    def send(self, host, pages):
        self._sent_at = time.monotonic()
        for number in range(pages):
            self._producer.produce(self._crawl.pages, json.dumps(tiny_page(host, number)))
        self._producer.flush()

    def seconds_until(self, topic, host, text=b""):
        while True:
            message = self._consumer.poll(60)
            assert message, f"nothing came for {host}"
            is_ours = (message.topic(), message.key()) == (topic, host.encode())
            if is_ours and text in message.value():
                return time.monotonic() - self._sent_at


@app.command
def latency(*, hosts: int = 10, kills: int = 3):
    """Time a new host's verdict, and its whole record on a silent topic and after `kill -9`."""
    whole = b'"page_count":20.0'
    first, complete, killed = [], [], []
    with ExitStack() as stack:
        bootstrap = stack.enter_context(services.broker())
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        forest = voting_model().ensemble.forest
        Registry(folder / "models").publish(model_of(forest, NAMES[:4], feature_set=FEATURE_SET))
        crawl = stack.enter_context(Crawl(bootstrap))
        group = stack.enter_context(services.group(bootstrap))
        topics = Topics(crawl.records, f"{group}.verdicts", f"{group}.dead", group)
        replica = stack.enter_context(Replica(crawl, folder)).joined()
        stack.enter_context(Service(folder / "models", bootstrap, topics)).joined()
        stopwatch = Stopwatch(crawl, [crawl.records, topics.output])
        for number in range(hosts):
            host = f"new{number}.example"
            stopwatch.send(host, 1)
            first.append(stopwatch.seconds_until(topics.output, host))
            stopwatch.send(host, 20)
            complete.append(stopwatch.seconds_until(crawl.records, host, whole))
            time.sleep(number % 5 * 0.4)  # Pages then arrive at different points between commits.
        for number in range(kills):
            # The worst case: the pages come just after a commit, and the kill just before the next.
            stopwatch.send(f"before{number}.example", 20)
            stopwatch.seconds_until(crawl.records, f"before{number}.example", whole)
            stopwatch.send(f"killed{number}.example", 20)
            time.sleep(1.7)
            replica.kill()
            replica = stack.enter_context(Replica(crawl, folder))
            killed.append(stopwatch.seconds_until(crawl.records, f"killed{number}.example", whole))
    rows = {
        "first page to verdict": first,
        "last page to whole record": complete,
        "the same, with kill -9 and a restart in between": killed,
    }
    print_table(["", "seconds"], ([name, spread(each)] for name, each in rows.items()))


@app.command
def memory(*, pages: int = 1_000_000):
    """Show the peak memory in each fifth of a flood of subdomains, and of one host's pages."""
    floods = {
        "one-page subdomains": lambda number: tiny_page(f"h{number}.farm.example"),
        "pages of one host": lambda number: tiny_page("large.example", number),
    }
    with services.broker() as bootstrap:
        rows = (
            [f"{pages:,} {name}", *flood(bootstrap, map(page, range(pages)), pages)]
            for name, page in floods.items()
        )
        print_table(["", "peak MB in each fifth", "records", "pages/CPU s"], rows)


def flood(bootstrap, documents, pages):
    peaks = [0] * 5
    with (
        tempfile.TemporaryDirectory() as folder,
        Crawl(bootstrap) as crawl,
        Replica(crawl, folder).joined() as replica,
        ThreadPoolExecutor() as threads,
    ):
        process = psutil.Process(replica.process.pid)

        def look():
            fifth = min(int(5 * replica.metric("ingest_pages_total") / pages), 4)
            peaks[fifth] = max(peaks[fifth], process.memory_info().rss // 10**6)

        sending = threads.submit(crawl.send, documents)
        while not sending.done():
            look()
            time.sleep(0.5)
        sending.result()
        wait_until_committed(crawl, look)
        records, seconds = replica.metric("ingest_records_total"), sum(process.cpu_times()[:2])
    return ", ".join(map(str, peaks)), f"{records:,.0f}", f"{pages / seconds:,.0f}"


if __name__ == "__main__":
    app()
