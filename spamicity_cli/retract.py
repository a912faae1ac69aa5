"""`spamicity retract`"""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from spamicity.errors import SpamicityError
from spamicity.registry import Registry
from spamicity_cli.console import notice
from spamicity_cli.kafka_options import KafkaOptions, TopicOptions, run_with_kafka
from spamicity_cli.undoing import current_model, print_report, read_rules
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.set_aside import Period
from stream.timestamps import MOST_MS_AHEAD, now_in_ms
from stream.verdicts.corrections import Retraction, correct

_VERSIONS_TO_SUGGEST = 5


def retract(
    *versions: str,
    since: str | None = None,
    until: str | None = None,
    restore: bool = False,
    registry: Annotated[str | None, Parameter(env_var="SPAMICITY_REGISTRY")] = None,
    overrides: Annotated[Path | None, Parameter(env_var="SPAMICITY_OVERRIDES")] = None,
    dry_run: bool = False,
    topics: TopicOptions = None,
    kafka: KafkaOptions = None,
) -> None:
    """Undo a bad model or a bad feed, and list the hosts whose label changes.

    The current model judges each host again, by its latest good record on the input topic.

    Parameters
    ----------
    versions
        The models whose verdicts to undo, as `spamicity models rollback` prints them.
    since
        Set aside the input records from this time on: 2027-01-04T09:30, in UTC unless it has an
        offset, or Unix time in seconds or milliseconds.
    until
        Set aside the input records up to this time, which by default is now.
    restore
        Take back the records from --since to --until, which an earlier run set aside.
    registry
        The models' folder or s3:// prefix.
    overrides
        The service's file of allowed and denied hosts. Without it, verdicts keep their overrides.
    dry_run
        List the hosts, but publish nothing.
    """
    if until and not since:
        raise SpamicityError("--until alone would cover every record before it: give --since too")
    period = _period(since, until, restore) if since else None
    if not period and (restore or not versions):
        raise SpamicityError("name what to undo: a model's version, or --since and --until")
    if not registry:
        raise SpamicityError(
            "the hosts are judged again by the current model: "
            "give --registry or set SPAMICITY_REGISTRY"
        )
    models = Registry(registry)
    current = current_model(models)
    if current.model.manifest.version in versions:
        raise SpamicityError(
            f"{current.model.manifest.version} is the current model: "
            "run `spamicity models rollback` first"
        )

    undo = Retraction(frozenset(versions), period, read_rules(overrides) if overrides else None)
    work = correct(kafka or KafkaSettings(), topics or TopicSettings(), undo, current, dry_run)
    report = run_with_kafka(work)
    if period:
        notice(f"Records {'taken back' if restore else 'set aside'}: those from {period}")
    _check_versions(undo, report.versions_seen | set(models.versions()))
    print_report(report, dry_run)


def _check_versions(undo: Retraction, known: set[str]) -> None:
    unknown = undo.versions - known
    if not unknown:
        return
    cause = f"neither the registry nor any verdict names {' or '.join(map(repr, sorted(unknown)))}"
    if unknown == undo.versions and not undo.period:
        newest = sorted(known, reverse=True)[:_VERSIONS_TO_SUGGEST]
        raise SpamicityError(f"{cause}: check it against {newest}")
    notice(f"Caution: {cause}.")


def _period(since: str, until: str | None, restore: bool) -> Period:
    now = now_in_ms()
    start = _milliseconds("--since", since)
    end = _milliseconds("--until", until) if until else now
    if end > now + MOST_MS_AHEAD:  # It would set aside good records that are yet to come.
        end = now
    if start > end:
        raise SpamicityError(f"--since {since} is after {until or 'the present'}; times are in UTC")
    return Period(max(start, 0), max(end, 0), is_set_aside=not restore)


def _milliseconds(option: str, text: str) -> int:
    if re.fullmatch(r"\d{13}", text):
        return int(text)
    if re.fullmatch(r"\d{10}(\.\d+)?", text):
        return round(float(text) * 1000)
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise SpamicityError(
            f"{option} {text!r} is not a time: write it as 2027-01-04T09:30 (in UTC), "
            "as 2027-01-04T10:30+01:00, or as Unix time"
        ) from None
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
