"""Undo verdicts: choose the hosts at stake, judge them again, and publish what differs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice

from spamicity.model import Model
from spamicity.overrides import Overrides
from spamicity.records.packed import Layout
from spamicity.scorer import Scorer
from spamicity.verdicts import Label
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.kafka.positions import Offsets
from stream.kafka.reading import TopicReader, open_topic
from stream.kafka.writing import Placed, open_writer
from stream.set_aside import Period, read_periods, write_period
from stream.timestamps import now_in_ms
from stream.verdicts.format import Entry, entries
from stream.verdicts.host_correction import HostCorrection
from stream.verdicts.latest import Census, Latest
from stream.verdicts.ordering import key_hashes, restore_buried
from stream.verdicts.rescoring import Findings, Rescorer

CORRECTION_HEADER = "spamicity.correction"
"""Names the undo that wrote a record, so that a second run can finish a killed one."""

_RECORDS_A_WRITE = 10_000
_MOST_RESTORING_ROUNDS = 3  # Only a running service can keep burying, and it restores too.


@dataclass(frozen=True)
class Retraction:
    """Undoes the verdicts of some models, and those made from the records of a period."""

    versions: frozenset[str]
    period: Period | None = None
    overrides: Overrides | None = None
    """Without these, each verdict keeps the override that it has."""

    @property
    def name(self) -> str:
        return " ".join(["retract", *sorted(self.versions), str(self.period or "")]).strip()

    def concerns(self, entry: Entry) -> bool:
        if entry.verdict is not None and entry.verdict.model in self.versions:
            return True
        if self.period and self.period.since <= entry.recorded_at <= self.period.until:
            return True
        return _was_written_by(self, entry)

    def needs_model(self, host: str) -> bool:
        return True


@dataclass(frozen=True)
class Unblocking:
    """Undoes the verdicts that disagree with the overrides: a rule is new, changed or gone."""

    overrides: Overrides
    name = "unblock"
    period = None

    def concerns(self, entry: Entry) -> bool:
        verdict = entry.verdict
        return verdict is not None and verdict.override != self.overrides.match(entry.host)

    def needs_model(self, host: str) -> bool:
        return self.overrides.match(host) is None


Undo = Retraction | Unblocking


@dataclass(frozen=True)
class CurrentModel:
    """The model that judges the hosts again, with the layouts of packed records."""

    model: Model
    layouts: Mapping[str, Layout]


@dataclass
class Report:
    """What an undo changed, or would change."""

    versions_seen: set[str] = field(default_factory=set)
    """Every model that the verdict topic names."""
    changes: dict[str, tuple[Label | None, Label | None]] = field(default_factory=dict)
    """The old and new label of each host whose label changed. None stands for no verdict."""
    without_record: int = 0
    """Hosts that got a tombstone because they have no good record left."""
    without_model: int = 0
    """Hosts that were left as they are, because judging them needs a model and none was given."""
    without_rules: int = 0
    """Hosts that were not blocked, because they may be allowed and no overrides were given."""

    def add(self, correction: HostCorrection) -> None:
        self.without_rules += correction.may_be_allowed
        old, new = (each.label if each else None for each in (correction.old, correction.new))
        if old != new:
            self.changes[correction.host] = old, new
            self.without_record += new is None and correction.judged is None


@dataclass
class _Suspects:
    """What the verdict topic says of the hosts that the undo may concern."""

    partitions: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Each host's home partition, and any other that holds it from before partitions were added."""
    read_to: Offsets = field(default_factory=dict)
    standing: dict[str, Entry] = field(default_factory=dict)


@dataclass
class _Survey:
    """What a first reading of the whole verdict topic finds."""

    hosts: set[str] = field(default_factory=set)
    """Those with any record, however old, that the undo concerns or wrote."""
    versions: set[str] = field(default_factory=set)
    has_reasons: bool = False
    has_overrides: bool = False


