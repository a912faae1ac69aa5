import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from spamicity.errors import SpamicityError
from spamicity.registry import Registry
from spamicity_cli.console import notice, progress_display
from spamicity_cli.options import RegistryOption, TableOptions
from spamicity_cli.training_options import EXIT_REFUSED, TrainingOptions

if TYPE_CHECKING:
    from trainer.retraining.run import Decision


def retrain(
    data: list[Path],
    /,
    *,
    registry: RegistryOption,
    allow_new_features: bool = False,
    json: bool = False,
    pushgateway: Annotated[str | None, Parameter(env_var="SPAMICITY_PUSHGATEWAY")] = None,
    table: TableOptions = TableOptions(),
    training: TrainingOptions = TrainingOptions(),
) -> int:
    """Train a candidate, and promote it only if it is no worse than the recent models.

    Exits with 0 if it was promoted, 3 if it was refused, and 1 if the run failed.

    Parameters
    ----------
    data
        Tables of hosts. Several are joined by host id or host name.
    allow_new_features
        Promote a candidate that needs features which the current model was not trained with.
    json
        Print the decision as JSON.
    pushgateway
        The URL of a Prometheus Pushgateway to report the run to. Give one that holds a password
        through the environment.
    """
    from trainer.retraining.run import Decision  # Slow to load, and --help does not need it.

    # Outside the report, since an address that is refused may hold a secret.
    started, models = time.monotonic(), Registry(registry)

    def report(decision: Decision) -> None:
        if json:
            print(decision.model_dump_json(indent=2))
        if pushgateway:
            _push(pushgateway, registry, decision, time.monotonic() - started)

    try:
        decision = _decide(data, table, models, training, allow_new_features)
    except Exception as error:
        report(Decision(outcome="failed", reason=str(error)))
        raise
    if not json:
        print(_summary(decision))
    for caution in decision.cautions:
        notice(f"Caution: {caution}.")
    report(decision)
    return 0 if decision.outcome == "promoted" else EXIT_REFUSED


def _decide(
    data: list[Path],
    table: TableOptions,
    registry: Registry,
    training: TrainingOptions,
    allow_new_features: bool,
) -> "Decision":
    from trainer.retraining import run

    settings = training.settings()
    try:
        hosts = table.read(data)
    except SpamicityError as error:
        # A file that is absent fails the run. One cut in mid-line is bad data, like any other cut.
        if not all(path.exists() for path in (*data, *table.files)):
            raise
        return run.refuse_table(str(error), registry)
    with progress_display() as progress:
        return run.retrain(
            hosts, registry, settings, progress, allow_new_features=allow_new_features
        )


def _summary(decision: "Decision") -> str:
    from trainer.measure.evaluation import describe

    lines = [
        f"{'pass' if check.passed else 'FAIL'}  {check.name:<20}{check.detail}"
        for check in decision.checks
    ]
    figures = decision.candidate_figures
    if figures:
        lines += [f"Candidate {decision.candidate}, on held-out hosts:", describe(figures)]
    if decision.outcome == "promoted":
        return "\n".join([*lines, f"Promoted {decision.candidate}: {decision.reason}."])
    failed = ", ".join(check.name for check in decision.checks if not check.passed)
    kept = "The candidate is stored but not in use" if decision.candidate else "Nothing was trained"
    return "\n".join([*lines, f"Refused ({failed}). {kept}."])


def _push(gateway: str, registry: str, decision: "Decision", seconds: float) -> None:
    from trainer.retraining.pushgateway import push

    try:
        push(gateway, registry, decision, seconds)
    except SpamicityError as error:  # The exit status must still say what became of the model.
        notice(f"Caution: {error}.")
