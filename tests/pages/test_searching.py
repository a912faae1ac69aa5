import random

import numpy as np

from spamicity.kernels import kernel
from spamicity.kernels.searching import find, find_part


@kernel
def places(text, part, at):
    return find(text, part[0], at), find_part(text, part, at)


def test_searches_find_what_python_finds_and_look_no_further():
    chance = random.Random(0)
    for _ in range(5000):
        part = bytes(chance.choices(b"ab\xff", k=chance.randint(1, 10)))
        pieces = [b"-" * chance.randrange(70), part, part[:-1], part[1:]]
        text = b"".join(chance.choices(pieces, k=chance.randrange(6)))
        at = chance.randrange(len(text) + 3)
        expected = [text.find(each, at) % (len(text) + 1) for each in (part[:1], part)]
        with_bait = np.frombuffer(text + part * 40, np.uint8)
        assert list(places(with_bait[: len(text)], np.frombuffer(part, np.uint8), at)) == expected
