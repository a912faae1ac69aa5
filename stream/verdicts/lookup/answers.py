"""The class that answers questions about hosts, in process or behind the HTTP server."""

import tempfile
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from spamicity.errors import SpamicityError
from spamicity.hosts import BadHost, canonical_host
from spamicity.overrides import Overrides
from spamicity.verdicts import Verdict
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.service.reload import OverridesFile, refreshing
from stream.timestamps import now_in_ms
from stream.verdicts.blocklist import Policy, age_in_milliseconds
from stream.verdicts.lookup.following import Follower
from stream.verdicts.lookup.metrics import LookupMetrics
from stream.verdicts.lookup.store import Store

STALE_AFTER_SECONDS = 5

_WAIT_STEP_SECONDS = 0.02


class NotReady(SpamicityError):
    """The verdict topic has not been read to its end, so any answer could be wrong."""


class Answer(msgspec.Struct, omit_defaults=True, gc=False):
    """One name's answer has `host`, `blocked`, `verdict`, `age_seconds` and `error`."""

    host: str
    """The canonical host, or the text as it was given if it names none."""
    blocked: bool
    verdict: Verdict | None
    """The host's latest verdict. Overrides and expiry change `blocked`, and not this."""
    age_seconds: int | None = None
    """How long the topic has not been followed. It is None while the answer is current."""
    error: str | None = None
    """Why the text names no host."""


class Blocklist(NamedTuple):
    hosts: list[str]
    lost: list[str]
    """Hosts that a deleted verdict topic blocked. A crawler's list keeps them until they expire."""
    policy: Policy


class Lookup:
    """Follows the verdict topic on a thread, and says which hosts are blocked.

    Use it in a `with` statement, which waits until the topic has been read. It may be shared
    between threads. No answer waits for Kafka.

    Parameters
    ----------
    kafka
        The brokers, as HOST:PORT. What is not given comes from the SPAMICITY_ variables.
    topic
        The verdict topic, by default SPAMICITY_OUTPUT_TOPIC or host-verdicts.
    overrides
        A file of allowed and denied hosts, which is read again when it changes.
    max_age
        How long a verdict blocks its host, as 90m, 12h, 30d or 8w.
    store
        A folder to keep the verdicts in, for a quick restart. By default it is a temporary one.
    """

    def __init__(
        self,
        kafka: str | KafkaSettings | None = None,
        *,
        topic: str | None = None,
        overrides: str | Path | None = None,
        max_age: str = "30d",
        store: str | Path | None = None,
    ) -> None:
        if not isinstance(kafka, KafkaSettings):
            kafka = KafkaSettings(bootstrap=kafka) if kafka else KafkaSettings()
        kafka.client_options()  # Refuse bad settings here, as the thread would only retry them.
        topic = topic or TopicSettings().output_topic
        self._max_age_ms = age_in_milliseconds(max_age)
        self._no_overrides = Overrides({}, {})
        self._overrides: OverridesFile | None = None
        self.metrics = LookupMetrics()
        self.one_list_at_a_time = threading.Lock()
        """Held while a whole list is in memory, since it may be large."""
        with ExitStack() as resources:
            if overrides:
                self._overrides = OverridesFile(Path(overrides), self.metrics.reload_failing)
                resources.enter_context(refreshing(self._overrides.refresh))
            folder = store or resources.enter_context(tempfile.TemporaryDirectory())
            self.store = resources.enter_context(closing(Store(Path(folder))))
            self.follower = Follower(kafka, topic, self.store, self.metrics)
            resources.callback(self.follower.stop)
            self._resources = resources.pop_all()

    def __enter__(self) -> Self:
        try:
            self.wait()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def wait(self) -> None:
        """Block until there are answers. Raises SpamicityError if the topic cannot be read."""
        while not self.follower.is_ready():
            fault = self.follower.fault
            if fault and not self.follower.is_ready():
                raise fault
            time.sleep(_WAIT_STEP_SECONDS)

    @property
    def age_seconds(self) -> float:
        """The time since the topic's end was last reached. It is under a second in good health."""
        return self.follower.age_seconds()

    def is_blocked(self, name: str) -> bool:
        """Say if the host of a name or URL is blocked. Text that names no host is not."""
        return self.answers([name])[0].blocked

    def answers(self, names: Iterable[str]) -> list[Answer]:
        """Answer for each host name or URL, in order. Raises NotReady while the topic is read."""
        if isinstance(names, str):
            raise TypeError("answers takes several names; put a single one in a list")
        hosts, bad_names = [], {}
        for row, name in enumerate(names):
            try:
                hosts.append(canonical_host(name))
            except BadHost as error:
                hosts.append("")
                bad_names[row] = Answer(name, False, None, error=str(error))
        self.check_ready()
        found = self.store.get(hosts)
        self.check_ready()  # The store may have been cleared meanwhile.
        blocked = self.policy().are_blocked(hosts, found)
        age = self.age_seconds
        stale_for = round(age) if age > STALE_AFTER_SECONDS else None
        answers = [
            Answer(host, is_blocked, stored.verdict if stored else None, stale_for)
            for host, is_blocked, stored in zip(hosts, blocked, found, strict=True)
        ]
        for row, answer in bad_names.items():
            answers[row] = answer
        return answers

    def blocklist(self) -> Blocklist:
        """List the blocked hosts. This takes time and memory in proportion to their number."""
        self.check_ready()
        policy = self.policy()
        under_rules = self.store.hosts_under(policy.denied_domains())
        hosts = policy.blocked_hosts(chain(self.store.spam_hosts(), under_rules))
        lost = self._lost_hosts(policy)
        self.check_ready()
        return Blocklist(hosts, lost, policy)

    def counts(self) -> tuple[int, int]:
        """Count the `hosts` and the `lost` of `blocklist`, without listing what no rule touches."""
        self.check_ready()
        policy, store = self.policy(), self.store
        rules, oldest = policy.overrides, policy.oldest_block_ms
        near_rules = store.hosts_under([*rules.hosts, *rules.domains], only_spam=True)
        spam = {host: latest for host, latest in near_rules if latest.blocks(oldest)}
        ruled = policy.blocked_hosts(
            chain(spam.items(), store.hosts_under(policy.denied_domains()))
        )
        blocked = store.count_spam_since(oldest) - len(spam) + len(ruled)
        lost = self._lost_hosts(policy)
        self.check_ready()
        return blocked, len(lost)

    def policy(self) -> Policy:
        rules = self._overrides.rules if self._overrides else self._no_overrides
        return Policy(now_in_ms(), self._max_age_ms, rules)

    def check_ready(self) -> None:
        if not self.follower.is_ready():
            raise NotReady(str(self.follower.fault or "the verdict topic is still being read"))

    def _lost_hosts(self, policy: Policy) -> list[str]:
        lost = policy.blocked_hosts(self.store.lost_hosts())
        return [host for host in lost if host not in policy.overrides.hosts]
