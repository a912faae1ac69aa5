"""A step of an indexing pipeline that drops the pages of spam hosts.

It copies JSON Lines documents, each with a "url", from stdin to stdout, while it follows the
verdict topic. Kafka's address and credentials come from the SPAMICITY_ variables.
"""

import json
import os
import sys

from spamicity import SpamicityError
from stream.verdicts.lookup import Lookup, NotReady


def url_of(document: str) -> str:
    try:
        return str(json.loads(document)["url"])
    except (KeyError, TypeError, ValueError):
        return ""


def is_spam(lookup: Lookup, document: str) -> bool:
    while True:
        try:
            return lookup.is_blocked(url_of(document))
        except NotReady:  # The topic was replaced, and is being read again.
            lookup.wait()


def main() -> None:
    with Lookup(overrides=os.environ.get("SPAMICITY_OVERRIDES")) as lookup:
        for document in sys.stdin:
            if not is_spam(lookup, document):
                print(document, end="", flush=True)


if __name__ == "__main__":
    try:
        main()
    except SpamicityError as error:
        sys.exit(str(error))
