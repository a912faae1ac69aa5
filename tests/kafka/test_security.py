"""One broker with a listener for each way in, and an authorizer."""

import json
import os
import re
import socket
import ssl
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest
import trustme
from confluent_kafka import Producer
from confluent_kafka.admin import AclBinding
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from spamicity.registry import Registry
from spamicity_cli.kafka_options import run_with_kafka
from stream.kafka.connection import BrokerUnreachable, KafkaSettings
from stream.kafka.topics import ensure_topics
from stream.send import send_records
from tests.archives.warcs import page, write_warc
from tests.kafka import clients
from tests.kafka.fixtures import cluster_or_skip
from tests.kafka.quotas import limit_user
from tests.kafka.token_server import token_server
from tests.kafka.verdict_topic import verdict
from tests.models import voting_model
from tests.stream.ledger import Ledger
from tests.stream.service import Service, Topics, wait_for

PASSWORD, KEY_PASSWORD = "correct-horse-battery", "staple-of-the-key"
JAAS = "org.apache.kafka.common.security"

# A listener, then options. File names are in the `secured` folder.
WAYS_IN = {
    "tls": "TLS --tls-ca ca.pem",
    "client certificate": "MUTUAL --tls-ca ca.pem --tls-cert client.pem --tls-key client.key",
    "plain": "LOGIN --tls-ca ca.pem --sasl-username alice",
    "scram 256": "LOGIN --tls-ca ca.pem --sasl-username alice --sasl-mechanism SCRAM-SHA-256",
    "scram 512 without tls": "BARE --security-protocol SASL_PLAINTEXT --sasl-username alice "
    "--sasl-mechanism SCRAM-SHA-512",
    "oauth": "TOKEN --tls-ca ca.pem --sasl-username alice --oauth-scope kafka "
    "--oauth-extensions logicalCluster=lkc-1,pool=p",
}
COMMANDS = ["send hosts.csv", "replay", "blocklist", "unblock --overrides overrides", "retract m1"]


def pkcs8(certificate, password=None):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    lock = serialization.BestAvailableEncryption(password.encode()) if password else None
    return key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        lock or serialization.NoEncryption(),
    )


