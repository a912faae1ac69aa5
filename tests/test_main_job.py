"""The paper's full training on real hosts, then a long stream with a change of model."""

import subprocess
import sys
import time
from collections import Counter

import numpy as np
import orjson
import pyarrow as pa
import pytest
from pyarrow import csv

from spamicity import Registry
from tests.kafka import clients
from tests.stream.service import Service, Topics, wait_for
from trainer.data.reading import read_labelled

pytestmark = pytest.mark.slow

RECORDS = 500_000


def spamicity(*arguments):
    return subprocess.check_output([sys.executable, "-m", "spamicity_cli", *map(str, arguments)])


def test_every_streamed_verdict_equals_scores_under_the_model_that_it_names(
    real_data, broker, tmp_path
):
    content, records = real_data / "uk2007" / "content.arff", tmp_path / "records.csv"
    registry, topics = Registry(tmp_path / "models"), Topics.created(broker.bootstrap, 6)
    for recipe in ("paper", "default"):
        began = time.perf_counter()
        print(
            spamicity(
                "train", content, "--recipe", recipe, "--registry", registry.location
            ).decode()
        )
        print(f"Training took {time.perf_counter() - began:.0f} s.")
    paper, default = registry.manifests()
    assert len(paper.search) >= 100

    table = read_labelled([content])
    columns = table.features[np.arange(RECORDS) % len(table.features)].T
    hosts = [f"www.host-{number}.co.uk" for number in range(RECORDS)]
    csv.write_csv(pa.table([hosts, *columns], names=["host", *table.names]), records)
    spamicity("send", records, "--bootstrap", broker.bootstrap, "--topic", topics.input)

    with Service(registry.location, broker.bootstrap, topics) as service:
        wait_for(lambda: service.metric("verdicts_total"))
        registry.promote(default.version)
        wait_for(lambda: service.metric("verdicts_total") >= RECORDS)
        assert service.stop() == 0

    published = clients.read_topic(broker.bootstrap, topics.output)
    served = [orjson.loads(record.value) for record in published]
    assert sorted(verdict["host"] for verdict in served) == sorted(hosts)
    by_model = Counter(verdict["model"] for verdict in served)
    assert by_model.keys() == {paper.version, default.version}
    for version in by_model:
        lines = spamicity("score", records, "--registry", registry.location, "--model", version)
        scored = {verdict["host"]: verdict for verdict in map(orjson.loads, lines.splitlines())}
        for verdict in served:
            if verdict["model"] == version:
                assert verdict == scored[verdict["host"]] | {"observed_at": verdict["observed_at"]}
    times = [record.timestamp for record in published]
    print(f"{dict(by_model)}; {RECORDS * 1000 / (max(times) - min(times)):,.0f} records a second.")
