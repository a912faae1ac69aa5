"""From pages to host records: a page gives a summary, summaries merge, a summary gives a record.

docs/pages.md says what a record holds.
"""

from spamicity.pages.host_record import (
    FEATURE_SET,
    NAMES,
    HostRecord,
    record_of,
    records_from_pages,
)
from spamicity.pages.page import MAX_PAGE_BYTES, NotAPage, Page
from spamicity.pages.summary import BadSummary, HostSummary, summarize

__all__ = [
    "FEATURE_SET",
    "MAX_PAGE_BYTES",
    "NAMES",
    "BadSummary",
    "HostRecord",
    "HostSummary",
    "NotAPage",
    "Page",
    "record_of",
    "records_from_pages",
    "summarize",
]