def without_key_identifiers(leaf, authority):
    """Sign the certificate again with its host names alone, as some operators' tools do."""
    old = x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())
    dates = old.not_valid_before_utc, old.not_valid_after_utc
    names = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    new = x509.CertificateBuilder(old.issuer, old.subject, old.public_key(), 1)
    new = new.not_valid_before(dates[0]).not_valid_after(dates[1]).add_extension(names, False)
    key = serialization.load_pem_private_key(authority.private_key_pem.bytes(), None)
    return new.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def broker_options(authority, closed_port):
    server = authority.issue_cert("127.0.0.1")
    users = " ".join(f'user_{name}="{PASSWORD}"' for name in ("alice", "bob", "carol"))
    plain = f"{JAAS}.plain.PlainLoginModule required {users};"
    oauth = (
        f"{JAAS}.oauthbearer.OAuthBearerLoginModule required "
        'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
    )
    scram = f"{JAAS}.scram.ScramLoginModule required;"
    return {
        "listeners": {
            "TLS": "SSL",
            "MUTUAL": "SSL",
            "LOGIN": "SASL_SSL",
            "BARE": "SASL_PLAINTEXT",
            "TOKEN": "SASL_SSL",
            "DOCKER": "PLAINTEXT",
        },
        "advertised": {"DOCKER": closed_port},
        "files": {
            "server.pem": pkcs8(server) + without_key_identifiers(server, authority),
            "ca.pem": authority.cert_pem.bytes(),
        },
        "format_options": [
            f"--add-scram=SCRAM-SHA-{bits}=[name=alice,password={PASSWORD}]" for bits in (256, 512)
        ],
        "properties": {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": "{folder}/server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": "{folder}/ca.pem",
            "ssl.principal.mapping.rules": "RULE:.*CN=([a-z]+).*/$1/,DEFAULT",
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.login.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256",
            "listener.name.login.plain.sasl.jaas.config": plain,
            "listener.name.login.scram-sha-256.sasl.jaas.config": scram,
            "listener.name.bare.sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.bare.scram-sha-512.sasl.jaas.config": scram,
            "listener.name.token.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.token.oauthbearer.sasl.jaas.config": oauth,
            # With this, the broker drops a connection whose token has expired.
            "listener.name.token.oauthbearer.connections.max.reauth.ms": 3_600_000,
            "quota.window.num": 2,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:alice;User:carol",
            "num.network.threads": 1,
        },
    }


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder, authority, stranger = tmp_path_factory.mktemp("secured"), trustme.CA(), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    stranger.cert_pem.write_to_path(folder / "other-ca.pem")
    client = authority.issue_cert("alice.test", common_name="alice")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    (folder / "client.key").write_bytes(pkcs8(client, KEY_PASSWORD))
    unknown = stranger.issue_cert("alice.test", common_name="alice")
    unknown.private_key_and_cert_chain_pem.write_to_path(folder / "other-client.pem")
    (folder / "password").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    (folder / "wrong").write_text(f"{PASSWORD}-not")
    (folder / "hosts.csv").write_text("host,a,b,c,d\nspam.test,1,1,1,1\n")
    (folder / "overrides").write_text("good.test allow\n")
    Registry(folder / "models").publish(voting_model())
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        closed_port = closed.getsockname()[1]
        with cluster_or_skip(1, **broker_options(authority, closed_port)) as (broker,):
            yield SimpleNamespace(broker=broker, folder=folder, closed_port=closed_port)


@pytest.fixture
def tokens():
    with token_server(PASSWORD) as server:
        yield server


@pytest.fixture
def topics(secured, monkeypatch):
    """Also puts their names and the passwords in the environment."""
    topics = Topics.created(secured.broker.bootstrap, partitions=1)
    monkeypatch.chdir(secured.folder)
    for name, value in {
        "INPUT_TOPIC": topics.input,
        "OUTPUT_TOPIC": topics.output,
        "DEAD_LETTER_TOPIC": topics.dead,
        "GROUP": topics.group,
        "REGISTRY": "models",
        "SASL_PASSWORD": PASSWORD,
        "TLS_KEY_PASSWORD": KEY_PASSWORD,
    }.items():
        monkeypatch.setenv(f"SPAMICITY_{name}", value)
    return topics


def connection(secured, way, tokens=None):
    listener, *options = way.split()
    if listener == "TOKEN" and tokens:
        options += ["--oauth-token-url", tokens.url]
    return ["--bootstrap", secured.broker.addresses[listener], *options]


def run_every_command(cli, secured, topics, options):
    """Each has work to do, and must do it."""
    plain = secured.broker.bootstrap
    clients.produce(plain, topics.output, [verdict("good.test"), verdict("bad.test")])
    notes = {
        "reason": "?",
        "topic": topics.input,
        "partition": "0",
        "offset": "0",
        "timestamp": "9",
    }
    headers = [(f"spamicity.{name}", note.encode()) for name, note in notes.items()]
    clients.produce(plain, topics.dead, [(b"dead.test", b"{", headers)])
    outcomes = [cli(*command.split(), *options) for command in COMMANDS]
    assert [outcome.out for outcome in outcomes] == [
        f"Records sent to {topics.input}: 1\n",
        "Replayed: 1\n",
        "bad.test\ngood.test\n",
        "good.test\n",
        "bad.test\n",
    ], outcomes


