"""The services that `serve` is measured against. They do its job, with its delivery guarantee.

Each canonicalises hosts, dead-letters bad records, keys verdicts as the Java client would, and
commits only what the broker has acknowledged. Neither keeps metrics or reloads its model.
"""

import gc
import struct
import sys
from operator import itemgetter
from pathlib import Path
from time import monotonic

import numpy as np
import orjson
from confluent_kafka import Consumer, Producer

from bench.peers import onnx_session
from spamicity.hosts import BadHost, canonical_host
from spamicity.model.manifest import PAGE_COUNT
from spamicity.registry import Registry
from spamicity.verdicts import LABELS, SPAM, SUSPECT

_SECONDS_BETWEEN_COMMITS = 0.2  # As in `serve`.
_THROUGHPUT_LINGER_MS = 20
_TERMS_AT_ONCE = 64  # Their arrays then stay in the processor's cache.
_HASHED_FIELDS = ("markup", "shape", "tags")  # They end the terms, and are cut off in this order.
_BAD_RECORD = (ValueError, KeyError, TypeError, struct.error, BadHost)
_SAFE_WRITES = {"enable.idempotence": True, "acks": "all", "partitioner": "murmur2_random"}
_SAFE_READS = {"auto.offset.reset": "earliest", "isolation.level": "read_committed"}
# librdkafka otherwise rests a whole second whenever its queue has filled.
_QUICK_FETCHES = {"fetch.queue.backoff.ms": 5, "max.partition.fetch.bytes": 4 << 20}


class TermModel:
    """The term weights: a dict for each field of words, and an array for each field of hashes."""

    def __init__(self, path: Path) -> None:
        weights = orjson.loads(path.read_bytes())
        self._arrays = {field: np.zeros(1 << 21, np.float32) for field in _HASHED_FIELDS}
        for field, array in self._arrays.items():
            tokens = weights.pop(field, {})
            array[self._places(list(tokens))] = list(tokens.values())
        self._getters = {field: tokens.get for field, tokens in weights.items()}

    def margins(self, texts: list[str]) -> np.ndarray:
        margins = np.zeros(len(texts))
        for field, array in self._arrays.items():
            texts, found, hashes = zip(
                *[text.partition(f"{field}: ") for text in texts], strict=True
            )
            hashes = [each.rstrip() for each in hashes if each]
            if hashes:
                counts = (np.fromiter(map(len, hashes), np.int64) + 1) // 4
                weights = array.take(self._places(hashes))
                totals = np.add.reduceat(weights, counts.cumsum() - counts, dtype=np.float64)
                margins[list(map(bool, found))] += totals * (counts + 16) ** -0.25
        return margins + list(map(self._margin_of_words, texts))

    def known_share(self, text: str) -> float:
        known = count = 0
        for field, array in self._arrays.items():
            text, _, hashes = text.partition(f"{field}: ")
            weights = array.take(self._places(hashes.split()))
            known, count = known + np.count_nonzero(weights), count + len(weights)
        for tokens, weight_of in self._fields(text):
            known += len(list(filter(None, map(weight_of, tokens))))
            count += len(tokens)
        return known / count

    def _margin_of_words(self, text: str) -> float:
        margin = 0.0
        for tokens, weight_of in self._fields(text):
            margin += sum(filter(None, map(weight_of, tokens))) * (len(tokens) + 16) ** -0.25
        return margin

    def _fields(self, text: str):
        field, *parts = text.split(": ")
        for part in parts:
            tokens = part.split(" ")
            weight_of, field = self._getters[field], tokens.pop()
            yield tokens, weight_of

    @staticmethod
    def _places(texts: list[str]) -> np.ndarray:
        """Number each token of three ASCII characters."""
        words = np.frombuffer(" ".join([*texts, ""]).encode(), np.uint32)
        return words & 0x7F | words >> 1 & 0x3F80 | words >> 2 & 0x1FC000


class OnnxModel:
    def __init__(self, registry: str) -> None:
        model = Registry(registry).load()
        self.manifest, self._trees = model.manifest, len(model.forest.roots)
        self._run = onnx_session(model, only_used=True).run
        self._names, self._width = model.used_features, len(model.used_features)
        self.terms = TermModel(Path(registry, "weights.json")) if model.uses_terms else None
        self._least_known = model.term_weights.least_known_share if model.uses_terms else 0
        self.pick = itemgetter(*model.used_features)
        self.pack = struct.Struct(f"{self._width}f").pack

    def score(self, rows: bytes, texts=()) -> tuple[list[int], list[float]]:
        features = np.frombuffer(rows, np.float32).reshape(-1, self._width)
        totals = self._run(None, {"features": features})[0].ravel().astype(np.float64)
        for start in range(0, len(texts), _TERMS_AT_ONCE):
            part = slice(start, start + _TERMS_AT_ONCE)
            totals[part] += self.terms.margins(texts[part])
        scores = totals / self._trees if self.manifest.leaves == "votes" else np.tanh(totals / 2)
        threshold = self.manifest.threshold
        if self.manifest.few_page_thresholds:
            by_pages = np.array([*self.manifest.few_page_thresholds, threshold])
            pages = features[:, self._names.index(PAGE_COUNT)].astype(int)
            threshold = by_pages.take(pages - 1, mode="clip")
        labels = (scores > 0).astype(int) + (scores > threshold)
        for row in np.flatnonzero(labels == SPAM).tolist() if texts else ():
            if self.terms.known_share(texts[row]) < self._least_known:
                labels[row] = SUSPECT
        return labels.tolist(), scores.tolist()


