# One step of a junction tree (see junction_plan.pyx), forwards and backwards, in float64.
#
# Forwards, tables hold probabilities or their logarithms:
#
#     PROBABILITIES  result[s] = sum_x a[x, s] * b[x, s]
#     LOGARITHMS     result[s] = peak[s] + log sum_x exp(a[x, s] + b[x, s] - peak[s])
#     MAXIMA         result[s] = peak[s] = max_x (a[x, s] + b[x, s])
#
# Backwards, the marginal p(s) of the result gives joint[x, s] = p(s) * p(x | s), whose sums are the marginals of
# both operands. With probabilities, p(x | s) is a * b / result, and the caller has done that division.
#
# Rows are not padded, so the last vector of a block runs past its end. Forwards, what it writes there is
# overwritten later. Backwards, those lanes add zeros. Every buffer has a line to spare.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.junction_plan cimport CONSTANT, MOST_AXES, ROW, Axis, Pattern, Reading, advance, pitch_of
from gmcrf._kernels.junction_walks cimport LOGARITHMS, PROBABILITIES, Arithmetic
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, exponential, if_less, load, logarithm, maximum, splat, store, sum_of,
)

cdef enum:
    LANES = VECTOR_BYTES // 8


cdef struct Rows:  # an operand over one block: cell (x, j) is at x * pitch + j * step
    const double* values
    double* sums  # where its marginal is added up
    Py_ssize_t pitch, step


cdef struct Window:  # what follows an operand from block to block
    const double* table
    double* marginal
    double* spread  # the block's values, unless they are read in place
    double* gathered  # and likewise its sums
    const int32_t* cells
    Reading reading
    Py_ssize_t stride, offset
    Rows rows


cdef inline Vec[double] lane_numbers() noexcept nogil:
    cdef double[8] numbers = [0, 1, 2, 3, 4, 5, 6, 7]
    return load(&numbers[0])


cdef inline Vec[double] first_lanes(Py_ssize_t count, Vec[double] values, double otherwise) noexcept nogil:
    return if_less(lane_numbers(), splat(<double>count), values, splat(otherwise))


cdef inline Vec[double] quotient(Vec[double] above, Vec[double] below) noexcept nogil:
    """With 0 / 0 = 0."""
    return if_less(splat(<double>0), below, above / below, splat(<double>0))


cdef inline void open_window(Window* window, const Pattern* pattern, int side, const int32_t* cells) noexcept nogil:
    window.reading, window.stride = pattern.sides[side].reading, pattern.sides[side].stride
    window.cells, window.offset = cells + pattern.sides[side].first_cell, -1
    window.rows.values, window.rows.sums = window.spread, window.gathered
    window.rows.pitch = window.stride if window.reading == ROW else pitch_of(pattern, side)
    window.rows.step = window.reading != CONSTANT


cdef inline void flush(Window* window, Py_ssize_t depth, Py_ssize_t block) noexcept nogil:
    """Move the gathered sums to the marginal. That leaves `gathered` all zeros, as it is between steps."""
    cdef Py_ssize_t x, j
    cdef double* marginal
    cdef double* sums
    if window.reading == ROW or window.offset < 0:
        return
    for x in range(depth):
        marginal, sums = window.marginal + window.offset + x * window.stride, window.gathered + x * window.rows.pitch
        if window.reading == CONSTANT:
            marginal[0] += sum_of(load(sums))
            store(sums, splat(<double>0))
        else:
            for j in range(block):
                marginal[window.cells[j]] += sums[j]
                sums[j] = 0


cdef inline void move(Window* window, Py_ssize_t offset, Py_ssize_t depth, Py_ssize_t block, bint back) noexcept nogil:
    cdef Py_ssize_t x, j
    cdef const double* table
    cdef double* spread
    if window.reading == ROW:
        window.rows.values, window.rows.sums = window.table + offset, window.marginal + offset
    elif window.offset != offset:
        if back:
            flush(window, depth, block)
        window.offset = offset
        for x in range(depth):
            table, spread = window.table + offset + x * window.stride, window.spread + x * window.rows.pitch
            if window.reading == CONSTANT:
                store(spread, splat(table[0]))
            else:
                for j in range(block):
                    spread[j] = table[window.cells[j]]


cdef inline Vec[double] value_at(Rows rows, Py_ssize_t x, Py_ssize_t j) noexcept nogil:
    return load(rows.values + x * rows.pitch + j * rows.step)


cdef inline void add_at(Rows rows, Py_ssize_t x, Py_ssize_t j, Vec[double] amount) noexcept nogil:
    cdef double* sums = rows.sums + x * rows.pitch + j * rows.step
    store(sums, load(sums) + amount)


