"""Log Z and marginals of trees, by an upward and a downward pass.

    up     inside[v] = node[v] + the messages of the factors below v
           message[parent] = log sum over the children of exp(table + their inside)
    down   p(parent, children) = p(parent) * exp(table + the children's inside - message[parent])

Inside scores are logs, so a node may have any number of children. Across a shared table of pairs the sum is a
matrix product on probabilities; where one of its entries is small enough to have lost terms, and for any other
factor, it is done in log space. Nothing recurses, so depth is free.
"""

cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, new_array
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.messages cimport (
    BATCH, Work, add_pair, add_row, batch_rows, copy_row, finish_pairs, joint, lower_to_zero, lowest, marginalise,
    member, node_scores, normalise, reduce, run_length, scale_row, start_work, stride_of, tiny,
)
from gmcrf._kernels.products cimport multiply
from gmcrf._kernels.schedules cimport Factor, Node, Schedule
from gmcrf._kernels.simd cimport (
    Vec, exponential, exponentiate, flush_denormals, if_less, lanes_of, load, logarithm, max_of, maximum,
    restore_mode, splat, store,
)
from gmcrf._kernels.tables cimport Table, scatter

cnp.import_array()


cdef double up_in_logs(
    Work* work, Schedule plan, const Factor* factor, floating* inside, floating* kept
) noexcept nogil:
    """Keeps the peak of the message, and in the children's inside their final scores. Returns what was shifted out."""
    cdef Node* parent = member(plan, factor, factor.last)
    cdef floating* peak = batch_rows(work, plan, 2, 0, inside)
    cdef floating* rest = batch_rows(work, plan, 3, 0, inside)
    cdef Py_ssize_t k
    cdef double shift = 0
    for k in range(factor.arity):
        work.cavities[k] = <floating*>NULL if k == factor.last else inside + member(plan, factor, k).at
        if k != factor.last:
            shift += lower_to_zero(<floating*>work.cavities[k], member(plan, factor, k).width)
    joint(work, plan, factor, <floating*>work.joint)
    reduce(work, plan, factor, factor.last, False, <floating*>work.joint, peak, rest)
    copy_row(kept + plan.messages[factor.first + factor.last].at, peak, parent.width)
    shift += lower_to_zero(peak, parent.width)
    add_row(peak, rest, parent.width)
    add_row(inside + parent.at, peak, parent.width)
    return shift


cdef void down_in_logs(
    Work* work, Schedule plan, const Factor* factor, floating* inside, const floating* kept, double weight
) noexcept nogil:
    """The parent's row of `inside` holds its marginal by now, and the children's get theirs."""
    cdef Node* parent = member(plan, factor, factor.last)
    cdef const floating* peak = kept + plan.messages[factor.first + factor.last].at
    cdef floating* table = <floating*>work.joint
    cdef floating* sums = batch_rows(work, plan, 2, 0, inside)
    cdef Py_ssize_t k, s
    for k in range(factor.arity):
        work.cavities[k] = <floating*>NULL if k == factor.last else inside + member(plan, factor, k).at
    joint(work, plan, factor, table)
    along_parent(work, plan, factor, table, peak, True)
    marginalise(work, plan, factor, factor.last, table, sums)
    for s in range(parent.width):
        sums[s] = inside[parent.at + s] / sums[s] if sums[s] > 0 else 0
    along_parent(work, plan, factor, table, sums, False)
    for k in range(factor.arity):
        if k != factor.last:
            marginalise(work, plan, factor, k, table, inside + member(plan, factor, k).at)
    scatter(<Table>work.tables[factor.group], factor.clique, table, weight)


