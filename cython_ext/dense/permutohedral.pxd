from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

cdef enum:
    LEAST_TILE = 8192  # points
    MOST_TILES = 64


cdef struct KeySet:  # numbers its keys in the order of their arrival
    vector[uint64_t] keys  # (count, words)
    vector[int32_t] buckets  # a key's number, or -1
    Py_ssize_t count
    int shift


cdef class Lattice:
    cdef readonly Py_ssize_t points, dimensions, tiles, vertices, slots
    cdef object arrays  # owns what the pointers lead to
    cdef const float* narrow_features  # (dimensions, points); one of the two is NULL
    cdef const double* wide_features
    cdef const double* scales
    cdef const double* offsets
    cdef Py_ssize_t words
    cdef const uint64_t* steps  # (dimensions + 1, words)
    cdef int32_t* corners  # (points, dimensions + 1): slots, counted from the first of the point's tile
    cdef float* weights  # (points, dimensions + 1)
    cdef vector[vector[uint64_t]] tile_keys
    cdef vector[vector[float]] tile_masses
    cdef KeySet vertex_keys
    cdef vector[float] masses  # (vertices + 1)
    cdef vector[int64_t] first_slots  # (tiles + 1)
    cdef vector[int32_t] vertex_of  # (slots)
    cdef vector[int32_t] neighbours  # (dimensions + 1, vertices, 2); `vertices` stands for a missing one


cdef inline Py_ssize_t tiles_of(Py_ssize_t points) noexcept nogil:
    """A power of two, which most numbers of threads divide."""
    cdef Py_ssize_t tiles = 1
    while tiles < MOST_TILES and 2 * tiles * LEAST_TILE <= points:
        tiles *= 2
    return tiles


cdef inline Py_ssize_t first_point(Py_ssize_t points, Py_ssize_t tile) noexcept nogil:
    return points * tile // tiles_of(points)


cdef inline int check_index(Py_ssize_t index, Py_ssize_t count) except -1:
    if not 0 <= index < count:
        raise IndexError(index)
    return 0
