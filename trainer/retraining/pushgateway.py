"""Report a retraining run to a Prometheus Pushgateway."""

from functools import partial
from http.client import HTTPException
from typing import NamedTuple, get_args
from urllib.parse import unquote

from prometheus_client import CollectorRegistry, Gauge, push_to_gateway
from prometheus_client.exposition import basic_auth_handler

from spamicity.errors import SpamicityError
from trainer.retraining.run import Decision, Outcome

JOB = "spamicity_retrain"
_TIMEOUT_SECONDS = 10


class Metric(NamedTuple):
    name: str
    help: str
    labels: tuple[str, ...] = ()


OUTCOME = Metric(f"{JOB}_outcome", "1 if the last run was promoted, refused, failed.", ("outcome",))
CHECK = Metric(f"{JOB}_check_passed", "Whether each check of the last run passed.", ("check",))
AUC = Metric(f"{JOB}_auc", "Held-out AUC of the candidate and the current model.", ("role",))
RECALL = Metric(f"{JOB}_recall", "The share of held-out spam hosts blocked.", ("role",))
FPR = Metric(f"{JOB}_false_positive_rate", "The share of held-out normal hosts blocked.", ("role",))
DURATION = Metric(f"{JOB}_duration_seconds", "How long the last run took.")
LAST_RUN = Metric(f"{JOB}_last_run_timestamp_seconds", "When the last run ended.")
LAST_PROMOTION = Metric(f"{JOB}_last_promotion_timestamp_seconds", "When a run last promoted.")

METRICS = (OUTCOME, CHECK, AUC, RECALL, FPR, DURATION, LAST_RUN, LAST_PROMOTION)
"""All of these are gauges."""


def push(gateway: str, registry: str, decision: Decision, seconds: float) -> None:
    """Replace the last run's metrics for this registry. The URL may hold a user and password."""
    _send(gateway, _run_metrics(decision, seconds), {"registry": registry})
    if decision.outcome == "promoted":
        # In a group of its own, which the next refusal does not replace.
        promotion = CollectorRegistry()
        _gauge(LAST_PROMOTION, promotion).set_to_current_time()
        _send(gateway, promotion, {"registry": registry, "event": "promotion"})


def _run_metrics(decision: Decision, seconds: float) -> CollectorRegistry:
    run = CollectorRegistry()
    outcomes, checks, auc, recall, fpr = (
        _gauge(metric, run) for metric in (OUTCOME, CHECK, AUC, RECALL, FPR)
    )
    for outcome in get_args(Outcome):
        outcomes.labels(outcome).set(outcome == decision.outcome)
    for check in decision.checks:
        checks.labels(check.name).set(check.passed)
    roles = {"candidate": decision.candidate_figures, "current": decision.current_figures}
    for role, figures in roles.items():
        if figures:
            auc.labels(role).set(figures.auc.value)
            recall.labels(role).set(figures.recall.value)
            fpr.labels(role).set(figures.false_positive_rate.value)
    _gauge(DURATION, run).set(seconds)
    _gauge(LAST_RUN, run).set_to_current_time()
    return run


def _gauge(metric: Metric, collectors: CollectorRegistry) -> Gauge:
    return Gauge(metric.name, metric.help, metric.labels, registry=collectors)


def _send(gateway: str, collectors: CollectorRegistry, group: dict[str, str]) -> None:
    scheme, _, rest = gateway.rpartition("://")
    login, _, address = rest.rpartition("@")
    user, _, password = map(unquote, login.partition(":"))
    handler = partial(basic_auth_handler, username=user or None, password=password)
    url = f"{scheme or 'http'}://{address}"
    try:
        push_to_gateway(url, JOB, collectors, group, _TIMEOUT_SECONDS, handler)
    except (OSError, ValueError, HTTPException) as error:
        raise SpamicityError(f"cannot push to {url} ({error}): check --pushgateway") from None
