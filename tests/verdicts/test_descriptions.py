import pytest

from spamicity.model.descriptions import describe_feature, describe_reason
from spamicity.pages import NAMES
from spamicity.verdicts import Reason


def test_every_webspam_column_has_a_description_of_its_own(real_data):
    with (real_data / "uk2007" / "joined.csv").open() as table:
        _, *columns, _ = table.readline().split(",")
    descriptions = set(map(describe_feature, columns))
    assert None not in descriptions
    assert len(descriptions) == len(columns)


def test_every_statistic_of_a_crawl_has_a_description():
    assert [name for name in NAMES if not describe_feature(name)] == []


@pytest.mark.parametrize(
    ("feature", "value", "contribution", "sentence"),
    [
        ("HST_1", 1234.0, 1, "The number of words on the home page (1,234) points towards spam."),
        ("AVG_50", 7.256, -1, "The number of words in the title on an average page (7.26) points"),
        ("name_has_www", 0.0, -1, "Whether the host name starts with www (no) points away from"),
        ("text: Casino", 1.0, 1, 'The word "Casino" in the text points towards spam.'),
        ("link: {x}.example", 1.0, 1, "A link to {x}.example points towards spam."),
        ("age: days", None, 1, 'The feature "age: days" (not known) points towards spam.'),
    ],
)
def test_reason_becomes_a_sentence(feature, value, contribution, sentence):
    assert describe_reason(Reason(feature, value, contribution)).startswith(sentence)
