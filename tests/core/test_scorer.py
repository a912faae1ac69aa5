import json
import math
from decimal import Decimal
from types import MappingProxyType

import msgspec
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import spamicity
from spamicity import PackedEncoder, Reject, Scorer, SpamicityError, Verdict
from spamicity.limits import MAX_FEATURES, MAX_ID_CHARACTERS, MAX_RECORD_BYTES
from spamicity.overrides import Overrides
from spamicity.records.json_record import encode_record
from spamicity.verdicts import Tombstone
from tests.kafka.batches import messages_of
from tests.kafka.clients import Record
from tests.models import model_of, random_forest, tree, voting_model

SPAM = {"a": 1, "b": 1, "c": 1, "d": 1, "unused": 0}
SCORER = Scorer(voting_model())


def text(features=SPAM, **fields):
    return json.dumps({"host": "h.example", "features": features} | fields).encode()


def with_a(json_value):
    return text().replace(b'"a": 1', b'"a": ' + json_value)


def outcome_of(data, scorer=SCORER):
    """The outcome must be the same alone, among good records, and among its own kind."""
    [alone], [good] = scorer.score([data]), scorer.score([text()])
    assert scorer.score([text()] * 5 + [data] + [text()] * 5) == [good] * 5 + [alone] + [good] * 5
    assert scorer.score([data] * 5 + [text(), data]) == [alone] * 5 + [good, alone]
    return alone


@pytest.mark.parametrize(
    ("votes", "label"), [(0, "normal"), (2, "normal"), (3, "suspect"), (4, "spam")]
)
def test_a_tie_with_zero_or_with_the_threshold_takes_the_milder_label(votes, label):
    features = dict(zip("abcd", [1] * votes + [0] * (4 - votes), strict=True))
    verdict = outcome_of(text(features))
    assert (verdict.label, verdict.spamicity) == (label, votes / 2 - 1)


@pytest.mark.parametrize(
    "data",
    [
        text(dict(reversed(SPAM.items()))),
        text({name.upper(): value for name, value in SPAM.items()}),
        text({name: f" {value}.0e0" for name, value in SPAM.items()}),
        text(SPAM | {"unused": "NaN", "note": [True], 'odd "name"\n': 1}),
        text(SPAM | {"unused": 1e300}, url="http://h.example/", feature_set=7, a=0),
        text().replace(b'"unused": 0', b'"unused": "\xff"'),
        text().replace(b'"unused": 0', b'"unused": 1e999'),
        text(host="HTTPS://H.Example./page"),
        json.dumps({"host": "h.example", "title": "top level", **SPAM}).encode(),
        with_a(b"123456789012345678901234567890"),
        with_a(b"3.4028235e38"),
        with_a(b"true"),
        with_a(b'"TRUE"'),
        text().upper(),
        text().replace(b'"host"', b'"Host_Name"'),
        text(hostname="crawler-7.example"),
    ],
)
def test_other_ways_to_write_a_record_give_the_same_verdict(data):
    assert outcome_of(data) == Verdict(
        host="h.example", label="spam", spamicity=1, model="unpublished"
    )