def serve_one_record(secured, topics, options):
    """Returns all that the service showed of itself."""
    record = json.dumps({"host": "a.test", "features": dict.fromkeys("abcd", 1)}).encode()
    clients.produce(secured.broker.bootstrap, topics.input, [(b"a.test", record)])
    with Service("models", options[1], topics, *options[2:], "--log-level", "debug") as service:
        service.joined()
        wait_for(lambda: service.metric("verdicts_total"))
        metrics = service.get("/metrics")[1]
        assert service.stop() == 0
        assert b"a.test" in {
            r.key for r in clients.read_topic(secured.broker.bootstrap, topics.output)
        }
        return service.log + metrics


@pytest.mark.parametrize("way", WAYS_IN)
def test_every_command_works_through_each_way_in(cli, secured, topics, tokens, way):
    run_every_command(cli, secured, topics, connection(secured, WAYS_IN[way], tokens))


@pytest.mark.parametrize("way", WAYS_IN)
def test_librdkafka_gets_in_with_the_same_settings(secured, topics, tokens, way):
    words = connection(secured, WAYS_IN[way], tokens)
    names = [option.removeprefix("--").replace("-", "_") for option in words[::2]]
    producer = Producer(
        KafkaSettings(**dict(zip(names, words[1::2], strict=True))).librdkafka_config()
    )
    producer.produce(topics.input, b"hello")
    assert producer.flush(60) == 0
    assert [r.value for r in clients.read_topic(secured.broker.bootstrap, topics.input)] == [
        b"hello"
    ]


@pytest.mark.parametrize("way", ["client certificate", "scram 256"])
def test_service_scores_and_shows_no_secret(secured, topics, way):
    shown = serve_one_record(secured, topics, connection(secured, WAYS_IN[way]))
    assert PASSWORD not in shown
    assert KEY_PASSWORD not in shown


def test_extract_sends_through_a_login(cli, secured, topics):
    write_warc(archive := secured.folder / "crawl.warc", [page("http://a.test/", 5)])
    options = [*connection(secured, WAYS_IN["scram 256"]), "--jobs", 1]
    assert cli("extract", archive, *options).out == f"Records sent to {topics.input}: 1\n"


@pytest.mark.slow
def test_demo_runs_through_a_login(secured, topics):
    command = [sys.executable, "-m", "spamicity_cli", "demo"]
    subprocess.run([*command, *connection(secured, WAYS_IN["scram 256"])], check=True)


def test_password_file_saved_on_windows_is_enough(cli, secured, topics, monkeypatch):
    monkeypatch.delenv("SPAMICITY_SASL_PASSWORD")
    options = connection(secured, WAYS_IN["plain"])
    assert cli("blocklist", *options, "--sasl-password-file", "password").status == 0


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("way", ["plain", "scram 256"])
def test_wrong_password_gives_one_line_without_it(cli, secured, topics, command, way):
    options = [*connection(secured, WAYS_IN[way]), "--sasl-password-file", "wrong"]
    status, out, err = cli(*command.split(), *options)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert "refused the password of 'alice'" in err
    assert PASSWORD not in err


def test_service_with_a_wrong_password_exits_instead_of_retrying(secured, topics):
    _, address, *options = connection(secured, WAYS_IN["plain"])
    env = os.environ | {"SPAMICITY_SASL_PASSWORD": f"{PASSWORD}-not"}
    with Service("models", address, topics, *options, env=env) as service:
        assert service.process.wait(120) == 1
        assert service.log.count("refused the password of 'alice'") == 1
        assert PASSWORD not in service.log
        assert "Traceback" not in service.log


