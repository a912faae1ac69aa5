"""Turn the TLS and SASL settings into the options of aiokafka and of librdkafka."""

import os
import re
import ssl
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from spamicity.errors import SpamicityError
from stream.kafka.tokens import ClientCredentials, TokenProvider, msk_token

if TYPE_CHECKING:
    from stream.kafka.connection import KafkaSettings

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_MSK_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def aiokafka_options(kafka: "KafkaSettings") -> dict[str, Any]:
    protocol = _protocol(kafka)
    options: dict[str, Any] = {"client_id": "spamicity", "security_protocol": protocol}
    if protocol.endswith("SSL"):
        options["ssl_context"] = _tls_context(kafka)
    if protocol.startswith("SASL"):
        tokens = _token_provider(kafka)
        options["sasl_mechanism"] = "OAUTHBEARER" if tokens else kafka.sasl_mechanism
        if tokens:
            options["sasl_oauth_token_provider"] = tokens
        else:
            options["sasl_plain_username"], options["sasl_plain_password"] = _login(kafka)
    return options


def librdkafka_options(kafka: "KafkaSettings") -> dict[str, Any]:
    """Translate aiokafka's options, so that both libraries get the same checks and errors."""
    options = aiokafka_options(kafka)
    tokens = options.get("sasl_oauth_token_provider")
    certificate, key = kafka.tls_cert or kafka.tls_key, kafka.tls_key or kafka.tls_cert
    translated = {
        "client.id": options["client_id"],
        "security.protocol": options["security_protocol"].lower(),
        "ssl.ca.location": kafka.tls_ca and str(kafka.tls_ca),
        "ssl.certificate.location": certificate and str(certificate),
        "ssl.key.location": key and str(key),
        "ssl.key.password": key and _key_password(kafka),
        "sasl.mechanism": options.get("sasl_mechanism"),
        "sasl.username": options.get("sasl_plain_username"),
        "sasl.password": options.get("sasl_plain_password"),
        "oauth_cb": tokens and tokens.for_librdkafka,
    }
    return {name: value for name, value in translated.items() if value}


def _protocol(kafka: "KafkaSettings") -> str:
    """Choose the protocol. A login is unencrypted only if SASL_PLAINTEXT is asked for by name."""
    uses_tokens = kafka.oauth_token_url or kafka.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")
    has_login = bool(kafka.sasl_username or kafka.sasl_password_file or uses_tokens)
    has_tls_file = bool(kafka.tls_ca or kafka.tls_cert or kafka.tls_key)
    protocol = kafka.security_protocol
    if protocol is None:
        return "SASL_SSL" if has_login else "SSL" if has_tls_file else "PLAINTEXT"
    if (has_login and "SASL" not in protocol) or (has_tls_file and "SSL" not in protocol):
        raise SpamicityError(
            f"--security-protocol {protocol} would ignore the TLS or SASL options given: "
            "remove it or them"
        )
    return protocol


def _login(kafka: "KafkaSettings") -> tuple[str, str]:
    password = _secret(kafka.sasl_password_file, "SPAMICITY_SASL_PASSWORD")
    if not kafka.sasl_username or not password:
        raise SpamicityError(
            "SASL needs --sasl-username, and SPAMICITY_SASL_PASSWORD or --sasl-password-file"
        )
    return kafka.sasl_username, password


def _token_provider(kafka: "KafkaSettings") -> TokenProvider | None:
    """Return the provider of tokens, or None for a login with a password."""
    mechanism, url = kafka.sasl_mechanism, kafka.oauth_token_url
    if not url:
        if mechanism == "OAUTHBEARER" or kafka.oauth_scope or kafka.oauth_extensions:
            raise SpamicityError("a login with OAuth needs --oauth-token-url")
        return _msk_provider(_aws_region(kafka)) if mechanism == "AWS_MSK_IAM" else None
    if mechanism not in ("OAUTHBEARER", "PLAIN"):  # PLAIN is only the default.
        raise SpamicityError(f"--sasl-mechanism {mechanism} would ignore --oauth-token-url")
    if not _is_private(url):
        raise SpamicityError(
            "--oauth-token-url must be an https:// URL with no password in it, "
            "or an http:// one on loopback"
        )
    return _oauth_provider(
        url, *_login(kafka), kafka.oauth_scope, kafka.oauth_extensions, kafka.tls_ca
    )


@lru_cache(maxsize=8)  # All clients with the same settings share a token.
def _oauth_provider(
    url: str, client: str, secret: str, scope: str | None, extensions: str | None, ca: Path | None
) -> TokenProvider:
    tls = _trusting(ca)
    tls.load_default_certs()  # A private cluster may well use a public token server.
    pairs = [pair.partition("=") for pair in extensions.split(",")] if extensions else []
    fetch = ClientCredentials(url, client, secret, scope, tls)
    return TokenProvider(fetch, {name: value for name, _, value in pairs})


@lru_cache(maxsize=8)
def _msk_provider(region: str) -> TokenProvider:
    return TokenProvider(partial(msk_token, region), {})


def _is_private(url: str) -> bool:
    """Say whether a secret sent to this URL stays off the network or is encrypted."""
    try:
        parts = urlsplit(url)
        if parts.port == 0 or parts.username or not parts.hostname:
            return False
    except ValueError:
        return False
    return parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)


def _aws_region(kafka: "KafkaSettings") -> str:
    in_host = _MSK_HOST.search(kafka.bootstrap or "")
    region = in_host[1] if in_host else os.getenv("AWS_REGION") or os.getenv("AWS_DEFAULT_REGION")
    if not region:
        raise SpamicityError("--bootstrap does not show the cluster's region: set AWS_REGION")
    return region


def _tls_context(kafka: "KafkaSettings") -> ssl.SSLContext:
    context = _trusting(kafka.tls_ca)
    certificate = kafka.tls_cert or kafka.tls_key
    if certificate:
        password = _key_password(kafka)  # With None, OpenSSL would ask for it at the terminal.
        try:
            context.load_cert_chain(certificate, kafka.tls_key, password)
        except OSError as error:
            raise SpamicityError(
                f"cannot load the client certificate {certificate} ({error.strerror}): give "
                "matching PEM files as --tls-cert and --tls-key, and any password of the key "
                "in SPAMICITY_TLS_KEY_PASSWORD"
            ) from None
    return context


def _trusting(authorities: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=authorities)
    except OSError as error:
        raise SpamicityError(
            f"cannot load --tls-ca {authorities} ({error.strerror}): give a PEM file"
        ) from None
    # Python 3.13 demands extensions, such as the Authority Key Identifier, that Kafka's own
    # clients do not. The chain, the dates and the host name are still verified.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _key_password(kafka: "KafkaSettings") -> str:
    return _secret(kafka.tls_key_password_file, "SPAMICITY_TLS_KEY_PASSWORD")


def _secret(file: Path | None, variable: str) -> str:
    """Read a secret. None is kept in the settings, so no option, log or error can carry one."""
    if file is None:
        return os.getenv(variable, "")
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\n")
    except (OSError, UnicodeError):
        # The file is not named, in case the password itself was given in its place.
        raise SpamicityError(
            "cannot read a password file: --sasl-password-file and --tls-key-password-file "
            "take the path of a UTF-8 text file"
        ) from None
