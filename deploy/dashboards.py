"""The two Grafana dashboards. `python -m deploy.generate` writes them out as JSON.

Counters are summed over replicas before anything is divided, so a busy replica weighs more.
"""

from dataclasses import dataclass
from typing import Any

from stream.service.metrics import TOP_LEVEL_DOMAINS

Json = dict[str, Any]

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_OURS = 'job="spamicity", namespace=~"$namespace"'
_LOOKUP = 'job="spamicity-lookup", namespace=~"$namespace"'
_INGEST = 'job="spamicity-ingest", namespace=~"$namespace"'
_SPAM = 'label="spam"'
_CURRENT = 'role="current"'
_COLUMNS = 24
_COLOURS = {
    "green": "normal|loaded|promoted.*",
    "orange": "suspect|refused.*",
    "red": "spam|failed.*",
}


def series(metric: str, *matchers: str) -> str:
    return f"spamicity_{metric}{{{', '.join((_OURS, *matchers))}}}"


def of_lookup(metric: str, offset: str = "") -> str:
    """Take the highest replica's value. Each replica of `lookup` holds all the hosts."""
    shift = f" offset {offset}" if offset else ""
    return f"sum(max by (namespace) (spamicity_lookup_{metric}{{{_LOOKUP}}}{shift}))"


def rate(counter: str, *matchers: str, by: str = "") -> str:
    return f"sum by ({by}) (rate({series(counter, *matchers)}[$__rate_interval]))"


def ingest_rate(counter: str, by: str = "") -> str:
    return f"sum by ({by}) (rate(spamicity_ingest_{counter}{{{_INGEST}}}[$__rate_interval]))"


def count(counter: str, *matchers: str, by: str = "", over: str = "$__range") -> str:
    return f"sum by ({by}) (increase({series(counter, *matchers)}[{over}]))"


def share(part: str, whole: str) -> str:
    """Divide two queries, and leave a gap where there is nothing to divide by."""
    return f"{part} / ({whole} > 0)"


def latency(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('latency_seconds_bucket', by='le')})"


def worst_features(metric: str) -> str:
    return f"topk(10, max by (feature) ({series(metric)}))"


@dataclass(frozen=True)
class Panel:
    kind: str
    title: str
    description: str
    unit: str
    queries: dict[str, str]
    """The query of each legend."""
    stacked: bool = False
    limit: float | None = None
    """The value from which a number is red, and at which a graph has a line."""
    lower_limit: float | None = None
    """The value under which a number is red."""
    names_only: bool = False
    if_empty: str = "No data"


# While a partition changes hands, two replicas may report it.
_LAG = f"max by (namespace, topic, partition) ({series('consumer_lag')})"
# A new replica finds them before its first scrape, which `increase` alone would not see.
_EXPIRED_IN_RANGE = "sum({0} unless {0} offset $__range or increase({0}[$__range]))".format(
    series("expired_records_total")
)
_FIRING = 'ALERTS{alertname=~"Spamicity.*", alertstate="firing", namespace=~"$namespace"}'
_BLOCKED = of_lookup("blocked_hosts")
# In its first day there is nothing to compare the list with, and it counts as unchanged.
_BLOCKED_YESTERDAY = f"({of_lookup('blocked_hosts', offset='1d')} or {_BLOCKED})"
_REJECTED = count("dead_letters_total", over="10m")
_SCORED = count("verdicts_total", over="10m")
_NO_INGEST = "Needs ingest"
_NO_LOOKUP = "Needs lookup"
_NO_SHADOW = "No shadow model"
_NO_DRIFT = "Too few hosts yet"
_NO_RETRAIN = "No run has reported"

