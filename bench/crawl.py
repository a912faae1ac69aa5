"""The records of real pages that benchmarks serve, and a model of them, kept in .cache/."""

import subprocess
import sys
from functools import cache
from pathlib import Path

import orjson

from bench.timing import data_folder
from spamicity.model import Model
from spamicity.model.terms import hashed
from spamicity.registry import Registry
from trainer.data.labelled import LabelledHosts
from trainer.data.reading import read_labelled

_CACHE = Path(__file__).parents[1] / ".cache" / "bench" / "crawl"
_RECORDS, _REGISTRY = _CACHE / "seo2017.jsonl", _CACHE / "models"
_LABELS = "pages/seo2017-labels.txt"


@cache
def table() -> LabelledHosts:
    return read_labelled([_records_file()], labels=[data_folder() / _LABELS])


def json_records(count: int):
    """Give the records as `extract` writes them, over and over, each under a new host name."""
    records = [orjson.loads(line) for line in _records_file().read_bytes().splitlines()]
    hosts = [record.pop("host") for record in records]
    bodies = [orjson.dumps(record)[1:] for record in records]
    for number in range(count):
        host = f"n{number}.{hosts[number % len(hosts)]}".encode()
        yield host, b'{"host":"%s","id":"%d",%s' % (host, number, bodies[number % len(bodies)])


def trained() -> Path:
    """Give a registry with the default model, and beside it the term weights for the peer."""
    if Registry(_REGISTRY).pointer().current is None:
        labels = data_folder() / _LABELS
        _spamicity("train", _records_file(), "--labels", labels, "--registry", _REGISTRY)
        weights = _spelled_weights(Registry(_REGISTRY).load())
        (_REGISTRY / "weights.json").write_bytes(orjson.dumps(weights))
    return _REGISTRY


def _spelled_weights(model: Model) -> dict[str, dict[str, float]]:
    """Give the weights by field and token. The model itself knows only hashes."""
    weights = {}
    for text in table().terms:
        [terms] = hashed([text])
        found = model.term_weights.weights_of(terms.keys)
        field, tokens = "", text.decode().split(" ")
        in_order = iter(found.tolist())
        for token in tokens:
            if token.endswith(":"):
                field = token.removesuffix(":")
                weights.setdefault(field, {})
            else:
                weights[field][token] = next(in_order)
    return {
        field: {token: weight for token, weight in tokens.items() if weight}
        for field, tokens in weights.items()
    }


def _records_file() -> Path:
    if not _RECORDS.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        _spamicity("extract", data_folder() / "pages/seo2017.warc.gz", "--output", _RECORDS)
    return _RECORDS


def _spamicity(*arguments) -> None:
    command = [sys.executable, "-m", "spamicity_cli", *map(str, arguments)]
    subprocess.run(command, check=True, stdout=sys.stderr)
