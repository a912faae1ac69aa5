import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spamicity.errors import BadModel
from spamicity.explain import contributions, reasons
from spamicity.model import drift
from spamicity.model.terms import MARKUP_BIT, TermWeights, hashed, term_at
from spamicity.registry import artifact
from tests.models import model_of, tree

PIECES = [b" ", b" ", b"\n", b"\0", b":", b"a", b"b", b"\xff", b"1234567", b"text: ", b"markup: "]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join)


def plain_terms(text):
    """Each term as (field, token, value), the slow and obvious way."""
    fields = [(b"", [])]
    for token in re.findall(rb"[^\0- ]+", text):
        if token.endswith(b":"):
            fields.append((token, []))
        else:
            fields[-1][1].append(token)
    return [(name, t, (len(tokens) + 16) ** -0.25) for name, tokens in fields for t in tokens]


def key_of(term):
    return int(next(hashed([term])).keys[0])


def weights_of(by_term):
    by_key = dict(sorted((key_of(term), weight) for term, weight in by_term.items()))
    return TermWeights(np.array([*by_key], np.uint32), np.array([*by_key.values()], np.float32))


def term_model():
    weights = {b"text: pills": 4, b"text: museum": -2, b"link: farm.example": 3}
    weights |= {b"markup: Ab3": 1, b"tags: x9Z": 0.5, b"shape: q-1": 0.25}
    model = model_of(tree((0, 0.5, -1, 1)), ["a"], leaves="margins")
    return replace(model, term_weights=replace(weights_of(weights), required=True))


@given(st.lists(TEXTS, max_size=4))
def test_margins_are_those_of_a_plain_reading_of_any_bytes(texts):
    terms = sorted({name + b" " + token for text in texts for name, token, _ in plain_terms(text)})
    known = {term: 1 + number for number, term in enumerate(terms[::2])}
    expected = [
        sum(value * known.get(name + b" " + token, 0) for name, token, value in plain_terms(text))
        for text in texts
    ]
    assert weights_of(known).margins(texts) == pytest.approx(expected, rel=1e-5)


@given(TEXTS)
def test_each_term_can_be_spelt_out_again(text):
    part = next(hashed([text]))
    expected = [(name + b" " + token).strip() for name, token, _ in plain_terms(text)]
    spelt = [term_at(text, offset) for offset in part.offsets]
    assert spelt == [term.decode(errors="replace") for term in expected]


def test_the_known_share_counts_terms_and_a_host_without_any_is_not_unfamiliar():
    weights = replace(term_model().term_weights, least_known_share=0.5)
    terms = [b"text: pills new", b"head: pills text: museum new", b"text:"]
    np.testing.assert_allclose(weights.known_shares(terms), [1 / 2, 1 / 3, np.nan])
    assert weights.are_unfamiliar(terms).tolist() == [False, True, False]


def test_a_hosts_margin_does_not_depend_on_its_batch():
    texts = [b"text: " + b"pills " * (number % 7) + b"museum" for number in range(600)]
    weights = term_model().term_weights
    assert weights.margins(texts).tolist() == [weights.margins([text])[0] for text in texts]


def test_similar_terms_get_different_keys():
    tokens = b" ".join(b"%d w%d longer-than-eight-%d" % (n, n, n) for n in range(5_000))
    keys = next(hashed([b"head: " + tokens + b" text: " + tokens])).keys
    assert len(keys) == 30_000
    assert len(set(keys.tolist())) >= 29_998
    assert not (keys & MARKUP_BIT).any()


def test_the_keys_that_stored_models_rely_on_do_not_change():
    text = "plain text: pills 赌博 link: a-long-domain.example markup: Ab3".encode()
    assert next(hashed([text])).keys.tolist() == [
        632741866,
        1087776862,
        467692402,
        4034557184,
        3211489349,
    ]


def test_a_stored_model_keeps_its_term_weights():
    model, terms = term_model(), [b"text: pills", b"text: museum unknown"]
    loaded = artifact.unpack(artifact.pack(model))
    margins = np.array([1 + 4 * 17**-0.25, 1 - 2 * 18**-0.25])
    assert loaded.ensemble.spamicity(np.ones((2, 1)), terms) == pytest.approx(np.tanh(margins / 2))
    assert loaded.requires_terms


@pytest.mark.parametrize(
    ("keys", "weights"),
    [([2, 2], [1, 1]), ([4, 2], [1, 1]), ([0], [1]), ([2], [np.nan]), ([2], []), ([[2]], [[1]])],
)
def test_unsound_weights_are_refused(keys, weights):
    with pytest.raises(BadModel):
        TermWeights(np.array(keys, np.uint32), np.array(weights, np.float32))


def test_a_model_with_terms_does_not_score_without_them():
    with pytest.raises(ValueError, match="reads terms"):
        term_model().ensemble.spamicity(np.ones((2, 1)))


def test_reasons_name_words_and_domains_but_give_the_markup_as_one_and_add_up():
    model, values = term_model(), np.ones((2, 1), np.float32)
    terms = [b"text: museum new pills link: farm.example tags: x9Z shape: q-1 markup: Ab3", b""]
    full, empty = reasons(model, values, terms)
    names = ["text: pills", "link: farm.example", "a", "text: museum", "markup: all"]
    assert [reason.feature for reason in full] == names
    assert [reason.feature for reason in empty] == ["a"]
    base, parts = contributions(model, values, terms)
    assert sum(reason.contribution for reason in full) == pytest.approx(parts[0].sum())
    margins = base + parts.sum(axis=1)
    assert np.tanh(margins / 2) == pytest.approx(model.ensemble.spamicity(values, terms))


def test_drift_notices_other_words_and_missing_terms_though_the_scores_stay():
    def hosts(seed, prefix):
        rows = np.random.default_rng(seed).random((1000, 40)) < 0.3
        return [b" ".join(b"%s%d" % (prefix, n) for n in np.flatnonzero(row)) for row in rows]

    model, values = term_model(), np.ones((1000, 1), np.float32)
    model = replace(model, reference=drift.reference(model, values, terms=hosts(0, b"en")))
    model = artifact.unpack(artifact.pack(model))

    def drift_of(terms):
        window = drift.DriftWindow(model)
        window.add(values, model.ensemble.spamicity(values, terms), terms)
        assert drift.feature_indexes(model, values, terms) == window.indexes().features
        return window.indexes()

    assert drift_of(hosts(1, b"en")).features["terms"] < 0.1
    other = drift_of(hosts(1, b"fi"))
    assert other.features["terms"] > 1 > 0.01 > other.score
    assert drift_of(hosts(1, b"en")[:750] + [b""] * 250).missing_rates["terms"] == 0.25
