"""Follow the registry and the overrides file, off the event loop.

A model is loaded, checked and warmed here, and then put in place by one assignment. The loop reads
`Models.current` once a batch, so every batch is judged by one model.
"""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from prometheus_client import Gauge

from spamicity.errors import BadModel, SpamicityError
from spamicity.model import Model
from spamicity.model.drift import DriftWindow
from spamicity.overrides import Overrides, read_overrides
from spamicity.registry import Registry
from spamicity.scorer import Explain, Scorer
from stream.service.metrics import Metrics

_SECONDS_BETWEEN_POLLS = 0.5
_POLLS_BETWEEN_TRIES = 4  # A refused model is tried again, as it may have been half copied.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class LoadedModel:
    scorer: Scorer
    drift: DriftWindow


class ReloadFaults:
    """Tracks what cannot be loaded. Each fault is logged once, however often it is met."""

    def __init__(self, failing: Gauge) -> None:
        self._gauge = failing
        self._messages: dict[str, str] = {}

    def report(self, source: str, message: str) -> bool:
        """Note a fault, and return whether it is new."""
        self._gauge.labels(source).set(1)
        is_new = self._messages.get(source) != message
        if is_new:
            self._messages[source] = message
            log.error("reload failed", extra={"source": source, "error": message})
        return is_new

    def clear(self, source: str) -> None:
        self._gauge.labels(source).set(0)
        if self._messages.pop(source, None):
            log.info("reload works again", extra={"source": source})


class Models:
    """Holds the current model and the shadow. If the current one is bad, the last good serves."""

    def __init__(self, registry: Registry, explain: Explain, metrics: Metrics) -> None:
        self._registry, self._explain, self._metrics = registry, explain, metrics
        self._faults = ReloadFaults(metrics.reload_failing)
        self._polls_to_skip: Counter[str | None] = Counter()
        model, passed_over = registry.load_last_good()
        if passed_over:
            self._refuse("current", passed_over[0])
        self.current = self._warmed(model, explain)
        self.shadow: LoadedModel | None = None
        self._announce("current", None, self.current)
        metrics.drift.source = lambda: self.current.drift.indexes()

    def refresh(self) -> None:
        try:
            pointer = self._registry.pointer()
            if pointer.current is None:
                raise SpamicityError(f"the registry {self._registry.location} is empty or gone")
            self.current = self._follow("current", self.current, pointer.current) or self.current
            self.shadow = self._follow("shadow", self.shadow, pointer.shadow)
        except Exception as error:  # Whatever it is, a stale model must not serve in silence.
            self._faults.report("registry", str(error) or repr(error))
        else:
            self._faults.clear("registry")

    def _follow(
        self, role: str, held: LoadedModel | None, version: str | None
    ) -> LoadedModel | None:
        if version != _version_of(held):
            if self._polls_to_skip[version]:
                self._polls_to_skip[version] -= 1
                return held
            try:
                explain = self._explain if role == "current" else "none"
                loaded = self._warmed(self._registry.load(version), explain) if version else None
            except BadModel as error:
                self._refuse(role, str(error))
                self._polls_to_skip[version] = _POLLS_BETWEEN_TRIES
                return held
            self._metrics.reloads.labels("loaded").inc(loaded is not None)
            self._announce(role, held, loaded)
            held = loaded
        self._faults.clear(role)
        return held

    def _warmed(self, model: Model, explain: Explain) -> LoadedModel:
        scorer = Scorer(model, explain=explain)
        scorer.warm()
        return LoadedModel(scorer, DriftWindow(model))

    def _refuse(self, role: str, message: str) -> None:
        if self._faults.report(role, message):
            self._metrics.reloads.labels("refused").inc()

    def _announce(self, role: str, old: LoadedModel | None, new: LoadedModel | None) -> None:
        if new:
            manifest = new.scorer.model.manifest
            self._metrics.model_info.labels(manifest.version, role).set(1)
            if role == "current":
                self._metrics.model_created.set(manifest.created_at.timestamp())
        if old:
            self._metrics.model_info.remove(_version_of(old), role)
        log.info("model changed", extra={"role": role, "version": _version_of(new)})


class OverridesFile:
    """Holds the last good rules of a file. A file that is bad from the start is an error."""

    def __init__(self, path: Path, failing: Gauge) -> None:
        """`failing` has one label, the source that cannot be loaded."""
        self._path = path
        self._faults = ReloadFaults(failing)
        self._has_had_rules = False
        self._loaded = self._seen = _signatures([path])
        self._take(read_overrides(path))

    @property
    def is_emptied(self) -> bool:
        return self._has_had_rules and not len(self.rules)

    def refresh(self) -> None:
        """Read a change only once it has stood still, since an editor may be halfway through."""
        earlier, self._seen = self._seen, _signatures(self.rules.files)
        if self._seen == self._loaded:
            self._faults.clear("overrides")  # It may be back, as after a lost mount.
            return
        if self._seen != earlier:
            return
        try:
            rules = read_overrides(self._path)
        except Exception as error:
            self._faults.report("overrides", str(error) or repr(error))
            return
        if _signatures(self.rules.files) == self._seen:
            self._loaded = self._seen
            self._take(rules)
            log.info("overrides changed", extra={"rules": len(rules)})

    def _take(self, rules: Overrides) -> None:
        self.rules = rules
        self._has_had_rules |= len(rules) > 0
        self._faults.clear("overrides")
        if self.is_emptied:
            log.error("the overrides file was emptied", extra={"path": self._path})
        for notice in rules.notices:
            log.warning("overrides need a look", extra={"notice": notice})


def _signatures(paths: Iterable[Path]) -> list[tuple[int, ...]]:
    """Give numbers that change when any of the files does."""
    signatures: list[tuple[int, ...]] = []
    for path in paths:
        try:
            status = path.stat()
            signatures.append(
                (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            )
        except OSError:
            signatures.append(())
    return signatures


@contextmanager
def refreshing(refresh: Callable[[], None]) -> Iterator[None]:
    """Poll on a thread of its own, so that one source that hangs holds up nothing else."""
    done = threading.Event()

    def poll() -> None:
        refresh()
        while not done.wait(_SECONDS_BETWEEN_POLLS):
            refresh()

    threading.Thread(target=poll, name="reload", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _version_of(loaded: LoadedModel | None) -> str | None:
    return loaded.scorer.model.manifest.version if loaded else None
