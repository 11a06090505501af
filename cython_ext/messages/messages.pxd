# What the message-passing kernels share: the arithmetic of one factor, on rows padded with -inf.
#
# Any factor can be worked in log space through `joint` and `reduce`. A factor of two variables has a faster
# way: its table is prepared once, facing each member, and a message is a product with that matrix.

from cython cimport floating
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY, log
from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.products cimport multiply
from gmcrf._kernels.schedules cimport Factor, Node, Schedule
from gmcrf._kernels.simd cimport (
    Vec, check_width, exponential, exponentiate, lanes_of, largest, load, maximum, scratch, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, gather, is_shared

cdef enum:
    BATCH = 16  # factors that are sent at once
    QUEUE = 64  # pair marginals that are summed at once

cdef struct Pair:
    # facing[k] is (states of the other member, width of member k): exp(score - top) for sums, the scores for maxima.
    void* facing[2]
    double top

cdef struct Queue:  # of outer products whose sum, times a shared table, is that table's marginals
    void* rows[2]
    Py_ssize_t first_width, count

cdef cppclass Work:
    vector[void*] tables
    vector[Pair] pairs  # per group; facing is NULL unless the group is a shared table of pairs
    vector[Queue] queues
    vector[vector[double]] memory
    vector[void*] cavities  # per member: the row that `joint` adds, or NULL
    void* joint  # room for the largest table
    void* by_row  # and for a number per row of it
    void* rows  # (4, members, BATCH, widest)


cdef inline floating lowest(const floating* _row) noexcept nogil:
    """Stands in for -inf where that is subtracted."""
    return -FLT_MAX if sizeof(floating) == 4 else -DBL_MAX


cdef inline floating tiny(const floating* _row) noexcept nogil:
    """A sum of products that is smaller may have lost terms to underflow."""
    return 1e-25 if sizeof(floating) == 4 else 1e-280


# noinline
cdef inline void* allocate(Work* work, int64_t size, const floating* _precision) except NULL nogil:
    work.memory.resize(work.memory.size() + 1)
    return scratch(work.memory.back(), (size * sizeof(floating) + 7) // 8)


cdef inline Node* member(Schedule plan, const Factor* factor, Py_ssize_t k) noexcept nogil:
    return &plan.nodes[plan.messages[factor.first + k].node]


# noinline
cdef inline void face(
    Work* work, Table table, Py_ssize_t clique, Py_ssize_t first_width, bint is_max, floating* room, Pair* pair
) noexcept nogil:
    """Prepare one table of pairs in `room`, which holds its size plus states * first_width."""
    cdef floating* turned = room + table.size
    cdef Py_ssize_t i, j
    gather(table, clique, room)
    pair.facing[0], pair.facing[1], pair.top = turned, room, 0 if is_max else exponentiate(room, table.size)
    for j in range(table.states):
        for i in range(first_width):
            turned[j * first_width + i] = room[i * table.width + j] if i < table.rows else -INFINITY if is_max else 0


cdef inline int start_work(
    Work* work, Schedule plan, list tables, bint is_max, bint for_marginals, const floating* _precision
) except -1:
    cdef Table table
    cdef Py_ssize_t g, first_width, size = 1, rows = 1
    plan.bind(tables, work.tables, for_marginals)
    work.pairs.resize(len(tables))
    work.queues.resize(len(tables))
    work.cavities.resize(plan.most_members)
    width_of = {table.states: table.width for table in tables}
    for g, table in enumerate(tables):
        check_width(table.width)
        if table.count:
            size, rows = max(size, table.size), max(rows, table.rows)
        if len(table.shape) == 2 and table.count and is_shared(table):
            first_width = width_of[table.rows]
            face(
                work, table, 0, first_width, is_max,
                <floating*>allocate(work, table.size + table.states * first_width, _precision), &work.pairs[g],
            )
            if for_marginals:
                work.queues[g].first_width = first_width
                work.queues[g].rows[0] = allocate(work, QUEUE * first_width, _precision)
                work.queues[g].rows[1] = allocate(work, QUEUE * table.width, _precision)
    work.joint, work.by_row = allocate(work, size, _precision), allocate(work, rows, _precision)
    work.rows = allocate(work, 4 * plan.most_members * BATCH * plan.widest, _precision)
    return 0


cdef inline floating* batch_rows(
    Work* work, Schedule plan, Py_ssize_t use, Py_ssize_t k, const floating* _precision
) noexcept nogil:
    return <floating*>work.rows + (use * plan.most_members + k) * BATCH * plan.widest


cdef inline Py_ssize_t run_length(const Factor* factors, Py_ssize_t left, int step, bint in_order) noexcept nogil:
    """How many factors from here, going by `step`, can be sent together."""
    cdef Py_ssize_t n = 1
    while n < min(left, <Py_ssize_t>BATCH) and factors[n * step].group == factors.group and (
        not in_order or factors[n * step].level == factors.level and factors[n * step].last == factors.last
    ):
        n += 1
    return n


cdef inline void node_scores(Work* work, const Node* node, floating* out) noexcept nogil:
    cdef const floating* scores = <const floating*>(<Table>work.tables[node.layer]).dense_data
    cdef Py_ssize_t j
    copy_row(out, scores + <int64_t>node.row * node.width, node.width)
    for j in range(node.states, node.width):
        out[j] = -INFINITY


cdef inline void copy_row(floating* out, const floating* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    for v in range(width // lanes):
        store(out + v * lanes, load(row + v * lanes))


cdef inline void add_row(floating* out, const floating* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    for v in range(width // lanes):
        store(out + v * lanes, load(out + v * lanes) + load(row + v * lanes))


cdef inline void scale_row(floating* out, const floating* row, floating factor, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    for v in range(width // lanes):
        store(out + v * lanes, load(row + v * lanes) * splat(factor))


cdef inline floating row_sum(const floating* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    cdef Vec[floating] total = load(row)
    for v in range(1, width // lanes):
        total = total + load(row + v * lanes)
    return sum_of(total)


cdef inline floating lower_to_zero(floating* row, Py_ssize_t width) noexcept nogil:
    """Subtract the largest entry, and return it."""
    cdef Py_ssize_t v, lanes = lanes_of(row)
    cdef floating top = largest(row, width), shift = top if top > -INFINITY else 0
    for v in range(width // lanes):
        store(row + v * lanes, load(row + v * lanes) - splat(shift))
    return top


cdef inline double normalise(floating* scores, Py_ssize_t size) noexcept nogil:
    """Scores to probabilities, or to zeros if all are -inf. Returns their log-sum-exp."""
    cdef double top = exponentiate(scores, size)
    cdef floating total = row_sum(scores, size)
    if total > 0:
        scale_row(scores, scores, <floating>(1 / total), size)
    return top + log(total)


# noinline
cdef inline void joint(Work* work, Schedule plan, const Factor* factor, floating* out) noexcept nogil:
    """The factor's scores, plus work.cavities[k] along axis k."""
    cdef Py_ssize_t k, r, s, v, i, last = factor.arity - 1, lanes = lanes_of(out)
    cdef Py_ssize_t rows = (<Table>work.tables[factor.group]).rows, stride = rows
    cdef Py_ssize_t width = member(plan, factor, last).width
    cdef floating* by_row = <floating*>work.by_row
    cdef const floating* cavity
    gather(<Table>work.tables[factor.group], factor.clique, out)
    memset(by_row, 0, rows * sizeof(floating))
    for k in range(last):
        cavity, r = <const floating*>work.cavities[k], 0
        stride //= member(plan, factor, k).states
        while cavity and r < rows:
            for s in range(member(plan, factor, k).states):
                for i in range(r, r + stride):
                    by_row[i] += cavity[s]
                r += stride
    cavity = <const floating*>work.cavities[last]
    for r in range(rows):
        for v in range(width // lanes):
            store(out + v * lanes, load(out + v * lanes) + splat(by_row[r]))
        if cavity:
            add_row(out, cavity, width)
        out += width


cdef inline Py_ssize_t stride_of(Schedule plan, const Factor* factor, Py_ssize_t k) noexcept nogil:
    """How many rows of the table in a run have the same state of member k, which is not the last axis."""
    cdef Py_ssize_t i, stride = 1
    for i in range(k + 1, factor.arity - 1):
        stride *= member(plan, factor, i).states
    return stride


# noinline
cdef inline void reduce(
    Work* work, Schedule plan, const Factor* factor, Py_ssize_t k, bint is_max, const floating* table,
    floating* peak, floating* rest,
) noexcept nogil:
    """Over all axes but k: peak = the maximum and, for sums, rest = log sum exp(score - peak)."""
    cdef Node* target = member(plan, factor, k)
    cdef Py_ssize_t rows = (<Table>work.tables[factor.group]).rows, lanes = lanes_of(table)
    cdef Py_ssize_t r, s, v, j, width = member(plan, factor, factor.arity - 1).width
    cdef Py_ssize_t run = stride_of(plan, factor, k) * width
    cdef Vec[floating] top, total
    for s in range(target.width):
        peak[s], rest[s] = -INFINITY, 0
    if k == factor.arity - 1:
        for v in range(width // lanes):
            j, top, total = v * lanes, load(peak + v * lanes), splat(<floating>0)
            for r in range(rows):
                top = maximum(top, load(table + r * width + j))
            store(peak + j, top)
            top = maximum(top, splat(lowest(table)))
            for r in range(0 if is_max else rows):
                total = total + exponential(load(table + r * width + j) - top)
            store(rest + j, total)
    else:
        for r in range(rows * width // run):
            s = r % target.states
            peak[s] = max(peak[s], largest(table + r * run, run))
        for r in range(0 if is_max else rows * width // run):
            s = r % target.states
            top, total = splat(<floating>max(peak[s], lowest(table))), splat(<floating>0)
            for v in range(run // lanes):
                total = total + exponential(load(table + r * run + v * lanes) - top)
            rest[s] += sum_of(total)
    for s in range(0 if is_max else target.states):
        rest[s] = log(rest[s]) if rest[s] > 1 else 0


# noinline
cdef inline void marginalise(
    Work* work, Schedule plan, const Factor* factor, Py_ssize_t k, const floating* table, floating* out
) noexcept nogil:
    """Probabilities summed over all axes but k."""
    cdef Node* target = member(plan, factor, k)
    cdef Py_ssize_t r, width = member(plan, factor, factor.arity - 1).width
    cdef Py_ssize_t run = stride_of(plan, factor, k) * width, size = (<Table>work.tables[factor.group]).size
    memset(out, 0, target.width * sizeof(floating))
    for r in range(size // run):
        if k == factor.arity - 1:
            add_row(out, table + r * width, width)
        else:
            out[r % target.states] += row_sum(table + r * run, run)


# noinline
cdef inline void flush_pairs(Work* work, Py_ssize_t g, floating* outer) noexcept nogil:
    cdef Queue* queue = &work.queues[g]
    cdef const floating* table = <const floating*>work.pairs[g].facing[1]
    cdef double* totals = (<Table>work.tables[g]).totals_data
    cdef Py_ssize_t j
    if queue.count and totals:
        multiply(
            outer, (<Table>work.tables[g]).rows, <const floating*>queue.rows[0], 1, queue.first_width,
            <const floating*>queue.rows[1], queue.count, (<Table>work.tables[g]).width,
        )
        for j in range((<Table>work.tables[g]).size):
            totals[j] += outer[j] * table[j]
    queue.count = 0


cdef inline void add_pair(
    Work* work, Schedule plan, const Factor* factor, const floating* first, const floating* second, floating weight
) noexcept nogil:
    """Add weight * first[i] * table[i, j] * second[j] to a shared table's marginals, by `finish_pairs`."""
    cdef Queue* queue = &work.queues[factor.group]
    cdef Py_ssize_t width = member(plan, factor, 0).width, second_width = member(plan, factor, 1).width
    scale_row(<floating*>queue.rows[0] + queue.count * width, first, weight, width)
    copy_row(<floating*>queue.rows[1] + queue.count * second_width, second, second_width)
    queue.count += 1
    if queue.count == QUEUE:
        flush_pairs(work, factor.group, <floating*>work.joint)


cdef inline void finish_pairs(Work* work, const floating* _precision) noexcept nogil:
    cdef Py_ssize_t g
    for g in range(<Py_ssize_t>work.queues.size()):
        flush_pairs(work, g, <floating*>work.joint)
