"""One sitting of labelling: its queues, its answers, and the model that learns from them."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Literal, NamedTuple, Self

from spamicity.tables.batches import Notice
from trainer.data.labelled import LabelSource
from trainer.data.labels import Label, Labelling
from trainer.review import search
from trainer.review.answers import Answer, AnswerFile, answer_file_for
from trainer.review.crawl import Crawl, Host, TableFile, read_crawl
from trainer.review.disputes import Disputes
from trainer.review.estimates import Estimate, estimate
from trainer.review.ranking import Learner, Ranking

QueueName = Literal["learn", "blocked", "disagree"]

_ANSWERS_FOR_A_DOMAIN = 2
"""After this many, a domain's other hosts wait until no other domain is left."""


class Given(NamedTuple):
    """An answer of this sitting, with what is needed to undo it."""

    host: Host
    answer: Answer
    earlier: Label | None
    was_asked: bool


class Session:
    """Hold the state of a review. Only `learn` and searches take long, and they block nothing."""

    def __init__(
        self, crawl: Crawl, file: AnswerFile, max_fpr: float, disputes: Disputes | None = None
    ) -> None:
        self.crawl, self.file, self.max_fpr, self.disputes = crawl, file, max_fpr, disputes
        self.labels = dict(crawl.labels)
        self.history: list[Given] = []
        self.ranking: Ranking | None = None
        self.estimate: Estimate | None = None
        self.changed = threading.Event()
        """This is set while there are answers that the model has not learnt."""
        self.shortlists: dict[QueueName, list[Host]] = {}
        if disputes:
            normal = {name for name, label in self.labels.items() if not label.is_spam}
            self.shortlists["blocked"] = disputes.blocked.hosts(first=normal)
            if disputes.rival:
                self.shortlists["disagree"] = disputes.disagreed.hosts()
        self.hosts = {host.name: host for host in chain(crawl.hosts, *self.shortlists.values())}
        self.answers = Counter(
            "spam" if label.is_spam else "normal"
            for label in self.labels.values()
            if label.source == LabelSource.FILE
        )
        """How many hosts the label files call spam and normal."""
        self._asked = file.skipped() | crawl.undecided
        self._asked |= {name for name in self.hosts if self._is_answered(name)}
        self._of_domain = Counter(h.domain for h in self.hosts.values() if h.name in self._asked)
        self._learner: Learner | None = None
        self._lock = threading.RLock()
        self.matches = lru_cache(maxsize=32)(self._matches)
        self.searched_everywhere: set[str] = set()

    @classmethod
    def open(
        cls,
        table: TableFile,
        labelling: Labelling,
        max_fpr: float,
        disputes: Disputes | None,
        notice: Notice,
    ) -> Self:
        """Read the table with its labels and any earlier answers, and fit the first model."""
        files = labelling.label_files
        given = [Path(files)] if isinstance(files, str | Path) else list(map(Path, files))
        answers = answer_file_for(given)
        label_files = [path for path in given if path != answers]
        if answers.exists():
            label_files.append(answers)
            if answers not in given:
                notice(f"using the earlier answers in {answers}")
        elif answers in given:
            notice(f"{answers} does not exist yet")
        labelling = replace(labelling, label_files=label_files)
        crawl = read_crawl(table, labelling, notice, disputes.observe if disputes else None)
        if disputes:
            disputes.report(notice)
        session = cls(crawl, AnswerFile(answers), max_fpr, disputes)
        session.learn()
        return session

    @property
    def is_sampled(self) -> bool:
        """Whether the table has more hosts than are in memory."""
        return self.crawl.size > len(self.hosts)

    def upcoming(self, count: int, queue: QueueName = "learn", query: str = "") -> list[Host]:
        """List the next hosts of a queue, or of a search if there is a query."""
        hosts = self.matches(query) if query else self._queue(queue)
        with self._lock:
            return list(islice(self._one_domain_at_a_time(hosts), count))

    def answer(self, host: Host, answer: Answer) -> None:
        """Save an answer, and only then count it. A repeat of the last answer changes nothing."""
        with self._lock:
            if self.history and self.history[-1][:2] == (host, answer):
                return
            self.file.add(host.name, answer)
            earlier = self.labels.get(host.name)
            self.history.append(Given(host, answer, earlier, host.name in self._asked))
            label = earlier if answer == "skip" else Label(answer == "spam", LabelSource.FILE)
            self._set(host, label, is_asked=True)

    def undo(self) -> Host | None:
        """Take back this sitting's last answer, and return its host."""
        with self._lock:
            if not self.history:
                return None
            host, answer, earlier, was_asked = self.history[-1]
            self.file.take_back(host.name, answer)
            self.history.pop()
            self._set(host, earlier, is_asked=was_asked)
            return host

    def learn(self) -> None:
        """Fit the model to the answers so far. The queues use the old one until this returns."""
        with self._lock:
            self.changed.clear()
            hosts, labels = list(self.hosts.values()), self.labels.copy()
        if self._learner is None or len(self._learner.hosts) != len(hosts):
            self._learner = Learner(hosts, sampled=len(self.crawl.hosts))
        ranking = self._learner.learn(labels)
        unlabelled = self.crawl.size - len(labels)
        self.estimate = estimate(ranking, unlabelled, self.max_fpr) if ranking else None
        self.ranking = ranking

    def search_everywhere(self, query: str, enough: int) -> None:
        """Read the whole table again, for matches that are not in the sample."""
        found: dict[str, Host] = {}
        for rows in self.crawl.table.batches():
            hosts = (Host.of(rows, row) for row in range(len(rows.hosts)))
            new = (host for host in search.search(hosts, query) if host.name not in self.hosts)
            found |= {host.name: host for host in new}
            if len(found) >= enough:
                break
        else:
            self.searched_everywhere.add(query)
        with self._lock:
            self._asked |= set(filter(self._is_answered, found))
            self.hosts = self.hosts | found  # A new one, as a search may be reading the old.
            self.matches.cache_clear()

    def _matches(self, query: str) -> list[Host]:
        # The hosts that were added last come first, since they were added by a search.
        return search.search(reversed(self.hosts.values()), query)

    def _queue(self, queue: QueueName) -> Iterable[Host]:
        if queue != "learn":
            return self.shortlists[queue]
        ranking = self.ranking
        if ranking is None:
            hosts: Iterable[Host] = chain(self.shortlists.get("blocked", ()), self.crawl.hosts)
        else:
            hosts = (ranking.learner.hosts[row] for row in ranking.order)
        return (host for host in hosts if host.name not in self.labels)

    def _one_domain_at_a_time(self, hosts: Iterable[Host]) -> Iterator[Host]:
        """Leave out the hosts that were asked about, and move well-known domains to the end."""
        of_domain, seen = self._of_domain.copy(), set()
        later: list[tuple[int, int, Host]] = []
        for host in hosts:
            if host.name in self._asked or host.name in seen:
                continue
            seen.add(host.name)
            of_domain[host.domain] += 1
            if of_domain[host.domain] <= _ANSWERS_FOR_A_DOMAIN:
                yield host
            else:
                later.append((of_domain[host.domain], len(later), host))
        yield from (host for *_, host in sorted(later))

    def _is_answered(self, name: str) -> bool:
        return name in self.labels and self.labels[name].source == LabelSource.FILE

    def _set(self, host: Host, label: Label | None, *, is_asked: bool) -> None:
        for each, change in ((self.labels.pop(host.name, None), -1), (label, 1)):
            if each and each.source == LabelSource.FILE:
                self.answers["spam" if each.is_spam else "normal"] += change
        if label:
            self.labels[host.name] = label
        self._of_domain[host.domain] += is_asked - (host.name in self._asked)
        if is_asked:
            self._asked.add(host.name)
        else:
            self._asked.discard(host.name)
        self.changed.set()
