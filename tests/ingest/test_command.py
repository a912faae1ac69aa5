import asyncio
import json
import os
import random
import shutil
import socket
import threading
import time

import psutil
import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy
from confluent_kafka import OFFSET_END, TopicPartition

from spamicity.pages import Page, records_from_pages
from stream.ingest.hosts import Hosts
from stream.ingest.running import ingest
from stream.ingest.settings import Config, IngestSettings
from stream.kafka.connection import KafkaSettings
from tests.archives import warcs
from tests.ingest.replica import Crawl, Replica
from tests.kafka import clients
from tests.servers import refusing_address
from tests.stream.service import wait_for


@pytest.fixture
def crawl(broker):
    with Crawl(broker.bootstrap) as topics:
        yield topics


def document(host, number=0, words=5):
    text = " ".join(f"tea{number % (word + 2)}" for word in range(words + number % 7))
    return {"url": f"http://{host}/{number}", "html": f"<title>Page {number}</title><p>{text}"}


def records_of(documents):
    records = records_from_pages(Page(each["url"], each["html"]) for each in documents)
    return {record["host"]: record for record in records}


def wait_for_records(crawl, expected):
    def are_complete():
        time.sleep(0.3)
        return crawl.standing() == expected

    wait_for(are_complete, 90, "complete records")


def test_pages_become_records_and_the_rest_dead_letters(crawl, tmp_path):
    large = document("large.example", words=450_000)
    documents = [large, *(document("tea.example", number) for number in range(20))]
    broken = json.dumps(large).encode()[:-1]
    with socket.create_server(("127.0.0.1", 0)) as cloud:
        address = f"127.0.0.1:{cloud.getsockname()[1]}"
        # The engine would obey these, if it were not given brokers.
        variables = {"Quix__Sdk__Token": "dummy", "Quix__Portal__Api": f"http://{address}"}
        variables |= {"Quix__Broker__Address": address}
        with Replica(crawl, tmp_path, env=os.environ | variables).joined() as replica:
            crawl.send([*documents, broken, {"url": "http://tea.example/x", "status": 500}])
            wait_for_records(crawl, records_of(documents))
            wait_for(lambda: replica.get("/readyz")[0] == 200)
            assert replica.get("/healthz")[0] == 200
            assert replica.metric("ingest_pages_total") == 21
            assert replica.metric("ingest_left_out_total", reason="other_status") == 1
            wait_for(lambda: replica.metric("ingest_lag_messages") == 0)
            connections = psutil.Process(replica.process.pid).net_connections("inet")
            outgoing = [each for each in connections if each.laddr.port != replica.port]
            assert {each.raddr.port for each in outgoing} == {int(crawl.bootstrap.split(":")[-1])}
            assert replica.stop() == 0
            assert {json.loads(line)["level"] for line in replica.log.splitlines()} == {
                "info",
                "warning",
            }
        cloud.setblocking(False)
        with pytest.raises(BlockingIOError):
            cloud.accept()
    [letter] = crawl.read(crawl.dead)
    assert len(broken) > 2 << 20
    assert (letter.value, dict(letter.headers)["spamicity.reason"]) == (broken, b"bad_json")
    assert len(crawl.read(crawl.records)) <= 5


def test_a_header_name_that_is_not_utf8_does_not_stop_it(crawl, tmp_path, monkeypatch):
    class NotUtf8(str):
        def encode(self, *_):
            return b"\xff"

    async def send():
        value = json.dumps(document("tea.example")).encode()
        async with AIOKafkaProducer(bootstrap_servers=crawl.bootstrap) as producer:
            await producer.send_and_wait(crawl.pages, value, headers=[(NotUtf8(), b"")])

    for module in "producer", "message_accumulator":  # The compiled builder takes only real text.
        builder = f"aiokafka.producer.{module}.DefaultRecordBatchBuilder"
        monkeypatch.setattr(builder, _DefaultRecordBatchBuilderPy)
    with Replica(crawl, tmp_path).joined():
        asyncio.run(send())
        wait_for_records(crawl, records_of([document("tea.example")]))


def synthetic_archive(rng):
    """WARC records of small and large sites, with pages that change, move and go."""
    sizes = {f"h{number}.example": rng.choice([1, 2, 5, 20]) for number in range(60)}
    for host, size in (sizes | {"large.example": 600}).items():
        for number in range(size):
            url, html = document(host, number).values()
            yield warcs.response(url, html)
            later = {"date": "2026-02-01T00:00:00Z"}
            changes = [warcs.page(url, 3, **later), warcs.redirect(url, "/", **later)]
            if rng.random() < 0.2:
                yield rng.choice([*changes, warcs.response(url, status=404, **later)])


