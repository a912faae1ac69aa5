"""Explain one host's verdict, in words that can be sent to the site's owner."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec

from spamicity.errors import SpamicityError
from spamicity.model.descriptions import describe_reason
from spamicity.records.json_record import parse_record
from spamicity.records.messages import Messages
from spamicity.records.packed import LAYOUT_HEADER, Layout, packed_texts
from spamicity.registry import Registry
from spamicity.scorer import Scorer
from spamicity.verdicts import Label, Override, Reason, Reject, Unscorable, Verdict
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.kafka.reading import open_topic
from stream.verdicts.blocklist import Policy
from stream.verdicts.search import find_record, find_verdict

_MEANINGS: dict[Label, str] = {
    "spam": "spam",
    "suspect": "suspect, which is not enough to block a site",
    "normal": "normal",
}
_DECISIONS: dict[Override, str] = {"allow": "allowed", "deny": "denied"}


class WordedReason(Reason, frozen=True):
    text: str


class Explanation(msgspec.Struct, kw_only=True):
    """What `why --json` prints. What is not known is None or empty."""

    host: str
    blocked: bool
    label: Label | None = None
    spamicity: float | None = None
    model: str | None = None
    observed_at: datetime | None = None
    expires_at: datetime | None = None
    override: Override | None = None
    rule: str | None = None
    """The host or `*.domain` in the overrides file that decides."""
    reasons: list[WordedReason] = []
    title: str | None = None
    addresses: list[str] = []
    notices: list[str] = []
    """For the operator: why something is missing."""


async def explain_host(
    host: str,
    kafka: KafkaSettings,
    topics: TopicSettings,
    registry: Registry | None,
    policy: Policy,
    store: Path,
) -> Explanation:
    """Gather what is known of a canonical host. Reasons and addresses need its input record."""
    async with open_topic(kafka, topics.output_topic) as reader:
        latest = await find_verdict(reader, host, store)
    [blocked] = policy.are_blocked([host], [latest])
    rule = policy.deciding_rule(host)
    result = Explanation(
        host=host, blocked=blocked, override=policy.overrides.match(host), rule=rule
    )
    if latest is None or latest.verdict is None:
        return result

    verdict = latest.verdict
    result.label, result.spamicity, result.model = verdict.label, verdict.spamicity, verdict.model
    result.override = result.override or verdict.override
    result.observed_at = _date(latest.recorded_at)
    if verdict.label == "spam" and not rule:
        result.expires_at = _date(latest.recorded_at + policy.max_age_ms)
    reasons = verdict.reasons
    try:
        async with open_topic(kafka, topics.input_topic) as reader:
            record = await find_record(reader, host, latest.recorded_at)
        if record is None:
            raise SpamicityError(f"its record was not found in {topics.input_topic}")
        layouts = _layouts_of(record, registry)
        texts = _texts_of(record, layouts)
        result.title, result.addresses = texts.get("title"), texts.get("addresses", "").split()
        reasons = reasons or _reasons_of(record, layouts, verdict, registry)
    except SpamicityError as error:
        result.notices.append(f"Some of the evidence is missing: {error}.")
    result.reasons = [
        WordedReason(each.feature, each.value, each.contribution, describe_reason(each))
        for each in reasons or ()
    ]
    return result


def as_text(explanation: Explanation) -> str:
    """Write an explanation for a person. Control characters from a page become spaces."""
    state = "is blocked" if explanation.blocked else "is not blocked"
    lines = [f"{explanation.host} {state}.", "", *_decision(explanation)]
    if explanation.reasons and not explanation.override:
        lines += ["", "What weighed most, strongest first:"]
        lines += [f"- {reason.text}" for reason in explanation.reasons]
    if explanation.title:
        lines += ["", f"The title of the site: {explanation.title}"]
    if explanation.addresses:
        lines += ["", "Some of the pages that were read:"]
        lines += [f"- {address}" for address in explanation.addresses]
    return "\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)


def _decision(explanation: Explanation) -> list[str]:
    lines = []
    if explanation.override:
        rule = f"the rule for {explanation.rule}" if explanation.rule else "a rule"
        lines.append(f"The operator has {_DECISIONS[explanation.override]} it, by {rule}.")
    if explanation.label is None:
        return [*lines, "There is no verdict on it."]
    lines.append(f"Its pages were last seen on {_worded(explanation.observed_at)}.")
    if not explanation.override:
        lines.append(f"The model {explanation.model} labelled it {_MEANINGS[explanation.label]}.")
        lines.append(f"Its score is {explanation.spamicity:.2f}, from -1 (normal) to 1 (spam).")
    if explanation.expires_at:
        verb = "ends" if explanation.blocked else "ended"
        lines.append(f"The block {verb} on {_worded(explanation.expires_at)}.")
    return lines


def _layouts_of(record: Messages, registry: Registry | None) -> dict[str, Layout]:
    """Load the layout of a packed record. A JSON record has none."""
    [layout_id] = record.texts(record.header(LAYOUT_HEADER))
    if layout_id is None:
        return {}
    layout = registry.load_layout(layout_id) if registry else None
    if layout is None:
        raise SpamicityError("its record is packed, so give the --registry that has its layout")
    return {layout_id: layout}


def _texts_of(record: Messages, layouts: dict[str, Layout]) -> dict[str, str]:
    for layout in layouts.values():
        with suppress(Unscorable):
            texts = packed_texts(layout, record.value(0))
            return {name: text.decode(errors="replace") for name, text in texts.items()}
    parsed = parse_record(record.value(0))
    return {} if isinstance(parsed, Reject) else parsed.texts


def _reasons_of(
    record: Messages, layouts: dict[str, Layout], verdict: Verdict, registry: Registry | None
) -> list[Reason] | None:
    """Judge the record again with the model that gave the verdict, this time with reasons."""
    if registry is None:
        raise SpamicityError("give --registry for the reasons")
    scorer = Scorer(registry.load(verdict.model), explain="all")
    [outcome] = scorer.judge_messages(record, layouts).outcomes
    return outcome.reasons if isinstance(outcome, Verdict) else None


def _date(milliseconds: int) -> datetime | None:
    with suppress(OverflowError):
        return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=milliseconds)
    return None


def _worded(date: datetime | None) -> str:
    return f"{date.day} {date:%B %Y at %H:%M} UTC" if date else "an unknown date"
