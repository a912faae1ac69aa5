"""Get the short-lived tokens of SASL OAUTHBEARER, from an OAuth server or from AWS's signer."""

import asyncio
import base64
import ssl
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from http.client import HTTPException
from importlib import import_module
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode, urlsplit

import msgspec
from aiokafka.abc import AbstractTokenProvider

_SECONDS_TO_ANSWER = 8
_MAX_ANSWER_BYTES = 1 << 20
_REFUSALS = (400, 401, 403, 404, 405, *range(300, 400))


class NoToken(OSError):
    """No token could be had. It is an OSError so that aiokafka tries the connection again."""


class TokenRefused(NoToken):
    """Our credentials or settings are wrong, so trying again will not help."""


class Token(NamedTuple):
    value: str
    expires_at: float
    """This is in seconds since 1970."""


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """Shares one token among all connections, and renews it when half of its life has gone."""

    def __init__(self, fetch: Callable[[], Token], extensions: Mapping[str, str]) -> None:
        self._fetch, self._extensions = fetch, dict(extensions)
        self._lock = threading.Lock()
        self.forget()

    def forget(self) -> None:
        """Drop the token, as after a broker has refused it."""
        self._token, self._renew_at = Token("", 0), 0.0

    def current(self) -> Token:
        """Return a valid token, or raise NoToken. This may block while it fetches one."""
        with self._lock:
            if time.time() >= self._renew_at:
                try:
                    self._token = self._fetch()
                except NoToken:
                    if time.time() >= self._token.expires_at:
                        raise
                self._renew_at = (time.time() + self._token.expires_at) / 2
            return self._token

    async def token(self) -> str:
        return (await asyncio.to_thread(self.current)).value

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def for_librdkafka(self, _config: str) -> tuple[str, float, str, dict[str, str]]:
        """Answer as the `oauth_cb` of confluent-kafka must."""
        return *self.current(), "spamicity", self._extensions


class _TokenAnswer(msgspec.Struct):
    access_token: str
    expires_in: float = 60  # RFC 6749 lets a server leave this out.


class _ErrorAnswer(msgspec.Struct):
    error: str


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: object, **__: object) -> None:
        """Follow none, as urllib would send the secret on to the new address."""


@dataclass(frozen=True)
class ClientCredentials:
    """Fetches tokens by OAuth's client credentials grant (RFC 6749, section 4.4)."""

    url: str
    client_id: str
    secret: str = field(repr=False)
    scope: str | None
    tls: ssl.SSLContext

    def __call__(self) -> Token:
        server, asked_at = f"the token server at {urlsplit(self.url).hostname}", time.time()
        try:
            answer = msgspec.json.decode(self._post(), type=_TokenAnswer, strict=False)
        except urllib.error.HTTPError as error:
            kind = TokenRefused if error.code in _REFUSALS else NoToken
            raise kind(
                f"{server} refused {self.client_id!r} ({_reason(error)}): check --oauth-token-url, "
                "--oauth-scope, --sasl-username and the password"
            ) from None
        except (OSError, HTTPException) as error:
            raise NoToken(f"cannot reach {server} ({error}): check --oauth-token-url") from None
        except ValueError:
            raise TokenRefused(f"{server} gave no access token: check --oauth-token-url") from None
        return Token(answer.access_token, asked_at + answer.expires_in)

    def _post(self) -> bytes:
        form = {"grant_type": "client_credentials"} | ({"scope": self.scope} if self.scope else {})
        login = base64.b64encode(f"{quote_plus(self.client_id)}:{quote_plus(self.secret)}".encode())
        headers = {"Authorization": f"Basic {login.decode()}", "Accept": "application/json"}
        request = urllib.request.Request(self.url, urlencode(form).encode(), headers)
        # Plain HTTP is for loopback only, and a proxy would see the secret.
        proxies = urllib.request.ProxyHandler(None if request.type == "https" else {})
        https = urllib.request.HTTPSHandler(context=self.tls)
        opener = urllib.request.build_opener(proxies, https, _NoRedirects)
        with opener.open(request, timeout=_SECONDS_TO_ANSWER) as response:
            return bytes(response.read(_MAX_ANSWER_BYTES))


def msk_token(region: str) -> Token:
    """Sign a token for Amazon MSK, with the credentials that any AWS client would find."""
    try:
        signer = import_module("aws_msk_iam_sasl_signer.MSKAuthTokenProvider")
    except ImportError:
        raise TokenRefused("AWS_MSK_IAM needs AWS's signer: pip install 'spamicity[msk]'") from None
    try:
        value, expires_at_ms = signer.generate_auth_token(region)
    except AttributeError:  # The signer fails like this when it finds no credentials.
        raise TokenRefused(
            "AWS_MSK_IAM found no AWS credentials: give this machine a role, or set "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ) from None
    except Exception as error:  # Each source of credentials has errors of its own.
        raise NoToken(f"cannot sign a token for Amazon MSK ({error})") from None
    return Token(value, expires_at_ms / 1000)


def _reason(error: urllib.error.HTTPError) -> str:
    """Give the status and OAuth's error code. The rest of the answer might repeat the secret."""
    try:
        code = msgspec.json.decode(error.read(_MAX_ANSWER_BYTES), type=_ErrorAnswer).error
    except (ValueError, OSError, HTTPException):
        return f"HTTP {error.code}"
    return f"HTTP {error.code}, {code[:60]!r}"