@pytest.mark.slow
def test_the_ledger_equals_extract_through_kills_rebalances_and_a_lost_folder(crawl, tmp_path, cli):
    rng = random.Random(1)
    captures = list(synthetic_archive(rng))
    archive, output = warcs.write_warc(tmp_path / "crawl.warc", captures), tmp_path / "hosts.jsonl"
    assert cli("extract", archive, "--output", output, "--jobs", 1).status == 0
    expected = {each["host"]: each for each in map(json.loads, output.read_text().splitlines())}
    captures += rng.sample(captures, 100)
    rng.shuffle(captures)
    first, second, third, fourth = (captures[start::4] for start in range(4))

    with Replica(crawl, tmp_path / "a").joined() as killed:
        crawl.send(first)
        wait_for(lambda: crawl.read(crawl.state))
        with Replica(crawl, tmp_path / "b").joined() as stopped:
            crawl.send(second)
            wait_for(lambda: stopped.metric("ingest_records_total"))
            crawl.send(third)
            killed.kill()
            shutil.rmtree(tmp_path / "a")
            stopped.wait_for_event("partitions assigned", 2)
            with Replica(crawl, tmp_path / "a").joined():
                crawl.send(fourth)
                assert stopped.stop() == 0
                wait_for_records(crawl, expected)
    assert crawl.read(crawl.dead) == []


@pytest.mark.slow
def test_a_replica_that_wakes_after_losing_its_partitions_overwrites_nothing(crawl, tmp_path):
    documents = [document("tea.example", number) for number in range(12)]
    with Replica(crawl, tmp_path / "a").joined() as frozen:
        crawl.send(documents[:4])
        wait_for(lambda: frozen.metric("ingest_records_total"))
        frozen.freeze()
        with Replica(crawl, tmp_path / "b").joined() as other:
            crawl.send(documents[4:8])
            wait_for_records(crawl, records_of(documents[:8]))
            assert other.stop() == 0
        frozen.resume()
        frozen.wait_for_event("partitions assigned", 2)
        crawl.send(documents[8:])
        wait_for_records(crawl, records_of(documents))


def test_a_forgotten_host_leaves_the_state_topic(crawl, tmp_path):
    for topic in crawl.summaries, crawl.state:
        clients.create_topic(crawl.bootstrap, topic, partitions=1)

    def removed():
        crawl.send([document("busy.example")])
        time.sleep(0.3)
        return [message.key for message in crawl.read(crawl.state) if message.value is None]

    with Replica(crawl, tmp_path, "--forget-after-days", str(2 / 86_400)).joined():
        crawl.send([document("quiet.example")])
        assert wait_for(removed)[0].startswith(b"quiet.example")


@pytest.mark.slow
def test_pages_that_kafka_deleted_unread_are_counted(crawl, tmp_path):
    clients.create_topic(crawl.bootstrap, crawl.pages, partitions=1)
    crawl.send([document("tea.example")])
    with Replica(crawl, tmp_path).joined() as replica:
        wait_for(lambda: crawl.read(crawl.state))
        assert replica.stop() == 0
    crawl.send([document("tea.example", number) for number in (1, 2, 3)])
    admin = clients.admin(crawl.bootstrap)
    for deletion in admin.delete_records([TopicPartition(crawl.pages, 0, OFFSET_END)]).values():
        deletion.result()
    with Replica(crawl, tmp_path).joined() as replica:
        assert replica.metric("ingest_expired_total") == 3


@pytest.mark.slow
def test_it_goes_on_after_the_broker_was_killed(restartable_broker, tmp_path):
    crawl = Crawl(restartable_broker.bootstrap)
    documents = [document("tea.example", number) for number in range(8)]
    with Replica(crawl, tmp_path, "--broker-timeout", "3").joined() as replica:
        crawl.send(documents[:4])
        wait_for(lambda: replica.metric("ingest_records_total"))
        restartable_broker.kill()
        wait_for(lambda: replica.metric("ingest_reconnects_total"))
        assert (replica.get("/healthz")[0], replica.get("/readyz")[0]) == (200, 503)
        restartable_broker.start()
        crawl.send(documents[4:])
        wait_for_records(crawl, records_of(documents))


def test_it_runs_in_a_thread_on_the_embedded_broker_and_survives_any_error(
    embedded_broker, tmp_path, monkeypatch
):
    add = Hosts.add

    def fail_once(*_):
        monkeypatch.setattr(Hosts, "add", add)
        raise SystemError("as from a callback of the Kafka client")

    monkeypatch.setattr(Hosts, "add", fail_once)
    crawl, stop = Crawl(embedded_broker), threading.Event()
    topics = {"pages_topic": crawl.pages, "input_topic": crawl.records}
    settings = IngestSettings(state_folder=tmp_path, **topics)
    config = Config(settings, KafkaSettings(bootstrap=embedded_broker))
    clients.produce(embedded_broker, crawl.records, [(b"made.example", None)])
    crawl.send([document("tea.example")])
    thread = threading.Thread(target=ingest, args=(config, stop), daemon=True)
    thread.start()
    try:
        wait_for_records(crawl, records_of([document("tea.example")]))
    finally:
        stop.set()
        thread.join(30)
    assert not thread.is_alive()


def test_it_waits_for_a_broker_that_is_down_and_still_stops(tmp_path):
    with refusing_address() as address, Replica(Crawl(address), tmp_path) as replica:
        assert "cannot reach" in replica.wait_for_event("session with Kafka failed")["error"]
        assert (replica.get("/healthz")[0], replica.get("/readyz")[0]) == (200, 503)
        assert replica.stop() == 0


def test_a_state_folder_that_cannot_be_made_is_named(crawl, tmp_path):
    (tmp_path / "file").touch()
    with Replica(crawl, tmp_path / "file") as replica:
        assert replica.process.wait(60) == 1
        assert "give another --state-folder" in replica.log
