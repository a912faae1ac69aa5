"""Stop a long-running command on SIGTERM or SIGINT, within a deadline."""

import faulthandler
import signal
import threading

_SECONDS_TO_EXIT = 3


def stop_on_signal(shutdown_timeout: float) -> threading.Event:
    """Return an event that a signal sets. The process then has that many seconds to finish."""
    stop = threading.Event()

    def begin_stopping(*_: object) -> None:
        if not stop.is_set():
            stop.set()
            # The deadline holds even if the loop itself is stuck, and stderr then says where.
            faulthandler.dump_traceback_later(shutdown_timeout + _SECONDS_TO_EXIT, exit=True)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, begin_stopping)
    return stop
