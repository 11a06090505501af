# Rows of rescaled probabilities, as forward_backward.pyx describes them.

from cython cimport floating

from gmcrf._kernels.simd cimport Vec, exponential, lanes_of, load, max_of, maximum, splat, store, sum_of


cdef inline floating floor_of(const floating* _row) noexcept nogil:
    return 1e-33 if sizeof(floating) == 4 else 1e-290


cdef inline floating emission(
    floating* out, const floating* scores, const floating* padding, Py_ssize_t width
) noexcept nogil:
    """out = exp(scores - largest); returns the largest."""
    cdef Py_ssize_t v, j, lanes = lanes_of(out)
    cdef Vec[floating] tops = load(scores) + load(padding)
    for v in range(1, width // lanes):
        tops = maximum(tops, load(scores + v * lanes) + load(padding + v * lanes))
    cdef floating top = max_of(tops)
    for v in range(width // lanes):
        j = v * lanes
        store(out + j, exponential(load(scores + j) + load(padding + j) - splat(top)))
    return top


cdef inline floating product(
    floating* out, const floating* a, const floating* b, floating floor, Py_ssize_t width
) noexcept nogil:
    """out = a * b + floor, made to sum to 1; returns what it summed to."""
    cdef Py_ssize_t v, lanes = lanes_of(out)
    cdef Vec[floating] term, terms = splat(<floating>0)
    for v in range(width // lanes):
        term = load(a + v * lanes) * load(b + v * lanes) + splat(floor)
        store(out + v * lanes, term)
        terms = terms + term
    cdef floating total = sum_of(terms)
    scale(out, <floating>(1 / total), width)
    return total


cdef inline void scale(floating* row, floating factor, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    for v in range(width // lanes):
        store(row + v * lanes, load(row + v * lanes) * splat(factor))


cdef inline floating dot(const floating* a, const floating* b, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(a)
    cdef Vec[floating] terms = splat(<floating>0)
    for v in range(width // lanes):
        terms = terms + load(a + v * lanes) * load(b + v * lanes)
    return sum_of(terms)


cdef inline bint is_negligible(double error, const floating* _row) noexcept nogil:
    """Whether the floors added too small a share of Z to matter."""
    return error < (1e-8 if sizeof(floating) == 4 else 1e-17)
