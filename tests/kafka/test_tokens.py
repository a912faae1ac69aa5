"""Tokens, with no broker. test_security.py shows them to a real one."""

import base64
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from spamicity.errors import SpamicityError
from stream.kafka.connection import KafkaSettings
from stream.kafka.tokens import NoToken, Token, TokenProvider, TokenRefused, msk_token
from tests.kafka.token_server import token_server

SECRET = "s3cret: +/=%é"

pytestmark = pytest.mark.usefixtures("dummy_aws_credentials")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SPAMICITY_SASL_PASSWORD", SECRET)
    with token_server(SECRET) as server:
        yield server


def provider(**settings):
    kafka = KafkaSettings(**{"bootstrap": "127.0.0.1:1", "sasl_username": "me"} | settings)
    return kafka.client_options()["sasl_oauth_token_provider"]


def test_clients_with_the_same_settings_share_one_token(server):
    tokens = {provider(oauth_token_url=server.url).current() for _ in range(3)}
    assert (len(tokens), server.requests) == (1, 1)


def test_a_token_is_renewed_at_half_its_life_and_kept_while_renewal_fails(monkeypatch):
    answers = [Token("first", 100), Token("second", 200)]

    def fetch():
        if not answers:
            raise NoToken("away")
        return answers.pop(0)

    def token_at(now):
        monkeypatch.setattr(time, "time", lambda: now)
        return tokens.current().value

    tokens = TokenProvider(fetch, {})
    assert [token_at(now) for now in (0, 49, 51, 199)] == ["first", "first", "second", "second"]
    with pytest.raises(NoToken):
        token_at(201)


@pytest.mark.parametrize(
    ("answer", "is_final", "words"),
    [
        ((401, {"error": "invalid_client", "error_description": SECRET}), True, "invalid_client"),
        ((503, "busy"), False, "HTTP 503"),
        ((302, {}), True, "HTTP 302"),
        ((200, "<html>"), True, "gave no access token"),
    ],
)
def test_a_bad_answer_is_explained_and_no_redirect_is_followed(server, answer, is_final, words):
    server.fixed_answer = answer
    with pytest.raises(NoToken, match=words) as failure:
        provider(oauth_token_url=server.url).current()
    assert (isinstance(failure.value, TokenRefused), server.requests) == (is_final, 1)
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"oauth_token_url": "http://login.invalid/token"}, "must be an https"),
        ({"oauth_token_url": "https://me:pw@login.invalid/token"}, "no password in it"),
        ({"oauth_token_url": "https://login.invalid:port/token"}, "must be an https"),
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs --oauth-token-url"),
        ({"oauth_scope": "kafka"}, "needs --oauth-token-url"),
        ({"oauth_token_url": "https://x.invalid", "sasl_mechanism": "SCRAM-SHA-256"}, "ignore"),
        ({"oauth_extensions": "no value"}, "--oauth-extensions"),
        ({"sasl_mechanism": "AWS_MSK_IAM"}, "set AWS_REGION"),
    ],
)
def test_mistaken_settings_are_refused_before_anything_is_sent(server, settings, words):
    with pytest.raises(SpamicityError, match=words):
        provider(**settings)


@pytest.mark.parametrize("service", ["kafka", "kafka-serverless"])
def test_an_msk_token_is_signed_for_the_region_in_the_brokers_name(service):
    bootstrap = f"b-1.example.c2.{service}.eu-west-3.amazonaws.com:9098"  # It is never contacted.
    token = provider(bootstrap=bootstrap, sasl_mechanism="AWS_MSK_IAM").current()
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token.value + "==").decode()).query)
    key, _, region, *_ = query["X-Amz-Credential"][0].split("/")
    assert (query["Action"], key, region) == (["kafka-cluster:Connect"], "dummy", "eu-west-3")
    assert token.expires_at == pytest.approx(time.time() + 900, abs=60)


def test_missing_aws_credentials_are_named(monkeypatch):
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: None)
    with pytest.raises(TokenRefused, match="no AWS credentials"):
        msk_token("eu-west-3")
