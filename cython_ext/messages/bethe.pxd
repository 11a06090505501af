# The marginals and Bethe's estimate of log Z, from the messages of belief propagation:
#
#     log Z = sum over f of log Z[f] - sum over v of (degree[v] - 1) log Z[v]
#
# with Z[f] the sum of exp(table + cavities) and Z[v] that of exp(belief).

from cython cimport floating
from libc.math cimport INFINITY, log
from libcpp.vector cimport vector

from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.loopy_messages cimport Run, cavity, has_form, joint_without
from gmcrf._kernels.messages cimport (
    BATCH, Pair, add_pair, add_row, batch_rows, copy_row, finish_pairs, lower_to_zero, member, normalise, run_length,
    tiny,
)
from gmcrf._kernels.pair_forms cimport PairForm, scale_of, sum_message
from gmcrf._kernels.products cimport multiply
from gmcrf._kernels.schedules cimport Factor, Node, Schedule
from gmcrf._kernels.simd cimport Vec, exponentiate, lanes_of, load, splat, sum_of
from gmcrf._kernels.tables cimport Table, is_scaled, scatter


cdef inline double log_z_by_form(Run* run, Schedule plan, const Factor* factor, floating* _precision) noexcept nogil:
    """log Z[f] at the cost of one message: that to the second member, against its cavity."""
    cdef PairForm* form = &run.forms[factor.group]
    cdef floating* first = batch_rows(&run.work, plan, 0, 0, _precision)
    cdef floating* second = batch_rows(&run.work, plan, 0, 1, _precision)
    cavity(run, plan, factor, 0, first, form.widths[0])
    cavity(run, plan, factor, 1, second, form.widths[1])
    cdef double shift = lower_to_zero(first, form.widths[0])
    shift += lower_to_zero(second, form.widths[1])
    sum_message(form, scale_of(<Table>run.work.tables[factor.group], factor.clique), 1, first, first)
    add_row(first, second, form.widths[1])
    return shift + normalise(first, form.widths[1])


# noinline
cdef inline int factor_beliefs(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t count, const double* weights, double* log_z,
    floating* _precision,
) except -1 nogil:
    cdef const Pair* shared = &run.work.pairs[factors.group]
    cdef Py_ssize_t n, v, lanes = lanes_of(_precision), size = (<Table>run.work.tables[factors.group]).size
    cdef Py_ssize_t above = member(plan, factors, 0).width, below = member(plan, factors, 1).width
    cdef floating* firsts = batch_rows(&run.work, plan, 0, 0, _precision)
    cdef floating* second = batch_rows(&run.work, plan, 0, 1, _precision)
    cdef floating* sums = batch_rows(&run.work, plan, 1, 0, _precision)
    cdef floating* table = <floating*>run.work.joint
    cdef double[BATCH] shifts
    cdef Vec[floating] terms
    cdef floating z = 0
    poll(count * size)
    if has_form(run, factors) and (not weights or is_scaled(<Table>run.work.tables[factors.group])):
        for n in range(count):  # no table takes marginals
            log_z[factors[n].part] += log_z_by_form(run, plan, factors + n, table)
        return 0
    if shared.facing[0]:
        for n in range(count):
            cavity(run, plan, factors + n, 0, firsts + n * above, above)
            shifts[n] = exponentiate(firsts + n * above, above) + shared.top
        multiply(
            sums, count, firsts, above, 1, <const floating*>shared.facing[1], member(plan, factors, 0).states,
            below,
        )
    for n in range(count):
        if shared.facing[0]:
            cavity(run, plan, factors + n, 1, second, below)
            shifts[n] += exponentiate(second, below)
            terms = splat(<floating>0)
            for v in range(below // lanes):
                terms = terms + load(second + v * lanes) * load(sums + n * below + v * lanes)
            z = sum_of(terms)
        if z >= tiny(table):
            log_z[factors[n].part] += shifts[n] + log(z)
            if weights:
                z = weights[factors[n].part] / z
                add_pair(&run.work, plan, factors + n, firsts + n * above, second, z)
        else:
            log_z[factors[n].part] += joint_without(run, plan, factors + n, -1, table)
            log_z[factors[n].part] += normalise(table, size)
            if weights:
                scatter(<Table>run.work.tables[factors.group], factors[n].clique, table, weights[factors[n].part])
    return 0


# noinline
cdef inline int estimate(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t total, const double* weights, double* log_z,
    floating* _precision,
) except -1 nogil:
    """Add to `log_z`, per part, the estimates of the parts that are not done, whose factors these are.

    With `weights`, also per part, leave weight * marginals in the tables.
    """
    cdef Py_ssize_t f = 0, n, count
    cdef floating* row = batch_rows(&run.work, plan, 3, 0, _precision)
    cdef const Node* node
    cdef double node_log_z
    for n in range(<Py_ssize_t>plan.nodes.size()):
        node = &plan.nodes[n]
        if run.courses[node.part].is_done:
            continue
        copy_row(row, <floating*>run.beliefs + node.at, node.width)
        node_log_z = normalise(row, node.width)
        log_z[node.part] += node_log_z if node_log_z == -INFINITY else (1 - node.degree) * node_log_z
        if weights:
            scatter(<Table>run.work.tables[node.layer], node.row, row, weights[node.part])
    while f < total:
        count = run_length(factors + f, total - f, 1, False)
        factor_beliefs(run, plan, factors + f, count, weights, log_z, _precision)
        f += count
    finish_pairs(&run.work, _precision)
    return 0


cdef inline int bethe(
    Run* run, Schedule plan, const double* by_instance, bint overwrite, double* totals, floating* _precision
) except -1 nogil:
    """Add each part's estimate to its instance's total. With `overwrite`, leave weight * marginals in the tables."""
    cdef Py_ssize_t p, parts = plan.instances.size()
    cdef vector[double] log_z = vector[double](parts), weights = vector[double](parts)
    for p in range(parts):
        weights[p], run.courses[p].is_done = by_instance[plan.instances[p]] if by_instance else 1, False
    estimate(
        run, plan, plan.factors.data(), plan.factors.size(), weights.data() if overwrite else <double*>NULL,
        log_z.data(), _precision,
    )
    for p in range(parts):
        if run.courses[p].averaged and log_z[p] > -INFINITY:
            log_z[p] = run.courses[p].mean_log_z
        totals[plan.instances[p]] += log_z[p]
    return 0
