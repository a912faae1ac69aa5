"""A step of an indexing pipeline that drops the pages of spam hosts.

It copies JSON Lines documents, each with a "url", from stdin to stdout, while it follows the
verdict topic. Kafka's address and credentials come from the SPAMICITY_ variables.
"""

import asyncio
import json
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

from spamicity.errors import SpamicityError
from spamicity.hosts import BadHost, canonical_host
from stream.kafka.connection import BrokerUnreachable, KafkaSettings, TopicSettings
from stream.kafka.reading import TopicReader, open_topic
from stream.kafka.wire.fetching import Offsets
from stream.verdicts.format import entries
from stream.verdicts.latest import Latest

# A blocked host may never be scored again, so its block has to run out by itself.
BLOCK_SECONDS = 30 * 24 * 3600


class Blocks:
    def __init__(self, verdicts: TopicReader) -> None:
        self._verdicts = verdicts
        self._latest = Latest(len(verdicts.partitions))
        self._read_to: Offsets = {}

    def covers(self, document: str) -> bool:
        """One that names no host is not ours to drop."""
        with suppress(BadHost, KeyError, TypeError, ValueError):
            url = urlsplit(str(json.loads(document)["url"]))
            standing = self._latest.standings[canonical_host(url.netloc or url.path)]
            return standing.blocks(observed_since=int(1000 * (time.time() - BLOCK_SECONDS)))
        return False

    async def catch_up(self) -> None:
        ends = await self._verdicts.ends()
        if any(ends.get(number, 0) < at for number, at in self._read_to.items()):
            self._latest, self._read_to = Latest(len(ends)), {}  # The topic was made again.
        async for records in self._verdicts.read(self._read_to, ends):
            for entry in entries(records):
                self._latest.add(entry)
        self._read_to = ends

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            try:
                await self.catch_up()
            except BrokerUnreachable as error:
                print(f"indexing on with the blocks known so far: {error}", file=sys.stderr)


async def main() -> None:
    async with open_topic(KafkaSettings(), TopicSettings().output_topic) as verdicts:
        blocks = Blocks(verdicts)
        await blocks.catch_up()  # Before the first page, or spam would slip in at each start.
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(blocks.follow())
            while document := await asyncio.to_thread(sys.stdin.readline):
                if not blocks.covers(document):
                    print(document, end="", flush=True)
            following.cancel()


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except SpamicityError as error:
        sys.exit(str(error))
