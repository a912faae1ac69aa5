import json

import pandas as pd
import pytest

import spamicity
from spamicity.limits import MAX_ID_CHARACTERS, MAX_RECORD_BYTES
from spamicity.registry import Registry
from spamicity.tables.batches import BATCH_ROWS
from tests.core.test_terms import term_model
from tests.models import voting_model
from tests.tables.files import WRITERS, write

TABLE = """\
id,Host,d,c,b,a,unused
r1,Spam.example,1,1,1,1,junk
r2,odd.example,1,1,1,0,
r3,good.example,0,0,0,0,1e999
"""


@pytest.fixture
def registry(tmp_path):
    Registry(tmp_path / "models").publish(voting_model())
    return tmp_path / "models"


@pytest.fixture
def score(cli, registry, tmp_path):
    def run(content, *options, name="hosts"):
        status, out, err = cli(
            "score", write(tmp_path, content, name), "--registry", registry, *options
        )
        lines = err.replace(f"{tmp_path / name}: ", "").splitlines()
        return status, list(map(json.loads, out.splitlines())), lines

    return run


def record(host, **features):
    return json.dumps({"host": host, "features": dict.fromkeys("abcd", 1) | features}) + "\n"


def test_scoring_a_table_writes_a_verdict_a_row_in_order(score, registry):
    version = Registry(registry).pointer().current

    assert score(TABLE) == (
        0,
        [
            {"host": "spam.example", "id": "r1", "label": "spam", "spamicity": 1, "model": version},
            {
                "host": "odd.example",
                "id": "r2",
                "label": "suspect",
                "spamicity": 0.5,
                "model": version,
            },
            {
                "host": "good.example",
                "id": "r3",
                "label": "normal",
                "spamicity": -1,
                "model": version,
            },
        ],
        [],
    )


def test_scoring_gives_the_same_verdicts_for_every_format_and_the_api(score, registry, tmp_path):
    frame = pd.read_csv(write(tmp_path, TABLE)).rename(columns=str.lower).drop(columns="unused")
    _, verdicts, _ = score(TABLE)

    assert score(frame.to_parquet())[1] == verdicts
    assert score(frame.to_json(orient="records", lines=True))[1] == verdicts
    from_api = spamicity.load(registry).score(frame.to_dict("records"))
    assert [v.spamicity for v in from_api] == [v["spamicity"] for v in verdicts]


def test_scoring_bad_rows_reports_each_line_and_scores_the_rest(score):
    status, verdicts, errors = score(
        "A title\nhost,a,b,c,d\nw,1,1,1,1\n\n"
        "x,1,oops,1,1\nno host,1,1,1,1\ny,1\nz,1,,,\nlast,1,1,1,\n"
    )

    assert status == 1
    assert [(v["host"], v.get("missing")) for v in verdicts] == [("w", None), ("last", 1)]
    assert errors == [
        "line 5: column 'b': 'oops' is not a number",
        "line 6: 'no host' is not a host name",
        "line 7: the row should have 5 cells but has 2: check its separators",
        "line 8: 3 of the model's 4 features are missing: 'b', 'c', 'd'",
        "4 of 6 rows were not scored",
    ]


def test_scoring_bad_records_rejects_what_the_service_would(score):
    lines = [
        "oops\n",
        record("a", a=[1]),
        record("b", a=float("inf")),
        record("c", a=1e39),
        record("d", pad="x" * MAX_RECORD_BYTES),
        "\n",
        record("good", a="1", unused=[]),
    ]
    content = "".join(lines).encode() + b'{"host": "\xff"}'
    status, verdicts, errors = score(content, name="hosts.jsonl")

    assert (status, [verdict["host"] for verdict in verdicts]) == (1, ["good"])
    assert [error.split(":")[0] for error in errors[:-1]] == [
        f"line {n}" for n in (1, 2, 3, 4, 5, 8)
    ]


def test_scoring_an_id_over_the_limit_rejects_its_row(score):
    longest = "x" * MAX_ID_CHARACTERS
    _, verdicts, errors = score(f"id,a,b,c,d\n{longest},1,1,1,1\n{longest}x,1,1,1,1\n")

    assert [verdict["id"] for verdict in verdicts] == [longest]
    assert errors[1] == "line 3: the id has more than 1,000 characters"


@pytest.mark.parametrize("header", ["a,x", "x,y"])
def test_scoring_a_table_without_the_models_columns_says_so_once(score, header):
    status, verdicts, [error] = score(f"{header}\n" + "1,2\n" * 50)

    assert (status, verdicts) == (1, [])
    assert "lacks the model's columns" in error
    assert "'b', 'c', 'd'" in error


