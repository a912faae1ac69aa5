"""Write the files that follow from the code: `python -m deploy.generate`."""

import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, get_args, get_origin

from prometheus_client.core import Metric
from pydantic.fields import FieldInfo

from deploy import dashboards
from spamicity.model.drift import Drift
from stream.kafka.connection import EnvironmentSettings, KafkaSettings, TopicSettings
from stream.service.metrics import Metrics
from stream.service.settings import ServeSettings
from trainer.retraining import pushgateway

ROOT = Path(__file__).parents[1]
SETTINGS: dict[str, type[EnvironmentSettings]] = {
    "Service": ServeSettings,
    "Topics": TopicSettings,
    "Kafka": KafkaSettings,
}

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
No label takes its values from a record's text. Prometheus gets no `_sum` or `_count` of
`spamicity_score`, since OpenMetrics allows none where buckets are negative.

{service}

## Retraining

`retrain --pushgateway URL` pushes these gauges, with `job="{job}"` and a `registry` label.

{retraining}

See also the [alerts](alerts.md) and the [dashboards](deployment.md#dashboards).
"""

_SETTINGS_PAGE = """\
# Settings of the service

<!-- {notice} -->

Each option of `serve` is also an environment variable. The option wins, and an empty variable
counts as unset. `--registry` and `--bootstrap` are required. Passwords come only from a variable
or a file. An `s3://` registry takes its credentials and endpoint from the usual `AWS_` variables.

{sections}
"""


def generated_files() -> dict[str, str]:
    return {
        "deploy/grafana/dashboards/spam.json": _dashboard("spam", dashboards.SPAM),
        "deploy/grafana/dashboards/operations.json": _dashboard(
            "operations", dashboards.OPERATIONS
        ),
        "deploy/kubernetes/monitoring/rules.yaml": _prometheus_rule(),
        "docs/metrics.md": _metrics_page(),
        "docs/settings.md": _settings_page(),
    }


def _dashboard(name: str, rows: list[list[dashboards.Panel]]) -> str:
    return json.dumps({"description": _NOTICE} | dashboards.dashboard(name, rows), indent=1) + "\n"


def _prometheus_rule() -> str:
    """Kustomize cannot put a file inside a resource, nor Prometheus read rules out of one."""
    rules = textwrap.indent((ROOT / "deploy/prometheus/alerts.yml").read_text(), "  ")
    head = "apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata: {name: spamicity}"
    return f"# {_NOTICE}\n{head}\nspec:\n{rules}"


def _metrics_page() -> str:
    retraining = [
        (f"`{metric.name}`", _listed(metric.labels), metric.help) for metric in pushgateway.METRICS
    ]
    return _METRICS_PAGE.format(
        notice=_NOTICE,
        service=_table(("Metric", "Type", "Labels", "Meaning"), _service_metrics()),
        job=pushgateway.JOB,
        retraining=_table(("Metric", "Labels", "Meaning"), retraining),
    )


def _service_metrics() -> Iterator[tuple[str, ...]]:
    metrics = Metrics()
    # A metric shows its labels only in a sample, so those that start with none are given one.
    metrics.lag.labels("", "")
    metrics.model_info.labels("", "")
    metrics.reload_failing.labels("")
    metrics.drift.source = lambda: Drift(0, {"": 0}, {"": 0})
    for family in metrics.registry.collect():
        if family.name.startswith("spamicity_"):
            name = family.name + ("_total" if family.type == "counter" else "")
            yield f"`{name}`", family.type, _labels(family), family.documentation


def _labels(family: Metric) -> str:
    described = []
    for label in (label for label in family.samples[0].labels if label != "le"):
        values = ", ".join(dict.fromkeys(sample.labels[label] for sample in family.samples))
        described.append(f"`{label}`: {values}" if values else f"`{label}`")
    return "; ".join(described)


def _settings_page() -> str:
    heads = "Option", "Variable", "Default", "Meaning"
    sections = [
        f"## {title}\n\n" + _table(heads, [_setting(*item) for item in group.model_fields.items()])
        for title, group in SETTINGS.items()
    ]
    return _SETTINGS_PAGE.format(notice=_NOTICE, sections="\n\n".join(sections))


def _setting(name: str, field: FieldInfo) -> tuple[str, ...]:
    meaning = " ".join((field.description or "").split())
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal:
            meaning += f" One of {_listed(get_args(kind))}."
    default = "" if field.default is None else f"`{field.default}`"
    return f"`--{name.replace('_', '-')}`", f"`SPAMICITY_{name.upper()}`", default, meaning


def _listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *rows))


if __name__ == "__main__":
    for path, text in generated_files().items():
        (ROOT / path).write_text(text)
