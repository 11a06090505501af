"""What follows from an array of parents, -1 at a root, in linear time and without recursion."""

cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, indices_of, int32s

import numpy as np

cnp.import_array()


def relatives(parents):
    """(previous sibling, next sibling, first child, last child) of each node, or -1. Siblings go by number."""
    cdef Py_ssize_t v, count = len(parents)
    cdef const int32_t* parent = indices_of(parents, count, -1, count)
    found = np.full((4, count), -1, np.int32)
    cdef int32_t* previous = int32s(found, 0)
    cdef int32_t* following = previous + count
    cdef int32_t* first = following + count
    cdef int32_t* last = first + count
    for v in range(count):
        if parent[v] >= 0:
            previous[v] = last[parent[v]]
            last[parent[v]] = v
            if previous[v] < 0:
                first[parent[v]] = v
            else:
                following[previous[v]] = v
    return found


def above(parents, marked):
    """(how many marked ancestors each node has, the nearest of them or -1). The count is -1 on or below a cycle."""
    cdef Py_ssize_t start, v, up, count = len(parents)
    cdef const int32_t* parent = indices_of(parents, count, -1, count)
    cdef const uint8_t* is_marked = bools(marked, count)
    found = np.full((2, count), -1, np.int32)
    cdef int32_t* depth = int32s(found, 0)
    cdef int32_t* nearest = depth + count
    cdef vector[uint8_t] met = vector[uint8_t](count)
    cdef vector[int32_t] path
    for start in range(count):
        v = start
        while v >= 0 and not met[v]:
            met[v] = True
            path.push_back(v)
            v = parent[v]
        while not path.empty():
            v = path.back()
            path.pop_back()
            up = parent[v]
            if up < 0:
                depth[v] = 0
            elif depth[up] >= 0:
                depth[v], nearest[v] = depth[up] + is_marked[up], up if is_marked[up] else nearest[up]
    return found
