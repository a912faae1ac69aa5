"""The published JSON Schemas must describe what the program really reads and writes."""

import json
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator, ValidationError

import spamicity
from spamicity.overrides import Overrides
from spamicity.records.messages import Messages
from tests.models import voting_model

SCHEMAS = Path(__file__).parents[1] / "docs" / "schemas"


def validator(name):
    schema = json.loads((SCHEMAS / f"{name}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema | {"additionalProperties": False})


def test_a_record_made_from_pages_fits_its_schema():
    page = spamicity.Page("https://tea.example/", "<title>Tea</title><p>Green tea and black tea")
    [record] = spamicity.records_from_pages([page])
    validator("record").validate(record)
    with pytest.raises(ValidationError):
        validator("record").validate(record | {"features": [1]})


def test_a_verdict_with_every_field_fits_its_schema():
    scorer = spamicity.Scorer(voting_model(), Overrides({"h.example": "deny"}, {}), "all")
    record = b'{"host": "h.example", "id": 7, "a": 1, "b": 1, "c": 0}'
    [verdict] = scorer.judge_messages(Messages.of_values([record]), {}, [1]).outcomes
    written = json.loads(msgspec.json.encode(verdict))
    assert written.keys() == set(spamicity.Verdict.__struct_fields__)
    validator("verdict").validate(written)
