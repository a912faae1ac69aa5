"""No command hangs, or reports success, when the broker is absent or goes away."""

import logging
import socket

import pytest

from spamicity.errors import SpamicityError
from spamicity.registry import Registry
from spamicity_cli.kafka_options import run_with_kafka
from stream.kafka.connection import BrokerUnreachable, KafkaSettings, started
from stream.kafka.delivery import new_producer
from stream.kafka.reading import open_topic
from stream.send import send_records
from tests.kafka import clients
from tests.kafka.verdict_topic import VerdictTopic, verdict
from tests.models import voting_model

COMMANDS = ["send hosts.csv", "replay", "blocklist", "unblock --overrides overrides", "retract m1"]


@pytest.fixture(params=["closed", "silent"])
def no_broker(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "hosts.csv").write_text("host,a\na.test,1\n")
    (tmp_path / "overrides").write_text("a.test allow\n")
    Registry(tmp_path / "models").publish(voting_model())
    monkeypatch.setenv("SPAMICITY_REGISTRY", "models")
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if request.param == "silent":
            port.listen()
        yield f"127.0.0.1:{port.getsockname()[1]}"


@pytest.mark.parametrize("command", COMMANDS)
def test_command_without_a_broker_fails_in_one_line(cli, no_broker, command):
    status, out, err = cli(*command.split(), "--bootstrap", no_broker, "--broker-timeout", 0.1)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert f"cannot reach Kafka at {no_broker}" in err


def test_library_logs_stay_off_stderr(embedded_broker, monkeypatch, capfd):
    monkeypatch.setattr(logging.root, "handlers", [])  # As outside pytest.

    async def bootstrap_with_the_wrong_protocol():
        kafka = KafkaSettings(bootstrap=embedded_broker, security_protocol="SSL")
        async with started(new_producer(kafka), kafka):
            pass

    with pytest.raises(BrokerUnreachable):
        run_with_kafka(bootstrap_with_the_wrong_protocol())
    assert capfd.readouterr().err == ""


def test_one_live_broker_among_the_bootstrap_addresses_is_enough(cli, broker, no_broker):
    topic = VerdictTopic(broker.bootstrap, [verdict("a.test")])
    # aiokafka tries the addresses in a random order, so one run would often be lucky.
    for _ in range(4):
        options = ["--bootstrap", f"{no_broker},{broker.bootstrap}", "--broker-timeout", 5]
        assert cli("blocklist", *options, "--output-topic", topic.name).out == "a.test\n"


@pytest.mark.parametrize("address", [None, "kafka://me:secret@broker.test:9092", "b.test:99999"])
def test_missing_or_malformed_address_is_refused_without_being_repeated(address):
    with pytest.raises(SpamicityError, match="--bootstrap") as refusal:
        KafkaSettings(bootstrap=address).client_options()
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("fault", ["freeze", pytest.param("kill", marks=pytest.mark.slow)])
def test_send_that_loses_its_broker_fails_and_counts_what_was_acknowledged(
    restartable_broker, fault
):
    kafka = KafkaSettings(bootstrap=restartable_broker.bootstrap, broker_timeout=3)
    topic = clients.create_topic(kafka.bootstrap)

    def messages():
        yield from [(b"a.test", b"{}", [])] * 16_384
        getattr(restartable_broker, fault)()
        yield b"b.test", b"{}", []

    with pytest.raises(SpamicityError, match=r"could not write.*before this: 16,384"):
        run_with_kafka(send_records(kafka, topic, messages()))
    restartable_broker.start()
    assert len(clients.read_topic(kafka.bootstrap, topic)) >= 16_384


@pytest.mark.parametrize("fault", ["freeze", pytest.param("kill", marks=pytest.mark.slow)])
def test_reader_that_loses_its_broker_fails_instead_of_ending_early(restartable_broker, fault):
    kafka = KafkaSettings(bootstrap=restartable_broker.bootstrap, broker_timeout=3)
    topic = clients.create_topic(kafka.bootstrap)
    clients.produce(kafka.bootstrap, topic, [(b"a.test", bytes(900_000))] * 6)

    async def read_through_the_fault():
        async with open_topic(kafka, topic) as reader:
            async for _ in reader.read({}, await reader.ends()):
                getattr(restartable_broker, fault)()

    with pytest.raises(BrokerUnreachable, match=r"could not (read|look up)"):
        run_with_kafka(read_through_the_fault())
