"""The Compose stack and the Kubernetes containers, run in the replayed images and monitored."""

import json
import math
import re
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import pytest

from spamicity.registry import Registry
from stream.kafka.connection import TopicSettings
from stream.service.settings import ServeSettings
from tests.deploy import files, image
from tests.deploy.stack import Stack, tmpfs
from tests.kafka import clients
from tests.stream.service import wait_for
from trainer.data.synthetic_sites import SPAM_SHARE, synthetic_sites

pytestmark = pytest.mark.slow  # Building the images takes minutes.

_PATIENCE = 300
_SHOW_COMPILING = {"NUMBA_DUMP_BYTECODE": "1"}
_ANOTHER_CPU = {"NUMBA_CPU_NAME": "generic"}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    files.compose_services()  # Lacking a tool is better learnt before the build.
    return image.build(tmp_path_factory.mktemp("images"))


@pytest.fixture(scope="module")
def story(images, tmp_path_factory):
    """Train, send pages down the whole path, and change the model while Prometheus watches.

    Each service has one replica as Compose starts it, and one as Kubernetes does.
    """
    with Stack(images, tmp_path_factory.mktemp("stack")) as stack:
        stack.start_kafka()
        stack.start_pushgateway()
        training = stack.up("train", **_SHOW_COMPILING)
        assert training.process.wait(_PATIENCE) == 0, training.log
        stack.kafka.wait_until_serving()
        services = {
            name: [stack.up(name, **_SHOW_COMPILING), start_pod(stack, name, _SHOW_COMPILING)]
            for name in files.JOBS
        }
        stack.start_prometheus(services)
        began = time.time()
        for replica in chain(*services.values()):
            wait_for(lambda: replica.answers("/readyz"), _PATIENCE, "ready replica")  # noqa: B023
        feed = stack.up("feed")
        wait_until_true(stack, "sum(spamicity_verdicts_total) >= 1000")

        changed_at = time.time()
        new_version = change_models(Registry(stack.folder / "models"))
        refusal = start_retrain_job(stack, hosts=60)
        clients.produce(stack.kafka.bootstrap, TopicSettings().input_topic, [(b"key", b"{")])
        wait_until_true(
            stack, "count(sum by (instance) (spamicity_shadow_verdicts_total) > 0) == 2"
        )
        wait_until_true(stack, "count(spamicity_score_drift) == 2")
        refusal.process.wait(_PATIENCE)
        wait_until_true(stack, 'spamicity_retrain_outcome{outcome="promoted"} == 0')
        assert feed.process.poll() is None, feed.log
        feed.close()
        wait_until_true(stack, "sum(spamicity_dead_letters_total{reason='bad_json'}) == 1")
        wait_until_true(stack, "spamicity_lookup_blocked_hosts > 0")
        yield SimpleNamespace(
            stack=stack,
            training=training,
            services=services,
            refusal=refusal,
            changed_at=changed_at,
            new_version=new_version,
            span={"start": began, "end": time.time(), "step": 1},
        )


def wait_until_true(stack, query):
    wait_for(lambda: stack.ask("query", query=query)["result"], _PATIENCE, query)


def change_models(registry):
    old = registry.load()
    looser = replace(old, manifest=old.manifest.model_copy(update={"threshold": 0.01}))
    new = registry.publish(looser, promote=True)
    registry.set_shadow(old.manifest.version)
    return new.manifest.version


def start_pod(stack, command, settings, volumes=()):
    """Start a pod's container, with the example overlay's variables set to this stack's addresses.

    A volume is empty unless `volumes` gives a folder for its name.
    """
    (container,) = files.pod_of(command)["spec"]["containers"]
    config = next(
        each for each in files.manifests() if "SPAMICITY_REGISTRY" in each.get("data", ())
    )
    ours = {
        "SPAMICITY_BOOTSTRAP": "kafka:9094",
        "SPAMICITY_REGISTRY": "/models",
        "SPAMICITY_PUSHGATEWAY": "http://pushgateway:9091",
    }
    env = {name: ours[name] for name in config["data"]} | settings
    arguments = [
        re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], arg) for arg in container["args"]
    ]
    built = stack.images["serving" if "spamicity-serving:" in container["image"] else "full"]
    mounts = stack.volume("models", built, "/models", read_only=command != "retrain")
    for mount in container.get("volumeMounts", ()):
        name, path = mount["name"], mount["mountPath"]
        built.path(path).mkdir(exist_ok=True)
        mounts += ["--ro-bind", volumes[name], path] if name in volumes else tmpfs(path)
    read_only = container["securityContext"]["readOnlyRootFilesystem"]
    return stack.run(built, [*built.entrypoint, *arguments], env, mounts, read_only)