@pytest.mark.parametrize(
    ("way", "advice"),
    [
        ("TLS --security-protocol SSL", "is not trusted"),
        ("TLS --tls-ca other-ca.pem", "is not trusted"),
        ("TLS", "--security-protocol"),
        ("PLAINTEXT --tls-ca ca.pem", "--security-protocol"),
        ("LOGIN --tls-ca ca.pem", "--security-protocol"),
        ("BARE --sasl-username alice", "speaks SASL_SSL"),
        ("TLS --tls-ca ca.pem --sasl-username alice", "does not offer SASL PLAIN"),
        (f"{WAYS_IN['plain']} --sasl-mechanism SCRAM-SHA-512", "does not offer SASL SCRAM-SHA-512"),
        ("MUTUAL --tls-ca ca.pem", "--tls-cert"),
        ("MUTUAL --tls-ca ca.pem --tls-cert other-client.pem", "--tls-cert"),
        (
            f"{WAYS_IN['client certificate']} --tls-key-password-file wrong",
            "cannot load the client",
        ),
        ("TLS --tls-ca hosts.csv", "give a PEM file"),
        ("TLS --tls-ca ca.pem --security-protocol PLAINTEXT", "would ignore"),
        (f"{WAYS_IN['plain']} --sasl-password-file {PASSWORD}", "cannot read a password file"),
    ],
)
def test_mistaken_settings_give_one_line_of_advice(cli, secured, topics, way, advice):
    status, _, err = cli("blocklist", *connection(secured, way))
    assert (status, err.count("\n")) == (1, 1)
    assert advice in err
    assert PASSWORD not in err


def test_certificate_for_another_host_name_is_refused(cli, secured, topics):
    address = secured.broker.addresses["TLS"].replace("127.0.0.1", "localhost")
    assert "Hostname mismatch" in cli("blocklist", "--bootstrap", address, "--tls-ca", "ca.pem").err


@pytest.mark.parametrize("command", COMMANDS)
def test_user_without_acls_is_told_so(cli, secured, topics, command):
    options = connection(secured, "LOGIN --tls-ca ca.pem --sasl-username bob")
    status, _, err = cli(*command.split(), *options)
    assert (status, err.count("\n")) == (1, 1)
    assert re.search("ACLs|Authorization", err)


def test_set_aside_topic_that_an_acl_hides_is_not_taken_for_absent(cli, secured, topics):
    names = topics.input, topics.output, topics.dead
    grants = [("topic", name, "literal") for name in names] + [("group", topics.group, "prefixed")]
    bindings = [AclBinding(*grant, "User:bob", "*", "all", "allow") for grant in grants]
    admin = clients.admin(secured.broker.bootstrap)
    for granted in admin.create_acls(bindings).values():
        granted.result(60)
    clients.produce(secured.broker.bootstrap, topics.output, [verdict("bad.test")])
    options = connection(secured, "LOGIN --tls-ca ca.pem --sasl-username bob")
    for command in ("replay", "retract m1"):
        status, _, err = cli(*command.split(), *options)
        assert (status, f"{topics.input}.set-aside" in err, "ACLs" in err) == (1, True, True), err


def test_read_and_write_acls_are_enough_for_every_command(cli, secured, topics):
    grants = [("topic", "read"), ("topic", "write"), ("group", "read")]
    bindings = [
        AclBinding(kind, topics.input, "prefixed", "User:bob", "*", operation, "allow")
        for kind, operation in grants
    ]
    admin = clients.admin(secured.broker.bootstrap)
    for granted in admin.create_acls(bindings).values():
        granted.result(60)
    options = connection(secured, "LOGIN --tls-ca ca.pem --sasl-username bob")
    run_every_command(cli, secured, topics, options)
    serve_one_record(secured, topics, options)


def test_certificate_without_key_identifiers_passes_under_the_defaults_of_python_3_13(
    cli, secured, topics, monkeypatch
):
    def strict(*, cafile, create=ssl.create_default_context):
        context = create(cafile=cafile)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    host, port = secured.broker.addresses["TLS"].split(":")
    refusal = pytest.raises(ssl.SSLError, match="Authority Key Identifier")
    with refusal, socket.create_connection((host, port)) as plain:
        strict(cafile="ca.pem").wrap_socket(plain, server_hostname=host)
    monkeypatch.setattr(ssl, "create_default_context", strict)
    assert cli("blocklist", *connection(secured, WAYS_IN["tls"])).status == 0


