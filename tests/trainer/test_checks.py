import numpy as np
import pytest

from spamicity.errors import SpamicityError
from tests.trainer.tables import noisy_table
from trainer.data import checks
from trainer.data.reading import read_labelled

RANDOM = np.random.default_rng(0).random(400)
LEAKS = {
    "a copy": lambda spam: spam,
    "upside down and tiny": lambda spam: (RANDOM - spam) * 1e-9,
    "a copy with one slip": lambda spam: spam ^ (np.arange(400) == spam.argmin()),
    "present only for spam": lambda spam: np.where(spam, RANDOM, np.nan),
    "missing or low": lambda spam: np.where(spam & (RANDOM < 0.5), np.nan, RANDOM - spam),
    "a code in no order": lambda spam: np.where(spam, 1, 2 * (RANDOM < 0.5)),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_column_that_tells_the_label_is_named_with_both_remedies(leak):
    table = noisy_table()
    table.features[:, 3] = LEAKS[leak](table.is_spam)
    with pytest.raises(SpamicityError, match=r"column 'f3' gives away.*--exclude.*--keep"):
        checks.refuse_leaking_columns(table, keep=())
    checks.refuse_leaking_columns(table, keep=("F3",))


def test_strong_constant_and_empty_columns_are_no_leaks():
    table = noisy_table(shift=2.5)
    table.features[:, 2], table.features[:, 3] = 7, np.nan
    assert checks.leaking_columns(table) == []


def test_no_published_feature_is_a_giveaway(real_data):
    assert checks.leaking_columns(read_labelled([real_data / "uk2007/joined.csv"])) == []


def test_keeping_a_column_that_is_not_there_is_refused():
    with pytest.raises(SpamicityError, match="--keep 'f9' is not among"):
        checks.refuse_leaking_columns(noisy_table(), keep=("f9",))


def test_a_table_of_one_class_is_refused():
    with pytest.raises(SpamicityError, match="all 400 labelled hosts are normal"):
        checks.require_trainable(noisy_table(spam_share=0), np.arange(400), RANDOM > 1, keep=())


def test_many_spam_hosts_of_few_domains_are_too_few():
    table = noisy_table()
    groups = np.where(table.is_spam, np.arange(400) % 3, np.arange(400) + 3)
    with pytest.raises(SpamicityError, match=r"too few spam hosts for 5 folds: 3 of 80.*hosts$"):
        checks.require_trainable(table, groups, np.zeros(400, bool), keep=())


def test_the_reserve_is_blamed_when_it_took_the_spam_hosts():
    table = noisy_table()
    with pytest.raises(SpamicityError, match="lower --reserve"):
        checks.require_trainable(table, np.arange(400), table.is_spam, keep=())
