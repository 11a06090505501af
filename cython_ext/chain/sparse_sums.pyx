"""Log Z and marginals of chains, as in forward_backward.pyx, at a cost that follows the listed transitions.

The recurrences, the floors and the bound on their error are the same. Pair marginals are summed only for listed
cells, as E[i, j] times the sum over t of alpha[t, i] ahead[t+1, j] / o[t], plus the change at corrected cells.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY, NAN, exp, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles
from gmcrf._kernels.chains cimport Chain, fill_padding, list_chains, room_for
from gmcrf._kernels.corrections cimport Corrections, Pair, merge_entries
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.products cimport SUM
from gmcrf._kernels.scaled_rows cimport dot, emission, floor_of, is_negligible, product
from gmcrf._kernels.simd cimport (
    Vec, exponential, flush_denormals, if_less, lanes_of, load, restore_mode, splat, store, sum_of,
)
from gmcrf._kernels.sweeps cimport (
    Live, Sweep, advance, begin, check_transitions, fill, line_of, link_line, room_for_sweep, set_up, to_lanes,
)
from gmcrf._kernels.tables cimport Table
from gmcrf._kernels.transitions cimport Lines, Transitions, numbers_of

import numpy as np

cnp.import_array()

cdef enum:
    GROUPS_AT_ONCE = 256  # pair marginals that a lane sums in the working precision before they move to float64
    MOST_KEPT = 1 << 23  # numbers of work space that outlive a call

# A thread's heap gives freed megabytes back to the system, and faulting them in again takes a fifth of the time.
cdef list spares = []


@cython.final
cdef class Lattice:
    cdef Sweep sweep
    cdef Transitions transitions
    cdef Table nodes, links
    cdef const double* weights
    cdef double* log_z  # per sequence
    cdef vector[double] errors  # per sequence
    cdef vector[double] sums, overlaps  # per token: s and o
    cdef void* alpha  # (tokens, width), as are the next two
    cdef void* beta
    cdef void* ahead  # emit, until the backward pass
    cdef vector[double] by_row, by_column  # per listed cell, the sum of alpha * ahead / o
    cdef vector[Py_ssize_t] queued  # tokens whose link to the next waits for a lane
    cdef vector[double] factors  # theirs


cdef inline int exponentiate_corrections(Lattice lattice, floating* shared, floating* whole) except -1 nogil:
    """Each link is divided by its largest cell, as far as that exceeds the shared table's."""
    cdef Sweep* sweep = &lattice.sweep
    cdef const int64_t* starts = sweep.corrections.starts.data()
    cdef Py_ssize_t c, k, lanes = lanes_of(whole), count = starts[lattice.links.count]
    cdef double lift, top = lattice.transitions.top
    cdef Chain chain
    sweep.scales.resize(lattice.links.count)
    for chain in sweep.chains:
        for c in range(chain.link, chain.link + chain.length - 1):
            lift = top
            for k in range(starts[c], starts[c + 1]):
                lift = whole[k] if whole[k] > lift else lift
            for k in range(starts[c], starts[c + 1]):
                shared[k], whole[k] = shared[k] - <floating>lift, whole[k] - <floating>lift
            sweep.scales[c] = exp(top - lift) if lift > top else 1
            lattice.log_z[chain.number] += lift - top
    for k in range(count, count + lanes):
        shared[k] = whole[k] = 0
    for k in range((count + lanes - 1) // lanes):
        store(shared + k * lanes, exponential(load(shared + k * lanes)))
        store(whole + k * lanes, exponential(load(whole + k * lanes)))
    return 0


cdef inline double emit_row(const Sweep* sweep, Py_ssize_t t, floating* out, const floating* padding) noexcept nogil:
    """`emission`, at the live states alone if they are listed. The rest of such a row is never read."""
    cdef const floating* scores = <const floating*>sweep.scores + t * sweep.width
    cdef const int32_t* states = sweep.live_states.data() + sweep.live[t].first
    cdef floating top = -INFINITY
    cdef Py_ssize_t k, count = sweep.live[t].count
    if count < 0:
        return emission(out, scores, padding, sweep.width)
    for k in range(count):
        top = max(top, scores[states[k]])
    for k in range(count):
        out[states[k]] = exp(<double>scores[states[k]] - top)
    return top


cdef inline double absorb(
    const Sweep* sweep, Py_ssize_t t, floating* out, const floating* a, const floating* b
) noexcept nogil:
    """out = a * b + FLOOR, made to sum to 1; returns what it summed to."""
    cdef const int32_t* states = sweep.live_states.data() + sweep.live[t].first
    cdef floating* terms = <floating*>sweep.line
    cdef Py_ssize_t k, count = sweep.live[t].count
    cdef double total = 0
    if count < 0:
        return product(out, a, b, floor_of(out), sweep.width)
    for k in range(count):
        terms[k] = a[states[k]] * b[states[k]] + floor_of(out)
        total += terms[k]
    if not sweep.is_thin:
        fill(out, <floating>0, sweep.width)
    for k in range(count):
        out[states[k]] = terms[k] / total
    return total


cdef inline double overlap(const Sweep* sweep, Py_ssize_t t, const floating* a, const floating* b) noexcept nogil:
    cdef const int32_t* states = sweep.live_states.data() + sweep.live[t].first
    cdef Py_ssize_t k
    cdef double total = dot(a, b, sweep.width) if sweep.live[t].count < 0 else 0
    for k in range(sweep.live[t].count):
        total += a[states[k]] * b[states[k]]
    return total


cdef inline int passes(Lattice lattice, const floating* padding) except -1 nogil:
    """Both of them: log Z is NaN afterwards for a chain whose error is not negligible."""
    cdef Sweep* sweep = &lattice.sweep
    cdef floating* alpha = <floating*>lattice.alpha
    cdef floating* beta = <floating*>lattice.beta
    cdef floating* ahead = <floating*>lattice.ahead
    cdef Py_ssize_t t, at, width = sweep.width
    cdef int backward
    cdef double error
    cdef Chain chain
    lattice.sums.resize(lattice.nodes.count)
    lattice.overlaps.resize(lattice.nodes.count)
    for backward in range(2):
        begin(sweep, backward, ahead if backward else alpha, beta if backward else alpha)
        while advance(SUM, sweep, alpha):
            t = sweep.step.token
            at = t * width
            if backward:
                absorb(sweep, t, ahead + at, ahead + at, beta + at)
                lattice.overlaps[t] = overlap(sweep, t, alpha + at, beta + at)
            else:
                lattice.log_z[sweep.step.chain.number] += emit_row(sweep, t, ahead + at, padding)
                lattice.sums[t] = absorb(sweep, t, alpha + at, alpha + at, ahead + at)
    for chain in sweep.chains:
        error = 0
        for t in range(chain.node, chain.node + chain.length):
            lattice.log_z[chain.number] += log(lattice.sums[t]) + (lattice.transitions.top if t > chain.node else 0)
            error += 2 * sweep.states * <double>floor_of(alpha) / abs(lattice.sums[t] * lattice.overlaps[t])
        lattice.errors[chain.number] = error
        if not is_negligible(error, alpha):
            lattice.log_z[chain.number] = NAN
    return 0


cdef inline void write_node(Lattice lattice, Py_ssize_t t, floating weight, floating noise) noexcept nogil:
    """Marginals below the error bound become zero, so that impossible states have exactly none."""
    cdef Py_ssize_t v, j, at = t * lattice.nodes.width
    cdef floating* out = <floating*>lattice.nodes.dense_data + at
    cdef const floating* alpha = <const floating*>lattice.alpha + at
    cdef const floating* beta = <const floating*>lattice.beta + at
    cdef Py_ssize_t lanes = lanes_of(out)
    cdef Vec[floating] marginal, share = splat(<floating>(1 / lattice.overlaps[t]))
    cdef Live live = lattice.sweep.live[t]
    cdef floating own
    if live.count >= 0:
        fill(out, <floating>0, lattice.nodes.width)
    for v in range(live.count):
        j = lattice.sweep.live_states[live.first + v]
        own = alpha[j] * beta[j] / lattice.overlaps[t]
        out[j] = 0 if own < noise else own * weight
    for v in range(lattice.nodes.width // lanes if live.count < 0 else 0):
        marginal = load(alpha + v * lanes) * load(beta + v * lanes) * share
        store(out + v * lanes, if_less(marginal, splat(noise), splat(<floating>0), marginal * splat(weight)))


cdef inline void write_corrections(
    Lattice lattice, Py_ssize_t t, Py_ssize_t link, floating weight, floating noise
) noexcept nogil:
    """The link's own marginals, and what it changes in the totals.

    Where that change would cancel most of what the shared table adds, the row is summed here and leaves alpha.
    """
    cdef const Corrections* own = &lattice.sweep.corrections
    cdef const Lines* listed = &lattice.transitions.rows.listed
    cdef const Pair* pairs = own.pairs.data()
    cdef const floating* shared = <const floating*>own.shared
    cdef const floating* whole = <const floating*>own.whole
    cdef Py_ssize_t k, n, i, j, width = lattice.nodes.width
    cdef floating* alpha = <floating*>lattice.alpha + t * width
    cdef const floating* ahead = <const floating*>lattice.ahead + (t + 1) * width
    cdef const floating* line
    cdef double* totals = lattice.links.totals_data
    cdef floating marginal, share = 1 / lattice.overlaps[t]
    for n in range(lattice.links.starts_data[link], lattice.links.starts_data[link + 1]):
        k = own.merged[n]
        marginal = alpha[pairs[k].previous] * share * whole[k] * ahead[pairs[k].current]
        (<floating*>lattice.links.values_data)[n] = 0 if marginal < noise else weight * marginal
    if not totals:
        return
    for k in range(own.starts[link], own.starts[link + 1] if own.lows[link] < -2 else 0):
        i = pairs[k].previous
        if alpha[i] * share * shared[k] * ahead[pairs[k].current] > 8:
            line = link_line(SUM, &lattice.sweep, link, True, i, <floating*>lattice.sweep.line)
            for n in range(listed.starts[i], listed.starts[i + 1]):
                j = listed.others[n]
                totals[i * width + j] += weight * (alpha[i] * share * line[j] * ahead[j])
            alpha[i] = 0
    for k in range(own.starts[link], own.starts[link + 1]):
        i, j = pairs[k].previous, pairs[k].current
        totals[i * width + j] += weight * (alpha[i] * share * (whole[k] - shared[k]) * ahead[j])


cdef inline void few_pairs(
    const Sweep* sweep, Py_ssize_t t, const floating* alpha, const floating* ahead, double factor, double* totals
) noexcept nogil:
    """For the link after t, with few live states at both ends."""
    cdef const floating* row
    cdef Py_ssize_t n, k, i, j
    for n in range(sweep.live[t].count):
        i = sweep.live_states[sweep.live[t].first + n]
        row = line_of(SUM, sweep, sweep.rows, i, <floating*>sweep.line)
        for k in range(sweep.live[t + 1].count):
            j = sweep.live_states[sweep.live[t + 1].first + k]
            totals[i * sweep.width + j] += factor * alpha[i] * row[j] * ahead[j]


cdef inline void pairs_alone(
    const Sweep* sweep, Live live, const Lines* listed, const floating* own, const floating* other, double factor,
    double* sums,
) noexcept nogil:
    """For a link with few live states at one end, whose row is `own`."""
    cdef const int32_t* others = listed.others.data()
    cdef Py_ssize_t n, k, i
    cdef double amount
    for n in range(live.count):
        i = sweep.live_states[live.first + n]
        amount = factor * own[i]
        for k in range(listed.starts[i], listed.starts[i + 1]):
            sums[k] += amount * other[others[k]]


cdef inline void pairs_together(Lattice lattice, floating* sums) noexcept nogil:
    """For the queued links, one in each lane."""
    cdef Py_ssize_t n, i, k, t, lanes = lanes_of(sums), width = lattice.nodes.width, count = lattice.queued.size()
    cdef const int64_t* starts = lattice.transitions.rows.listed.starts.data()
    cdef const int32_t* others = lattice.transitions.rows.listed.others.data()
    cdef floating* alpha = <floating*>lattice.sweep.lanes
    cdef floating* ahead = alpha + width * lanes
    cdef const floating* rows[32]
    cdef floating factors[16]
    cdef Vec[floating] before
    for n in range(lanes):
        t, factors[n] = lattice.queued[n if n < count else 0], lattice.factors[n] if n < count else 0
        rows[n] = <const floating*>lattice.alpha + t * width
        rows[lanes + n] = <const floating*>lattice.ahead + (t + 1) * width
    for n in range(2):
        to_lanes(alpha + n * width * lanes, &rows[n * lanes], width)
    for i in range(lattice.nodes.states):
        before = load(alpha + i * lanes) * load(&factors[0])
        for k in range(starts[i], starts[i + 1]):
            store(sums + k * lanes, load(sums + k * lanes) + before * load(ahead + others[k] * lanes))
    lattice.queued.clear()
    lattice.factors.clear()


cdef inline void empty_lanes(vector[double]& totals, floating* sums) noexcept nogil:
    cdef Py_ssize_t k, lanes = lanes_of(sums)
    for k in range(<Py_ssize_t>totals.size()):
        totals[k] += sum_of(load(sums + k * lanes))
        store(sums + k * lanes, splat(<floating>0))


cdef inline int write_marginals(Lattice lattice, floating* lane_sums, bint of_links) except -1 nogil:
    """`lane_sums` is work space: (listed cells, lanes), in the order of the rows."""
    cdef Sweep* sweep = &lattice.sweep
    cdef const Lines* rows = &lattice.transitions.rows.listed
    cdef const Lines* columns = &lattice.transitions.columns.listed
    cdef Py_ssize_t t, i, k, link, groups = 0, lanes = lanes_of(lane_sums), width = sweep.width
    cdef const floating* alpha
    cdef const floating* ahead
    cdef double* totals = lattice.links.totals_data if of_links else NULL
    cdef floating weight, noise
    cdef double factor
    cdef Chain chain
    if totals:
        lattice.by_row.resize(rows.others.size())
        lattice.by_column.resize(rows.others.size())
        fill(lane_sums, <floating>0, rows.others.size() * lanes)
    for chain in sweep.chains:
        if lattice.log_z[chain.number] != lattice.log_z[chain.number]:
            continue
        weight, noise = lattice.weights[chain.number] if lattice.weights else 1, lattice.errors[chain.number]
        for t in range(chain.node, chain.node + chain.length):
            poll(sweep.states * width)
            write_node(lattice, t, weight, noise)
            if t + 1 == chain.node + chain.length or not of_links:
                continue
            link, factor = chain.link + t - chain.node, weight / lattice.overlaps[t]
            if lattice.links.values_data:
                write_corrections(lattice, t, link, weight, noise)
                factor *= sweep.scales[link]
            if not totals:
                continue
            alpha, ahead = <const floating*>lattice.alpha + t * width, <const floating*>lattice.ahead + (t + 1) * width
            if sweep.live[t].count >= 0 and sweep.live[t + 1].count >= 0:
                few_pairs(sweep, t, alpha, ahead, factor, totals)
            elif sweep.live[t].count >= 0:
                pairs_alone(sweep, sweep.live[t], rows, alpha, ahead, factor, lattice.by_row.data())
            elif sweep.live[t + 1].count >= 0:
                pairs_alone(sweep, sweep.live[t + 1], columns, ahead, alpha, factor, lattice.by_column.data())
            else:
                lattice.queued.push_back(t)
                lattice.factors.push_back(factor)
                if <Py_ssize_t>lattice.queued.size() == lanes:
                    pairs_together(lattice, lane_sums)
                    groups += 1
                    if groups % GROUPS_AT_ONCE == 0:
                        empty_lanes(lattice.by_row, lane_sums)
    if not lattice.queued.empty():
        pairs_together(lattice, lane_sums)
    empty_lanes(lattice.by_row, lane_sums)
    for i in range(sweep.states if totals else 0):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            totals[i * width + rows.others[k]] += lattice.by_row[k] * numbers_of(rows, lane_sums)[k]
        for k in range(columns.starts[i], columns.starts[i + 1]):
            if lattice.by_column[k]:
                totals[columns.others[k] * width + i] += lattice.by_column[k] * numbers_of(columns, lane_sums)[k]
    return 0


cdef int run(Lattice lattice, floating* room, Py_ssize_t entries, bint overwrite, void* filtered) except -1 nogil:
    cdef Py_ssize_t width = lattice.nodes.width, cells = lattice.nodes.count * width
    cdef floating* padding = room + 3 * cells + room_for_sweep(width)
    cdef floating* shared = padding + width
    cdef floating* whole = shared + entries
    lattice.alpha, lattice.beta, lattice.ahead = room, room + cells, room + 2 * cells
    set_up(&lattice.sweep, lattice.transitions, lattice.nodes, room + 3 * cells, width // 8 + 32)
    lattice.sweep.is_thin = not (filtered or lattice.links.values_data)
    fill_padding(padding, lattice.nodes)
    if lattice.links.values_data:
        merge_entries(&lattice.sweep.corrections, lattice.links, shared, whole)
        exponentiate_corrections(lattice, shared, whole)
    passes(lattice, padding)
    if filtered:
        memcpy(filtered, room, cells * sizeof(floating))
    if overwrite:
        write_marginals(lattice, whole + entries, filtered == NULL)
    return 0


def marginals(
    Table nodes not None, Table links not None, offsets, Transitions transitions not None, weights, bint overwrite,
    Table filtered=None,
):
    """Like forward_backward.marginals. The totals are right only at the cells that `transitions` lists."""
    cdef Lattice lattice = Lattice()
    list_chains(lattice.sweep.chains, nodes, links, offsets)
    check_transitions(transitions, links, False)
    log_z = np.zeros(len(offsets) - 1)
    lattice.nodes, lattice.links, lattice.transitions, lattice.log_z = nodes, links, transitions, doubles(log_z, 0)
    lattice.weights = <const double*>NULL if weights is None else doubles(weights, len(log_z))
    lattice.errors.resize(len(log_z))
    cdef void* copy = NULL if filtered is None else nodes.numbers(filtered.own(), nodes.count * nodes.size)
    if overwrite and filtered is None:
        links.open_totals()
    if lattice.sweep.chains.empty():
        return log_z, False
    cdef Py_ssize_t entries = 0 if links.values is None else (len(links.cells) + 31) // 16 * 16
    cdef Py_ssize_t size = (3 * nodes.count + 1) * nodes.width + room_for_sweep(nodes.width) + 2 * entries
    size = (size + 16 * transitions.rows.listed.others.size()) * (2 if nodes.is_double else 1)
    memory = spares.pop() if spares else None
    if memory is None or len(memory) < size:
        memory = room_for(size + size // 8, False)
    cdef void* room = cnp.PyArray_DATA(memory)
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            if nodes.is_double:
                run(lattice, <double*>room, entries, overwrite, copy)
            else:
                run(lattice, <float*>room, entries, overwrite, copy)
    finally:
        restore_mode(mode)
    if len(memory) <= MOST_KEPT:
        spares.append(memory)
    return log_z, bool(np.isnan(log_z).any())
