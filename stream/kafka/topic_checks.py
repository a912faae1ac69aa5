"""Find the settings under which a topic would lose what we need, and mend those that we may.

A setting that the topic inherits from the broker is nobody's choice, so we may change it. One that
someone set on the topic is theirs, so we only report it.
"""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from aiokafka import AIOKafkaClient

from stream.kafka.topics import TopicConfig
from stream.kafka.wire import admin

_POLICY = "cleanup.policy"
_FOR_EVER = "-1"

log = logging.getLogger(__name__)


class Problem(NamedTuple):
    """Describes an unsafe setting that was not mended."""

    topic: str
    setting: str
    value: str
    needed: str
    reason: str
    """This says why it was left as it is."""


async def mend_settings(client: AIOKafkaClient, topic: str, needed: TopicConfig) -> list[Problem]:
    """Bring a topic's settings up to `needed` where we may, and return what is still unsafe."""
    settings = await admin.topic_settings(client, topic, needed)
    problems = []
    for name, setting in _unsafe(settings, needed).items():
        reason = "only its owner may change it"
        if _may_change(name, setting, needed[name]):
            refusal = await admin.change_settings(client, topic, {name: needed[name]})
            if not refusal:
                change = {"setting": name, "from": setting.value, "to": needed[name]}
                log.warning("a topic's setting was mended", extra={"topic": topic, **change})
                continue
            reason = str(refusal)
        problems.append(Problem(topic, name, setting.value, needed[name], reason))
    return problems


def replication_problems(cluster: admin.Cluster) -> list[Problem]:
    """Report each topic that one broker's loss would destroy, if there are other brokers."""
    needed = str(min(len(cluster.brokers), 3))
    return [
        Problem(name, "replication.factor", "1", needed, "its partitions must be reassigned")
        for name, topic in cluster.topics.items()
        if topic.replicas == 1 < len(cluster.brokers)
    ]


def _may_change(name: str, setting: admin.Setting, needed: str) -> bool:
    if name != _POLICY:
        return setting.is_inherited
    # Going from "compact,delete" to "compact" only keeps more. Going to "delete" would drop data.
    return needed == "compact" and (setting.is_inherited or "compact" in setting.value)


def _unsafe(settings: Mapping[str, admin.Setting], needed: TopicConfig) -> dict[str, admin.Setting]:
    """Pick out a different cleanup policy, and each time that is too short."""
    return {
        name: setting
        for name, setting in settings.items()
        if name in needed
        and setting.value not in (needed[name], _FOR_EVER)
        and (name == _POLICY or int(setting.value) < int(needed[name]))
    }
