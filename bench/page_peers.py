"""The text classifiers that a team would otherwise use on its pages. None is part of the product.

Each takes a `Corpus`, the rows to learn from, the rows to score and its settings, and returns a
score for each of the latter rows.
"""

import re
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import fasttext
import numba
import numpy as np
from resiliparse.parse.encoding import bytes_to_str, detect_encoding
from scipy.sparse import hstack
from selectolax.lexbor import LexborHTMLParser
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression

from spamicity.hosts import registered_domain
from spamicity.pages import Page

WATERLOO_BYTES = 35_000
WATERLOO_WEIGHTS = 1_000_081
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_find_words = re.compile(rf"(?=([{_UNSPACED}]{{2}}))|([^\W{_UNSPACED}]+)").findall
_find_linked_hosts = re.compile(r"""href=["']?(?:https?:)?//([\w.-]+)""").findall


@dataclass(frozen=True, eq=False)
class Corpus:
    """Each host's pages as they were fetched, and what the peers make of them."""

    pages: list[list[Page]]
    is_spam: np.ndarray

    @cached_property
    def byte_grams(self) -> list[list[np.ndarray]]:
        """The weights that each page of each host touches in the Waterloo filter."""
        return [[_byte_grams(page.body) for page in pages] for pages in self.pages]

    @cached_property
    def fields(self) -> dict[str, list[str]]:
        """Each host's title and meta tags, text and linked domains."""
        fields = defaultdict(list)
        for pages in self.pages:
            parsed = zip(*map(_parsed, pages), strict=True)
            for name, texts in zip(("head", "text", "link"), parsed, strict=True):
                fields[name].append(" ".join(texts))
        return fields

    @cached_property
    def words(self) -> dict[str, list[list[str]]]:
        """The same as words, with overlapping pairs of characters where there are no spaces."""
        words = {name: list(map(_words, self.fields[name])) for name in ("head", "text")}
        return words | {"link": [text.split() for text in self.fields["link"]]}

    @cached_property
    def word_counts(self) -> list:
        fields = [field for field in self.words.values() if any(field)]
        return [CountVectorizer(analyzer=list).fit_transform(field) for field in fields]

    @cached_property
    def character_counts(self) -> list:
        """Counts of 3 and 4 characters in a row, in the first 3,000 of the head and text."""
        texts = zip(self.fields["head"], self.fields["text"], strict=True)
        vectorizer = CountVectorizer(analyzer="char", ngram_range=(3, 4), lowercase=False, min_df=2)
        return [vectorizer.fit_transform(f"{head} {text}"[:3000] for head, text in texts)]


def waterloo(corpus, training, held_out, *, rate=0.002, passes=1):
    """Cormack, Smucker and Clarke's filter (arXiv 1004.5168), with the classes balanced.

    It is online logistic regression on which byte 4-grams occur in the start of a page. A host
    gets its highest page's score, which did better than the mean.
    """
    rng, weights = np.random.default_rng(0), np.zeros(WATERLOO_WEIGHTS, np.float32)
    for _ in range(passes):
        for row in _balanced(corpus.is_spam, training, rng):
            for grams in corpus.byte_grams[row]:
                _descend(weights, grams, corpus.is_spam[row], rate)
    by_page = ([weights[grams].sum() for grams in corpus.byte_grams[row]] for row in held_out)
    return np.array([max(scores) for scores in by_page])


def tf_idf(corpus, training, held_out, *, counts="word_counts", c=10, weight="balanced"):
    """Logistic regression on fields that are each weighted by idf and scaled to unit length."""
    parts = []
    for field in getattr(corpus, counts):
        known = field[:, field[training].getnnz(axis=0) >= 2]
        if known.shape[1]:
            parts.append(TfidfTransformer(sublinear_tf=True).fit(known[training]).transform(known))
    matrix = hstack(parts, format="csr")
    model = LogisticRegression(
        C=c, class_weight=weight, solver="liblinear", dual=True, tol=0.01, random_state=0
    )
    return model.fit(matrix[training], corpus.is_spam[training]).decision_function(matrix[held_out])


def fast_text(corpus, training, held_out, *, epoch=10, lr=0.5, extra=None, words=500):
    """fastText on the head, the linked domains and the first words of the text, balanced."""

    def line(row):
        head, text, link = (field[row] for field in corpus.words.values())
        return " ".join([*(f"^{word}" for word in head[:100]), *link[:50], *text[:words]])

    rows = _balanced(corpus.is_spam, training, np.random.default_rng(0))
    subword_length = 4 if extra == "subwords" else 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "hosts.txt")
        path.write_text("".join(f"__label__{corpus.is_spam[row]:d} {line(row)}\n" for row in rows))
        model = fasttext.train_supervised(
            str(path),
            epoch=epoch,
            lr=lr,
            wordNgrams=2 if extra == "pairs" else 1,
            minn=subword_length,
            maxn=subword_length,
            dim=16,
            bucket=500_000,
            thread=1,
            verbose=0,
        )
    # Its probabilities are rounded, and would tie where the margins do not.
    outputs = dict(zip(model.labels, model.get_output_matrix(), strict=True))
    vectors = np.array([model.get_sentence_vector(line(row)) for row in held_out])
    return vectors @ (outputs["__label__1"] - outputs["__label__0"])


def decoded(page):
    return bytes_to_str(page.body, detect_encoding(page.body))


def _balanced(is_spam, rows, rng):
    """Shuffle the rows, with the spam repeated until there is as much of it as of the rest."""
    spam, normal = rows[is_spam[rows]], rows[~is_spam[rows]]
    return rng.permutation(np.concatenate([normal, np.resize(spam, len(normal))]))


@numba.njit
def _descend(weights, grams, is_spam, rate):
    margin = 0.0
    for gram in grams:
        margin += weights[gram]
    change = rate * (is_spam - 1 / (1 + np.exp(-margin)))
    for gram in grams:
        weights[gram] += change


def _byte_grams(page):
    start = np.frombuffer(page[:WATERLOO_BYTES], np.uint8).astype(np.uint32)
    grams = start[:-3] << 24 | start[1:-2] << 16 | start[2:-1] << 8 | start[3:]
    ordered = np.sort(grams % WATERLOO_WEIGHTS)
    return ordered[np.diff(ordered, prepend=-1) != 0]


def _parsed(page):
    html = decoded(page)
    tree = LexborHTMLParser(html)
    head = [node.text() for node in tree.css("title")]
    for node in tree.css("meta[name=keywords i], meta[name=description i]"):
        head.append(node.attrs.get("content") or "")
    tree.strip_tags(["script", "style"])
    text = tree.body.text(separator=" ") if tree.body else ""
    domains = {registered_domain(host.lower()) for host in set(_find_linked_hosts(html))}
    return " ".join(head), " ".join(text.split()), " ".join(sorted(domains))


def _words(text):
    return [pair or word for pair, word in _find_words(text.casefold())]
