"""Walks through a filled chart, from the whole down to its parts: the best, the n best, or samples.

A walk is a run of choices, and each option comes with the total of all that lies below it. If totals are sums,
choosing in proportion to them draws a sample. If they are maxima, taking each best option gives the best
structure, and any other is a list of detours, each of which loses exactly what its option falls short by. The next
best walk takes the next option at an earlier walk's last detour, or adds a detour after that (Lawler 1972).
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport partial_sort
from libcpp.utility cimport pair

from gmcrf._kernels.arrays cimport copied

cnp.import_array()


@cython.final
cdef class Chooser:
    """Makes up to `wanted` walks for each instance: samples if there is a `seed`, and otherwise the best ones."""

    def __cinit__(self, Py_ssize_t wanted, seed=None):
        self.wanted, self.is_sampling = wanted, seed is not None
        self.random.seed(seed or 0)

    cdef int begin(self, double total) except -1 nogil:
        """The next instance, with its log Z or best score. If that is not finite, it gets no walk."""
        self.total, self.taken = total, 0
        self.counts.push_back(0)
        self.detours.assign(1, Detour(-1, -1, 0, total))
        while not self.waiting.empty():
            self.waiting.pop()
        if -INFINITY < total < INFINITY:
            self.waiting.push(pair[double, Py_ssize_t](total, 0))
        return 0

    cdef int next_walk(self) except -1 nogil:
        """Whether there is one more."""
        if self.taken >= self.wanted or self.waiting.empty():
            return False
        cdef Py_ssize_t at = -self.waiting.top().second
        if not self.is_sampling:
            self.waiting.pop()
        self.current, self.step, self.taken = at, 0, self.taken + 1
        self.counts[self.counts.size() - 1] = self.taken
        self.scores.push_back(self.detours[at].score)
        self.ranks.assign(self.detours[at].step + 1, 0)
        while at > 0:
            self.ranks[self.detours[at].step] = self.detours[at].rank
            at = self.detours[at].earlier
        return True

    cdef int offer(self, double score, int64_t name) except -1 nogil:
        if score > -INFINITY:
            self.options.push_back(pair[double, int64_t](-score, name))
        return 0

    cdef int64_t choose(self) except -1 nogil:
        """The name of one of the options that were offered since the last choice."""
        if self.options.empty():
            raise OverflowError("the scores overflow")
        cdef int64_t name = self.draw() if self.is_sampling else self.ranked()
        self.options.clear()
        self.step += 1
        return name

    cdef int64_t draw(self) noexcept nogil:
        cdef size_t k
        cdef double least = INFINITY, total = 0
        for k in range(self.options.size()):
            least = min(least, self.options[k].first)
        for k in range(self.options.size()):
            total += exp(least - self.options[k].first)
            self.options[k].first = total
        total *= (self.random() >> 11) / 9007199254740992.0
        for k in range(self.options.size()):
            if total < self.options[k].first:
                break
        return self.options[k].second

    cdef int64_t ranked(self) except -1 nogil:
        cdef Detour last = self.detours[self.current]
        cdef Py_ssize_t rank = self.ranks[self.step] if self.step <= last.step else 0, count = self.options.size()
        partial_sort(self.options.begin(), self.options.begin() + min(rank + 2, count), self.options.end())
        cdef double score
        if self.step >= last.step and rank + 1 < count and self.taken < self.wanted:
            score = last.score + (self.options[rank].first - self.options[rank + 1].first)
            self.waiting.push(pair[double, Py_ssize_t](score, -<Py_ssize_t>self.detours.size()))
            self.detours.push_back(Detour(last.earlier if rank else self.current, self.step, rank + 1, score))
        return self.options[rank].second

    cdef int keep(self, int64_t variable, int32_t state) except -1 nogil:
        """Note a part of this walk's structure."""
        self.walks.push_back(self.scores.size() - 1)
        self.variables.push_back(variable)
        self.states.push_back(state)
        return 0

    def found(self):
        """(each instance's number of walks, each walk's score, and each part's walk, variable and state)."""
        return (
            copied(cnp.NPY_INT64, self.counts.data(), self.counts.size()),
            copied(cnp.NPY_FLOAT64, self.scores.data(), self.scores.size()),
            copied(cnp.NPY_INT64, self.walks.data(), self.walks.size()),
            copied(cnp.NPY_INT64, self.variables.data(), self.variables.size()),
            copied(cnp.NPY_INT32, self.states.data(), self.states.size()),
        )
