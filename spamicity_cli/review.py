"""Label a crawl, on a local web page or in a spreadsheet: `spamicity review`."""

import io
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from spamicity.errors import SpamicityError, counted
from spamicity.registry import Registry
from spamicity_cli.console import notice
from spamicity_cli.options import TableOptions
from trainer.settings import Settings

if TYPE_CHECKING:
    from trainer.review.session import QueueName, Session


def review(
    data: Path,
    /,
    *,
    count: Annotated[
        int | None, Parameter(name="--next", validator=validators.Number(gte=1, lte=1_000_000))
    ] = None,
    queue: Literal["learn", "blocked", "disagree"] = "learn",
    search: str = "",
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
    # These are slow to load, and --help needs none.
    from spamicity.tables import Request
    from trainer.data.labels import Labelling
    from trainer.review.crawl import TableFile
    from trainer.review.disputes import Disputes
    from trainer.review.session import Session

    Settings(max_fpr=max_fpr)  # This refuses a rate that is out of range.
    if not registry and (candidate or queue != "learn"):
        raise SpamicityError("this needs a model: give --registry")
    disputes = Disputes.of(Registry(registry), candidate) if registry else None
    if queue == "disagree" and disputes and not disputes.rival:
        raise SpamicityError("the registry has no shadow or newer model: name one with --candidate")
    columns = table.label_column, table.positive, table.host_column
    labelling = Labelling(table.labels, table.spam_list, table.normal_list, *columns)
    request = Request(
        exclude=table.exclude, host_column=table.host_column, label_column=table.label_column
    )
    start = partial(Session.open, TableFile(data, request), labelling, max_fpr, disputes, notice)
    if count:
        _write_queue(start(), count, queue, search.strip())
        return
    session = _serve(start, port, queue, search.strip())
    notice(f"Saved {counted(len(session.history), 'answer')}. To train on all the labels:")
    notice(f"  {_train_command(data, table, session.file.path, registry)}")


def _write_queue(session: "Session", count: int, queue: "QueueName", query: str) -> None:
    from trainer.review.cards import card_of, write_csv

    if query and session.is_sampled and len(session.upcoming(count, queue, query)) < count:
        session.search_everywhere(query, enough=count)
    if not (session.ranking or query or session.disputes):
        notice("no spam host is known yet, so these are random: find a few with --search WORD")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    hosts = session.upcoming(count, queue, query)
    write_csv((card_of(host, session, queue) for host in hosts), sys.stdout)
    if len(hosts) < count:
        notice(f"the queue has only {counted(len(hosts), 'host')}")


def _serve(start: Callable[[], "Session"], port: int, queue: "QueueName", query: str) -> "Session":
    """Take the port first, since a large table is slow to read."""
    from trainer.review.web import LOOPBACK, address, listen, serve

    with listen(port) as listener:
        session = start()
        session.file.create()
        notice(f"Answers are saved in {session.file.path}. Press Ctrl+C to finish.")
        origin = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
        serve(session, listener, lambda: print(f"Open {origin}{address(queue, query)}", flush=True))
    return session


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
