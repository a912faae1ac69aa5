"""Gather what a person needs to judge a host, and write a queue as CSV."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TextIO

from spamicity.model.descriptions import describe_reason
from spamicity.verdicts import Reason, Verdict
from trainer.review.answers import host_cell
from trainer.review.crawl import Host
from trainer.review.search import terms_in
from trainer.review.session import QueueName, Session

_MOST_REASONS, _MOST_LINKS, _MOST_WORDS = 6, 12, 30
# Control characters, and those that would turn the text after them around.
_hidden_characters = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Where commas are decimal marks, a spreadsheet starts a new cell after each semicolon.
_formula_starts = re.compile(r"(^|[;,])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")


@dataclass(frozen=True)
class Card:
    """A host and what the models think of it."""

    host: Host
    percentile: float | None
    """The percentage of the table's hosts that score lower, once there is a model."""
    verdicts: list[Verdict]
    """What the registry's models say, the current one first."""
    reasons: list[Reason]

    @property
    def links(self) -> list[str]:
        return terms_in(self.host, "link", _MOST_LINKS)

    @property
    def words(self) -> list[str]:
        """The commonest words show the text that a snippet misses, such as hidden text."""
        return terms_in(self.host, "text", _MOST_WORDS)

    @property
    def score(self) -> str:
        if self.percentile is not None:
            return f"{self.percentile:.1f}"
        return f"{self.verdicts[0].spamicity:.3f}" if self.verdicts else ""


def card_of(host: Host, session: Session, queue: QueueName) -> Card:
    """Explain a host by the model that put it in this queue."""
    verdicts = session.disputes.verdicts(host) if session.disputes else []
    ranking, percentile = session.ranking, None
    reasons: list[Reason] = []
    if ranking and queue == "learn":
        share, reasons = ranking.explain(host)
        percentile = min(100 * share, 99.9)
    elif verdicts:
        accuser = next((verdict for verdict in verdicts if verdict.label == "spam"), verdicts[0])
        reasons = list(accuser.reasons or ())
    return Card(host, percentile, verdicts, reasons[:_MOST_REASONS])


def visible(text: str) -> str:
    """Replace the characters with which a page could steer a terminal or disguise its text."""
    return _hidden_characters.sub(" ", text)


def write_csv(cards: Iterable[Card], file: TextIO) -> None:
    """Write a queue that becomes a label file once its `label` column is filled in."""
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(["host", "label", "score", "title", "snippet", "addresses", "links", "reasons"])
    for card in cards:
        host, reasons = card.host, " ".join(map(describe_reason, card.reasons))
        texts = host.title, host.snippet, host.addresses, " ".join(card.links), reasons
        cells = [_formula_starts.sub(r"\1'", visible(text)) for text in texts]
        writer.writerow([host_cell(host.name), "", card.score, *cells])
