from pathlib import Path

from spamicity.errors import SpamicityError
from spamicity.registry import Registry
from spamicity_cli.console import notice
from spamicity_cli.options import RegistryOption, TableOptions


def evaluate(
    data: list[Path],
    /,
    *,
    registry: RegistryOption,
    model: str | None = None,
    json: bool = False,
    report: Path | None = None,
    table: TableOptions = TableOptions(),
) -> None:
    """Measure a model on labelled hosts, leaving out those that it was trained on.

    Parameters
    ----------
    data
        Tables of hosts. Several are joined by host id or host name.
    model
        The version to measure. The current one by default.
    json
        Print the figures as JSON.
    report
        Also write one self-contained HTML page, with curves, thresholds and the worst mistakes.
    """
    # Taken for a flag, --report swallows the name of a table.
    if report and report.is_file() and report.suffix.lower() not in (".html", ".htm"):
        raise SpamicityError(f"the report would overwrite {report}: give --report FILE.html")

    from trainer.coverage import with_unlabelled
    from trainer.data import splits  # Slow to load, and --help does not need them.
    from trainer.measure import assessment
    from trainer.measure.evaluation import describe

    loaded = Registry(registry).load(model)
    hosts, coverage = with_unlabelled(table.read(data))
    scored = assessment.score_hosts(loaded, hosts, splits.groups(hosts), coverage)
    result = assessment.evaluate(scored)
    for message in result.notices:
        notice(message)
    if json:
        print(result.model_dump_json(indent=2))
    else:
        print(f"Model {result.model}, on {result.heading}.")
        print(f"The spam label (spamicity above {result.threshold:.4g}):")
        print(describe(result.label_figures))
        if result.paper_rule:
            print("The paper's rule (spamicity above 0):")
            print(describe(result.paper_rule))
    if report:
        from trainer.report.page import render

        report.write_text(render(scored, result, [path.name for path in data]), encoding="utf-8")
        notice(f"Wrote {report}.")