def test_scoring_records_without_the_models_features_says_so_once(score):
    count = BATCH_ROWS + 1
    _, _, errors = score('{"host": "a", "x": 1}\n' * count)

    assert errors == [
        f"lines 1 to {count}: 4 of the model's 4 features are missing: 'a', 'b', 'c', 'd'",
        f"{count:,} of {count:,} rows were not scored",
    ]


def test_scoring_checks_each_rows_feature_set(score, registry):
    Registry(registry).publish(voting_model(feature_set="v1"), promote=True)
    rows = "".join(f"{name},1,1,1,1\n" for name in ["v1", "v2", "v2", "v1"])
    _, verdicts, errors = score(f"feature_set,a,b,c,d\n{rows}")

    assert [verdict["host"] for verdict in verdicts] == ["1", "4"]
    assert errors[1].startswith("lines 3 to 4: the model needs feature set 'v1'")


def test_scoring_with_explain_gives_values_and_signed_contributions(score):
    _, verdicts, _ = score(TABLE, "--explain")
    reasons = {r["feature"]: (r["value"], r["contribution"]) for r in verdicts[1]["reasons"]}

    assert reasons == {"a": (0, -1), "b": (1, 1), "c": (1, 1), "d": (1, 1)}


def test_scoring_with_overrides_marks_them_and_keeps_the_spamicity(score, tmp_path):
    overrides = write(tmp_path, "allow spam.example\ndeny good.example\n", "overrides.txt")
    _, verdicts, _ = score(TABLE, "--overrides", overrides)

    assert [(v["label"], v.get("override"), v["spamicity"]) for v in verdicts] == [
        ("normal", "allow", 1),
        ("suspect", None, 0.5),
        ("spam", "deny", -1),
    ]


def test_overrides_are_refused_for_a_table_that_names_no_hosts(score, tmp_path):
    overrides = write(tmp_path, "allow spam.example\n", "overrides.txt")
    status, verdicts, [error] = score(TABLE.replace("Host", "where"), "--overrides", overrides)

    assert (status, verdicts) == (1, [])
    assert "no column is named host" in error


def test_scoring_with_a_named_model_uses_that_one(score, registry):
    candidate = Registry(registry).publish(voting_model(cut=5)).manifest.version
    _, verdicts, _ = score(TABLE, "--model", candidate)

    assert {(v["label"], v["model"]) for v in verdicts} == {("normal", candidate)}


def test_scoring_a_table_with_a_misspelt_column_says_why_nothing_is_spam(score):
    status, [verdict], [message] = score("host,a,b,c,dd\nspam.example,1,1,1,1\n")

    assert (status, verdict["label"]) == (0, "suspect")
    assert "columns 'd', so the model will label no host spam" in message


def test_scoring_follows_the_services_overrides_variable(score, tmp_path, monkeypatch):
    overrides = write(tmp_path, "allow spam.example\n", "overrides.txt")
    monkeypatch.setenv("SPAMICITY_OVERRIDES", str(overrides))

    assert score(TABLE)[1][0]["override"] == "allow"


@pytest.mark.parametrize("form", WRITERS)
def test_scoring_uses_a_named_host_column_and_says_when_it_has_none(score, form):
    frame = pd.DataFrame({"where": ["i\u2764.example", "Total"], **dict.fromkeys("abcd", 1)})

    _, verdicts, [message] = score(WRITERS[form](frame))
    assert [verdict["host"] for verdict in verdicts] == ["1", "2"]
    assert "--host-column" in message
    for status, verdicts, errors in (
        score(WRITERS[form](frame), "--host-column", "where"),
        score(WRITERS[form](frame.rename(columns={"where": "HOSTNAME"}))),
    ):
        assert (status, [verdict["host"] for verdict in verdicts]) == (1, ["xn--i-7iq.example"])
        assert "'Total' names a summary" in errors[0]


def test_scoring_several_files_names_the_one_with_a_fault(cli, registry, tmp_path):
    paths = [write(tmp_path, TABLE), write(tmp_path, record("a") + "oops\n", "more.jsonl")]
    status, out, err = cli("score", *paths, "--registry", registry)

    assert (status, len(out.splitlines())) == (1, 4)
    assert f"{paths[1]}: line 2: " in err


@pytest.mark.parametrize("form", WRITERS)
def test_scoring_gives_a_model_the_terms_in_every_format(score, registry, form):
    model = Registry(registry).publish(term_model(), promote=True)
    frame = pd.DataFrame(dict.fromkeys(model.used_features, 1) | {"host": ["a.test", "b.test"]})
    frame["terms"] = ["text: pills pills", "text: garden"]

    _, verdicts, _ = score(WRITERS[form](frame))

    expected = [v.spamicity for v in spamicity.load(registry).score(frame.to_dict("records"))]
    assert [verdict["spamicity"] for verdict in verdicts] == expected
    assert expected[0] != expected[1]
