"""Cross-validate several methods on one table: `spamicity compare`."""

from pathlib import Path
from typing import TYPE_CHECKING

import orjson

from spamicity.model import Estimate
from spamicity_cli.console import notice, progress_display
from spamicity_cli.options import TableOptions
from spamicity_cli.training_options import FittingOptions

if TYPE_CHECKING:
    from trainer.measure.compare import MethodResult

_HEADER = (
    "Method",
    "AUC",
    "vs first",
    "AP",
    "vs first",
    "Recall at 1%",
    "vs first",
    "Caught",
    "Blocked",
)
_KEY = """\
Means over {folds} held-out folds. "vs first" is the difference from the first row, with its 95%
interval. AP is the average precision.
Recall at 1% is the share of spam caught where 1% of normal hosts are blocked.
Caught and Blocked are the shares of spam and of normal hosts that a recipe labels spam."""


def compare(
    data: list[Path],
    /,
    *,
    repeats: int = 1,
    json: bool = False,
    table: TableOptions = TableOptions(),
    fitting: FittingOptions = FittingOptions(),
) -> None:
    """Cross-validate recipes, selectors and baselines on your own table.

    The first row is --recipe with --selector; the others change one of the two, or are baselines.

    Parameters
    ----------
    data
        Tables of hosts. Several are joined by host id or host name.
    repeats
        Times to draw the five folds. More take longer and give narrower intervals.
    json
        Print JSON in place of the table.
    """
    import trainer.measure.compare  # Slow to load, and --help does not need it.

    settings = fitting.settings()
    hosts = table.read(data)
    if hosts.unlabelled:
        notice(f"Hosts left out, as they have no label: {len(hosts.unlabelled):,}.")
    with progress_display() as progress:
        results = trainer.measure.compare.compare(hosts, settings, repeats, progress)
    folds = repeats * trainer.data.splits.FOLDS
    if json:
        methods = [result.model_dump() for result in results]
        print(orjson.dumps({"folds": folds, "methods": methods}).decode())
        return
    rows = [_HEADER, *(_cells(result, result is results[0]) for result in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    print(f"\n{_KEY.format(folds=folds)}")


def _cells(result: "MethodResult", is_first: bool) -> tuple[str, ...]:
    def difference(estimate: Estimate) -> str:
        return "" if is_first else f"{estimate.value:+.3f} ±{estimate.high - estimate.value:.3f}"

    return (
        result.method,
        f"{result.auc:.3f}",
        difference(result.auc_difference),
        f"{result.average_precision:.3f}",
        difference(result.average_precision_difference),
        f"{result.recall_at_1_percent:.3f}",
        difference(result.recall_difference),
        "" if result.spam_caught is None else f"{result.spam_caught:.1%}",
        "" if result.normal_blocked is None else f"{result.normal_blocked:.2%}",
    )
