"""The deployment's files, as the tools that consume them read them."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

import yaml

from tests.needs import unavailable

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
JOBS = {"serve": "spamicity", "ingest": "spamicity-ingest", "lookup": "spamicity-lookup"}
"""Each service's name in Prometheus and Kubernetes."""


def tool(name):
    return shutil.which(name) or unavailable(f"{name} is not on PATH")


def run_tool(name, *arguments):
    result = subprocess.run([tool(name), *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def read_yaml(path):
    return yaml.safe_load((DEPLOY / path).read_text())


@cache
def compose_services():
    text = run_tool("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json")
    return json.loads(text.replace("$$", "$"))["services"]


@cache
def manifests(folder="example"):
    return list(yaml.safe_load_all(run_tool("kustomize", "build", DEPLOY / "kubernetes" / folder)))


def manifest(kind, name="spamicity"):
    (found,) = [m for m in manifests() if (m["kind"], m["metadata"]["name"]) == (kind, name)]
    return found


def pod_of(command):
    """The template of the pods that run a command of ours."""
    specs = [each["spec"] for each in manifests() if "template" in each.get("spec", ())]
    pods = [spec["template"] for spec in (*specs, retrain_job())]
    (found,) = [pod for pod in pods if pod["spec"]["containers"][0]["args"][0] == command]
    return found


def retrain_job():
    return manifest("CronJob", "spamicity-retrain")["spec"]["jobTemplate"]["spec"]


def alerts():
    groups = read_yaml("prometheus/alerts.yml")["groups"]
    return {rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}


def dashboards():
    return [json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*"))]


def panels():
    return {panel["title"]: panel for each in dashboards() for panel in each["panels"]}


def interpolated(query, step="1s"):
    """With Grafana's variables filled in, as for all namespaces."""
    values = {"$namespace": ".*", "$__range": "1h", "$__rate_interval": "5m", "$__interval": step}
    for name, value in values.items():
        query = query.replace(name, value)
    return query
