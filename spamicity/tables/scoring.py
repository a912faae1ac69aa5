"""Score tables of any size, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spamicity.columns import name_key
from spamicity.errors import SpamicityError, listed
from spamicity.model import Model
from spamicity.records.json_record import Record, parse_record
from spamicity.records.texts import TERMS
from spamicity.scorer import Scorer
from spamicity.tables.batches import Notice
from spamicity.tables.formats import as_batch, naming, read_chunks
from spamicity.tables.json_lines import RecordLines
from spamicity.tables.parts import Paths, files_in, partition_of
from spamicity.tables.roles import Request
from spamicity.tables.rows import RowReader, Rows, summary_fault
from spamicity.verdicts import Reject, Verdict

# These come of scoring the wrong file, when a message for each row would only bury the cause.
_SAID_ONCE = ("missing_features", "wrong_feature_set")
_RECORDS_TO_TRY = 100


@dataclass(frozen=True, order=True)
class Failure:
    """A row that was not scored, or a run of rows that do not suit the model in the same way."""

    path: Path
    first_line: int
    last_line: int
    cause: str
    kind: str = ""
    """Neighbouring failures of one kind make a run. With no kind, a failure stands alone."""
    rows: int = 1

    def __str__(self) -> str:
        if self.rows == 1:
            return f"{self.path}: line {self.first_line}: {self.cause}"
        return f"{self.path}: lines {self.first_line} to {self.last_line}: {self.cause}"

    def is_continued_by(self, other: "Failure") -> bool:
        is_next = (self.path, self.last_line + 1) == (other.path, other.first_line)
        return is_next and self.kind == other.kind != ""


def score_tables(
    paths: Paths, scorer: Scorer, notice: Notice, host_column: str | None = None
) -> Iterator[tuple[list[Verdict], list[Failure]]]:
    """Yield verdicts and failures, each in the order of the files and their rows."""
    failures: list[Failure] = []
    for verdicts, new_failures in _outcomes(paths, scorer, notice, host_column):
        for failure in new_failures:
            if failures and failures[-1].is_continued_by(failure):
                run = failures.pop()
                failure = replace(run, last_line=failure.last_line, rows=run.rows + 1)
            failures.append(failure)
        # A run is held back, as the next batch may go on with it.
        finished = len(failures) - 1 if failures and failures[-1].kind else len(failures)
        yield verdicts, failures[:finished]
        del failures[:finished]
    yield [], failures


def lacking_columns(names: tuple[str, ...], model: Model) -> str | None:
    """Warn of the model's columns that a table lacks. One can turn all spam into suspects."""
    given = set(map(name_key, names))
    lacking = [name for name in model.used_features if name_key(name) not in given]
    if not lacking:
        return None
    can_block = set(lacking) <= set(model.manifest.features_with_gaps)
    effect = "they count as missing values" if can_block else "the model will label no host spam"
    return f"lacks the model's columns {listed(lacking)}, so {effect}: check the header"


def _outcomes(
    paths: Paths, scorer: Scorer, notice: Notice, host_column: str | None
) -> Iterator[tuple[list[Verdict], list[Failure]]]:
    texts = [TERMS] if scorer.model.uses_terms else []
    request = Request(scorer.model.used_features, texts, host_column=host_column)
    reader = RowReader(request)
    checked = set()
    of_whole_records: set[Path] = set()
    for path, chunk in read_chunks(files_in(paths), request, notice):
        if isinstance(chunk, RecordLines) and (
            path in of_whole_records or _are_whole_records(chunk, path, request)
        ):
            of_whole_records.add(path)
            yield _sorted_out(path, chunk.lines, _score_records(chunk, scorer), [])
            continue
        for rows in reader.rows(path, as_batch(path, chunk)):
            layout = rows.names, rows.has_names, tuple(rows.texts)
            if layout not in checked and (rows.lines or rows.names):
                checked.add(layout)
                with naming(path):
                    for warning in _check_columns(rows, scorer):
                        notice(f"{path}: {warning}")
            outcomes = scorer.score_table(
                rows.names,
                rows.features,
                rows.hosts,
                rows.ids,
                rows.feature_set,
                rows.texts.get(TERMS),
            )
            unread = [Failure(path, line, line, cause) for line, cause in rows.bad]
            yield _sorted_out(path, rows.lines, outcomes, unread)


def _are_whole_records(chunk: RecordLines, path: Path, request: Request) -> bool:
    """Tell whether the service could read these records, with no help from options or folders."""
    if request.host_column is not None or any(map(request.needs, partition_of(path))):
        return False
    return any(isinstance(parse_record(data), Record) for data in chunk.records[:_RECORDS_TO_TRY])


def _score_records(chunk: RecordLines, scorer: Scorer) -> list[Verdict | Reject]:
    """Score JSON records as bytes, which is the service's way and much the fastest."""
    outcomes = scorer.score(chunk.records)
    for row, outcome in enumerate(outcomes):
        if type(outcome) is Verdict and summary_fault(outcome.host, None):
            record = parse_record(chunk.records[row])
            fault = isinstance(record, Record) and summary_fault(record.host, record.feature_set)
            if fault:
                outcomes[row] = Reject("bad_host", fault)
    return outcomes


def _check_columns(rows: Rows, scorer: Scorer) -> Iterator[str]:
    """Stop at once if no row could be scored, and yield warnings about columns that are lacking."""
    filled = np.zeros((1, len(rows.names)))
    feature_set = scorer.model.manifest.feature_set
    [outcome] = scorer.score_table(rows.names, filled, ["probe"], None, feature_set, [b"x"])
    if isinstance(outcome, Reject) and outcome.reason == "missing_features":
        raise SpamicityError(
            f"the file lacks the model's columns ({outcome.detail}): "
            "columns are matched by name, so check the header and the registry"
        )
    if scorer.model.requires_terms and TERMS not in rows.texts:
        raise SpamicityError(f"the model reads terms, and no column is named {TERMS!r}")
    if not rows.has_names:
        remedy = "name the hosts' column with --host-column"
        if scorer.overrides is not None:
            raise SpamicityError(
                f"no column is named host, and overrides go by host name: {remedy}"
            )
        if rows.host_ids is None:
            yield f"no column is named host, so row numbers stand in for the hosts: {remedy}"
    warning = lacking_columns(rows.names, scorer.model)
    if warning:
        yield warning


def _sorted_out(
    path: Path, lines: Sequence[int], outcomes: list[Verdict | Reject], failures: list[Failure]
) -> tuple[list[Verdict], list[Failure]]:
    verdicts = [outcome for outcome in outcomes if type(outcome) is Verdict]
    if len(verdicts) < len(outcomes):
        for line, outcome in zip(lines, outcomes, strict=True):
            if isinstance(outcome, Reject):
                failures.append(Failure(path, line, line, outcome.detail, _kind_of(outcome)))
    return verdicts, sorted(failures)


def _kind_of(reject: Reject) -> str:
    if reject.reason == "out_of_range":  # Its details differ from row to row.
        return reject.reason
    return reject.detail if reject.reason in _SAID_ONCE else ""
