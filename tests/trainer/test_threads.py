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
    begun, workers, released = [], set(), threading.Event()

    def work(item):
        begun.append(item)
        workers.add(threading.current_thread())
        if item == 1:
            assert first_is_read.wait(30)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            released.wait(30)

    first_is_read = threading.Event()
    results = in_threads(work, range(50), jobs=1)
    next(results)
    with pytest.raises(KeyboardInterrupt):
        first_is_read.set(), next(results)
    results.close()
    released.set()
    workers.pop().join()
    assert begun == [0, 1]