cdef inline void along_parent(
    Work* work, Schedule plan, const Factor* factor, floating* table, const floating* row, bint is_shift
) noexcept nogil:
    """table = exp(table - row) or table * row, with the row along the parent's axis."""
    cdef Py_ssize_t r, v, lanes = lanes_of(table), width = member(plan, factor, factor.arity - 1).width
    cdef Py_ssize_t stride = stride_of(plan, factor, factor.last), states = member(plan, factor, factor.last).states
    cdef Vec[floating] by, cells
    for r in range((<Table>work.tables[factor.group]).rows):
        for v in range(width // lanes):
            by = load(row + v * lanes) if factor.last == factor.arity - 1 else splat(row[r // stride % states])
            cells = load(table + r * width + v * lanes)
            cells = exponential(cells - maximum(by, splat(lowest(table)))) if is_shift else cells * by
            store(table + r * width + v * lanes, cells)


cdef inline void up_pairs(
    Work* work, Schedule plan, const Factor* factors, Py_ssize_t count, floating* inside, floating* kept,
    uint8_t* in_logs, double* log_z,
) noexcept nogil:
    """Keeps each child's inside and each message as probabilities."""
    cdef Py_ssize_t n, v, up = factors.last, lanes = lanes_of(inside)
    cdef Py_ssize_t below = member(plan, factors, 1 - up).width, above = member(plan, factors, up).width
    cdef floating* children = batch_rows(work, plan, 0, 0, inside)
    cdef floating* sums = batch_rows(work, plan, 1, 0, inside)
    cdef floating* parent
    cdef floating[BATCH] tops
    cdef Vec[floating] lost, least = splat(tiny(inside))
    for n in range(count):
        copy_row(children + n * below, inside + member(plan, factors + n, 1 - up).at, below)
        tops[n] = exponentiate(children + n * below, below)
    multiply(
        sums, count, children, below, 1, <const floating*>work.pairs[factors.group].facing[up],
        member(plan, factors, 1 - up).states, above,
    )
    for n in range(count):
        parent, lost = inside + member(plan, factors + n, up).at, splat(<floating>-INFINITY)
        for v in range(above // lanes):  # an entry does not matter if its state is already impossible
            lost = maximum(lost, if_less(load(sums + n * above + v * lanes), least, load(parent + v * lanes), lost))
        in_logs[n] = max_of(lost) > -INFINITY
        if in_logs[n]:
            log_z[factors[n].part] += up_in_logs(work, plan, factors + n, inside, kept)
            continue
        log_z[factors[n].part] += tops[n] + work.pairs[factors.group].top
        copy_row(inside + member(plan, factors + n, 1 - up).at, children + n * below, below)
        for v in range(above // lanes):
            lost = maximum(load(sums + n * above + v * lanes), least)
            store(kept + plan.messages[factors[n].first + up].at + v * lanes, lost)
            store(parent + v * lanes, load(parent + v * lanes) + logarithm(lost))


cdef inline void down_pairs(
    Work* work, Schedule plan, const Factor* factors, Py_ssize_t count, floating* inside, const floating* kept,
    const uint8_t* in_logs, const double* weights,
) noexcept nogil:
    cdef Py_ssize_t n, v, up = factors.last, lanes = lanes_of(inside)
    cdef Py_ssize_t below = member(plan, factors, 1 - up).width, above = member(plan, factors, up).width
    cdef floating* ratios = batch_rows(work, plan, 0, 0, inside)
    cdef floating* outside = batch_rows(work, plan, 1, 0, inside)
    cdef floating* child
    cdef floating* ratio
    cdef floating weight
    for n in range(count):
        child = inside + member(plan, factors + n, up).at
        for v in range(above // lanes):
            store(
                ratios + n * above + v * lanes,
                load(child + v * lanes) / load(kept + plan.messages[factors[n].first + up].at + v * lanes),
            )
    multiply(
        outside, count, ratios, above, 1, <const floating*>work.pairs[factors.group].facing[1 - up],
        member(plan, factors, up).states, below,
    )
    for n in range(count):
        if in_logs[n]:
            down_in_logs(work, plan, factors + n, inside, kept, weights[factors[n].part])
            continue
        child, ratio = inside + member(plan, factors + n, 1 - up).at, ratios + n * above
        weight = weights[factors[n].part]
        add_pair(work, plan, factors + n, child if up else ratio, ratio if up else child, weight)
        for v in range(below // lanes):
            store(child + v * lanes, load(child + v * lanes) * load(outside + n * below + v * lanes))


cdef int solve(
    Schedule plan, list tables, const double* by_instance, bint overwrite, double* totals, const floating* _precision
) except -1:
    cdef Work work
    start_work(&work, plan, tables, False, overwrite, _precision)
    cdef cnp.ndarray memory = new_array(cnp.NPY_UINT8, (plan.belief_size + plan.message_size) * sizeof(floating) + 64)
    cdef floating* inside = <floating*>((<size_t>cnp.PyArray_DATA(memory) + 63) & ~<size_t>63)
    cdef floating* kept = inside + plan.belief_size
    cdef Py_ssize_t f = 0, n, p, count, total = plan.factors.size(), parts = plan.instances.size()
    cdef vector[uint8_t] in_logs = vector[uint8_t](total, True)
    cdef vector[double] log_z = vector[double](parts), weights = vector[double](parts)
    cdef const Factor* factors = plan.factors.data()
    cdef const Node* node
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            for n in range(<Py_ssize_t>plan.nodes.size()):
                node_scores(&work, &plan.nodes[n], inside + plan.nodes[n].at)
            while f < total:
                if work.pairs[factors[f].group].facing[0]:
                    count = run_length(factors + f, total - f, 1, True)
                    up_pairs(&work, plan, factors + f, count, inside, kept, &in_logs[f], log_z.data())
                else:
                    count = 1
                    log_z[factors[f].part] += up_in_logs(&work, plan, factors + f, inside, kept)
                poll(count * (<Table>work.tables[factors[f].group]).size)
                f += count
            for p in range(parts):
                node = &plan.nodes[plan.first_node[p + 1] - 1]
                log_z[p] += normalise(inside + node.at, node.width)
                totals[plan.instances[p]] += log_z[p]
                weights[p] = 0 if log_z[p] == -INFINITY else by_instance[plan.instances[p]] if by_instance else 1
            while overwrite and f > 0:
                if work.pairs[factors[f - 1].group].facing[0]:
                    count = run_length(factors + f - 1, f, -1, True)
                    f -= count
                    down_pairs(&work, plan, factors + f, count, inside, kept, &in_logs[f], weights.data())
                else:
                    count, f = 1, f - 1
                    down_in_logs(&work, plan, factors + f, inside, kept, weights[factors[f].part])
                poll(count * (<Table>work.tables[factors[f].group]).size)
            for n in range(<Py_ssize_t>plan.nodes.size() if overwrite else 0):
                node = &plan.nodes[n]
                scale_row(
                    <floating*>(<Table>work.tables[node.layer]).dense_data + <int64_t>node.row * node.width,
                    inside + node.at, <floating>weights[node.part], node.width,
                )
            finish_pairs(&work, _precision)
    finally:
        restore_mode(mode)
    return 0


def marginals(Schedule plan not None, list tables not None, weights, bint overwrite, log_z):
    """Solver.sum, for a schedule of trees."""
    cdef double* totals = doubles(log_z, plan.graph.instance_count)
    cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, len(log_z))
    if tables[0].is_double:
        solve(plan, tables, amounts, overwrite, totals, <const double*>NULL)
    else:
        solve(plan, tables, amounts, overwrite, totals, <const float*>NULL)
