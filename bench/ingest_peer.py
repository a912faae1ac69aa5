"""The usual filter on the engine of `ingest`: Resiliparse and fastText, and a mean for each host.

It takes the command line of `ingest`, and finds its model in the state folder.
"""

import argparse
from pathlib import Path
from urllib.parse import urlsplit

import orjson
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

from bench import extract_peer
from stream.ingest.engine import Engine
from stream.ingest.settings import Config, IngestSettings
from stream.kafka.connection import KafkaSettings
from stream.kafka.event_loop import run_then_abandon
from stream.kafka.topics import ensure_topics
from stream.service.logs import log_as_json
from stream.service.memory import settle_memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "bootstrap", "group", "pages-topic", "input-topic", "state-folder":
        parser.add_argument(f"--{name}")
    options = vars(parser.parse_known_args()[0])
    kafka = KafkaSettings(bootstrap=options.pop("bootstrap"))
    config, folder = Config(IngestSettings(**options), kafka), Path(options["state_folder"])
    model = extract_peer.load(folder)
    log_as_json("info")
    topics = run_then_abandon(ensure_topics(kafka, config.topics()))
    partitions = {name: len(topic.leaders) for name, topic in topics.items()}
    engine = Engine(config, partitions, folder, 16 << 20, lambda statistics: None)
    produce = engine.producer.produce

    def score_page(page):
        text = extract_plain_text(HTMLTree.parse(page["html"]), preserve_formatting=False)
        [(probability, label)] = model.f.predict(text.replace("\n", " ") + "\n", 1, 0.0, "strict")
        score = probability if label == "__label__1" else 1 - probability
        produce(config.summaries_topic, orjson.dumps(score), urlsplit(page["url"]).netloc)

    def add_score(score, host, timestamp, headers, state):
        total, count = state.get(b"s", (0, 0))
        state.set(b"s", (total + score, count + 1))
        produce(config.ingest.input_topic, orjson.dumps((total + score) / (count + 1)), host)

    engine.dataframe(engine.topic(config.ingest.pages_topic)).update(score_page)
    scores = engine.dataframe(engine.topic(config.summaries_topic))
    scores.update(add_score, metadata=True, stateful=True)
    settle_memory()
    engine.run()


if __name__ == "__main__":
    main()
