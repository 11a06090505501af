"""Scores and gradients of dense vectors.

Clique c has the vector vectors[index[c]], or none if that is -1. Weights are (dimensions, table size). Each
distinct vector is multiplied once, however many cliques have it.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport floats, indices_of
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.products cimport multiply, multiply_add
from gmcrf._kernels.simd cimport check_width, flush_denormals, restore_mode, scratch
from gmcrf._kernels.tables cimport Table

cnp.import_array()

cdef enum:
    VECTORS_AT_ONCE = 32  # few enough to stay in the first cache while their columns are read
    VECTORS_PER_POLL = 512


def add_scores(vectors, index, weights, Table table not None):
    cdef Py_ssize_t c, j, first = 0, count = len(vectors), depth = vectors.shape[1], size = table.size
    cdef const float* matrix = floats(vectors, count * depth)
    cdef const int32_t* row = indices_of(index, table.count, -1, count)
    cdef const float* weight = floats(weights, depth * size)
    cdef float* scores = floats(table.own(), table.count * size)
    cdef vector[float] memory
    cdef float* projected
    check_width(size)
    with nogil:
        projected = scratch(memory, count * size)
        while first < count:
            poll(VECTORS_PER_POLL * depth * size)
            multiply(
                projected + first * size, min(<Py_ssize_t>VECTORS_PER_POLL, count - first), matrix + first * depth,
                depth, 1, weight, depth, size,
            )
            first += VECTORS_PER_POLL
        for c in range(table.count):
            if row[c] >= 0:
                for j in range(size):
                    scores[c * size + j] += projected[row[c] * size + j]


def add_gradient(vectors, index, gradient, Table table not None):
    cdef Py_ssize_t c, j, first = 0, count = len(vectors), depth = vectors.shape[1], size = table.size
    cdef const float* matrix = floats(vectors, count * depth)
    cdef const int32_t* row = indices_of(index, table.count, -1, count)
    cdef float* out = floats(gradient, depth * size)
    cdef const float* residuals = floats(table.dense, table.count * size)
    cdef vector[float] memory
    cdef float* summed
    check_width(size)
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            summed = scratch(memory, count * size)
            for c in range(table.count):
                if row[c] >= 0:
                    for j in range(size):
                        summed[row[c] * size + j] += residuals[c * size + j]
            while first < count:
                poll(VECTORS_AT_ONCE * depth * size)
                multiply_add(
                    out, depth, matrix + first * depth, 1, depth, summed + first * size,
                    min(<Py_ssize_t>VECTORS_AT_ONCE, count - first), size,
                )
                first += VECTORS_AT_ONCE
    finally:
        restore_mode(mode)
