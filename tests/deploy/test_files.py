"""What can be checked of the deployment without starting it."""

import re

import kubernetes_validate
import pytest
import yaml

from deploy.generate import generated_files
from spamicity_cli.main import app_for
from stream.ingest.settings import IngestSettings
from stream.kafka.connection import KafkaSettings, TopicSettings
from stream.service.settings import ServeSettings
from stream.verdicts.lookup.settings import LookupSettings
from tests.deploy import files
from tests.deploy.files import DEPLOY, ROOT

_SECONDS_AFTER_SHUTDOWN_TIMEOUT = 3
_PAGES = [ROOT / "docs" / f"{name}.md" for name in ("deployment", "alerts", "metrics")]


def test_generated_files_are_up_to_date():
    stale = [path for path, text in generated_files().items() if (ROOT / path).read_text() != text]
    assert stale == [], "run `python -m deploy.generate`"


def test_every_variable_that_is_named_is_one_that_the_program_reads():
    known = variables_in([ROOT / "docs/reference.md", *ROOT.glob("stream/kafka/*.py")])
    for settings in (ServeSettings, IngestSettings, LookupSettings, KafkaSettings, TopicSettings):
        known |= {f"SPAMICITY_{name.upper()}" for name in settings.model_fields}
    assert variables_in([ROOT / "Dockerfile", *DEPLOY.rglob("*.y*ml"), *_PAGES]) <= known


def variables_in(paths):
    return {name for path in paths for name in re.findall(r"SPAMICITY_\w+", path.read_text())}


@pytest.mark.parametrize("page", _PAGES, ids=lambda page: page.name)
def test_commands_and_paths_on_a_page_exist(page):
    text = page.read_text()
    for words in re.findall(r"(?:[`']|&& )spamicity ([^`'&]+)", text):
        app = app_for([])
        _, (*_, command), rest = app.parse_commands(words.split())
        assert command is not app, words
        names = {name for each in command.assemble_argument_collection() for name in each.names}
        assert {word for word in rest if word.startswith("--")} <= names, words
    for path in re.findall(r"\b(?:deploy|tests)/[\w./-]*\w", text):
        assert (ROOT / path).exists(), path


def test_alert_rules_pass_their_cases():
    files.run_tool("promtool", "test", "rules", DEPLOY / "prometheus/alerts.test.yml")