def start_retrain_job(stack, hosts):
    data = stack.folder / "data"
    data.mkdir()
    (data / "hosts.csv").write_text(
        inside(stack.images["full"], "generate", "--hosts", hosts).stdout
    )
    return start_pod(stack, "retrain", {}, {"data": data})


def inside(built, *arguments, program=None, mounts=()):
    command = built.command([*(program or built.entrypoint), *arguments], mounts=mounts)
    return subprocess.run(command, env=built.env, capture_output=True, text=True)


def compiled(container):
    """The lines of the log that show a kernel being compiled."""
    return [line for line in container.log.splitlines() if "LOAD_FAST" in line][:3]


def values(results):
    points = [point for each in results for point in each.get("values", [each.get("value")])]
    return [float(value) for _, value in points if math.isfinite(float(value))]


@pytest.mark.parametrize("target", ["serving", "full"])
def test_image_runs_as_a_user_who_cannot_change_the_installation(images, target):
    script = "id -u; find /opt/spamicity ! -type l -writable"
    command = images[target].command(["sh", "-c", script], read_only=False)
    assert subprocess.check_output(command, env=images[target].env).split() == [b"10001"]


def test_serving_image_has_s3_and_none_of_the_training_libraries(images):
    site = next(images["serving"].path("/opt/spamicity").glob("lib/*/site-packages"))
    installed = {path.name for path in site.iterdir()}
    assert "s3fs" in installed
    assert not installed & {"sklearn", "scipy", "pyarrow", "matplotlib", "confluent_kafka"}


def test_full_image_has_what_every_module_imports(images):
    context = images["build-full"].path("/src")
    packages = [path.parent for path in context.glob("*/__init__.py")]
    sources = [path.relative_to(context) for each in packages for path in each.rglob("[a-z]*.py")]
    sources.remove(Path("stream/scrapy.py"))  # It runs in the crawler's own process.
    modules = ", ".join(".".join(path.with_suffix("").parts) for path in sources)
    result = inside(
        images["full"], f"import {modules}", program=["python", "-c"], mounts=tmpfs("/tmp")
    )
    assert result.returncode == 0, result.stderr


def test_full_image_keeps_the_serving_images_kernels(images):
    serving, full = (
        {path.name for path in images[target].root.glob("opt/*/lib/*/*/*/__pycache__/*.nbc")}
        for target in ("serving", "full")
    )
    assert set() < serving < full


def test_image_listens_on_every_address_at_the_port_of_serve(images):
    assert int(images["serving"].env["SPAMICITY_PORT"]) == ServeSettings().port
    assert images["serving"].env["SPAMICITY_LISTEN"] == "0.0.0.0"


def test_on_the_builders_cpu_nothing_is_compiled(story):
    assert compiled(story.training) == []
    for replica in chain(*story.services.values()):
        assert compiled(replica) == []


@pytest.mark.parametrize("command", files.JOBS)
def test_on_another_cpu_a_service_compiles_its_kernels_and_starts(story, command):
    alone = {"SPAMICITY_GROUP": f"other-{command}", "SPAMICITY_INPUT_TOPIC": f"other-{command}"}
    with closing(start_pod(story.stack, command, alone | _SHOW_COMPILING | _ANOTHER_CPU)) as pod:
        wait_for(lambda: pod.answers("/readyz") and compiled(pod), _PATIENCE)


def test_pages_of_spam_sites_end_as_blocks_that_lookup_answers_for(story):
    sites = synthetic_sites(1000, seed=1)
    spam = {site.host for site in sites if site.is_spam}
    normal = {site.host for site in sites} - spam

    def blocked_by(lookup):
        return set(lookup.answers("/blocklist").split())

    for lookup in story.services["lookup"]:
        # The last pages may still be on their way.
        wait_for(lambda: len(blocked_by(lookup) & spam) > len(spam) / 2, _PATIENCE)  # noqa: B023
        assert len(blocked_by(lookup) & normal) < len(normal) / 30


