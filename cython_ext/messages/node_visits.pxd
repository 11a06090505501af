# What a pass of tree-reweighted message passing does at one node. The kernel `reweighting` has the mathematics.

from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t

from gmcrf._kernels.link_messages cimport (
    LANES, Factors, add_cavities, load_scores, max_to_member, message_given, point_at_cavities, row_of, spread,
    sum_to_member,
)
from gmcrf._kernels.monotonic_chains cimport Chains, Link, Member, Node
from gmcrf._kernels.score_rows cimport copy_with_top, padding_from, take_odds
from gmcrf._kernels.simd cimport (
    Vec, exponentiate, lanes_less, largest, load, lowest_bit, max_of, maximum, prefetch, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, is_scaled, scatter

cdef cppclass Work:
    Factors factors
    void* chains
    const Link* links  # of the chains
    const int32_t* splits
    int32_t* states  # per variable, as decoded in this pass
    float* belief  # rows
    float* zeros
    float* other_row  # and two more after it

cdef struct Sweep:  # one pass over a part
    bint is_forward, decodes
    bint is_whole  # whether each factor gets all of a belief, as on a tree
    float push  # the most by which a cavity is sharpened
    bint writes  # marginals, times `weight`
    double weight, bound, residual

cdef struct Sides:  # ranges of a node's links, each a start and an end
    Py_ssize_t behind[2]  # factors with a member behind it
    Py_ssize_t ahead[2]
    Py_ssize_t opening[2]  # with none behind
    Py_ssize_t closing[2]


cdef inline Sweep new_sweep(bint is_forward) noexcept nogil:
    return Sweep(is_forward, False, False, 0, False, 0, 0, 0)


cdef inline Sides sides_of(const Node* node, bint is_forward) noexcept nogil:
    cdef Sides sides
    if is_forward:
        sides.behind, sides.ahead = [node.last, node.first], [node.middle, node.end]
        sides.opening, sides.closing = [node.first, node.end], [node.last, node.middle]
    else:
        sides.behind, sides.ahead = [node.middle, node.end], [node.last, node.first]
        sides.opening, sides.closing = [node.last, node.middle], [node.first, node.end]
    return sides


cdef inline void start_belief(
    Work* work, const Node* node, const float* a, const float* b, Py_ssize_t width
) noexcept nogil:
    """work.belief = the node's scores + two rows."""
    cdef void* table = work.factors.groups[node.layer].table
    cdef const float* scores = <const float*>(<Table>table).dense_data + <int64_t>node.row * width
    cdef const double* precise = <const double*>(<Table>table).dense_data + <int64_t>node.row * width
    cdef float* out = work.belief
    cdef Py_ssize_t j
    if (<Table>table).is_double:
        for j in range(width):
            out[j] = precise[j]
        scores = out
    j = 0
    while j < width - LANES:
        store(out + j, load_scores(scores + j) + load(a + j) + load(b + j))
        j += LANES
    store(out + j, load_scores(scores + j) + padding_from((<Table>table).states - j, out) + load(a + j) + load(b + j))


cdef inline float add_two(
    const float* base, const float* a, float a_scale, const float* b, float b_scale, float* out, Py_ssize_t width
) noexcept nogil:
    """out = base + two scaled rows. Returns its largest entry."""
    cdef Vec[float] total, top = spread(-INFINITY)
    cdef Py_ssize_t j = 0
    while j < width:
        total = load(base + j) + load(a + j) * spread(a_scale) + load(b + j) * spread(b_scale)
        top = maximum(top, total)
        store(out + j, total)
        j += LANES
    return max_of(top)


cdef inline void leave_cavities(
    const float* belief, float top, float share, float push, float* a, float* b, Py_ssize_t width
) noexcept nogil:
    """Turn two messages, or one that is given twice, into cavities. An impossible state stays so."""
    cdef Vec[float] portion, first, second, least = spread(-FLT_MAX), shift = spread(max(top, -FLT_MAX))
    cdef Py_ssize_t j = 0
    while j < width:
        portion = (load(belief + j) - shift) * spread(share)
        portion = portion + maximum(portion * spread(0.3), spread(-push))
        first, second = maximum(load(a + j), least), maximum(load(b + j), least)
        store(a + j, portion - first)
        store(b + j, portion - second)
        j += LANES


cdef inline Py_ssize_t first_largest(const float* row, float top, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef unsigned ties
    while j < width:
        ties = ~lanes_less(load(row + j), spread(top)) & ((1 << LANES) - 1)
        if ties:
            return j + lowest_bit(ties)
        j += LANES
    return 0


cdef inline float* row_or(Work* work, Py_ssize_t n, Py_ssize_t end, float* other) noexcept nogil:
    return row_of(&work.factors, work.links + n) if n < end else other


cdef inline int max_node(Work* work, const Node* node, Sweep* sweep, Py_ssize_t width) except -1 nogil:
    """Visit a node, and leave its belief in work.belief. Links go two at a time, which halves the loads and stores."""
    cdef const Link* links = work.links
    cdef Sides sides = sides_of(node, sweep.is_forward)
    cdef float* belief = work.belief
    cdef float* zeros = work.zeros
    cdef float* row
    cdef Py_ssize_t n = sides.opening[0], end = sides.opening[1]
    cdef float top, share = 1 if sweep.is_whole else node.share
    start_belief(work, node, row_or(work, n, end, zeros), row_or(work, n + 1, end, zeros), width)
    for n in range(n + 2, end, 2):
        add_two(belief, row_of(&work.factors, links + n), 1, row_or(work, n + 1, end, zeros), 1, belief, width)
    if sweep.decodes:
        decode_node(work, node, &sides, sweep.is_forward, width)
    end = sides.behind[1]
    for n in range(sides.behind[0], end):
        max_to_member(&work.factors, links + n, n, row_of(&work.factors, links + n), width)
    for n in range(sides.behind[0], max(end, sides.behind[0] + 1), 2):
        top = add_two(belief, row_or(work, n, end, zeros), 1, row_or(work, n + 1, end, zeros), 1, belief, width)
    end = sides.ahead[1]
    for n in range(sides.ahead[0], end, 2):
        row = row_of(&work.factors, links + n)
        leave_cavities(belief, top, share, sweep.push, row, row_or(work, n + 1, end, row), width)
    sweep.bound += top
    return 0


cdef inline int decode_node(
    Work* work, const Node* node, const Sides* sides, bint is_forward, Py_ssize_t width
) except -1 nogil:
    """Propose a state for the node, from a belief that has only the messages from ahead."""
    cdef int32_t* states = work.states
    cdef const float* base = work.belief
    cdef const float* rows[2]
    cdef float[2] scales
    cdef Py_ssize_t n, i
    cdef float top
    for n in range(sides.behind[0], max(sides.behind[1], sides.behind[0] + 1), 2):
        for i in range(2):
            rows[i], scales[i] = work.zeros, 1
            if n + i < sides.behind[1]:
                rows[i] = message_given(
                    &work.factors, <Chains>work.chains, work.links + n + i, n + i, states, is_forward, &scales[i],
                    work.other_row + (i + 1) * width, width,
                )
        top, base = add_two(base, rows[0], scales[0], rows[1], scales[1], work.other_row, width), work.other_row
    n = first_largest(base, top, width)
    states[node.variable] = min(n, (<Table>work.factors.groups[node.layer].table).states - 1)
    return 0


cdef inline void fetch_rows(Work* work, const Node* node, bint is_forward) noexcept nogil:
    """Start to load the rows of a coming node that this pass has not yet touched."""
    cdef void* table = work.factors.groups[node.layer].table
    cdef Py_ssize_t n, j, size = (<Table>table).width * 4, factor = 2 if (<Table>table).is_double else 1
    cdef const char* row = <const char*>(<Table>table).dense_data + <int64_t>node.row * size * factor
    cdef Sides sides = sides_of(node, is_forward)
    for j in range(0, size * factor, 64):
        prefetch(row + j)
    for n in range(sides.opening[0], sides.opening[1]):
        row = <const char*>row_of(&work.factors, work.links + n)
        for j in range(0, size, 64):
            prefetch(row + j)


cdef inline int sum_node(Work* work, const Node* node, Sweep* sweep, float* marginal, Py_ssize_t width) except -1 nogil:
    """Visit a node, and replace its marginal."""
    cdef const Link* links = work.links
    cdef Sides sides = sides_of(node, sweep.is_forward)
    cdef Py_ssize_t n
    cdef float* row
    cdef double rest = 1, series_error = 4e-6  # the most by which the vector exp and log leave a log sum too low
    start_belief(work, node, work.zeros, work.zeros, width)
    for n in range(node.last, node.end):
        row = row_of(&work.factors, links + n)
        if sweep.writes and sides.closing[0] <= n < sides.closing[1]:
            row = work.other_row  # the factor's marginals need the cavity that this would replace
        if sides.behind[0] <= n < sides.behind[1]:
            sum_to_member(&work.factors, links + n, n, work.splits[links[n].factor], row)
        add_share(work.belief, row, work.splits[links[n].factor], width)
    cdef float top = largest(work.belief, width)
    for n in range(sides.ahead[0], sides.ahead[1]):
        row = row_of(&work.factors, links + n)
        leave_cavities(work.belief, top, 1, 0, row, row, width)
        rest -= 1.0 / work.splits[links[n].factor]
    for n in range(sides.closing[0], sides.closing[1]):
        sweep.bound += series_error / work.splits[links[n].factor]
        if sweep.writes:
            write_factor(work, n, top, sweep.weight)
    take_odds(<const float*>work.belief, top, width, work.belief)
    sweep.bound += top + max(rest, 0) * (normalise(work.belief, width) + series_error)
    sweep.residual = max(sweep.residual, replace_row(marginal, work.belief, width))
    if sweep.writes:
        scatter(<Table>work.factors.groups[node.layer].table, node.row, marginal, sweep.weight)
    return 0


cdef inline void add_share(float* out, const float* row, float split, Py_ssize_t width) noexcept nogil:
    """It divides, since a rounded 1 / split would move some entries down."""
    cdef Py_ssize_t v
    for v in range(width // LANES):
        store(out + v * LANES, load(out + v * LANES) + load(row + v * LANES) / spread(split))


cdef inline double normalise(float* odds, Py_ssize_t size) noexcept nogil:
    """Scale odds, whose largest is 1 unless all are 0, to sum to 1. Returns the log of the divisor."""
    cdef Py_ssize_t v
    cdef Vec[float] total = spread(0)
    for v in range(size // LANES):
        total = total + load(odds + v * LANES)
    cdef float divisor = max(sum_of(total), 1)
    for v in range(size // LANES):
        store(odds + v * LANES, load(odds + v * LANES) * spread(1 / divisor))
    return log(divisor)


cdef inline float replace_row(float* old, const float* new, Py_ssize_t width) noexcept nogil:
    """Returns the largest change."""
    cdef Py_ssize_t j, v
    cdef Vec[float] change = spread(0)
    for v in range(width // LANES):
        j = v * LANES
        change = maximum(change, maximum(load(old + j) - load(new + j), load(new + j) - load(old + j)))
        store(old + j, load(new + j))
    return max_of(change)


# noinline
cdef inline int write_factor(Work* work, Py_ssize_t n, float top, double weight) except -1 nogil:
    """Leave the marginals of the factor that closes at link n in its table, and then its message in its row."""
    cdef const Link* link = work.links + n
    cdef void* table = work.factors.groups[link.group].table
    cdef const Member* member = &work.factors.groups[link.group].members[link.k]
    cdef float* cavity = work.other_row + work.factors.widest
    cdef float split = work.splits[link.factor]
    sum_to_member(&work.factors, link, n, split, work.other_row)
    if not is_scaled(<Table>table):
        copy_with_top(<const float*>work.other_row, member.width, cavity)
        leave_cavities(work.belief, top, 1, 0, cavity, cavity, member.width)
        point_at_cavities(&work.factors, link)
        work.factors.cavities[link.k] = cavity
        add_cavities(&work.factors, link, split)
        exponentiate(work.factors.table, (<Table>table).size)
        normalise(work.factors.table, (<Table>table).size)
        scatter(<Table>table, link.clique, <const float*>work.factors.table, weight)
    copy_with_top(<const float*>work.other_row, member.width, row_of(&work.factors, link))
    return 0