# fmt: off
SPAM = [
    [
        Panel("stat", "Alerts firing", "docs/alerts.md says what to do about each.", "none",
              {"{{alertname}}": f"count by (alertname) ({_FIRING}) or on () "
                                'label_replace(vector(0), "alertname", "none", "", "")'}, limit=1),
        Panel("stat", "Blocked hosts", "Hosts that are blocked now, by a verdict or a rule.",
              "short", {"blocked": _BLOCKED}, if_empty=_NO_LOOKUP),
        Panel("stat", "Change in a day", "The growth or fall in the number of blocked hosts.",
              "percentunit", {"change": f"({_BLOCKED} - {_BLOCKED_YESTERDAY}) / "
                                        f"clamp_min({_BLOCKED_YESTERDAY}, 1)"},
              limit=0.25, lower_limit=-0.25, if_empty=_NO_LOOKUP),
        Panel("stat", "Age of the list", "Since the slowest lookup last reached the end of the "
              "verdict topic.", "s", {"age": f"max(spamicity_lookup_age_seconds{{{_LOOKUP}}})"},
              limit=60, if_empty=_NO_LOOKUP),
    ],
    [
        Panel("timeseries", "Blocked hosts over time", "Lost hosts were blocked by a verdict topic "
              "that has since been deleted.", "short",
              {"blocked": _BLOCKED, "lost": of_lookup("lost_hosts")}, if_empty=_NO_LOOKUP),
        Panel("timeseries", "Hosts with a verdict", "Each host counts once, whatever its label.",
              "short", {"hosts": of_lookup("hosts")}, if_empty=_NO_LOOKUP),
    ],
    [
        Panel("stat", "Verdicts", "In the chosen time range. A host may have several.", "short",
              {"verdicts": count("verdicts_total")}),
        Panel("stat", "Labelled spam", "The share of those verdicts.", "percentunit",
              {"share": share(count("verdicts_total", _SPAM), count("verdicts_total"))}),
        Panel("stat", "Overridden", "Verdicts in that range that the overrides file decided.",
              "short", {"{{override}}": count("overridden_total", by="override")}),
        Panel("stat", "Models", "Two current models mean that some replica has not reloaded.",
              "none", {"{{role}} {{version}}": f"sum by (role, version) ({series('model_info')})"},
              names_only=True),
    ],
    [
        Panel("timeseries", "Spam rate", "Each label's share of all verdicts.", "percentunit",
              {label: share(rate("verdicts_total", f'label="{label}"'), rate("verdicts_total"))
               for label in ("spam", "suspect")}),
        Panel("timeseries", "Verdicts by label", "Verdicts a second, on all replicas.", "cps",
              {"{{label}}": rate("verdicts_total", by="label")}, stacked=True),
    ],
    [
        Panel("timeseries", "Spam rate by top-level domain",
              f"The share labelled spam in each of {len(TOP_LEVEL_DOMAINS) - 1} common top-level "
              "domains. All the rest are `other`.", "percentunit",
              {"{{tld}}": share(rate("tld_verdicts_total", _SPAM, by="tld"),
                                rate("tld_verdicts_total", by="tld"))}),
        Panel("heatmap", "Scores", "Verdicts a second by spamicity, from -1 (normal) to 1 (spam).",
              "cps", {"{{le}}": rate("score_bucket", by="le")}),
    ],
    [
        Panel("timeseries", "Score drift",
              "Each replica's recent scores against training, as a population stability index. "
              "Under 0.1 is stable, and over 0.25 a real shift.", "none",
              {"{{instance}}": series("score_drift")}, limit=0.25, if_empty=_NO_DRIFT),
        Panel("bargauge", "Feature drift", "The same index now, for the ten features that moved "
              "most on any replica.", "none",
              {"{{feature}}": worst_features("feature_drift")}, limit=0.25, if_empty=_NO_DRIFT),
        Panel("bargauge", "Missing features", "The share of recent records that lack a feature, "
              "for the ten worst on any replica.", "percentunit",
              {"{{feature}}": worst_features("feature_missing_ratio")}, if_empty=_NO_DRIFT),
    ],
    [
        Panel("timeseries", "Shadow disagreement",
              "The share of sampled records that the shadow labels differently.", "percentunit",
              {"disagreement": share(rate("shadow_disagreements_total"),
                                     rate("shadow_verdicts_total"))}, if_empty=_NO_SHADOW),
        Panel("timeseries", "Shadow labels", "Each label's share of the shadow model's sample. "
              "Compare it with the spam rate before promoting.", "percentunit",
              {label: share(rate("shadow_verdicts_total", f'label="{label}"'),
                            rate("shadow_verdicts_total"))
               for label in ("spam", "suspect", "rejected")}, if_empty=_NO_SHADOW),
    ],
]

