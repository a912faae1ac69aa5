from itertools import count

import pytest

from spamicity.archives.extraction import open_crawl
from spamicity.archives.features import NAMES
from spamicity.archives.word_list import WordList
from tests.archives.warcs import write_warc


@pytest.fixture
def hosts_of(tmp_path):
    """Extract archives, each given as a list of records, to {host: {feature: value}}."""
    numbers = count()

    def extract(*archives):
        paths = [write_warc(tmp_path / f"{next(numbers)}.warc", records) for records in archives]
        with open_crawl(paths, jobs=1) as crawl:
            assert not crawl.faults
            rows = crawl.extract(WordList(("word",))).rows
            return {host: dict(zip(NAMES, row.tolist(), strict=True)) for host, row in rows}

    return extract
