"""Label a crawl, on a local web page or in a spreadsheet: `spamicity review`."""

import io
import shlex
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from spamicity.errors import SpamicityError, counted
from spamicity.registry import Registry
from spamicity_cli.console import notice
from spamicity_cli.options import TableOptions
from trainer.settings import Settings

if TYPE_CHECKING:
    from trainer.review.session import Session


def review(
    data: Path,
    /,
    *,
    count: Annotated[
        int | None, Parameter(name="--next", validator=validators.Number(gte=1, lte=1_000_000))
    ] = None,
    queue: Literal["learn", "blocked", "disagree"] = "learn",
    search: str | None = None,
    registry: str | None = None,
    candidate: str | None = None,
    max_fpr: float = Settings.max_fpr,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65_535))] = 9467,
    table: TableOptions = TableOptions(),
) -> None:
    """Label the hosts that teach a model most, on a local web page.

    Answers are added to the last --labels file, or else to answers.csv.

    Parameters
    ----------
    data
        A table of hosts, or a folder of its parts.
    count
        Write this many hosts of the queue to stdout as CSV, instead of serving the page.
    queue
        The hosts that teach most, blocked hosts that may be innocent, or those on which two
        models disagree. The last two need --registry.
    search
        Start from the hosts that have these words.
    registry
        The models' folder or s3:// prefix.
    candidate
        The version to compare with the current model, if not the shadow or the newest.
    max_fpr
        The share of normal hosts that may be blocked, for the page's estimates.
    port
        The port on 127.0.0.1; 0 picks a free one.
    """
    from trainer.review.cards import card_of, write_csv  # Slow to load, and --help needs none.

    Settings(max_fpr=max_fpr)
    if not registry and (candidate or queue != "learn"):
        raise SpamicityError("this needs a model: give --registry")
    query = (search or "").strip()
    session = _open(data, table, max_fpr, registry, candidate)
    if queue == "disagree" and queue not in session.shortlists:
        raise SpamicityError("the registry has no shadow or newer model: name one with --candidate")
    session.learn()
    if count is None:
        _serve(session, port, {"queue": queue, "search": query})
        notice(f"Saved {counted(len(session.history), 'answer')}. To train on all the labels:")
        notice(f"  {_train_command(data, table, session.file.path, registry)}")
        return
    if query and session.is_sampled and len(session.upcoming(count, queue, query)) < count:
        session.search_everywhere(query)
    if session.ranking is None and queue == "learn" and not query and not registry:
        notice("no spam host is known yet, so these are random: find a few with --search WORD")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    hosts = session.upcoming(count, queue, query)
    write_csv((card_of(host, session, queue) for host in hosts), sys.stdout)


def _open(
    data: Path, table: TableOptions, max_fpr: float, registry: str | None, candidate: str | None
) -> "Session":
    from spamicity.tables import Request
    from trainer.data.labels import Labelling
    from trainer.review.answers import AnswerFile, answer_file_for
    from trainer.review.crawl import TableFile, read_crawl
    from trainer.review.disputes import Disputes
    from trainer.review.session import Session

    answers = answer_file_for(table.labels)
    label_files = [path for path in table.labels if path != answers]
    if answers.exists():
        label_files.append(answers)
        if answers not in table.labels:
            notice(f"using the earlier answers in {answers}")
    elif answers in table.labels:
        notice(f"{answers} does not exist yet")
    columns = table.label_column, table.positive, table.host_column
    labelling = Labelling(label_files, table.spam_list, table.normal_list, *columns)
    request = Request(
        exclude=table.exclude, host_column=table.host_column, label_column=table.label_column
    )
    disputes = Disputes.of(Registry(registry), candidate) if registry else None
    observe = disputes.observe if disputes else lambda _: None
    crawl = read_crawl(TableFile(data, request), labelling, notice, observe)
    if disputes:
        disputes.report(notice)
    return Session(crawl, AnswerFile(answers), max_fpr, disputes)


def _serve(session: "Session", port: int, place: dict[str, str]) -> None:
    from urllib.parse import urlencode

    from trainer.review.web import LOOPBACK, listen, serve

    # uvicorn raises a signal again once it has stopped, which would skip the last words.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    with listen(port) as listener:
        session.file.create()
        start = "" if place == {"queue": "learn", "search": ""} else f"?{urlencode(place)}"
        notice(f"Answers are saved in {session.file.path}. Press Ctrl+C to finish.")
        print(f"Open http://{LOOPBACK}:{listener.getsockname()[1]}/{start}", flush=True)
        serve(session, listener)


def _train_command(data: Path, table: TableOptions, answers: Path, registry: str | None) -> str:
    options = {
        "--spam-list": table.spam_list,
        "--normal-list": table.normal_list,
        "--labels": dict.fromkeys([*table.labels, answers]),
        "--label-column": [table.label_column],
        "--positive": [table.positive],
        "--host-column": [table.host_column],
        "--exclude": table.exclude,
        "--registry": [registry or "models"],
    }
    pairs = [(option, value) for option, values in options.items() for value in values if value]
    return shlex.join(["spamicity", "train", str(data), *(str(x) for pair in pairs for x in pair)])