OPERATIONS = [
    [
        Panel("stat", "Working replicas", "Those that pass both probes.", "none",
              {"working": f"sum({series('ready')} * {series('healthy')}) or vector(0)"},
              lower_limit=1),
        Panel("stat", "Failing replicas", "Those that do not answer, or fail a probe.", "none",
              {"down": f"sum(1 - up{{{_OURS}}})", "not ready": f"sum(1 - {series('ready')})",
               "stalled": f"sum(1 - {series('healthy')})"}, limit=1),
        Panel("stat", "Lag", "Records with no acknowledged outcome yet.", "short",
              {"lag": f"sum({_LAG})"}, limit=100_000),
        Panel("stat", "Dead letters", "The share of records not scored in the last 10 minutes.",
              "percentunit", {"share": share(_REJECTED, f"({_REJECTED} + {_SCORED})")},
              limit=0.05, if_empty="No records"),
        Panel("stat", "Expired records", "Records that Kafka deleted unread in the time range.",
              "short", {"expired": _EXPIRED_IN_RANGE}, limit=0.5),
        Panel("stat", "Model age", "Since the oldest serving model was trained.", "dtdurations",
              {"age": f"time() - min({series('model_created_timestamp_seconds')})"},
              limit=30 * 86400),
    ],
    [
        Panel("timeseries", "Throughput", "Acknowledged outcomes a second, on all replicas.", "cps",
              {"verdicts": rate("verdicts_total"), "dead letters": rate("dead_letters_total"),
               "tombstones": rate("tombstones_total")}, stacked=True),
        Panel("timeseries", "Lag by partition", "Waiting records, as each partition's owner "
              "reports them. A partition with no owner has a gap.", "short",
              {"{{topic}} {{partition}}": _LAG}, stacked=True),
        Panel("timeseries", "Latency", "From a record's Kafka timestamp to the acknowledgement of "
              "its outcome, so time spent in the topic counts.", "s",
              {"median": latency(0.5), "95%": latency(0.95), "99%": latency(0.99)}),
    ],
    [
        Panel("timeseries", "Dead letters by reason", "Records a second that could not be scored.",
              "cps", {"{{reason}}": f"{rate('dead_letters_total', by='reason')} > 0"},
              stacked=True, if_empty="No dead letters"),
        Panel("timeseries", "Reloads", "New models that replicas met in the minutes before, and "
              "the replicas that cannot load something now.", "short",
              {"{{result}}": f"round({count('model_reloads_total', by='result', over='5m')})",
               "failing: {{source}}": f"sum by (source) ({series('reload_failing')})"}),
        Panel("timeseries", "Faults", "Each kind of fault in the five minutes before.", "short",
              {name.replace("_", " "): f"round({count(f'{name}_total', over='5m')})"
               for name in ("reconnects", "offset_resets", "topics_recreated", "oversized_records",
                            "bad_timestamps", "shadow_failures")}),
    ],
    [
        Panel("timeseries", "Verdicts by replica", "Uneven lines mean uneven partitions.", "cps",
              {"{{instance}}": rate("verdicts_total", by="instance")}),
        Panel("timeseries", "CPU", "Of one core. A replica near 100% can go no faster: add one.",
              "percentunit",
              {"{{instance}}": f"rate(process_cpu_seconds_total{{{_OURS}}}[$__rate_interval])"}),
        Panel("timeseries", "Throttling", "The share of time that a broker's quota holds a replica "
              "back.", "percentunit",
              {"{{instance}}": rate("throttled_seconds_total", by="instance")}),
        Panel("timeseries", "Memory", "Each replica's resident memory.", "bytes",
              {"{{instance}}": f"process_resident_memory_bytes{{{_OURS}}}"}),
    ],
    [
        Panel("timeseries", "Ingest: throughput", "Pages read and records written a second.", "cps",
              {name: ingest_rate(f"{name}_total") for name in ("pages", "records")},
              if_empty=_NO_INGEST),
        Panel("timeseries", "Ingest: lag", "Messages that wait to be read.", "short",
              {"lag": f"sum(spamicity_ingest_lag_messages{{{_INGEST}}})"}, if_empty=_NO_INGEST),
        Panel("timeseries", "Ingest: dead letters", "Pages a second that could not be read.", "cps",
              {"{{reason}}": ingest_rate("dead_letters_total", by="reason")}, stacked=True,
              if_empty=_NO_INGEST),
    ],
    # These come from the Pushgateway, by registry, so the namespace does not apply.
    [
        Panel("stat", "Last retraining", "Its outcome for each registry, and any check it failed.",
              "none", {"{{outcome}}: {{registry}}": "spamicity_retrain_outcome == 1",
                       "failed {{check}}: {{registry}}": "spamicity_retrain_check_passed == 0"},
              names_only=True, if_empty=_NO_RETRAIN),
        Panel("stat", "Time since retraining", "Since the last run, and the last that promoted.",
              "dtdurations",
              {last + ": {{registry}}": f"time() - spamicity_retrain_last_{last}_timestamp_seconds"
               for last in ("run", "promotion")}, if_empty=_NO_RETRAIN),
        Panel("timeseries", "Retraining: spam caught", "The candidate's and the current model's "
              "recall and AUC, on the same held-out hosts.", "percentunit",
              {"{{role}} recall: {{registry}}": "spamicity_retrain_recall",
               "{{role}} AUC: {{registry}}": "spamicity_retrain_auc"}, if_empty=_NO_RETRAIN),
        Panel("timeseries", "Retraining: normal blocked", "The share of held-out normal hosts "
              "that each labelled spam.", "percentunit",
              {"{{role}}: {{registry}}": "spamicity_retrain_false_positive_rate"},
              if_empty=_NO_RETRAIN),
    ],
]
# fmt: on