def test_timeout_names_the_address_that_could_not_be_reached(secured):
    kafka = KafkaSettings(bootstrap=secured.broker.addresses["DOCKER"], broker_timeout=1)
    with pytest.raises(BrokerUnreachable, match=f"Kafka at 127.0.0.1:{secured.closed_port}"):
        run_with_kafka(ensure_topics(kafka, {"any": {}}))


def test_unreachable_advertised_address_is_named(cli, secured, topics):
    status, _, err = cli("blocklist", *connection(secured, "DOCKER"))
    assert (status, err.count("\n")) == (1, 1)
    assert f"cannot reach Kafka at 127.0.0.1:{secured.closed_port}," in err
    assert "advertised.listeners" in err


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--oauth-scope other", "insufficient_scope"),
        ("--sasl-password-file wrong", "invalid_client"),
    ],
)
def test_refusal_of_a_token_gives_the_reason(cli, secured, topics, tokens, options, reason):
    way = f"TOKEN --tls-ca ca.pem --sasl-username alice {options}"
    status, _, err = cli("blocklist", *connection(secured, way, tokens))
    assert (status, err.count("\n")) == (1, 1)
    assert reason in err
    assert PASSWORD not in err


def test_msk_token_reaches_the_broker(cli, secured, topics, dummy_aws_credentials, monkeypatch):
    """Only Amazon's brokers can accept one, so this broker's refusal is as far as a test gets."""
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    way = "TOKEN --tls-ca ca.pem --sasl-mechanism AWS_MSK_IAM"
    assert "refused the token" in cli("blocklist", *connection(secured, way)).err


def test_service_outlives_its_tokens_without_a_fault(secured, topics, tokens):
    tokens.lifetime = 2
    _, address, *options = connection(secured, WAYS_IN["oauth"], tokens)
    ledger = Ledger(secured.broker.bootstrap, topics)
    with Service("models", address, topics, *options, "--log-level", "debug") as service:
        service.joined()
        ledger.start_feeding(200)
        so_far = tokens.requests
        wait_for(lambda: tokens.requests >= so_far + 3)
        assert ledger.audit() == 0
        assert service.metric("reconnects_total") == 0
        assert PASSWORD not in service.log
        assert "eyJ" not in service.log  # Every token begins like this.


def test_send_waits_out_a_quota_for_longer_than_its_timeout(secured, topics):
    limit_user(secured.broker.bootstrap, "carol", 300_000)
    address = secured.broker.addresses["LOGIN"]
    kafka = KafkaSettings(
        bootstrap=address, tls_ca="ca.pem", sasl_username="carol", broker_timeout=2
    )
    messages = [(b"a.test", bytes(700_000), [])] * 3
    assert run_with_kafka(send_records(kafka, topics.input, messages)) == 3
    assert kafka.status.throttled_seconds > kafka.broker_timeout


@pytest.mark.slow
def test_service_under_a_quota_stays_ready_and_healthy(secured, topics):
    limit_user(secured.broker.bootstrap, "carol", 50_000)
    _, address, *options = connection(secured, "LOGIN --tls-ca ca.pem --sasl-username carol")
    ledger = Ledger(secured.broker.bootstrap, topics)
    for _ in range(30):  # Kafka never serves a batch that is larger than a quota's window.
        ledger.send(200)
        ledger.flush()
    with Service("models", address, topics, *options, "--broker-timeout", 4) as service:
        service.joined()
        give_up_at = time.monotonic() + 90
        while ledger.committed() < ledger.sent:
            assert (service.get("/readyz")[0], service.get("/healthz")[0]) == (200, 200)
            assert time.monotonic() < give_up_at
            time.sleep(0.2)
        assert ledger.audit() == 0
        assert service.metric("reconnects_total") == 0
        assert service.metric("throttled_seconds_total") > 8
