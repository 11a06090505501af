cimport cython
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.domains cimport Domains
from gmcrf._kernels.topology cimport Topology

cdef enum:
    LINE = 8  # doubles in a cache line, and in the widest vector
    MOST_AXES = 64

    # In place of an operand's layout.
    RESULT = -1  # the result of an earlier step of the same part
    ONE = -2  # the constant 1


cdef enum Reading:  # how an operand varies over a block
    ROW  # it has all the block's axes
    CONSTANT  # it has none
    MAPPED  # it has some


cdef struct Operand:
    int32_t layout
    int32_t index  # a clique of the layout's group, or a step


cdef struct Step:
    Operand operands[2]
    int32_t pattern
    int32_t variable  # the one that it sums out, or -1
    int64_t place  # of its result, among the part's


cdef struct Axis:
    int64_t size
    int64_t strides[2]


cdef struct Layout:  # a group's table with its axes reordered; an axis' stride there is strides[0] * width + strides[1]
    int32_t group, first_axis, rank
    int64_t size
    # If it is one clique's, cut down to its members' domains: where the cell of the members with one state lies, as a
    # pair of strides, and the first of its axes' variables in `members`. Otherwise `first_member` is -1.
    int64_t corner[2]
    int64_t first_member


cdef struct Side:  # one operand in a pattern
    Reading reading
    int64_t size
    int64_t stride  # of the variable that is summed out
    int64_t first_cell  # if it is MAPPED, cell j of a block is cells[first_cell + j] from the block's start


cdef struct Pattern:  # the shape of a step
    Side sides[2]
    int32_t first_axis, rank  # of the result
    int32_t outer  # the axes before the block's
    int64_t size, block
    int64_t depth  # the states of the variable that is summed out, or 1


cdef struct Part:
    int64_t instance, first_step, steps
    # Room, in doubles and whole lines: for all results, and for the largest operand, factor and window.
    int64_t results, operand, factor, window


@cython.final
cdef class Plan:
    cdef readonly Topology graph
    cdef Domains domains
    cdef vector[Part] parts
    cdef vector[Step] steps
    cdef vector[Pattern] patterns
    cdef vector[Layout] layouts
    cdef vector[Axis] axes
    cdef vector[int32_t] cells, members


cdef inline int64_t in_lines(int64_t size) noexcept nogil:
    return (size + LINE - 1) // LINE * LINE


cdef inline int64_t pitch_of(const Pattern* pattern, int side) noexcept nogil:
    """The length of the rows into which an operand is spread, unless it is read in place."""
    return in_lines(pattern.block) if pattern.sides[side].reading == MAPPED else LINE


cdef inline int64_t room_for(const Part* part) noexcept nogil:
    """The doubles that solving it takes."""
    return part.results + 2 * part.operand + 2 * part.factor + 4 * part.window + part.steps


cdef inline void advance(const Axis* axes, Py_ssize_t rank, int64_t* counters, int64_t* offsets) noexcept nogil:
    """Go to the next cell in row-major order, keeping an offset for each of the two strides."""
    cdef Py_ssize_t k
    for k in range(rank - 1, -1, -1):
        counters[k] += 1
        offsets[0] += axes[k].strides[0]
        offsets[1] += axes[k].strides[1]
        if counters[k] < axes[k].size:
            return
        counters[k] = 0
        offsets[0] -= axes[k].size * axes[k].strides[0]
        offsets[1] -= axes[k].size * axes[k].strides[1]
