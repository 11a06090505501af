"""Scopes that run along sequences."""

cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t

from gmcrf._kernels.arrays cimport int32s, int64s, new_array, new_matrix, offsets_of

cnp.import_array()


def runs(offsets, Py_ssize_t arity):
    """(scopes, their offsets) of all runs of `arity` neighbours within a sequence."""
    cdef const int64_t* bounds = offsets_of(offsets, 2147483647)
    cdef Py_ssize_t i, t, k, count = len(offsets) - 1
    if arity < 1:
        raise ValueError("a clique needs a variable")
    firsts = new_array(cnp.NPY_INT64, count + 1)
    cdef int64_t* first = int64s(firsts, 0)
    first[0] = 0
    for i in range(count):
        first[i + 1] = first[i] + max(0, bounds[i + 1] - bounds[i] - arity + 1)
    scopes = new_matrix(cnp.NPY_INT32, first[count], arity)
    cdef int32_t* scope = int32s(scopes, 0)
    for i in range(count):
        for t in range(bounds[i], bounds[i + 1] - arity + 1):
            for k in range(arity):
                scope[k] = t + k
            scope += arity
    return scopes, firsts


def is_chain(scopes, offsets):
    """Whether pairs are exactly runs(offsets, 2)."""
    cdef const int64_t* bounds = offsets_of(offsets, 2147483647)
    cdef Py_ssize_t i, t, link = 0, count = len(scopes)
    cdef const int32_t* scope = int32s(scopes, 2 * count)
    for i in range(len(offsets) - 1):
        for t in range(bounds[i] + 1, bounds[i + 1]):
            if link == count or scope[2 * link] != t - 1 or scope[2 * link + 1] != t:
                return False
            link += 1
    return link == count


def boundaries(offsets, bint last):
    """(scopes, their offsets) of the first or last token of each sequence that has one."""
    cdef const int64_t* bounds = offsets_of(offsets, 2147483647)
    cdef Py_ssize_t i, count = len(offsets) - 1
    firsts = new_array(cnp.NPY_INT64, count + 1)
    cdef int64_t* first = int64s(firsts, 0)
    first[0] = 0
    for i in range(count):
        first[i + 1] = first[i] + (bounds[i + 1] > bounds[i])
    scopes = new_matrix(cnp.NPY_INT32, first[count], 1)
    cdef int32_t* scope = int32s(scopes, 0)
    for i in range(count):
        if first[i + 1] > first[i]:
            scope[first[i]] = bounds[i + 1] - 1 if last else bounds[i]
    return scopes, firsts
