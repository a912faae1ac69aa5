"""Log one JSON object a line on stderr, so that no text from a record can pose as a log line."""

import json
import logging
import time
from datetime import UTC, datetime

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message"}
_SECONDS_BETWEEN_REPEATS = 60


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "event": record.getMessage(),
        }
        line |= {key: value for key, value in vars(record).items() if key not in _STANDARD_FIELDS}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line, default=str)


class RepeatedWarning:
    """Warns of a fault in records at once, and then at most once a minute, with their count."""

    def __init__(self, logger: logging.Logger, event: str) -> None:
        self._logger, self._event = logger, event
        self._unreported = 0
        self._quiet_until = -float("inf")

    def add(self, records: int, **details: object) -> None:
        self._unreported += records
        now = time.monotonic()
        if now >= self._quiet_until:
            self._logger.warning(self._event, extra={"records": self._unreported, **details})
            self._unreported, self._quiet_until = 0, now + _SECONDS_BETWEEN_REPEATS


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter())
    # aiokafka logs each of its retries, ten a second in an outage, which the service reports once.
    library_level = logging.INFO if level == "debug" else logging.CRITICAL
    logging.basicConfig(level=library_level, handlers=[handler], force=True)
    logging.getLogger("stream").setLevel(level.upper())