def dashboard(name: str, rows: list[list[Panel]]) -> Json:
    panels: list[Json] = []
    top = 0
    for row in rows:
        width = _COLUMNS // len(row)
        height = 4 if all(panel.kind == "stat" for panel in row) else 8
        for column, panel in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place} | _panel(panel))
        top += height
    return {
        "uid": f"spamicity-{name}",
        "title": f"Spamicity: {name}",
        "tags": ["spamicity"],
        "schemaVersion": 39,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "30s",
        "graphTooltip": 1,
        "links": [
            {"type": "dashboards", "tags": ["spamicity"], "keepTime": True, "includeVars": True}
        ],
        "templating": {"list": _variables()},
        "annotations": {"list": [_model_changes()]},
        "panels": panels,
    }


def _variables() -> list[Json]:
    source = {"name": "datasource", "type": "datasource", "query": "prometheus"}
    namespace = {
        "name": "namespace",
        "type": "query",
        "datasource": _SOURCE,
        "query": 'label_values(up{job="spamicity"}, namespace)',
        "refresh": 2,
        "includeAll": True,
        "allValue": ".*",  # This also matches outside Kubernetes, where there is no such label.
        "current": {"text": "All", "value": "$__all"},
    }
    return [source, namespace]


def _model_changes() -> Json:
    """Mark each version that no replica served a step ago, when some other was served."""
    now = series("model_info", _CURRENT)
    before = f"{now} offset $__interval"
    new = f"{now} unless on (namespace, version) {before} and on (namespace) {before}"
    return {
        "name": "Model changes",
        "datasource": _SOURCE,
        "enable": True,
        "iconColor": "purple",
        "titleFormat": "Model {{version}}",
        "target": {"refId": "A", "expr": f"group by (version) ({new})", "interval": "15s"},
    }


def _panel(panel: Panel) -> Json:
    is_instant = panel.kind in ("stat", "bargauge")
    targets = [
        {
            "refId": chr(ord("A") + place),
            "expr": query,
            "legendFormat": legend,
            "format": "heatmap" if panel.kind == "heatmap" else "time_series",
            "instant": is_instant,
            "range": not is_instant,
        }
        for place, (legend, query) in enumerate(panel.queries.items())
    ]
    return {
        "type": panel.kind,
        "title": panel.title,
        "description": panel.description,
        "datasource": _SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": _fields(panel), "overrides": _colours(panel)},
        "options": _options(panel),
    }


def _fields(panel: Panel) -> Json:
    steps: list[Json] = [{"color": "blue", "value": None}]
    if panel.lower_limit:
        steps = [{"color": "red", "value": None}, {"color": "blue", "value": panel.lower_limit}]
    if panel.limit:
        steps.append({"color": "red", "value": panel.limit})
    fields: Json = {
        "unit": panel.unit,
        "min": 0,
        "noValue": panel.if_empty,
        "thresholds": {"mode": "absolute", "steps": steps},
    }
    if panel.kind == "timeseries":
        fields["custom"] = {
            "fillOpacity": 30 if panel.stacked else 0,
            "stacking": {"mode": "normal" if panel.stacked else "none"},
            "thresholdsStyle": {"mode": "dashed" if panel.limit else "off"},
        }
    return fields


def _colours(panel: Panel) -> list[Json]:
    """Give a label or an outcome the same colour wherever it is shown."""
    words = ("spam", "{{label}}", "{{result}}", "{{outcome}}")
    return [
        {
            "matcher": {"id": "byRegexp", "options": f"/^({names})$/"},
            "properties": [{"id": "color", "value": {"mode": "fixed", "fixedColor": colour}}],
        }
        for colour, names in _COLOURS.items()
        if any(legend.startswith(words) for legend in panel.queries)
    ]


def _options(panel: Panel) -> Json:
    latest = {"reduceOptions": {"calcs": ["lastNotNull"]}}
    has_names = any("{{" in legend for legend in panel.queries)
    text = "name" if panel.names_only else "value_and_name" if has_names else "auto"
    options: dict[str, Json] = {
        "stat": latest | {"textMode": text, "graphMode": "none"},
        "bargauge": latest | {"orientation": "horizontal", "displayMode": "basic"},
        "timeseries": {"tooltip": {"mode": "multi", "sort": "desc"}},
        "heatmap": {
            "calculate": False,
            "rowsFrame": {"layout": "le"},
            "cellValues": {"unit": panel.unit},
            "color": {"mode": "scheme", "scheme": "Oranges", "scale": "exponential"},
        },
    }
    return options[panel.kind]
