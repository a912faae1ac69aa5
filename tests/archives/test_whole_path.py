"""Synthetic sites through extract, train, serve and blocklist."""

import random

from tests.archives.warcs import response, write_warc
from tests.kafka import clients
from tests.stream.service import Service, Topics

VOCABULARY = [f"word{n}" for n in range(1500)]
TRICKS = ["long title", "repetition", "link farm"]
POPULARITY = [1 / rank for rank in range(1, 1501)]


def synthetic_crawl(path, hosts, seed):
    """`hosts` tells which are spam. Each has one trick, so no one feature finds them all."""
    rng = random.Random(seed)

    def html(trick):
        words = rng.choices(VOCABULARY, POPULARITY, k=rng.randint(60, 120))
        title = words[: 30 if trick == "long title" else 3]
        text = words[:6] * 15 if trick == "repetition" else words
        links = (f"<a href=//{n}.example></a>" for n in range(30 if trick == "link farm" else 2))
        return f"<title>{' '.join(title)}</title><p>{' '.join(text)}{''.join(links)}"

    tricks = {host: is_spam and rng.choice(TRICKS) for host, is_spam in hosts.items()}
    records = [
        response(f"http://{host}/{name}", html(trick))
        for name in ("", "1")
        for host, trick in tricks.items()
    ]
    return write_warc(path, records)


def test_crawl_and_labels_are_enough_to_block_the_spam_of_a_later_crawl(cli, broker, tmp_path):
    labelled = {f"old{n:03}.example": n % 5 == 0 for n in range(700)}
    unseen = {f"new{n:03}.example": n % 5 == 0 for n in range(40)}
    first = synthetic_crawl(tmp_path / "first.warc.gz", labelled, seed=1)
    later = synthetic_crawl(tmp_path / "later.warc.gz", unseen, seed=2)
    table, labels, registry = (
        tmp_path / "hosts.parquet",
        tmp_path / "labels.txt",
        tmp_path / "models",
    )
    labels.write_text("".join(f"{h} {'spam' if s else 'normal'}\n" for h, s in labelled.items()))

    def succeed(*arguments):
        outcome = cli(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out

    succeed("extract", first, "--output", table)
    succeed("train", table, "--labels", labels, "--registry", registry, "--selector", "none")
    topics, kafka = Topics.created(broker.bootstrap), ("--bootstrap", broker.bootstrap)
    succeed("extract", later, "--topic", topics.input, *kafka)
    with Service(registry, broker.bootstrap, topics) as service:
        service.wait_for_outcomes(len(unseen))
        assert service.stop() == 0

    blocked = succeed("blocklist", "--output-topic", topics.output, *kafka).split()
    assert sorted(blocked) == [host for host, is_spam in unseen.items() if is_spam]
    assert not clients.read_topic(broker.bootstrap, topics.dead)
