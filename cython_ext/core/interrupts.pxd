# A loop that can run for long calls `poll` with a rough count of the operations in each turn: see interrupts.pyx.

from libc.stdint cimport int64_t

cdef extern from * nogil:
    """
    static thread_local int64_t operations_unpolled = 0;
    """
    int64_t operations_unpolled
    bint unlikely(bint condition)

cdef enum:
    OPERATIONS_PER_POLL = 1 << 20

cdef int check_if_due() except -1 nogil


cdef inline int poll(int64_t operations) except -1 nogil:
    """Raise if the call has been interrupted. Nearly always, this costs one addition."""
    global operations_unpolled
    operations_unpolled += operations
    if unlikely(operations_unpolled > OPERATIONS_PER_POLL):
        operations_unpolled = 0
        check_if_due()
    return 0