@pytest.mark.parametrize(
    ("data", "reason", "cause"),
    [
        (b"", "bad_json", "truncated"),
        (text()[:-5], "bad_json", "truncated"),
        (b"[1, 2]", "bad_json", "object"),
        (text().decode().encode("utf-16"), "bad_json", "UTF-8"),
        (text().replace(b"unused", b"\xff"), "bad_json", "UTF-8"),
        (text().replace(b"h.example", b"\xff.example"), "bad_host", "not a host"),
        (with_a(b"NaN"), "bad_json", "NaN"),
        (with_a(b"-Infinity"), "bad_json", "-Infinity"),
        (with_a(b"[" * 200_000 + b"]" * 200_000), "bad_json", "nested too deeply"),
        (with_a(b'"inf"'), "bad_feature", "'a': 'inf'"),
        (with_a(b'"1,5"'), "bad_feature", "'a': '1,5'"),
        (with_a(b'"yes"'), "bad_feature", "'a': 'yes'"),
        (with_a(b"[1]"), "bad_feature", "'a': [1]"),
        (with_a(b"1e39"), "bad_feature", "'a': beyond the range of float32"),
        (with_a(b'"-1e999"'), "bad_feature", "'a': beyond the range of float32"),
        (with_a(b"1e999"), "bad_feature", "'a': b'1e999'"),
        (text(SPAM | {"A": 0}), "bad_feature", "same feature"),
        (text([1, 1, 1, 1]), "bad_feature", "not an object"),
        (text({"a": 1, "b": 1}), "missing_features", "2 of the model's 4 features"),
        (text(host=None), "bad_host", "missing"),
        (text(host=7), "bad_host", "not a host"),
        (text(host="a b"), "bad_host", "not a host"),
        (text(id={"a": 1}), "bad_id", "not text or a number"),
        (text(id="x" * (MAX_ID_CHARACTERS + 1)), "bad_id", "characters"),
        (text(pad="x" * MAX_RECORD_BYTES), "too_large", "bytes"),
        (text(SPAM | dict.fromkeys(range(MAX_FEATURES), 0)), "too_large", "features"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_rejected_with_its_cause_and_spares_its_batch(data, reason, cause):
    reject = outcome_of(data)
    assert reject.reason == reason
    assert cause in reject.detail
    assert len(reject.detail) < 300


@pytest.mark.parametrize("id", ["crawl-7/81", "", 0, 2**64 - 1, 1.5, "x" * MAX_ID_CHARACTERS])
def test_an_id_is_echoed(id):
    assert outcome_of(text(id=id)).id == id


@pytest.mark.parametrize(
    "gap", [*map(with_a, [b"null", b'""', b'"NaN"', b'"n/a"']), text({"b": 1, "c": 1, "d": 1})]
)
def test_a_gap_never_seen_in_training_caps_the_label_at_suspect(gap):
    verdict = outcome_of(gap, Scorer(voting_model(threshold=0.1)))
    assert (verdict.label, verdict.spamicity, verdict.missing) == ("suspect", 0.5, 1)
    expected = Scorer(voting_model(threshold=0.1, features_with_gaps=("a",)))
    assert outcome_of(gap, expected).label == "spam"


def test_a_record_with_none_of_the_features_is_rejected_even_if_all_had_gaps():
    scorer = Scorer(voting_model(features_with_gaps=tuple("abcd")))
    assert outcome_of(text({"other": 1}), scorer).reason == "missing_features"


def test_a_model_with_a_feature_set_scores_only_records_of_that_set():
    scorer = Scorer(voting_model(feature_set="crawl-1"))
    assert outcome_of(text(feature_set="crawl-1"), scorer).label == "spam"
    for data in (text(feature_set="crawl-2"), text()):
        assert outcome_of(data, scorer).reason == "wrong_feature_set"
    assert scorer.score_table("abcd", [[1] * 4], ["h"])[0].reason == "wrong_feature_set"


@pytest.mark.parametrize(("shape", "label"), [(-1, "normal"), ((0, 0.5, -1, 1), "spam")])
def test_a_model_that_uses_one_feature_or_none_scores(shape, label):
    assert outcome_of(text(), Scorer(model_of(tree(shape), ["a"]))).label == label


def test_an_override_wins_and_is_marked_but_does_not_rescue_a_bad_record():
    scorer = SCORER.with_overrides(Overrides({"h.example": "allow"}, {}))
    verdict = outcome_of(text(), scorer)
    assert (verdict.label, verdict.spamicity, verdict.override) == ("normal", 1, "allow")
    assert isinstance(outcome_of(text({}), scorer), Reject)
    assert outcome_of(text()).override is None


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["1", "", "x", "nan"]),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=2,
)


@given(st.dictionaries(st.sampled_from([*SPAM, "A", "e", "id"]), json_values), st.booleans())
def test_any_record_has_the_same_outcome_in_any_company(changes, nested):
    features = SPAM | changes
    data = text(features) if nested else json.dumps({"host": "h.example"} | features).encode()
    assert isinstance(outcome_of(data), Verdict | Reject)


@given(st.integers(0, len(text())), st.binary(max_size=3), st.integers(0, 3))
def test_any_damage_to_a_record_spares_its_batch(at, inserted, removed):
    assert isinstance(outcome_of(text()[:at] + inserted + text()[at + removed :]), Verdict | Reject)


@given(st.integers(0, 10**6))
def test_json_mappings_packed_records_and_tables_give_the_same_outcomes(seed):
    rng = np.random.default_rng(seed)
    names = [f"f{n}" for n in range(8)]
    scorer = Scorer(model_of(random_forest(seed), names, leaves="margins", threshold=0.3))
    rng.shuffle(names)
    on = rng.integers(-3, 4, (20, 8)).astype(np.float32)
    rows = np.nextafter(on, on + rng.integers(-1, 2, on.shape).astype(np.float32))
    rows[rng.random(rows.shape) < 0.1] = math.nan
    hosts, ids = [f"H{n}.example" for n in range(20)], list(map(str, range(20)))
    expected = scorer.score_table(names, rows, hosts, ids)

    encoder = PackedEncoder(names)
    mappings, mixed = [], []
    for host, row, id in zip(hosts, rows, ids, strict=True):
        features = MappingProxyType(dict(zip(names, row, strict=True)))
        mappings.append({"host": host, "id": id, "features": features})
        as_json = Record(None, encode_record(host, names, row, id))
        mixed.append(as_json if rng.random() < 0.5 else Record(*encoder.encode(host, row, id)))
    assert scorer.score(mappings) == expected
    layouts = {encoder.layout.id: encoder.layout}
    assert scorer.judge_messages(messages_of(mixed), layouts).outcomes == expected


def test_each_fault_in_a_packed_record_is_named_and_its_neighbours_are_scored():
    encoder = PackedEncoder("abcd")
    good = Record(*encoder.encode("h.example", [1, 1, 1, 1]))
    records = {
        "bad_packing": good._replace(value=good.value[:-1]),
        "bad_host": good._replace(key=None),
        "bad_id": good._replace(headers=[*good.headers, ("id", b"\xff")]),
        "bad_feature": Record(*encoder.encode("h.example", [1, 1, 1, math.inf])),
        "unknown_layout": good._replace(headers=[("layout", b"\xff")]),
    }
    batch = [good, *records.values(), good._replace(value=None)]
    first, *rejects, last = SCORER.judge_messages(
        messages_of(batch), {encoder.layout.id: encoder.layout}
    ).outcomes
    assert (first.label, last) == ("spam", Tombstone("h.example"))
    assert [reject.reason for reject in rejects] == list(records)


def test_other_headers_do_not_spoil_a_json_record():
    messages = messages_of([Record(None, text(), [("trace", b"1")])])
    [verdict] = SCORER.judge_messages(messages, {}).outcomes
    assert verdict.label == "spam"


def test_misuse_of_the_api_is_named():
    with pytest.raises(TypeError, match="in a list"):
        SCORER.score({"host": "h.example"})
    with pytest.raises(SpamicityError, match="a column for each name"):
        SCORER.score_table("abc", [[1, 1]], ["h.example"])
    with pytest.raises(SpamicityError, match="twice"):
        PackedEncoder(["a", "A"])
    with pytest.raises(SpamicityError, match="3 values for 2 columns"):
        PackedEncoder("ab").encode("h.example", [1, 2, 3])


def test_load_gives_the_current_model_with_reasons_if_asked(tmp_path):
    version = spamicity.Registry(tmp_path).publish(voting_model()).manifest.version
    [verdict] = spamicity.load(tmp_path, explain=True).score([text().decode()])
    assert verdict.model == version
    assert {reason.feature for reason in verdict.reasons} == set("abcd")


def labels(outcomes):
    return [getattr(outcome, "label", None) or outcome.reason for outcome in outcomes]


def test_a_data_frame_is_read_by_its_own_names_with_its_gaps_and_text_columns():
    frame = pd.DataFrame(
        {
            "host": ["a.example", None, "c.example"],
            "unused": [9, 9, 9],
            "D": pd.array([1, 1, None], "Int64"),
            **dict.fromkeys("cba", 1.0),
        }
    )
    expected = ["spam", "bad_host", "suspect"]
    for names in (frame.columns, SCORER.model.manifest.features):
        outcomes = SCORER.score_table(names, frame, frame.host, np.arange(3))
        assert labels(outcomes) == expected
        assert b'"id":2' in msgspec.json.encode(outcomes)
    assert labels(SCORER.score(row for _, row in frame.iterrows())) == expected
    with pytest.raises(SpamicityError, match="one host"):
        SCORER.score_table(frame.columns, frame, frame[["host"]])


def test_a_masked_value_is_missing():
    values = np.ma.masked_array([[1, 1, 1, 1]], [[1, 0, 0, 0]])
    assert labels(SCORER.score_table(np.array([*"abcd"]), values, ["h.example"])) == ["suspect"]


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"host": b"example.info"}, "bad_host"),
        ({"host": pd.NaT}, "bad_host"),
        ({"a": math.inf}, "bad_feature"),
        ({"a": np.float32("-inf")}, "bad_feature"),
        ({"a": np.True_}, "spam"),
        ({"a": math.nan}, "suspect"),
        ({"a": pd.NA}, "suspect"),
        ({"a": Decimal("1.5"), "b": np.int8(1), "c": 10**30}, "spam"),
        ({"fetched": object(), "tags": {"x"}, 7: math.inf}, "spam"),
        ({"title": "\ud800"}, "bad_json"),
    ],
)
def test_an_odd_python_value_touches_only_its_own_record(changes, outcome):
    good = {"host": "h.example", **SPAM}
    assert labels(SCORER.score([good, good | changes, bytearray(text())])) == [
        "spam",
        outcome,
        "spam",
    ]


@pytest.mark.parametrize(
    ("names", "cause"), [("abcA", "same feature"), ("abcd", "must be numbers")]
)
def test_a_table_that_cannot_be_read_is_refused_whole(names, cause):
    with pytest.raises(SpamicityError, match=cause):
        SCORER.score_table(names, [[1, 1, 1, "one"]], ["h.example"])


def test_a_table_may_hold_pandas_gaps_but_no_dates():
    rows = np.array([[1, 1, 1, pd.NA]], object)
    assert SCORER.score_table("abcd", rows, ["h.example"])[0].missing == 1
    with pytest.raises(SpamicityError, match="must be numbers"):
        SCORER.score_table("abcd", np.zeros((1, 4), "datetime64[s]"), ["h.example"])
