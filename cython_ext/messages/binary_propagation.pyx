"""Parallel belief propagation where every variable has two states and every factor two variables.

A message is then one number, the log odds of state 1, so vectors run across factors instead of across states:

    message = logaddexp(t01, t11 + cavity) - logaddexp(t00, t10 + cavity)      with max for maxima

It only finds the messages; propagation.pyx makes the answers from them.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport floats
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.schedules cimport Factor, Node, Schedule
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, exponential, flush_denormals, load, logarithm, max_of, maximum, restore_mode, splat, store,
)
from gmcrf._kernels.tables cimport Table, gather, is_shared

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 4
    STRETCH = 256  # factors that stay in the first cache between gathering and scattering
    LARGEST = 1000  # scores past this would cost the differences their precision


cdef inline Vec[float] new_message(bint is_max, Vec[float] a, Vec[float] b, Vec[float] c, Vec[float] d) noexcept nogil:
    """logaddexp(a, b) - logaddexp(c, d)."""
    cdef Vec[float] high = maximum(a, b), low = maximum(c, d), one = splat(<float>1)
    if is_max:
        return high - low
    cdef Vec[float] above = one + exponential((a - high) + (b - high))
    return high - low + logarithm(above / (one + exponential((c - low) + (d - low))))


cdef inline float send(
    bint is_max, float* messages, float* cavities, const float* table, float damping
) noexcept nogil:
    """One stretch. All three are (rows, STRETCH), with rows by member or by cell. Returns the largest move."""
    cdef Vec[float] t00, t01, t10, t11, first, second, to_first, to_second, change
    cdef Vec[float] moved = splat(<float>0), take = splat(<float>(1 - damping))
    cdef Py_ssize_t v, j
    for v in range(STRETCH // LANES):
        j = v * LANES
        t00, t01 = load(table + j), load(table + STRETCH + j)
        t10, t11 = load(table + 2 * STRETCH + j), load(table + 3 * STRETCH + j)
        to_first, to_second = load(messages + j), load(messages + STRETCH + j)
        first, second = load(cavities + j) - to_first, load(cavities + STRETCH + j) - to_second
        change = new_message(is_max, t10, t11 + second, t00, t01 + second) - to_first
        moved = maximum(moved, change * change)
        store(messages + j, to_first + take * change)
        change = new_message(is_max, t01, t11 + first, t00, t10 + first) - to_second
        moved = maximum(moved, change * change)
        store(messages + STRETCH + j, to_second + take * change)
    return max_of(moved) ** 0.5


cdef bint read_scores(
    Schedule plan, vector[void*]& tables, float* odds, float* cells, int32_t* members, float* row
) noexcept nogil:
    """False if a score is too large, or -inf."""
    cdef const Node* node
    cdef const Factor* factor
    cdef const float* scores
    cdef Py_ssize_t i, k, at, width, loaded = -1
    cdef bint is_fit = True
    for i in range(<Py_ssize_t>plan.nodes.size()):
        node = &plan.nodes[i]
        scores = <const float*>(<Table>tables[node.layer]).dense_data + <Py_ssize_t>node.row * node.width
        odds[i] = scores[1] - scores[0]
        is_fit &= fabs(odds[i]) < LARGEST
    for i in range(<Py_ssize_t>plan.factors.size()):
        factor = &plan.factors[i]
        width, at = (<Table>tables[factor.group]).width, i // STRETCH * STRETCH
        if loaded != factor.group:
            gather(<Table>tables[factor.group], factor.clique, row)
            loaded = factor.group if is_shared(<Table>tables[factor.group]) else -1
            for k in range(4):
                is_fit &= fabs(row[k // 2 * width + k % 2]) < LARGEST
        for k in range(4):
            cells[3 * at + k * STRETCH + i] = row[k // 2 * width + k % 2]
        for k in range(2):
            members[at + k * STRETCH + i] = plan.messages[factor.first + k].node
    return is_fit


def iterate(Schedule plan not None, list tables not None, out, bint is_max, Py_ssize_t most, double tol, float damping):
    """(iterations, residual) from cold messages, which are written to `out`. None if the graph does not suit."""
    cdef vector[void*] pointers
    plan.bind(tables, pointers, False)
    if not plan.is_binary or tables[0].is_double or tol > 0 and plan.instances.size() > 1:  # parts stop on their own
        return None
    cdef float* rows = floats(out, plan.message_size)
    cdef Py_ssize_t count = plan.nodes.size(), size = (plan.factors.size() + STRETCH - 1) // STRETCH * STRETCH
    cdef Py_ssize_t i, j, at, iteration = 0
    # The padding of the last stretch joins a spare node to itself by a table of zeros.
    cdef vector[float] odds = vector[float](count + 1), beliefs, updated = odds, row = vector[float](2 * plan.widest)
    cdef vector[float] cells = vector[float](4 * size), messages = vector[float](2 * size)
    cdef vector[int32_t] members = vector[int32_t](2 * size, count)
    cdef float[2 * STRETCH] cavities
    cdef float message, residual = 0
    if not read_scores(plan, pointers, odds.data(), cells.data(), members.data(), row.data()):
        return None
    beliefs = odds
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            while iteration < most and (iteration == 0 or residual > tol or tol == 0):
                iteration, residual = iteration + 1, 0
                memcpy(updated.data(), odds.data(), (count + 1) * sizeof(float))
                for i in range(size // STRETCH):
                    poll(4 * STRETCH)
                    at = 2 * i * STRETCH
                    for j in range(2 * STRETCH):
                        cavities[j] = beliefs[members[at + j]]
                    if is_max:
                        residual = max(residual, send(True, &messages[at], cavities, &cells[2 * at], damping))
                    else:
                        residual = max(residual, send(False, &messages[at], cavities, &cells[2 * at], damping))
                    for j in range(at, at + 2 * STRETCH):
                        updated[members[j]] += messages[j]
                beliefs.swap(updated)
            for i in range(<Py_ssize_t>plan.factors.size()):
                for j in range(2):
                    message = messages[i // STRETCH * STRETCH + j * STRETCH + i]
                    at = plan.messages[plan.factors[i].first + j].at
                    rows[at], rows[at + 1] = min(-message, 0), min(message, 0)
    finally:
        restore_mode(mode)
    return iteration, residual