cdef inline Vec[double] peak_at(Rows a, Rows b, Py_ssize_t depth, Py_ssize_t j) noexcept nogil:
    cdef Vec[double] peak = splat(<double>-INFINITY)
    cdef Py_ssize_t x
    for x in range(depth):
        peak = maximum(peak, value_at(a, x, j) + value_at(b, x, j))
    return peak


cdef inline Vec[double] log_odds(Rows a, Rows b, Py_ssize_t x, Py_ssize_t j, Vec[double] peak) noexcept nogil:
    """a + b - peak, with the lowest number standing in for -inf, which would give NaN."""
    cdef Vec[double] lowest = splat(<double>-DBL_MAX)
    return maximum(lowest, value_at(a, x, j) + value_at(b, x, j) - maximum(peak, lowest))


cdef inline Vec[double] mass_at(Rows a, Rows b, Py_ssize_t depth, Py_ssize_t j, Vec[double] peak) noexcept nogil:
    """At least 1, even where no state is possible."""
    cdef Vec[double] mass = splat(<double>0)
    cdef Py_ssize_t x
    for x in range(depth):
        mass = mass + exponential(log_odds(a, b, x, j, peak))
    return maximum(splat(<double>1), mass)


cdef inline void combine(
    Arithmetic arithmetic, Rows a, Rows b, Py_ssize_t depth, Py_ssize_t block, double* result
) noexcept nogil:
    cdef Py_ssize_t x, j = 0
    cdef Vec[double] total
    while j < block:
        if arithmetic == PROBABILITIES:
            total = splat(<double>0)
            for x in range(depth):
                total = total + value_at(a, x, j) * value_at(b, x, j)
        else:
            total = peak_at(a, b, depth, j)
            if arithmetic == LOGARITHMS and depth > 1:
                total = total + logarithm(mass_at(a, b, depth, j, total))
        store(result + j, total)
        j += LANES


cdef inline double share(
    Arithmetic arithmetic, Rows a, Rows b, Py_ssize_t depth, Py_ssize_t block, const double* result
) noexcept nogil:
    """With logarithms, returns the block's part of the entropy H(x | s)."""
    cdef Py_ssize_t x, j = 0
    cdef Vec[double] given, joint, peak, mass, log_mass, log_p, surprise = splat(<double>0)
    while j < block:
        given = load(result + j)
        if arithmetic == LOGARITHMS and depth > 1:
            peak = peak_at(a, b, depth, j)
            mass = mass_at(a, b, depth, j, peak)
            given, log_mass = given / mass, logarithm(mass)
        for x in range(depth):
            if arithmetic == PROBABILITIES:
                joint = given * (value_at(a, x, j) * value_at(b, x, j))
            elif depth > 1:
                log_p = log_odds(a, b, x, j, peak)
                joint = given * exponential(log_p)
                surprise = surprise + first_lanes(block - j, joint * (log_mass - log_p), 0)
            else:
                joint = given
            joint = first_lanes(block - j, joint, 0)
            add_at(a, x, j, joint)
            add_at(b, x, j, joint)
        j += LANES
    return 0 if arithmetic == PROBABILITIES else sum_of(surprise)


cdef inline double visit_blocks(
    Arithmetic arithmetic, bint back, Py_ssize_t depth,
    const Pattern* pattern, const Axis* axes, Window* windows, double* result,
) except? -1 nogil:
    """Fill `result`, or add its shares to the operands' marginals. The first arguments are constants at each call."""
    cdef int64_t counters[MOST_AXES]
    cdef int64_t[2] offsets = [0, 0]
    cdef Py_ssize_t block = pattern.block
    cdef const double* end = result + pattern.size
    cdef double entropy = 0
    poll(pattern.size)
    memset(counters, 0, pattern.outer * sizeof(int64_t))
    while result < end:
        if depth > 2:  # other steps are no longer than their tables
            poll(depth * block)
        move(&windows[0], offsets[0], depth, block, back)
        move(&windows[1], offsets[1], depth, block, back)
        if back:
            entropy += share(arithmetic, windows[0].rows, windows[1].rows, depth, block, result)
        else:
            combine(arithmetic, windows[0].rows, windows[1].rows, depth, block, result)
        advance(axes, pattern.outer, counters, offsets)
        result += block
    if back:
        flush(&windows[0], depth, block)
        flush(&windows[1], depth, block)
    return entropy


cdef inline double visit(
    Arithmetic arithmetic, bint back, const Pattern* pattern, const Axis* axes, Window* windows, double* result
) except? -1 nogil:
    """With loops unrolled for plain products and for binary variables."""
    if pattern.depth == 1:
        return visit_blocks(arithmetic, back, 1, pattern, axes, windows, result)
    if pattern.depth == 2:
        return visit_blocks(arithmetic, back, 2, pattern, axes, windows, result)
    return visit_blocks(arithmetic, back, pattern.depth, pattern, axes, windows, result)
