import signal
import threading

import pytest

from spamicity.jobs import in_threads


def test_results_that_finish_out_of_order_come_in_order():
    second_is_done = threading.Event()

    def work(item):
        if item == 0:
            assert second_is_done.wait(30)
        second_is_done.set()
        return item

    assert list(in_threads(work, range(4), jobs=2)) == [0, 1, 2, 3]


def test_ctrl_c_returns_while_work_is_running_and_drops_the_rest():
    begun, workers = [], set()
    first_is_read, released = threading.Event(), threading.Event()

    def interrupt_once(*_):
        signal.signal(signal.SIGINT, lambda *_: None)
        raise KeyboardInterrupt

    def work(item):
        begun.append(item)
        workers.add(threading.current_thread())
        if item == 1:
            assert first_is_read.wait(30)
            # Python misses a signal that comes just before a thread starts to wait.
            while not released.wait(0.05):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    usual = signal.signal(signal.SIGINT, interrupt_once)
    results = in_threads(work, range(50), jobs=1)
    next(results)
    with pytest.raises(KeyboardInterrupt):
        first_is_read.set(), next(results)
    results.close()
    released.set()
    workers.pop().join()
    signal.signal(signal.SIGINT, usual)
    assert begun == [0, 1]
