# What belief propagation does about parts that are slow to settle.
#
# Damping stops an oscillation, but only halves the speed of a drift, such as that of a region's edge. So it begins once
# two steps of a part's beliefs in a row point different ways.
#
# On frustrated graphs the messages never settle, and any one sweep is far too sure of itself. A part that is still
# restless near the end makes its last sweeps undamped, to roam widely, and ends with their mean messages and the mean
# of their estimates of log Z.

from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.bethe cimport estimate
from gmcrf._kernels.loopy_messages cimport HOPELESS, Course, Run
from gmcrf._kernels.messages cimport add_row, lowest, scale_row
from gmcrf._kernels.schedules cimport Factor, Message, Node, Schedule
from gmcrf._kernels.simd cimport Vec, lanes_of, largest, load, maximum, splat, store, sum_of


# noinline
cdef inline bint has_turned(Run* run, Schedule plan, Py_ssize_t part, floating* trail) noexcept nogil:
    """Whether a part's latest step left the line of the one before. That takes a call after each of three sweeps.

    `trail` holds the last beliefs and then the last step, each laid out as the beliefs are.
    """
    cdef const Node* node
    cdef const floating* beliefs = <const floating*>run.beliefs
    cdef floating* steps = trail + plan.belief_size
    cdef Py_ssize_t n, v, j, lanes = lanes_of(trail)
    cdef Vec[floating] top, now, step, before, floor = splat(<floating>-HOPELESS)
    cdef Vec[floating] along = splat(<floating>0), squares = along, squares_before = along
    for n in range(plan.first_node[part], plan.first_node[part + 1]):
        node = &plan.nodes[n]
        top = splat(<floating>max(largest(beliefs + node.at, node.width), lowest(trail)))
        for v in range(node.width // lanes):
            j = node.at + v * lanes
            now, before = maximum(load(beliefs + j) - top, floor), load(steps + j)
            step = now - load(trail + j)
            along, squares = along + step * before, squares + step * step
            squares_before = squares_before + before * before
            store(trail + j, now)
            store(steps + j, step)
    return sum_of(along) <= 0.8 * sqrt(<double>sum_of(squares) * sum_of(squares_before))


# noinline
cdef inline int add_to_means(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t count, floating* sums
) except -1 nogil:
    """Count the present messages of these factors, and their parts' estimates of log Z."""
    cdef vector[double] log_z = vector[double](run.courses.size())
    cdef const Message* message
    cdef Course* course
    cdef Py_ssize_t f, m, p
    for f in range(count):
        for m in range(factors[f].first, factors[f].first + factors[f].arity):
            message = &plan.messages[m]
            add_row(sums + message.at, <floating*>run.messages + message.at, plan.nodes[message.node].width)
    if not run.is_max:
        estimate(run, plan, factors, count, NULL, log_z.data(), sums)
    for p in range(<Py_ssize_t>run.courses.size()):
        course = &run.courses[p]
        if course.averaged:
            course.mean_log_z += (log_z[p] - course.mean_log_z) / course.averaged
    return 0


# noinline
cdef inline void take_means(Run* run, Schedule plan, double tol, const floating* sums) noexcept nogil:
    """Put the mean messages in place in the parts that were averaged, unless those have settled after all."""
    cdef const Node* node
    cdef Py_ssize_t m, p, sweeps
    cdef int64_t at
    for p in range(<Py_ssize_t>run.courses.size()):
        run.courses[p].averaged *= run.courses[p].residual > tol
    for m in range(<Py_ssize_t>plan.messages.size()):
        node, at = &plan.nodes[plan.messages[m].node], plan.messages[m].at
        sweeps = run.courses[node.part].averaged
        if sweeps:
            scale_row(<floating*>run.messages + at, sums + at, <floating>(1.0 / sweeps), node.width)
