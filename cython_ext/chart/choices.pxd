cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.queue cimport priority_queue
from libcpp.random cimport mt19937_64
from libcpp.utility cimport pair
from libcpp.vector cimport vector

cdef struct Detour:  # a walk is the best one but for a list of these
    Py_ssize_t earlier  # the detour before it, or -1
    Py_ssize_t step
    Py_ssize_t rank  # of the option that is taken at that step
    double score  # of the whole walk


@cython.final
cdef class Chooser:
    cdef readonly bint is_sampling
    cdef Py_ssize_t wanted, taken, step, current
    cdef double total
    cdef mt19937_64 random
    cdef vector[pair[double, int64_t]] options  # (-score, name)
    cdef vector[Detour] detours
    cdef priority_queue[pair[double, Py_ssize_t]] waiting  # (score, -detour)
    cdef vector[Py_ssize_t] ranks  # per step of this walk
    cdef vector[int64_t] counts, walks, variables
    cdef vector[int32_t] states
    cdef vector[double] scores

    cdef int begin(self, double total) except -1 nogil
    cdef int next_walk(self) except -1 nogil
    cdef int offer(self, double score, int64_t name) except -1 nogil
    cdef int64_t choose(self) except -1 nogil
    cdef int64_t draw(self) noexcept nogil
    cdef int64_t ranked(self) except -1 nogil
    cdef int keep(self, int64_t variable, int32_t state) except -1 nogil
