# Arithmetic on one row of scores, padded with -inf to whole vectors, and its products with a table.

from cython cimport floating
from libc.math cimport INFINITY

from gmcrf._kernels.simd cimport Vec, exponential, if_less, lanes_of, load, logarithm, max_of, maximum, splat, store


cdef inline floating in_range(double score, const floating* _precision) noexcept nogil:
    """In float32 a huge penalty is made smaller, so that sums of them stay finite."""
    return -1e30 if sizeof(floating) == 4 and -INFINITY < score < -1e30 else score


cdef inline Vec[floating] padding_from(Py_ssize_t first, const floating* _precision) noexcept nogil:
    """0 in each lane before `first`, and -inf from there on."""
    cdef floating[16] numbers = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]
    return if_less(load(&numbers[0]), splat(<floating>first), splat(<floating>0), splat(<floating>-INFINITY))


cdef inline floating copy_with_top(const floating* row, Py_ssize_t width, floating* out) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    cdef Vec[floating] top = load(row)
    for v in range(width // lanes):
        top = maximum(top, load(row + v * lanes))
        store(out + v * lanes, load(row + v * lanes))
    return max_of(top)


cdef inline void max_product(
    const floating* cavity, Py_ssize_t depth, const floating* table, Py_ssize_t width, floating* out
) noexcept nogil:
    """out[j] = max over i of cavity[i] + table[i, j]. Here `out` is not the input."""
    cdef Py_ssize_t i, v, lanes = lanes_of(out)
    cdef const floating* column
    cdef Vec[floating] even, odd
    for v in range(width // lanes):
        column = table + v * lanes
        even = odd = splat(cavity[depth - 1]) + load(column + (depth - 1) * width)
        for i in range(depth // 2):
            even = maximum(even, splat(cavity[2 * i]) + load(column + 2 * i * width))
            odd = maximum(odd, splat(cavity[2 * i + 1]) + load(column + (2 * i + 1) * width))
        store(out + v * lanes, maximum(even, odd))


cdef inline void sum_product(
    const floating* odds, Py_ssize_t depth, const floating* table, Py_ssize_t width, floating* out
) noexcept nogil:
    cdef Py_ssize_t i, v, lanes = lanes_of(out)
    cdef const floating* column
    cdef Vec[floating] even, odd
    for v in range(width // lanes):
        column, odd = table + v * lanes, splat(<floating>0)
        even = splat(odds[depth - 1]) * load(column + (depth - 1) * width) if depth % 2 else odd
        for i in range(depth // 2):
            even = even + splat(odds[2 * i]) * load(column + 2 * i * width)
            odd = odd + splat(odds[2 * i + 1]) * load(column + (2 * i + 1) * width)
        store(out + v * lanes, even + odd)


# noinline
cdef inline void log_product(
    const floating* cavity, Py_ssize_t depth, const floating* table, Py_ssize_t width, floating* out
) noexcept nogil:
    """out[j] = log sum over i of exp(cavity[i] + table[i, j]). Here `out` is not the input."""
    cdef Py_ssize_t i, v, lanes = lanes_of(out)
    cdef Vec[floating] top, total, zero = splat(<floating>0), never = splat(<floating>-INFINITY)
    max_product(cavity, depth, table, width, out)
    for v in range(width // lanes):
        top, total = if_less(never, load(out + v * lanes), load(out + v * lanes), zero), zero
        for i in range(depth):
            total = total + exponential(splat(cavity[i]) + load(table + i * width + v * lanes) - top)
        store(out + v * lanes, load(out + v * lanes) + logarithm(maximum(total, splat(<floating>1))))


cdef inline void take_odds(const floating* logs, floating top, Py_ssize_t width, floating* out) noexcept nogil:
    """out = exp(logs - top), for the largest of them."""
    cdef Py_ssize_t v, lanes = lanes_of(out)
    cdef Vec[floating] shift = splat(<floating>(top if top > -INFINITY else 0))
    for v in range(width // lanes):
        store(out + v * lanes, exponential(load(logs + v * lanes) - shift))


cdef inline bint take_logs(floating* sums, floating shift, Py_ssize_t states, Py_ssize_t width) noexcept nogil:
    """Replace sums by shift + their logs. Returns whether all were large enough to trust."""
    cdef Py_ssize_t v, lanes = lanes_of(sums)
    cdef Vec[floating] row, padding, lost = splat(<floating>-INFINITY)
    cdef Vec[floating] tiny = splat(<floating>(1e-25 if sizeof(floating) == 4 else 1e-280))
    for v in range(width // lanes):
        row, padding = load(sums + v * lanes), padding_from(states - v * lanes, sums)
        lost = maximum(lost, if_less(row, tiny, padding, lost))
        store(sums + v * lanes, logarithm(maximum(row, tiny)) + splat(shift) + padding)
    return max_of(lost) == -INFINITY