def confluent(model: OnnxModel, bootstrap: str, source: str, name: str, linger_ms: int) -> None:
    """With a short linger it is tuned for latency, and takes whatever records have come."""
    quick = linger_ms < _THROUGHPUT_LINGER_MS
    common = {"bootstrap.servers": bootstrap, "socket.nagle.disable": True}
    reading = {"group.id": name, "enable.auto.commit": False}
    consumer = Consumer(common | _SAFE_READS | _QUICK_FETCHES | reading)
    failures = []
    reports = {"delivery.report.only.error": True, "on_delivery": lambda e, _: failures.append(e)}
    producer = Producer(common | _SAFE_WRITES | reports | {"linger.ms": linger_ms})
    produce, pick, pack, version = producer.produce, model.pick, model.pack, model.manifest.version
    verdict_topic, dead_topic = f"{name}.verdicts", f"{name}.dead"
    consumer.subscribe([source])
    uncommitted, committed_at = 0, monotonic()
    while True:
        messages = consumer.consume(1 if quick else 4096, 0.1)
        if quick and messages:
            messages += consumer.consume(4096, 0)
        rows, envelopes, texts = [], [], []
        for message in messages:
            try:
                record = orjson.loads(message.value())
                host = canonical_host(record["host"])
                rows.append(pack(*pick(record["features"])))
                if model.terms:
                    texts.append(record["terms"])
                envelopes.append((host, record.get("id"), message.timestamp()[1]))
            except _BAD_RECORD as error:
                produce(dead_topic, message.value(), message.key(), headers={"why": repr(error)})
        labels, scores = model.score(b"".join(rows), texts) if rows else ((), ())
        for (host, id, time), label, score in zip(envelopes, labels, scores, strict=True):
            verdict = {
                "host": host,
                "id": id,
                "label": LABELS[label],
                "spamicity": score,
                "model": version,
                "observed_at": time,
            }
            produce(verdict_topic, orjson.dumps(verdict), host)
        uncommitted += len(messages)
        if uncommitted and monotonic() - committed_at > _SECONDS_BETWEEN_COMMITS:
            if producer.flush(60) or failures:
                raise RuntimeError(failures)
            consumer.commit(asynchronous=True)
            uncommitted, committed_at = 0, monotonic()


def quix(model: OnnxModel, bootstrap: str, source: str, name: str) -> None:
    from quixstreams import Application

    app = Application(
        bootstrap,
        consumer_group=name,
        auto_offset_reset="earliest",
        auto_create_topics=False,
        consumer_extra_config=_QUICK_FETCHES,
        producer_extra_config=_SAFE_WRITES | {"linger.ms": _THROUGHPUT_LINGER_MS},
        loglevel="ERROR",
    )

    def judge(value, key, timestamp, headers):
        try:
            record = orjson.loads(value)
            host = canonical_host(record["host"])
            [label], [score] = model.score(model.pack(*model.pick(record["features"])))
        except _BAD_RECORD:
            return value
        return {
            "host": host,
            "id": record.get("id"),
            "label": LABELS[label],
            "spamicity": score,
            "model": model.manifest.version,
            "observed_at": timestamp,
        }

    judged = app.dataframe(app.topic(source, value_deserializer="bytes")).apply(
        judge, metadata=True
    )
    verdicts = judged.filter(lambda value: isinstance(value, dict))
    verdicts.to_topic(app.topic(f"{name}.verdicts"), key=lambda verdict: verdict["host"])
    rejects = judged.filter(lambda value: isinstance(value, bytes))
    rejects.to_topic(app.topic(f"{name}.dead", value_serializer="bytes"))
    app.run()


if __name__ == "__main__":
    kind, registry, *where = sys.argv[1:]
    onnx = OnnxModel(registry)
    gc.freeze()
    gc.set_threshold(100_000)
    if kind == "quix":
        quix(onnx, *where)
    else:
        confluent(onnx, *where, linger_ms=int(kind.partition("-")[2] or _THROUGHPUT_LINGER_MS))
