"""Write the files that follow from the code: `python -m deploy.generate`."""

import json
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from prometheus_client import CollectorRegistry
from prometheus_client.core import Metric

from deploy import dashboards
from deploy.reference import reference_page
from spamicity.model.drift import Drift
from stream.ingest.metrics import IngestMetrics
from stream.service.metrics import Metrics
from stream.verdicts.lookup.metrics import LookupMetrics
from trainer.retraining import pushgateway

ROOT = Path(__file__).parents[1]

_NOTICE = "Written by `python -m deploy.generate`. Edit the source, not this file."

_METRICS_PAGE = """\
# Metrics and probes

<!-- {notice} -->

`serve` answers on `--port`, once it has loaded a model.

| Path | Answer |
| --- | --- |
| `/healthz` | 503 after twice `--broker-timeout` without progress. |
| `/readyz` | 200 while the broker is reached. |
| `/metrics` | The metrics below, and the standard `process_` ones on Linux. |

An unreachable broker does not fail `/healthz`, since a restart would not help. Neither probe looks
at the quality of the input, which all replicas share.

## The service

Each replica counts its own records, so sum before dividing. Only a partition's owner reports
its lag. Drift describes one replica's recent hosts, and is absent until there are enough.
No label takes its values from a record's text.

{service}

## Ingest

Scrape `ingest` as `job="spamicity-ingest"`.

{ingest}

## Lookup

[`lookup`](blocking.md#ask-about-a-host) has the same three paths. Scrape it as
`job="spamicity-lookup"`. Every replica holds all the hosts, so do not sum them. With a million
blocked hosts, they are counted only every few minutes.

{lookup}

## Retraining

`retrain --pushgateway URL` pushes these gauges, with `job="{job}"` and a `registry` label.

{retraining}

See also the [alerts](alerts.md) and the [dashboards](deployment.md#dashboards).
"""


def generated_files() -> dict[str, str]:
    return {
        "deploy/grafana/dashboards/spam.json": _dashboard("spam", dashboards.SPAM),
        "deploy/grafana/dashboards/operations.json": _dashboard(
            "operations", dashboards.OPERATIONS
        ),
        "deploy/kubernetes/monitoring/rules.yaml": _prometheus_rule(),
        "docs/metrics.md": _metrics_page(),
        "docs/reference.md": reference_page(),
    }


def _dashboard(name: str, rows: list[list[dashboards.Panel]]) -> str:
    return json.dumps({"description": _NOTICE} | dashboards.dashboard(name, rows), indent=1) + "\n"


def _prometheus_rule() -> str:
    """Copy the rules into a resource, as Kustomize cannot put a file inside one."""
    rules = textwrap.indent((ROOT / "deploy/prometheus/alerts.yml").read_text(), "  ")
    head = "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata: {name: spamicity}"
    return f"# {_NOTICE}\n{head}\nspec:\n{rules}"


def _metrics_page() -> str:
    retraining = [
        (f"`{metric.name}`", _listed(metric.labels), metric.help) for metric in pushgateway.METRICS
    ]
    return _METRICS_PAGE.format(
        notice=_NOTICE,
        service=_metrics_table(_service_registry()),
        ingest=_metrics_table(_ingest_registry()),
        lookup=_metrics_table(LookupMetrics().registry),
        job=pushgateway.JOB,
        retraining=_table(("Metric", "Labels", "Meaning"), retraining),
    )


def _service_registry() -> CollectorRegistry:
    metrics = Metrics()
    # A metric shows its labels only in a sample, so those that start with none are given one.
    metrics.lag.labels("", "")
    metrics.model_info.labels("", "")
    metrics.reload_failing.labels("")
    metrics.topic_misconfigured.labels("", "")
    metrics.drift.source = lambda: Drift(0, {"": 0}, {"": 0})
    return metrics.registry


def _ingest_registry() -> CollectorRegistry:
    metrics = IngestMetrics()
    metrics.lag.labels("")
    return metrics.registry


def _metrics_table(registry: CollectorRegistry) -> str:
    rows = []
    for family in registry.collect():
        if family.name.startswith("spamicity_"):
            name = family.name + ("_total" if family.type == "counter" else "")
            rows.append((f"`{name}`", family.type, _labels(family), family.documentation))
    return _table(("Metric", "Type", "Labels", "Meaning"), rows)


def _labels(family: Metric) -> str:
    described = []
    for label in (label for label in family.samples[0].labels if label != "le"):
        values = ", ".join(dict.fromkeys(sample.labels[label] for sample in family.samples))
        described.append(f"`{label}`: {values}" if 0 < len(values) < 150 else f"`{label}`")
    return "; ".join(described)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


if __name__ == "__main__":
    for path, text in generated_files().items():
        (ROOT / path).write_text(text)
