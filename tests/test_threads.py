import os
import subprocess
import sys
import threading

import pytest

from gmcrf.threads import MOST_THREADS, each, stream, thread_count, together

PATIENCE = 30  # seconds after which a test that would hang fails instead


def test_thread_count(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 2, 5, 7}, raising=False)
    assert [thread_count(n_jobs) for n_jobs in (None, -1, -2, -99, 1, 9, 10**6)] == [4, 4, 3, 1, 1, 9, MOST_THREADS]


def test_workers_of_a_search_share_the_cores(monkeypatch):
    from joblib import Parallel, cpu_count, delayed

    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    counts = Parallel(2)(delayed(thread_count)(n_jobs) for n_jobs in (None, 3))
    assert counts == [max(cpu_count() // 2, 1), 3]


def test_together_runs_all_at_once_and_answers_in_order():
    barrier = threading.Barrier(4, timeout=PATIENCE)
    assert together(lambda i: (barrier.wait(), i)[1], 4) == [0, 1, 2, 3]


@pytest.mark.parametrize("failing", [0, 1])
def test_together_waits_for_the_others_before_it_raises(failing):
    failed, finished = threading.Event(), []

    def work(i):
        if i == failing:
            failed.set()
            raise KeyError(i)
        failed.wait(PATIENCE)
        sum(range(300_000))
        finished.append(i)

    with pytest.raises(KeyError):
        together(work, 3)
    assert set(finished) == {0, 1, 2} - {failing}


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("count", [0, 1, 3, 200])
def test_each_keeps_the_order(threads, count):
    assert each(str, iter(range(count)), threads) == [str(i) for i in range(count)]


def test_small_calls_stay_on_the_callers_thread():
    for items, threads in [([0], 4), ([0, 1], 1)]:
        assert set(each(lambda _: threading.get_ident(), items, threads)) == {threading.get_ident()}


def test_each_raises_the_earliest_items_error_and_starts_no_more():
    later_failed, started = threading.Event(), []

    def work(item):
        started.append(item)
        if item == 0:
            later_failed.wait(PATIENCE)
        later_failed.set()
        raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 0"):
        each(work, range(100), 2)
    assert sorted(started) == [0, 1]


def test_calls_may_nest():
    assert each(lambda i: sum(each(abs, range(i), 3)), range(6), 3) == [0, 0, 1, 3, 6, 10]


FORK = f"""
import os, signal
from gmcrf.threads import stream, together

together(str, 3)
if not os.fork():
    signal.alarm({PATIENCE})
    os._exit(0 if together(str, 3) == ["0", "1", "2"] else 1)
print(os.wait()[1], together(str, 2))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_work_after_a_fork():
    done = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True, check=True)
    assert done.stdout == "0 ['0', '1']\n"


@pytest.mark.parametrize("threads", [1, 3])
def test_streamed_results_keep_their_order_up_to_an_error(threads):
    def work(item):
        if item == 40:
            raise KeyError(item)
        return -item

    emitted = []
    with pytest.raises(KeyError, match="40"):
        stream(work, range(100), emitted.append, threads)
    assert emitted == [-item for item in range(40)]
