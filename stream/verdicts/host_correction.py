"""Compare what the verdict topic says of one host with what it should say.

A correction is dated one millisecond after the verdict that it corrects, unless its own record is
later. The present time would outrank newer records that are still waiting to be scored.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from spamicity.overrides import Overrides
from spamicity.verdicts import Override, Verdict
from stream.kafka.delivery import Outgoing
from stream.set_aside import Period
from stream.verdicts.fallbacks import fallback_header
from stream.verdicts.format import Entry, redated
from stream.verdicts.rescoring import Findings

_NEVER = -1


class HostCorrection:
    """Holds a host's `old` and `new` verdict, without their times. None stands for no verdict."""

    def __init__(
        self,
        host: str,
        standing: Entry | None,
        findings: Findings,
        overrides: Overrides | None,
        topic_has_overrides: bool,
    ) -> None:
        """Without `overrides`, the host keeps the override that its standing verdict has."""
        self.host, self.judged = host, findings.latest.get(host)
        self._standing = standing or Entry(host, _NEVER, partition=0, verdict=None)
        self._periods = findings.periods
        self._set_aside_at = findings.set_aside_at.get(host, _NEVER)

        self.old = self._standing.verdict and replace(self._standing.verdict, observed_at=None)
        old_override = self.old.override if self.old else None
        self.new = self._right_verdict(old_override if overrides is None else overrides.match(host))

        # A tombstone does not tell whether a rule covers its host, and an allowed site comes first.
        rule_is_unknown = overrides is None and topic_has_overrides and self.old is None
        self.may_be_allowed = rule_is_unknown and self.new is not None and self.new.label == "spam"
        if self.may_be_allowed:
            self.new = None

    def is_needed(self) -> bool:
        if self.new != self.old:
            return True
        # The service may have yet to score the record that was set aside, and must then lose.
        if self._set_aside_at > self._standing.observed_at:
            return True
        is_undated = self.judged is not None and self.judged.is_undated
        return not is_undated and self._recorded_at() != max(self._standing.recorded_at, 0)

    def message(self, headers: Mapping[str, bytes | None], checked_to: int) -> Outgoing:
        """Encode the correction for a partition that was read up to the offset `checked_to`."""
        recorded_at, replaced_at = self._recorded_at(), self._standing.recorded_at
        observed_at = max(recorded_at, self._standing.observed_at + 1, self._set_aside_at + 1)
        void = [one for one in self._periods if one.until > recorded_at and one.since < observed_at]
        if replaced_at > recorded_at:
            void.append(Period(replaced_at, replaced_at))
        if void:
            headers = {**headers, **fallback_header(void, checked_to)}
        return redated(self.host, self.new, observed_at, recorded_at, headers)

    def _right_verdict(self, override: Override | None) -> Verdict | None:
        if self.judged and isinstance(self.judged.outcome, Verdict):
            return _overridden(self.judged.outcome, override)
        # An operator's rule outlives the host's records.
        return _overridden(self.old, override) if self.old and override else None

    def _recorded_at(self) -> int:
        if self.judged:
            return self.judged.recorded_at
        return self._standing.recorded_at if self.new else 0


def _overridden(verdict: Verdict, override: Override | None) -> Verdict:
    if override == "allow":
        return replace(verdict, label="normal", override=override, reasons=None)
    return replace(verdict, label="spam", override=override) if override else verdict
