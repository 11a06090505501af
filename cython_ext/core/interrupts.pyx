"""Lets Ctrl-C end a kernel that runs without the GIL.

Kernels count their work with `poll`. After many operations it reads the clock, and ten times a second it takes the
GIL. The main thread then runs Python's signal handlers. A thread of the pool hears no signal, so it looks at the
events that its callers set (see gmcrf/threads.py). Any other thread carries on.

So any `poll` may raise. A kernel restores the floating-point mode in a `finally`, and the tables that it was to
overwrite hold nothing of use afterwards.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.time cimport monotonic

from contextvars import ContextVar

cdef extern from * nogil:
    """
    static thread_local double next_check = 0;
    """
    double next_check
    bint Py_IsInitialized()

cdef double SECONDS_BETWEEN_CHECKS = 0.1  # waiting for the GIL can take 5 ms

stop_events = ContextVar("stop_events", default=())


def check_stop_events():
    """Raise KeyboardInterrupt if a call that this thread works for has been given up."""
    for event in stop_events.get():
        if event.is_set():
            raise KeyboardInterrupt


cdef int check_if_due() except -1 nogil:
    global next_check
    if monotonic() < next_check or not Py_IsInitialized():  # a daemon thread can outlive the interpreter
        return 0
    with gil:
        PyErr_CheckSignals()
        check_stop_events()
    next_check = monotonic() + SECONDS_BETWEEN_CHECKS
    return 0
