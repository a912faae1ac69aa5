import json
import os
import subprocess
import sys
from pathlib import Path

from tests.kafka.verdict_topic import DAY, NOW, VerdictTopic, tombstone, verdict
from tests.stream.service import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "index_filter.py"


def test_example_drops_spam_pages_and_follows_new_verdicts(broker):
    known = [verdict("spam.test"), verdict("expired.test", at=NOW - 31 * DAY)]
    topic = VerdictTopic(broker.bootstrap, [*known, verdict("suspect.test", "suspect")])
    env = os.environ | {
        "SPAMICITY_BOOTSTRAP": broker.bootstrap,
        "SPAMICITY_OUTPUT_TOPIC": topic.name,
    }
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    hosts = ["SPAM.test", "expired.test", "suspect.test", "new.test"]

    with subprocess.Popen([sys.executable, EXAMPLE], env=env, **pipes) as example:

        def indexed():
            documents = [json.dumps({"url": f"https://{host}/page"}) for host in hosts]
            print(*documents, end := '{"url": ""}', sep="\n", file=example.stdin, flush=True)
            kept = iter(example.stdout.readline, end + "\n")
            return [json.loads(document)["url"].split("/")[2] for document in kept]

        assert indexed() == hosts[1:]
        topic.add(tombstone("spam.test", at=NOW + 1), verdict("new.test"))
        wait_for(lambda: indexed() == hosts[:3])

        odd = ["", "[1]", "{}", '{"url": null}']
        long = json.dumps({"url": "https://new.test/" + "x" * 10_000})
        print(long, *odd, sep="\n", file=example.stdin, flush=True)
        assert [example.stdout.readline().strip() for _ in odd] == odd

        topic.make_again([verdict("spam.test")])
        wait_for(lambda: indexed() == hosts[1:])
    assert example.returncode == 0