def test_replica_with_every_kernel_in_use_compiles_none_is_healthy_and_stops_in_time(story):
    rules = story.stack.folder / "models" / "overrides.txt"
    rules.write_text("*.example.com allow\n")
    options = {"SPAMICITY_EXPLAIN": "true", "SPAMICITY_OVERRIDES": "/models/overrides.txt"}
    alone = {"SPAMICITY_GROUP": "alone", "SPAMICITY_INPUT_TOPIC": "alone"}
    replica = story.stack.up("serve", **options, **alone, **_SHOW_COMPILING)
    wait_for(lambda: replica.answers("/readyz"), _PATIENCE)
    assert not compiled(replica)
    assert replica.passes_health_check()

    replica.program.terminate()
    assert replica.process.wait(files.pod_of("serve")["spec"]["terminationGracePeriodSeconds"]) == 0
    assert not replica.passes_health_check()


def test_first_model_gives_the_demo_feed_a_spam_rate_to_show(story):
    share = "sum(spamicity_verdicts_total{label='spam'}) / sum(spamicity_verdicts_total)"
    (value,) = values(story.stack.ask("query", query=share, time=story.changed_at)["result"])
    assert SPAM_SHARE / 4 < value < SPAM_SHARE * 2


@pytest.mark.parametrize("command", files.JOBS)
def test_every_probe_and_health_check_is_answered(story, command):
    (container,) = files.pod_of(command)["spec"]["containers"]
    probes = [value["httpGet"] for name, value in container.items() if name.endswith("Probe")]
    in_compose, in_pod = story.services[command]
    assert len(probes) >= 2
    for request in probes:
        assert request["port"] == container["ports"][0]["name"]
        assert in_pod.answers(request["path"])
    assert in_compose.passes_health_check()


def test_refused_candidate_ends_the_job_without_a_retry(story):
    decision, _ = json.JSONDecoder().raw_decode(story.refusal.log, story.refusal.log.index("{"))
    assert decision["outcome"] == "refused"
    rule = files.retrain_job()["podFailurePolicy"]["rules"][0]
    assert rule["action"] == "FailJob"
    assert story.refusal.process.returncode in rule["onExitCodes"]["values"]
    assert 1 not in rule["onExitCodes"]["values"]


@pytest.mark.parametrize(("status", "passes"), [(3, True), (1, False)])
def test_compose_goes_on_after_a_refusal_but_not_after_a_failure(images, status, passes):
    train = files.compose_services()["train"]
    stand_in = f'spamicity() {{ [ "$1" != retrain ] || return {status}; }}\n'
    script = stand_in + train["command"][0]
    result = inside(images["full"], script, program=train["entrypoint"], mounts=tmpfs("/tmp"))
    assert (result.returncode == 0) == passes


@pytest.mark.parametrize("title", files.panels())
def test_every_query_of_a_panel_gives_data(story, title):
    for target in files.panels()[title]["targets"]:
        query = files.interpolated(target["expr"])
        if target["instant"]:
            answer = story.stack.ask("query", query=query, time=story.span["end"])
        else:
            answer = story.stack.ask("query_range", query=query, **story.span)
        assert values(answer["result"]), query
        for label in re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]):
            assert all(label in each["metric"] for each in answer["result"]), label


def test_model_change_is_annotated_once_for_all_replicas(story):
    for dashboard in files.dashboards():
        (annotation,) = dashboard["annotations"]["list"]
        query = files.interpolated(annotation["target"]["expr"])
        (change,) = story.stack.ask("query_range", query=query, **story.span)["result"]
        assert change["metric"] == {"version": story.new_version}
        assert len(change["values"]) == 1


@pytest.mark.parametrize("alert", files.alerts())
def test_alert_runs_and_every_series_that_it_reads_exists(story, alert):
    query = files.alerts()[alert]
    story.stack.ask("query", query=query)
    for selector in re.findall(r"\b(?:spamicity_\w+|up\b)(?:\{.*?\})?", query):
        if selector != "spamicity_topic_misconfigured":  # It has series only for faults.
            assert story.stack.ask("query", query=selector)["result"], selector


def test_prometheus_loads_every_alert_and_none_fires_on_a_healthy_stack(story):
    rules = [rule for group in story.stack.ask("rules")["groups"] for rule in group["rules"]]
    assert {rule["name"] for rule in rules} == set(files.alerts())
    assert [rule for rule in rules if rule["health"] == "err" or rule["state"] == "firing"] == []