def test_every_alert_has_a_case_that_fires_and_a_line_on_the_operators_page():
    cases = files.read_yaml("prometheus/alerts.test.yml")["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    assert {check["alertname"] for check in checks if "exp_alerts" in check} == set(files.alerts())
    listed = re.findall(r"(?m)^\| `(\w+)`", (ROOT / "docs/alerts.md").read_text())
    assert listed == list(files.alerts())


def test_prometheus_config_is_valid_and_finds_the_compose_service():
    files.run_tool("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    *ours, _ = files.read_yaml("prometheus/prometheus.yml")["scrape_configs"]
    assert {job["dns_sd_configs"][0]["names"][0]: job["job_name"] for job in ours} == files.JOBS
    assert files.JOBS.keys() <= files.compose_services().keys()


def test_every_panel_has_a_unit_a_description_and_a_title_of_its_own():
    panels = [panel for dashboard in files.dashboards() for panel in dashboard["panels"]]
    assert len(panels) == len(files.panels())
    assert all(
        panel["description"] and panel["fieldConfig"]["defaults"]["unit"] for panel in panels
    )


# Replica a takes nine tenths of the traffic. Both report partition 0, which is changing hands.
_UNEVEN_REPLICAS = {
    'verdicts_total{instance="a", label="spam"}': "0+0x10",
    'verdicts_total{instance="a", label="normal"}': "0+900x10",
    'verdicts_total{instance="b", label="spam"}': "0+60x10",
    'verdicts_total{instance="b", label="normal"}': "0+60x10",
    'shadow_verdicts_total{instance="a", label="normal"}': "0+900x10",
    'shadow_verdicts_total{instance="b", label="normal"}': "0+100x10",
    'shadow_disagreements_total{instance="a"}': "0+0x10",
    'shadow_disagreements_total{instance="b"}': "0+60x10",
    'latency_seconds_bucket{instance="a", le="1"}': "0+900x10",
    'latency_seconds_bucket{instance="a", le="+Inf"}': "0+900x10",
    'latency_seconds_bucket{instance="b", le="1"}': "0+0x10",
    'latency_seconds_bucket{instance="b", le="+Inf"}': "0+100x10",
    'consumer_lag{instance="a", partition="0"}': "70x10",
    'consumer_lag{instance="b", partition="0"}': "70x10",
    'consumer_lag{instance="b", partition="1"}': "5x10",
    'dead_letters_total{instance="b"}': "0+180x10",
    'lookup_blocked_hosts{instance="c"}': "800x10",
    'lookup_blocked_hosts{instance="d"}': "800x10",
}


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Spam rate", 60 / 1020),
        ("Labelled spam", 60 / 1020),
        ("Shadow disagreement", 60 / 1000),
        ("Throughput", 1020 / 60),
        ("Latency", 500 / 900),
        ("Lag", 75),
        ("Dead letters", 180 / 1200),
        ("Blocked hosts", 800),
        ("Change in a day", 0),
    ],
)
def test_panel_is_right_with_uneven_replicas(tmp_path, title, expected):
    query = files.interpolated(files.panels()[title]["targets"][0]["expr"])
    series = [
        {"series": with_job(name), "values": values} for name, values in _UNEVEN_REPLICAS.items()
    ]
    check = {
        "expr": f"round(1000 * ({query}))",
        "eval_time": "10m",
        "exp_samples": [{"labels": "{}", "value": round(1000 * expected)}],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (tmp_path / "case.yml").write_text(yaml.safe_dump({"tests": [case]}))
    files.run_tool("promtool", "test", "rules", tmp_path / "case.yml")


def with_job(name):
    job = "spamicity-lookup" if name.startswith("lookup_") else "spamicity"
    return "spamicity_" + name.replace("{", f'{{job="{job}", ')


def test_every_metric_that_a_panel_or_alert_reads_is_in_the_catalogue():
    queries = [target["expr"] for panel in files.panels().values() for target in panel["targets"]]
    read = set(re.findall(r"spamicity_\w+", " ".join([*queries, *files.alerts().values()])))
    listed = set(re.findall(r"spamicity_\w+", generated_files()["docs/metrics.md"]))
    assert {name.removesuffix("_bucket") for name in read} <= listed


def test_compose_publishes_on_loopback_only_and_has_no_account():
    services = files.compose_services()
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    grafana = services["grafana"]["environment"]
    assert grafana["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert grafana["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"


def test_grafanas_and_prometheus_paths_lead_to_files_that_are_mounted():
    def outside(service, path):
        for volume in files.compose_services()[service]["volumes"]:
            if path.startswith(volume["target"]):
                return ROOT / path.replace(volume["target"], volume["source"])
        raise AssertionError(f"{path} is not mounted")

    grafana = files.compose_services()["grafana"]["environment"]
    (provider,) = files.read_yaml("grafana/provisioning/dashboards/spamicity.yaml")["providers"]
    assert outside("grafana", provider["options"]["path"]) == DEPLOY / "grafana/dashboards"
    assert outside("grafana", grafana["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]).is_file()
    assert outside("prometheus", "/etc/prometheus/prometheus.yml").is_file()

    sources = outside("grafana", "/etc/grafana/provisioning/datasources/prometheus.yaml")
    (source,) = files.read_yaml(sources)["datasources"]
    (port,) = files.compose_services()["prometheus"]["ports"]
    assert source["url"] == f"http://prometheus:{port['target']}"


def test_pushgateway_takes_its_options():
    command = files.compose_services()["pushgateway"]["command"]
    files.run_tool("prometheus-pushgateway", *command, "--version")


@pytest.mark.parametrize(("folder", "version"), [("base", "1.31"), ("example", "1.37")])
def test_manifests_pass_the_strict_schema(folder, version):
    """The validator has no schema for the Prometheus Operator's two kinds."""
    for manifest in files.manifests(folder):
        if not manifest["apiVersion"].startswith("monitoring.coreos.com"):
            kubernetes_validate.validate(manifest, version, strict=True)


@pytest.mark.parametrize("command", files.JOBS)
def test_service_finds_only_its_own_pods_and_is_scraped_under_its_own_job(command):
    service, monitor = (
        files.manifest("Service", files.JOBS[command]),
        files.manifest("ServiceMonitor"),
    )
    selector = service["spec"]["selector"].items()
    labels = {name: files.pod_of(name)["metadata"]["labels"] for name in (*files.JOBS, "retrain")}
    assert [name for name in labels if selector <= labels[name].items()] == [command]

    (wanted,) = monitor["spec"]["selector"]["matchExpressions"]
    assert service["metadata"]["labels"][wanted["key"]] in wanted["values"]
    assert service["metadata"]["labels"][monitor["spec"]["jobLabel"]] == files.JOBS[command]
    (port,) = service["spec"]["ports"]
    assert port["name"] in [endpoint["port"] for endpoint in monitor["spec"]["endpoints"]]


def test_disruption_budget_covers_the_serving_pods():
    budget = files.manifest("PodDisruptionBudget")["spec"]["selector"]["matchLabels"]
    assert budget == files.manifest("Service")["spec"]["selector"]


@pytest.mark.parametrize("command", files.JOBS)
def test_every_file_names_the_commands_default_port(command):
    app = app_for([])
    _, (_, function), _ = app.parse_commands([command])
    arguments = function.assemble_argument_collection(default_parameter=app.default_parameter)
    (default,) = [each.field_info.default for each in arguments if "--port" in each.names]
    jobs = files.read_yaml("prometheus/prometheus.yml")["scrape_configs"]
    (job,) = [each for each in jobs if each["job_name"] == files.JOBS[command]]
    (container,) = files.pod_of(command)["spec"]["containers"]
    checked = files.compose_services()[command]["environment"].get("SPAMICITY_PORT", default)
    ports = job["dns_sd_configs"][0]["port"], container["ports"][0]["containerPort"], int(checked)
    assert ports == (default,) * 3


def test_pods_get_the_overlays_settings_and_images_and_no_service_links():
    maps = {each["metadata"]["name"] for each in files.manifests() if each["kind"] == "ConfigMap"}
    for pod in map(files.pod_of, (*files.JOBS, "retrain")):
        (container,) = pod["spec"]["containers"]
        assert pod["spec"]["enableServiceLinks"] is False
        assert container["envFrom"][0]["configMapRef"]["name"] in maps
        assert container["image"].startswith("registry.example/")
    assert "Secret" not in {each["kind"] for each in files.manifests()}


@pytest.mark.parametrize("folder", ["base", "example"])
def test_variables_in_the_retraining_jobs_arguments_are_set_by_its_config_map(folder):
    (container,) = files.retrain_job()["template"]["spec"]["containers"]
    named = set(re.findall(r"\$\((\w+)\)", " ".join(container["args"])))
    maps = [each for each in files.manifests(folder) if each["kind"] == "ConfigMap"]
    assert named & {name for each in maps for name in each.get("data", ())} == named != set()


@pytest.mark.parametrize(
    ("command", "settings"), [("serve", ServeSettings), ("ingest", IngestSettings)]
)
def test_grace_periods_outlast_the_shutdown_deadline(command, settings):
    longest = settings().shutdown_timeout + _SECONDS_AFTER_SHUTDOWN_TIMEOUT
    assert files.pod_of(command)["spec"]["terminationGracePeriodSeconds"] > longest
    assert int(files.compose_services()[command]["stop_grace_period"].removesuffix("s")) > longest


def test_kubernetes_gets_the_same_rules_as_compose():
    assert files.manifest("PrometheusRule")["spec"] == files.read_yaml("prometheus/alerts.yml")
