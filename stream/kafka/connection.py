"""Say where the cluster is and how to log in, connect to it, and explain a failure."""

import asyncio
import re
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from aiokafka import errors
from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from spamicity.errors import SpamicityError
from stream.kafka.security import aiokafka_options, librdkafka_options
from stream.kafka.tokens import NoToken, TokenRefused
from stream.kafka.wire.client import ClusterStatus, adapt
from stream.kafka.wire.login import log_in

SaslMechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
SecurityProtocol = Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"]
TopicName = Annotated[str, Field(pattern=r"^[a-zA-Z0-9._-]{1,249}$")]

_EXTENSIONS = r"^[A-Za-z]+=[!-+\--~]+(,[A-Za-z]+=[!-+\--~]+)*$"
_SECONDS_TO_ANSWER = 10
_SECONDS_TO_STOP = 1
_match_address = re.compile(r"(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::(\d{1,5}))?", re.ASCII).fullmatch


class BrokerUnreachable(SpamicityError):
    """The cluster does not answer. It may later."""


class AccessRefused(SpamicityError):
    """The cluster or its certificate was refused, or ours. Trying again will not help."""


class EnvironmentSettings(BaseSettings):
    """Reads each field that is not given from the variable SPAMICITY_<FIELD>."""

    model_config = SettingsConfigDict(
        env_prefix="SPAMICITY_", env_ignore_empty=True, frozen=True, use_attribute_docstrings=True
    )

    @model_validator(mode="wrap")
    @classmethod
    def _name_the_bad_option(cls, data: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return validate(data)
        except ValidationError as error:
            problem = error.errors()[0]
            field = "".join(map(str, problem["loc"][:1]))
            option = f"--{field.replace('_', '-')} (SPAMICITY_{field.upper()})"
            raise SpamicityError(
                f"bad {option if field else 'options'}: {problem['msg']}"
            ) from None


class TopicSettings(EnvironmentSettings):
    input_topic: TopicName = "host-features"
    """The topic of host records."""
    output_topic: TopicName = "host-verdicts"
    """The compacted topic of verdicts."""
    dead_letter_topic: TopicName = "host-features.dead"
    """The topic of records that could not be scored."""


class KafkaSettings(EnvironmentSettings):
    bootstrap: str | None = None
    """Brokers to contact first, as HOST:PORT, separated by commas."""
    security_protocol: SecurityProtocol | None = None
    """By default SASL_SSL with a login, else SSL with a TLS file, else PLAINTEXT."""
    tls_ca: Path | None = None
    """PEM file of the authorities that sign the brokers' certificates, if not the system's."""
    tls_cert: Path | None = None
    """PEM file of the client certificate."""
    tls_key: Path | None = None
    """PEM file of that certificate's key, if it has a file of its own."""
    tls_key_password_file: Path | None = None
    """File that holds the key's password. Or set SPAMICITY_TLS_KEY_PASSWORD."""
    sasl_mechanism: SaslMechanism = "PLAIN"
    """How to log in."""
    sasl_username: str | None = None
    """The user to log in as, or with OAuth the client id."""
    sasl_password_file: Path | None = None
    """File that holds the password or client secret. Or set SPAMICITY_SASL_PASSWORD."""
    oauth_token_url: str | None = None
    """The OAuth server's token endpoint. It selects OAUTHBEARER."""
    oauth_scope: str | None = None
    """The scope to ask that server for."""
    oauth_extensions: Annotated[str, Field(pattern=_EXTENSIONS)] | None = None
    """SASL extensions to send with the token, as NAME=VALUE, separated by commas."""
    broker_timeout: Annotated[float, Field(gt=0, le=86_400)] = 30
    """Seconds to wait for a cluster that has stopped answering."""

    _status: ClusterStatus = PrivateAttr(default_factory=ClusterStatus)

    @property
    def status(self) -> ClusterStatus:
        """Return what the clients made from these settings, or from a copy, have seen."""
        return self._status

    def client_options(self) -> dict[str, Any]:
        """Return keyword arguments for aiokafka's clients. They hold secrets: never log them."""
        return {"bootstrap_servers": _addresses(self.bootstrap), **aiokafka_options(self)}

    def librdkafka_config(self) -> dict[str, Any]:
        """Return the same settings for confluent-kafka's clients. They hold secrets too.

        With tokens it has an `oauth_cb`, which runs only when the client is polled.
        """
        return {
            "bootstrap.servers": ",".join(_addresses(self.bootstrap)),
            **librdkafka_options(self),
        }

    def new_client(self, kind: type, **options: Any) -> Any:
        """Make an aiokafka producer, consumer or bare client that reports to `status`."""
        client = kind(**self.client_options(), **options)
        adapt(client, self._status)
        return client


async def check_connection(kafka: KafkaSettings) -> KafkaSettings:
    """Log in to one broker, or raise BrokerUnreachable or AccessRefused.

    aiokafka's own bootstrap gives the same error for a wrong password and a closed port, and waits
    on each silent address in turn. So the settings returned name only the broker that answered.
    """
    options = aiokafka_options(kafka)
    seconds = min(kafka.broker_timeout, _SECONDS_TO_ANSWER)
    kafka.status.unreachable.clear()
    address, advertised = await _log_in_to_any(_addresses(kafka.bootstrap), options, seconds)
    if not advertised:
        raise BrokerUnreachable(f"Kafka at {address} has no broker that is ready: wait for one")
    if address not in advertised:
        await _log_in_to_any(advertised, options, seconds, advertised_by=address)
    return kafka.model_copy(update={"bootstrap": address})


def no_answer(kafka: KafkaSettings, doing: str) -> BrokerUnreachable:
    """Make the error for a cluster that stayed silent for `broker_timeout`."""
    return BrokerUnreachable(
        f"could not {doing}: no answer from Kafka at {_suspects(kafka)} in "
        f"{kafka.broker_timeout:g} s; check the cluster, or raise --broker-timeout"
    )


@asynccontextmanager
async def deadline(kafka: KafkaSettings, doing: str) -> AsyncIterator[None]:
    """Bound one exchange with the cluster, and put its failure in a line: "could not {doing}".

    The time does not run while a quota holds us back.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def expire_unless_throttled() -> None:
        nonlocal timer
        seconds_left = kafka.status.throttled_until + kafka.broker_timeout - time.monotonic()
        if seconds_left > 0:
            timer = loop.call_later(seconds_left, expire_unless_throttled)
        else:
            limit.reschedule(loop.time())

    timer = loop.call_later(kafka.broker_timeout, expire_unless_throttled)
    try:
        async with asyncio.timeout(None) as limit:
            yield
    except TimeoutError:
        raise no_answer(kafka, doing) from None
    except (
        errors.TopicAuthorizationFailedError,
        errors.GroupAuthorizationFailedError,
        errors.ClusterAuthorizationFailedError,
    ) as error:
        raise AccessRefused(f"could not {doing}: {error}; check this user's ACLs") from None
    except errors.MessageSizeTooLargeError as error:
        raise SpamicityError(f"could not {doing}: {error}; raise its max.message.bytes") from None
    except errors.KafkaError as error:
        kind = BrokerUnreachable if error.retriable else SpamicityError
        raise kind(f"could not {doing}: {error}; check Kafka at {_suspects(kafka)}") from None
    finally:
        timer.cancel()


@asynccontextmanager
async def started(client: Any, kafka: KafkaSettings) -> AsyncIterator[Any]:
    """Start a producer or consumer, and stop it in bounded time whatever the cluster does."""
    try:
        async with deadline(kafka, "start a client"):
            await client.start()
        yield client
    finally:
        await asyncio.wait([asyncio.create_task(client.stop())], timeout=_SECONDS_TO_STOP)


async def _log_in_to_any(
    addresses: list[str], options: dict[str, Any], seconds: float, advertised_by: str | None = None
) -> tuple[str, list[str]]:
    """Try all at once. Return the first address that works, and those that it advertises."""

    async def attempt(address: str) -> tuple[str, list[str]] | SpamicityError:
        try:
            return address, await asyncio.wait_for(log_in(address, options), seconds)
        except (OSError, ValueError, errors.KafkaError) as error:
            return _explained(error, address, advertised_by, options)

    attempts = [asyncio.create_task(attempt(address)) for address in addresses]
    failures = []
    try:
        for finished in asyncio.as_completed(attempts):
            outcome = await finished
            if not isinstance(outcome, SpamicityError):
                return outcome
            failures.append(outcome)
    finally:
        for task in attempts:
            task.cancel()
    raise max(failures, key=lambda failure: isinstance(failure, AccessRefused))


def _explained(
    error: Exception, address: str, advertised_by: str | None, options: dict[str, Any]
) -> SpamicityError:
    broker, advice = f"Kafka at {address}", "check --bootstrap and the broker"
    if advertised_by:
        broker += f", the address that {advertised_by} advertises"
        advice = "set the broker's advertised.listeners to an address that works from here"
    match error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error:
        case NoToken():
            kind = AccessRefused if isinstance(error, TokenRefused) else BrokerUnreachable
            return kind(str(error))
        case ssl.SSLCertVerificationError(verify_message=why):
            return AccessRefused(
                f"the certificate of {broker} is not trusted ({why.rstrip('.')}): "
                "check that --tls-ca holds its authority, and that it lists this host name"
            )
        case ssl.SSLError(reason=str(reason)) if "ALERT" in reason:
            return AccessRefused(
                f"{broker} refused the TLS handshake ({reason}): check --tls-cert and --tls-key"
            )
        case errors.SaslAuthenticationFailed() if "sasl_oauth_token_provider" in options:
            options["sasl_oauth_token_provider"].forget()
            return AccessRefused(
                f"{broker} refused the token ({_reason(error)}): check its scope, audience and "
                "issuer, or on Amazon MSK the IAM policy"
            )
        case errors.SaslAuthenticationFailed():
            return AccessRefused(
                f"{broker} refused the password of {options['sasl_plain_username']!r} "
                f"({_reason(error)}): check --sasl-username, and SPAMICITY_SASL_PASSWORD or "
                "--sasl-password-file"
            )
        case errors.UnsupportedSaslMechanismError() | errors.IllegalSaslStateError():
            return AccessRefused(
                f"{broker} does not offer SASL {options['sasl_mechanism']}: "
                "check --sasl-mechanism and --security-protocol"
            )
        case ConnectionResetError() | ssl.SSLError() | errors.KafkaError() | ValueError():
            # A broker that is starting or stopping does this too, so it is worth retrying.
            return BrokerUnreachable(
                f"{broker} closed the connection: check that it is up, and that this port "
                f"speaks {options['security_protocol']} (--security-protocol, --tls-cert)"
            )
    cause = "no answer" if isinstance(error, TimeoutError) else error
    return BrokerUnreachable(f"cannot reach {broker} ({cause}): {advice}")


def _reason(error: Exception) -> str:
    """Return the broker's own words, on one line."""
    return " ".join(" ".join(map(str, error.args)).split())


def _suspects(kafka: KafkaSettings) -> str | None:
    """Name the addresses that we could not connect to, or else the one that we began with."""
    return ", ".join(sorted(kafka.status.unreachable)) or kafka.bootstrap


def _addresses(bootstrap: str | None) -> list[str]:
    if not bootstrap:
        raise SpamicityError("no broker is named: give --bootstrap or set SPAMICITY_BOOTSTRAP")
    addresses = bootstrap.replace(",", " ").split()
    matches = [_match_address(address) for address in addresses]
    if not matches or not all(match and int(match[1] or 0) < 65_536 for match in matches):
        # It is not quoted, as people paste URLs with passwords in them.
        raise SpamicityError("--bootstrap must be HOST:PORT, or several with commas between")
    return addresses
