"""Made-up hosts for the demo and for tests. No accuracy on them says anything about the web."""

from functools import partial
from itertools import compress

import numpy as np

from trainer.data.labelled import LabelledHosts

SPAM_SHARE = 0.08

# A feature's median among normal hosts, and how far each kind of spam moves it, in deviations.
_FEATURES = {
    "words": (300, {"stuffed": 1.8}),
    "title_words": (6, {"stuffed": 1.6, "parked": -1.0}),
    "word_length": (5, {"stuffed": 1.2}),
    "compression_rate": (2, {"stuffed": 2.0}),
    "popular_word_share": (0.3, {"stuffed": -1.4, "parked": 1.2}),
    "anchor_fraction": (0.1, {"link farm": 1.8, "parked": 1.4}),
    "visible_fraction": (0.2, {"parked": -1.8}),
    "pages": (40, {"link farm": 1.2, "parked": -2.0}),
    "outdegree": (12, {"link farm": 2.0}),
    "reciprocity": (0.2, {"link farm": 1.8}),
    "trustrank": (2e-9, {"link farm": -1.4, "stuffed": -0.8, "parked": -1.2}),
    "pagerank": (4e-9, {}),
    "indegree": (15, {}),
    "images": (8, {}),
    "scripts": (3, {}),
    "response_seconds": (0.4, {}),
}
_KINDS = ("stuffed", "link farm", "parked")
_DEVIATION = 0.5

_EVERYDAY_WORDS = """
    about account article book business city club community contact course design event family food
    garden guide health history home library local map members menu museum music news opening people
    photo privacy project recipe report research school search service shop sport story support team
    travel university village visit weather welcome work
""".split()  # noqa: SIM905
_WORDS_OF_KIND = (
    "bonus casino cheap discount jackpot loans pills poker replica slots",
    "backlinks best directory exchange links partners ranking submit top traffic",
    "buy domain expired inquire offer owner parked related sale sponsored",
)


def synthetic_hosts(count: int, seed: int, *, terms: bool = False) -> LabelledHosts:
    """Draw log-normal features, with three kinds of spam that each stand out in a few."""
    rng = np.random.default_rng(seed)
    is_spam = rng.random(count) < SPAM_SHARE
    shifts = np.array([[moves.get(kind, 0) for _, moves in _FEATURES.values()] for kind in _KINDS])
    deviations = rng.normal(size=(count, len(_FEATURES)))
    kinds = rng.integers(len(_KINDS), size=count)
    deviations += shifts[kinds] * is_spam[:, None]
    medians = np.array([median for median, _ in _FEATURES.values()])
    return LabelledHosts(
        names=tuple(_FEATURES),
        features=(medians * np.exp(_DEVIATION * deviations)).astype(np.float32),
        is_spam=is_spam,
        hosts=tuple(f"www.site-{seed}-{number}.example" for number in range(count)),
        terms=tuple(map(partial(_terms, rng), kinds, is_spam)) if terms else None,
    )


def _terms(rng: np.random.Generator, kind: int, is_spam: bool) -> bytes:
    """Draw everyday words, and words of one kind of spam, which normal hosts use less."""
    telling = _WORDS_OF_KIND[kind].split()
    share = 0.4 if is_spam else 0.05
    words = [*compress(_EVERYDAY_WORDS, rng.random(len(_EVERYDAY_WORDS)) < 0.3)]
    words += compress(telling, rng.random(len(telling)) < share)
    head = rng.permutation(words)[:3]
    link = f"farm-{rng.integers(3)}" if rng.random() < share else f"news-{rng.integers(20)}"
    return f"head: {' '.join(head)} text: {' '.join(words)} link: {link}.example".encode()
