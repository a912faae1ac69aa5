"""What `retract` and `unblock` share: the current model, and the report of what changed."""

import sys
from pathlib import Path

from spamicity.overrides import Overrides, read_overrides
from spamicity.registry import Registry
from spamicity_cli.console import notice
from stream.service.layouts import read_layouts
from stream.verdicts.corrections import CurrentModel, Report


def current_model(registry: Registry) -> CurrentModel:
    """Load the model that a service on this registry would start with."""
    model, faults = registry.load_last_good()
    for fault in faults:
        notice(f"Caution: {fault}.")
    return CurrentModel(model, read_layouts(registry))


def read_rules(path: Path) -> Overrides:
    rules = read_overrides(path)
    for message in rules.notices:
        notice(f"Caution: {message}.")
    return rules


def print_report(report: Report, dry_run: bool) -> None:
    """List on stdout the hosts whose label changed, and count them on stderr."""
    sys.stdout.writelines(f"{host}\n" for host in report.changes)
    freed = sum(old == "spam" for old, _ in report.changes.values())
    blocked = sum(new == "spam" for _, new in report.changes.values())
    notice(
        f"Labels {'to change' if dry_run else 'changed'}: {len(report.changes):,} "
        f"({freed:,} no longer spam, {blocked:,} now spam)"
    )
    if report.without_rules:
        notice(
            f"Caution: {report.without_rules:,} spam hosts were not blocked again, as a rule may "
            "allow them: repeat this with the service's --overrides."
        )
    if report.without_record:
        notice(f"Tombstones, for hosts with no good record left: {report.without_record:,}")
