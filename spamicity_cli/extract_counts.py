"""The counts that `spamicity extract` ends with."""

from collections import Counter

from spamicity.archives.captures import LEFT_OUT, UNREADABLE
from spamicity.archives.extraction import Extraction
from spamicity.archives.sources import Found
from spamicity.errors import SpamicityError, counted, listed
from spamicity.pages import FEATURE_SET
from spamicity_cli.console import notice

_MAX_NAMED_ARCHIVES = 20
_FLAWS = {
    "wrong_length": "the stated length is wrong, so it was read up to the next record",
    "missing_segment": "its later segments do not follow it, so only its start was read",
}


def print_counts(found: Found, result: Extraction) -> None:
    """Account for every file and every record, on stderr."""
    counts = result.counts
    for sentence in result.damage[:_MAX_NAMED_ARCHIVES]:
        notice(f"{sentence}: only its whole records were used.")
    notice(f"Archives: {len(found.archives):,}.")
    if result.resumed_archives:
        notice(f"  {result.resumed_archives:,} had been read by an earlier run")
    if result.damage:
        notice(f"  {len(result.damage):,} truncated or damaged")
    if found.other_files:
        names = listed(found.other_files, 3)
        notice(f"Files left out, as they are not named like archives: {names}.")
    used = [
        counted(counts["pages"], "page"),
        counted(counts["revisits"] - counts["no_original"], "revisit"),
        f"{counts['removals']:,} redirected or gone",
    ]
    notice(f"Records used: {', '.join(used)}.")
    for heading, reasons in [
        ("Records used despite a fault", _FLAWS),
        ("Records that could not be read", UNREADABLE),
        ("Records left out", LEFT_OUT),
    ]:
        met = [reason for reason in reasons if counts[reason]]
        if met:
            notice(f"{heading}: {sum(counts[reason] for reason in met):,}.")
        for reason in met:
            notice(f"  {counts[reason]:,} {reason}: {reasons[reason]}")
    if counts["hosts_without_page"]:
        notice(f"Hosts left out, as they have no readable page: {counts['hosts_without_page']:,}.")
    notice(f"Hosts extracted: {counts['hosts']:,}. Feature set: {FEATURE_SET}.")


def check_most_pages_were_read(counts: Counter[str]) -> None:
    """Raise if more records could not be read than gave a page."""
    lost = sum(counts[reason] for reason in UNREADABLE)
    if lost > counts["pages"]:
        raise SpamicityError(
            f"most pages could not be read ({lost:,} of {lost + counts['pages']:,}), "
            "so the records are incomplete: see the reasons above"
        )
