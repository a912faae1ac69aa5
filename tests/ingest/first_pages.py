"""A host's records as its pages arrive, and which of them a model blocks."""

from itertools import accumulate, chain, islice

import numpy as np

from spamicity.pages import FEATURE_SET, NAMES, HostSummary, Page, record_of, summarize
from spamicity.scorer import Scorer
from trainer.data.labelled import LabelledHosts
from trainer.data.synthetic_sites import page_documents, synthetic_sites


def synthetic_records(count, seed, pages):
    """Return each site's records after 1, 2, ... pages, and whether it is spam."""
    sites, records = synthetic_sites(count, seed, pages), []
    for site in sites:
        summaries = (summarize(Page(page["url"], page["html"])) for page in page_documents([site]))
        records.append(list(map(record_of, accumulate(summaries, HostSummary.merge))))
    return records, np.array([site.is_spam for site in sites])


def table_of(records, is_spam=None):
    return LabelledHosts(
        names=NAMES,
        features=np.array([record.features for record in records]),
        is_spam=np.zeros(len(records), bool) if is_spam is None else is_spam,
        hosts=tuple(record.host for record in records),
        terms=tuple(record.texts["terms"].encode() for record in records),
        feature_set=FEATURE_SET,
    )


def blocked_by(model, records):
    """For each host, tell which of its records get the label `spam`."""
    table = table_of(list(chain.from_iterable(records)))
    outcomes = Scorer(model).score_table(
        NAMES, table.features, table.hosts, feature_set=FEATURE_SET, terms=table.terms
    )
    blocked = (getattr(outcome, "label", None) == "spam" for outcome in outcomes)
    return [list(islice(blocked, len(each))) for each in records]
