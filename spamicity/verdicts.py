"""What a record can end as: a verdict, a reject or a tombstone."""

from typing import Literal, get_args

import msgspec

Label = Literal["normal", "suspect", "spam"]
LABELS: tuple[Label, ...] = get_args(Label)
NORMAL, SUSPECT, SPAM = range(len(LABELS))

Override = Literal["allow", "deny"]
RecordId = str | int | float | None

RejectReason = Literal[
    "too_large",
    "bad_json",
    "bad_host",
    "bad_id",
    "bad_feature",
    "missing_features",
    "out_of_range",
    "wrong_feature_set",
    "unknown_layout",
    "bad_packing",
]


class Reason(msgspec.Struct, frozen=True, gc=False):
    """One feature's part in a host's score. A positive contribution points towards spam."""

    feature: str
    value: float | None
    contribution: float


class Verdict(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """What a model and the overrides say of one host. Block only where `label` is "spam"."""

    host: str
    id: RecordId = None
    label: Label
    spamicity: float
    model: str
    observed_at: int | None = None
    missing: int = 0
    override: Override | None = None
    reasons: list[Reason] | None = None


class Reject(msgspec.Struct, frozen=True, gc=False):
    """Why a record was not scored. `reason` is fit for a metric's label; `detail` is for people."""

    reason: RejectReason
    detail: str


class Tombstone(msgspec.Struct, frozen=True, gc=False):
    """A request to forget a host's verdict."""

    host: str


class Unscorable(Exception):
    """Carries a reject out of the code that reads one record."""

    def __init__(self, reason: RejectReason, detail: str) -> None:
        self.reject = Reject(reason, detail)