async def correct(
    kafka: KafkaSettings,
    topics: TopicSettings,
    undo: Undo,
    current: CurrentModel | None,
    dry_run: bool = False,
) -> Report:
    """Carry out an undo. It is safe to kill, to repeat, and to run beside the service."""
    async with open_topic(kafka, topics.output_topic) as reader:
        survey = await _survey(reader, undo)
        report, rescorer, in_period = Report(survey.versions), None, set()
        if current:
            scorer = Scorer(current.model, explain="spam" if survey.has_reasons else "none")
            rescorer = Rescorer(kafka, topics.input_topic, scorer, current.layouts)
        if rescorer and undo.period:
            in_period = await rescorer.hosts_in(undo.period)
            if not dry_run:
                await write_period(kafka, topics.input_topic, undo.period)

        suspects = await _read_suspects(reader, survey.hosts | in_period)
        at_stake = _hosts_at_stake(undo, suspects.standing, in_period)
        to_judge, findings = set(filter(undo.needs_model, at_stake)), Findings()
        if rescorer is None:
            at_stake, report.without_model = at_stake - to_judge, len(to_judge)
        elif to_judge:
            periods = await read_periods(kafka, topics.input_topic)
            if undo.period and dry_run:
                periods.append(undo.period)
            read_at = {host: entry.observed_at for host, entry in suspects.standing.items()}
            findings = await rescorer.find(to_judge, periods, read_at)

        corrections = []
        for host in sorted(at_stake):
            standing = suspects.standing.get(host)
            one = HostCorrection(host, standing, findings, undo.overrides, survey.has_overrides)
            report.add(one)
            if one.is_needed():
                corrections.append(one)
        if suspects.partitions and not dry_run:
            await _publish(reader, undo, corrections, suspects)
    return report


async def _survey(reader: TopicReader, undo: Undo) -> _Survey:
    survey, census = _Survey(), Census()
    async for run in reader.read({}, await reader.ends()):
        for entry in census.entries(run):
            if entry.verdict is not None:
                survey.versions.add(entry.verdict.model)
                survey.has_reasons |= entry.verdict.reasons is not None
                survey.has_overrides |= entry.verdict.override is not None
            if undo.concerns(entry) or _was_written_by(undo, entry):
                survey.hosts.add(entry.host)
    census.check(reader.topic)
    return survey


async def _read_suspects(reader: TopicReader, hosts: set[str]) -> _Suspects:
    if not hosts:
        return _Suspects()
    ends = await reader.ends()
    latest = Latest(len(ends))
    suspects = _Suspects({host: (latest.home(host),) for host in hosts}, ends)
    async for run in reader.read({}, ends):
        for entry in entries(run, only=hosts):
            if entry.partition not in suspects.partitions[entry.host]:
                suspects.partitions[entry.host] += (entry.partition,)
            if latest.add(entry):
                suspects.standing[entry.host] = entry
    return suspects


def _hosts_at_stake(
    undo: Undo, standing: Mapping[str, Entry], in_period: Iterable[str]
) -> set[str]:
    """Add to the hosts of wrong verdicts those whose record in the period may be yet to score."""
    hosts = {host for host, entry in standing.items() if undo.concerns(entry)}
    until = undo.period.until if undo.period else 0
    return hosts | {h for h in in_period if h not in standing or standing[h].recorded_at <= until}


def _was_written_by(undo: Undo, entry: Entry) -> bool:
    return bool(entry.headers) and (CORRECTION_HEADER, undo.name.encode()) in entry.headers


async def _publish(
    reader: TopicReader, undo: Undo, corrections: Iterable[HostCorrection], suspects: _Suspects
) -> None:
    """Write to every partition that holds a host, so that compaction leaves no wrong copy."""
    headers, partitions = {CORRECTION_HEADER: undo.name.encode()}, suspects.partitions
    records = (
        Placed(partition, now_in_ms(), correction.message(headers, suspects.read_to[partition]))
        for correction in corrections
        for partition in partitions[correction.host]
    )
    keys = key_hashes(
        [host for host, numbers in partitions.items() for _ in numbers],
        [number for numbers in partitions.values() for number in numbers],
    )
    async with open_writer(reader.kafka, reader.topic) as writer:
        for share in iter(lambda: list(islice(records, _RECORDS_A_WRITE)), []):
            await writer.write_placed(share)
        # A correction buries any newer verdict that the service published meanwhile.
        for _ in range(_MOST_RESTORING_ROUNDS):
            if not await restore_buried(reader, writer, keys, await reader.ends()):
                break
