"""Read the layouts of packed records from the registry, without blocking the loop for long."""

import asyncio
import logging
import threading
import time
from collections.abc import Set

from spamicity.errors import SpamicityError
from spamicity.records.packed import Layout
from spamicity.registry import Registry

_SECONDS_TO_WAIT = 5

log = logging.getLogger(__name__)


def read_layouts(registry: Registry, known: Set[str] = frozenset()) -> dict[str, Layout]:
    """Read the registry's layouts by id, except those that are known."""
    layouts = {name: registry.load_layout(name) for name in registry.layout_ids() - known}
    return {name: layout for name, layout in layouts.items() if layout}


class Layouts:
    def __init__(self, registry: Registry) -> None:
        """Read them all now, so that a later outage of the registry touches only new ones."""
        self.known: dict[str, Layout] = {}
        self._registry = registry
        self._reader: threading.Thread | None = None
        self._read()

    async def look_for_more(self) -> bool:
        """Return whether any were found. A registry that hangs holds up only one batch."""
        if self._reader and self._reader.is_alive():
            return False
        before, give_up_at = len(self.known), time.monotonic() + _SECONDS_TO_WAIT
        self._reader = threading.Thread(target=self._read, name="layouts", daemon=True)
        self._reader.start()
        while self._reader.is_alive() and time.monotonic() < give_up_at:
            await asyncio.sleep(0.002)
        return len(self.known) > before

    def _read(self) -> None:
        try:
            self.known.update(read_layouts(self._registry, set(self.known)))
        except (SpamicityError, OSError) as error:  # The records wait as dead letters.
            log.error("cannot read the registry's layouts", extra={"error": str(error)})
