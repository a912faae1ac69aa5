"""Log in to one broker, and let the cause of a failure through, which aiokafka's clients hide."""

from contextlib import closing
from typing import Any

from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator, collect_hosts
from aiokafka.errors import SaslAuthenticationFailed
from aiokafka.protocol.metadata import MetadataRequest

from stream.kafka.wire.client import address_of


class _OAuthAuthenticator(OAuthAuthenticator):  # type: ignore[misc]
    async def step(self, payload: bytes | None) -> Any:
        """Raise the broker's refusal of a token (RFC 7628), which aiokafka takes for a success."""
        if payload:
            raise SaslAuthenticationFailed(payload.decode(errors="replace"))
        return await super().step(payload)


class _Connection(AIOKafkaConnection):  # type: ignore[misc]
    def authenticator_oauth(self) -> OAuthAuthenticator:
        return _OAuthAuthenticator(sasl_oauth_token_provider=self._sasl_oauth_token_provider)


async def log_in(address: str, options: dict[str, Any]) -> list[str]:
    """Log in, and return the addresses that the cluster advertises for its brokers."""
    [(host, port, _)] = collect_hosts(address)
    with closing(_Connection(host, port, **options)) as connection:
        await connection.connect()
        response = await connection.send(MetadataRequest([]))
    return [address_of(host, port) for _, host, port, *_ in response.brokers]
