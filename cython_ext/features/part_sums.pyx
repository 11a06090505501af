"""Scores and gradients of the parts that labels share.

A row of the wide table has a score for each of K states and then for each of P parts. With members[p, k] the amount
of part p in state k:

    scores[c, k] += wide[c, k] + sum over p of wide[c, K + p] * members[p, k]
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.string cimport memcpy
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport floats
from gmcrf._kernels.products cimport multiply, multiply_add
from gmcrf._kernels.simd cimport check_width, flush_denormals, restore_mode, scratch
from gmcrf._kernels.tables cimport Table

cnp.import_array()

cdef enum:
    ROWS_AT_ONCE = 64  # few enough to stay in the cache between the product and the copy


cdef Py_ssize_t count_parts(Table wide, Table table) except -1:
    check_width(table.width)
    if wide.count != table.count or wide.rows != 1 or table.rows != 1 or wide.states < table.states:
        raise ValueError("the wide table must have the table's states, and then the parts")
    return wide.states - table.states


def add_scores(Table wide not None, members, Table table not None):
    """`members` is (parts, the table's width)."""
    cdef Py_ssize_t c, k, rows, first = 0, parts = count_parts(wide, table), states = table.states
    cdef const float* member = floats(members, parts * table.width)
    cdef const float* source = floats(wide.own(), wide.count * wide.size)
    cdef float* scores = floats(table.own(), table.count * table.size)
    with nogil:
        while first < table.count:
            rows = min(<Py_ssize_t>ROWS_AT_ONCE, table.count - first)
            for c in range(first, first + rows):
                for k in range(states):
                    scores[c * table.size + k] += source[c * wide.size + k]
            multiply_add(
                scores + first * table.size, rows, source + first * wide.size + states, wide.size, 1,
                member, parts, table.width,
            )
            first += rows


def widen_residuals(Table table not None, transposed, Table wide not None):
    """Write each state's and each part's residual to `wide`. `transposed` is (states, parts padded to vectors)."""
    cdef Py_ssize_t c, rows, first = 0, parts = count_parts(wide, table), states = table.states
    cdef Py_ssize_t width = transposed.shape[1]
    cdef const float* member = floats(transposed, states * max(width, parts))
    cdef const float* residuals = floats(table.dense, table.count * table.size)
    cdef float* out = floats(wide.own(), wide.count * wide.size)
    cdef vector[float] memory
    cdef float* sums = scratch(memory, ROWS_AT_ONCE * width)
    cdef unsigned mode
    check_width(width)
    with nogil:
        mode = flush_denormals()
        while first < table.count:
            rows = min(<Py_ssize_t>ROWS_AT_ONCE, table.count - first)
            multiply(sums, rows, residuals + first * table.size, table.size, 1, member, states, width)
            for c in range(first, first + rows):
                memcpy(out + c * wide.size, residuals + c * table.size, states * sizeof(float))
                memcpy(out + c * wide.size + states, sums + (c - first) * width, parts * sizeof(float))
            first += rows
        restore_mode(mode)
