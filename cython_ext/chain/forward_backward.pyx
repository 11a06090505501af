"""Log Z and marginals of chains, on probabilities that are rescaled at each step.

With emit[t] = exp(node scores) and E = exp(link scores), each divided by its largest entry:

    alpha[t] = ((alpha[t-1] E) * emit[t] + FLOOR) / s[t]      s[t] makes it sum to 1
    ahead[t] = emit[t] * beta[t] + FLOOR, made to sum to 1
    beta[t]  = E ahead[t+1]

    p(y[t]) = alpha[t] * beta[t] / o[t]                       o[t] = alpha[t] . beta[t]
    p(y[t] = i, y[t+1] = j) = alpha[t, i] E[i, j] ahead[t+1, j] / o[t]

FLOOR exceeds whatever underflows, so alpha and beta never fall below their true values, and the mass that
it adds at t is at most 2 K FLOOR / (s[t] o[t]) of Z. Rounding down instead could lose, unseen, a path that
is poor at both ends and best in between. A chain whose bound is not negligible is left untouched and gets
NaN for log Z, to be redone in log space.

Chains of like length run side by side, which turns each step into a matrix product and hides its latency.
A link with a few scores of its own copies the shared E, and exponentiates only those cells.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport NAN, exp, log
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport stable_sort
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles
from gmcrf._kernels.chains cimport Chain, fill_padding, is_longer, list_chains
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.products cimport SUM, multiply, step_rows
from gmcrf._kernels.scaled_rows cimport emission, floor_of, is_negligible, product, scale
from gmcrf._kernels.simd cimport (
    Vec, exponential, exponentiate, flush_denormals, if_less, lanes_of, load, restore_mode, scratch, splat, store,
    sums_of,
)
from gmcrf._kernels.tables cimport Table, gather, is_shared, scatter

import numpy as np

cnp.import_array()

cdef enum:
    BUNDLE = 8  # chains side by side
    OWN_BUNDLE = 3  # the same, if each link has a table of its own
    PAIRS_AT_ONCE = 256  # pair marginals summed in the working precision before they move to float64
    CACHED_CELLS = 1 << 16  # room for exponentiated tables that differ from link to link


@cython.final
cdef class Bundle:
    """The chains that run together, longest first. Buffers are (time, chain, width) or (time, chain)."""

    cdef Table nodes, links
    cdef const Chain* chains
    cdef Py_ssize_t count
    cdef double[BUNDLE] log_z, error
    cdef void* padding  # (width,)
    cdef void* tables  # the shared E; its transpose or, if links differ, its scores; then work space
    cdef double top  # the largest shared score
    cdef void* cache  # E for `slots` links that differ, then room for one link's entries
    cdef vector[Py_ssize_t] cached_link
    cdef vector[double] cached_top
    cdef Py_ssize_t slots  # a power of two
    cdef bint is_unsure
    cdef void* filtered  # where to copy alpha, if anywhere


cdef inline double patch(Bundle bundle, Py_ssize_t link, floating* table, Py_ssize_t size) noexcept nogil:
    """E of a link that has only sparse scores of its own. Returns what it is divided by, as a logarithm."""
    cdef Py_ssize_t k, lanes = lanes_of(table), first = bundle.links.starts_data[link]
    cdef Py_ssize_t count = bundle.links.starts_data[link + 1] - first
    cdef const int32_t* cells = bundle.links.cells_data + first
    cdef const floating* values = <const floating*>bundle.links.values_data + first
    cdef const floating* shared = <const floating*>bundle.tables
    cdef floating* scores = <floating*>bundle.tables + size
    cdef floating* sums = scores + size  # zeros
    cdef floating* own = <floating*>bundle.cache + bundle.slots * size
    cdef floating top = bundle.top
    for k in range(count):
        sums[cells[k]] += values[k]
    for k in range(count):
        own[k] = scores[cells[k]] + sums[cells[k]]
        top = max(top, own[k])
    cdef Vec[floating] factor = splat(<floating>(exp(bundle.top - top) if top > bundle.top else 1))
    for k in range(size // lanes):
        store(table + k * lanes, load(shared + k * lanes) * factor)
    for k in range((count + lanes - 1) // lanes):
        store(own + k * lanes, exponential(load(own + k * lanes) - splat(top)))
    for k in range(count):
        table[cells[k]], sums[cells[k]] = own[k], 0
    return top


cdef inline Py_ssize_t slot_of(Bundle bundle, Py_ssize_t n, Py_ssize_t t) noexcept nogil:
    return (t * bundle.count + n) & (bundle.slots - 1)


cdef floating* table_of(Bundle bundle, Py_ssize_t n, Py_ssize_t t, floating* cache) noexcept nogil:
    """E of the link after token t of chain n. A small cache saves making it again in the later passes."""
    cdef Py_ssize_t slot = slot_of(bundle, n, t), link = bundle.chains[n].link + t, size = bundle.links.size
    cdef floating* table = cache + slot * size
    if bundle.cached_link[slot] != link:
        bundle.cached_link[slot] = link
        if bundle.links.dense_data or bundle.links.scales_data:
            gather(bundle.links, link, table)
            bundle.cached_top[slot] = exponentiate(table, size)
        else:
            bundle.cached_top[slot] = patch(bundle, link, table, size)
    return table


cdef inline void row_dots(
    floating* out, const floating* table, const floating* x, Py_ssize_t states, Py_ssize_t width
) noexcept nogil:
    """out = table x, with 0 in the padding."""
    cdef Py_ssize_t first, i, v, lanes = lanes_of(out)
    cdef Vec[floating] terms[16]
    for first in range(width // lanes):
        for i in range(lanes):
            terms[i] = splat(<floating>0)
            for v in range(width // lanes if first * lanes + i < states else 0):
                terms[i] = terms[i] + load(table + (first * lanes + i) * width + v * lanes) * load(x + v * lanes)
        store(out + first * lanes, sums_of(&terms[0]))


cdef inline int forward(
    Bundle bundle, floating* emit, floating* alpha, floating* sums, Py_ssize_t width
) except -1 nogil:
    cdef const Chain* chains = bundle.chains
    cdef const floating* scores = <const floating*>bundle.nodes.dense_data
    cdef floating* table = <floating*>bundle.tables
    cdef Py_ssize_t t, n, at, count = bundle.count, active = count, states = bundle.nodes.states
    cdef bint shared = is_shared(bundle.links)
    cdef double log_z, pending
    for n in range(count):
        log_z = (chains[n].length - 1) * bundle.top if shared and chains[n].length > 1 else 0
        for t in range(chains[n].length):
            log_z += emission(
                emit + (t * count + n) * width, scores + (chains[n].node + t) * width,
                <const floating*>bundle.padding, width,
            )
        bundle.log_z[n] = log_z
    for at in range(count * width):
        alpha[at] = 1
    for t in range(chains[0].length):
        poll(count * states * width)
        while chains[active - 1].length <= t:
            active -= 1
        at = t * count * width
        if t and shared:
            step_rows(SUM, alpha + at, active, alpha + at - count * width, width, table, states, width)
        for n in range(active):
            if t and not shared:
                table = table_of(bundle, n, t - 1, <floating*>bundle.cache)
                bundle.log_z[n] += bundle.cached_top[slot_of(bundle, n, t - 1)]
                step_rows(SUM, alpha + at, 1, alpha + at - count * width, width, table, states, width)
            sums[t * count + n] = product(alpha + at, alpha + at, emit + at, floor_of(alpha), width)
            at += width
    for n in range(count):
        pending = 1  # one logarithm serves many steps
        for t in range(chains[n].length):
            pending *= sums[t * count + n]
            if not 1e-30 < pending < 1e30:
                bundle.log_z[n] += log(pending)
                pending = 1
        bundle.log_z[n] += log(pending)
    return 0


cdef inline int backward(
    Bundle bundle, floating* emit, const floating* alpha, floating* beta, const floating* sums,
    floating* overlaps, Py_ssize_t width,
) except -1 nogil:
    """Turns emit into ahead, and leaves p(y[t]) in beta."""
    cdef const Chain* chains = bundle.chains
    cdef floating* tables = <floating*>bundle.tables
    cdef const floating* table
    cdef Py_ssize_t t, n, i, at, count = bundle.count, active = 0, states = bundle.nodes.states
    cdef Py_ssize_t later = count * width
    for t in range(chains[0].length - 1, -1, -1):
        poll(count * states * width)
        at = t * count * width
        if is_shared(bundle.links):
            step_rows(SUM, beta + at, active, emit + at + later, width, tables + states * width, states, width)
        else:
            for n in range(active):
                table = table_of(bundle, n, t, <floating*>bundle.cache)
                row_dots(beta + at + n * width, table, emit + at + later + n * width, states, width)
        while active < count and chains[active].length > t:
            for i in range(width):
                beta[at + active * width + i] = i < states
            bundle.error[active] = 0
            active += 1
        for n in range(active):
            product(emit + at, emit + at, beta + at, floor_of(emit), width)
            overlaps[t * count + n] = product(beta + at, alpha + at, beta + at, <floating>0, width)
            bundle.error[n] += 1 / (<double>sums[t * count + n] * overlaps[t * count + n])
            at += width
    for n in range(count):
        bundle.error[n] *= 2 * states * <double>floor_of(emit)
        if not is_negligible(bundle.error[n], emit):
            bundle.log_z[n], bundle.is_unsure = NAN, True
    return 0


cdef inline void write_nodes(
    Bundle bundle, const floating* marginals, const double* weights, Py_ssize_t width
) noexcept nogil:
    """Marginals below the error bound become zero, so that impossible states have exactly none."""
    cdef Py_ssize_t n, t, v, lanes = lanes_of(marginals)
    cdef Vec[floating] marginal, noise, weight, zero = splat(<floating>0)
    cdef floating* out
    for n in range(bundle.count):
        if bundle.log_z[n] != bundle.log_z[n]:
            continue
        noise = splat(<floating>bundle.error[n])
        weight = splat(<floating>(weights[bundle.chains[n].number] if weights else 1))
        out = <floating*>bundle.nodes.dense_data + bundle.chains[n].node * width
        for t in range(bundle.chains[n].length):
            for v in range(width // lanes):
                marginal = load(marginals + (t * bundle.count + n) * width + v * lanes)
                store(out + t * width + v * lanes, if_less(marginal, noise, zero, marginal * weight))


cdef int write_shared_links(
    Bundle bundle, floating* alpha, floating* ahead, const floating* overlaps, const double* weights,
    Py_ssize_t width,
) except -1 nogil:
    """totals += E * (sum over t of the outer product of alpha[t] / o[t] and ahead[t+1])."""
    cdef Py_ssize_t n, t, j, at, count = bundle.count, size = bundle.links.size
    cdef Py_ssize_t first = 0, pairs = (bundle.chains[0].length - 1) * count
    cdef const floating* table = <const floating*>bundle.tables
    cdef floating* outer = <floating*>bundle.tables + 2 * size
    cdef double* totals = bundle.links.totals_data
    cdef floating weight
    for n in range(count):
        weight = weights[bundle.chains[n].number] if weights else 1
        for t in range(bundle.chains[0].length - 1):
            at = t * count + n
            if t + 1 < bundle.chains[n].length and bundle.log_z[n] == bundle.log_z[n]:
                scale(alpha + at * width, <floating>(weight / overlaps[at]), width)
            else:
                memset(alpha + at * width, 0, width * sizeof(floating))
                memset(ahead + (at + count) * width, 0, width * sizeof(floating))
    while first < pairs:
        poll(PAIRS_AT_ONCE * size)
        multiply(
            outer, bundle.nodes.states, alpha + first * width, 1, width,
            ahead + (first + count) * width, min(<Py_ssize_t>PAIRS_AT_ONCE, pairs - first), width,
        )
        for j in range(size):
            totals[j] += outer[j] * table[j]
        first += PAIRS_AT_ONCE
    return 0


cdef inline int write_own_links(
    Bundle bundle, Py_ssize_t n, const floating* alpha, const floating* ahead, const floating* overlaps,
    const double* weights, Py_ssize_t width,
) except -1 nogil:
    """For chain n. Without a dense or a scaled form, its totals are first summed in the working precision."""
    cdef Chain chain = bundle.chains[n]
    cdef Py_ssize_t t, i, v, j, k, at, lanes = lanes_of(alpha), size = bundle.links.size
    cdef floating* pair = <floating*>bundle.tables + 3 * size
    cdef floating* summed = pair + size  # zeros
    cdef double* totals = bundle.links.totals_data
    cdef const floating* table
    cdef floating weight = weights[chain.number] if weights else 1
    cdef Vec[floating] before, joint, noise = splat(<floating>bundle.error[n])
    for t in range(chain.length - 1):
        poll(size)
        table, at = table_of(bundle, n, t, <floating*>bundle.cache), t * bundle.count + n
        for i in range(bundle.links.states):
            before = splat(alpha[at * width + i] * (1 / overlaps[at]))
            for v in range(width // lanes):
                j = i * width + v * lanes
                joint = before * load(table + j) * load(ahead + (at + bundle.count) * width + v * lanes)
                joint = if_less(joint, noise, splat(<floating>0), joint)
                store(pair + j, joint)
                store(summed + j, load(summed + j) + joint)
        if bundle.links.dense_data or bundle.links.scales_data:
            scatter(bundle.links, chain.link + t, pair, weight)
            continue
        for k in range(bundle.links.starts_data[chain.link + t], bundle.links.starts_data[chain.link + t + 1]):
            (<floating*>bundle.links.values_data)[k] = weight * pair[bundle.links.cells_data[k]]
        if totals and (t + 2 == chain.length or (t + 1) % PAIRS_AT_ONCE == 0):
            for j in range(size):
                totals[j] += weight * summed[j]
                summed[j] = 0
    return 0


cdef inline int run_bundle(
    Bundle bundle, floating* memory, const double* weights, bint overwrite, Py_ssize_t width
) except -1 nogil:
    cdef Py_ssize_t n, t, steps = bundle.chains[0].length * bundle.count
    cdef floating* emit = memory
    cdef floating* alpha = emit + steps * width
    cdef floating* beta = alpha + steps * width
    cdef floating* sums = beta + steps * width
    cdef floating* overlaps = sums + steps
    forward(bundle, emit, alpha, sums, width)
    backward(bundle, emit, alpha, beta, sums, overlaps, width)
    if bundle.filtered:
        for n in range(bundle.count):
            for t in range(bundle.chains[n].length):
                memcpy(
                    <floating*>bundle.filtered + (bundle.chains[n].node + t) * width,
                    alpha + (t * bundle.count + n) * width, width * sizeof(floating),
                )
    if not overwrite:
        return 0
    write_nodes(bundle, beta, weights, width)
    if bundle.filtered:
        return 0
    if bundle.links.totals_data and is_shared(bundle.links):
        write_shared_links(bundle, alpha, emit, overlaps, weights, width)
    for n in range(0 if is_shared(bundle.links) else bundle.count):
        if bundle.log_z[n] == bundle.log_z[n]:
            write_own_links(bundle, n, alpha, emit, overlaps, weights, width)
    return 0


cdef int set_up(Bundle bundle, vector[floating]& memory, Py_ssize_t longest) except -1 nogil:
    cdef Py_ssize_t i, j, states = bundle.nodes.states, width = bundle.nodes.width, size = bundle.links.size
    cdef Py_ssize_t entries = 0
    cdef bint shared = is_shared(bundle.links)
    cdef vector[double] wide
    bundle.slots = 0 if shared else 1
    while 0 < bundle.slots < min(CACHED_CELLS // size, OWN_BUNDLE * longest):
        bundle.slots *= 2
    bundle.cached_link.assign(bundle.slots, -1)
    bundle.cached_top.resize(bundle.slots)
    for i in range(bundle.links.count if bundle.links.values_data else 0):
        entries = max(entries, bundle.links.starts_data[i + 1] - bundle.links.starts_data[i] + 16)
    cdef floating* padding = scratch(memory, width + (3 if shared else 5 + bundle.slots) * size + entries)
    cdef floating* tables = padding + width
    bundle.padding, bundle.tables, bundle.cache = padding, tables, tables + 5 * size
    fill_padding(padding, bundle.nodes)
    if bundle.links.dense_data or bundle.links.scales_data:
        return 0
    # This table's rounding errors recur at every token, so it is exponentiated in float64.
    cdef double* exact = scratch(wide, size)
    cdef const floating* scores = <const floating*>bundle.links.shared_data
    for i in range(states):
        for j in range(width):
            exact[i * width + j] = scores[i * width + j] if scores and j < states else padding[j]
    for i in range(0 if shared else size):
        tables[size + i] = exact[i]
    bundle.top = exponentiate(exact, size)
    for i in range(size):
        tables[i] = exact[i]
    for j in range(states if shared else 0):
        for i in range(states):
            tables[size + j * width + i] = tables[i * width + j]
    return 0


cdef int run(
    Bundle bundle, vector[Chain]& chains, const double* weights, bint overwrite, double* log_z,
    const floating* _precision,
) except -1 nogil:
    cdef Py_ssize_t i, first = 0, width = bundle.nodes.width, lanes = lanes_of(_precision)
    cdef Py_ssize_t most = BUNDLE if is_shared(bundle.links) else OWN_BUNDLE
    cdef vector[floating] fixed, growing
    cdef floating* memory
    stable_sort(chains.begin(), chains.end(), is_longer)
    set_up(bundle, fixed, chains[0].length)
    while first < <Py_ssize_t>chains.size():
        bundle.chains, bundle.count = &chains[first], 1
        while (
            bundle.count < most and first + bundle.count < <Py_ssize_t>chains.size()
            and 2 * bundle.chains[bundle.count].length >= bundle.chains[0].length
        ):
            bundle.count += 1
        memory = scratch(growing, bundle.chains[0].length * bundle.count * (3 * width + 2))
        # A constant width lets the compiler keep a row in registers.
        if sizeof(floating) == 4 and width == lanes:
            run_bundle(bundle, memory, weights, overwrite, lanes)
        elif sizeof(floating) == 4 and width == 2 * lanes:
            run_bundle(bundle, memory, weights, overwrite, 2 * lanes)
        elif sizeof(floating) == 4 and width == 3 * lanes:
            run_bundle(bundle, memory, weights, overwrite, 3 * lanes)
        else:
            run_bundle(bundle, memory, weights, overwrite, width)
        for i in range(bundle.count):
            log_z[bundle.chains[i].number] = bundle.log_z[i]
        first += bundle.count
    return 0


def marginals(Table nodes not None, Table links not None, offsets, weights, bint overwrite, Table filtered=None):
    """(log Z of each chain, whether any is NaN).

    With `overwrite`, the tables get the marginals, times each chain's weight. `filtered`, a table like
    `nodes`, gets alpha, and the links are then left as they are.
    """
    cdef vector[Chain] chains
    list_chains(chains, nodes, links, offsets)
    log_z = np.zeros(len(offsets) - 1)
    cdef double* out = doubles(log_z, 0)
    cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, len(log_z))
    cdef Bundle bundle = Bundle()
    bundle.nodes, bundle.links = nodes, links
    if filtered is not None:
        bundle.filtered = nodes.numbers(filtered.own(), nodes.count * nodes.size)
    if overwrite and filtered is None:
        links.open_totals()
    if chains.empty():
        return log_z, False
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            if nodes.is_double:
                run(bundle, chains, amounts, overwrite, out, <const double*>NULL)
            else:
                run(bundle, chains, amounts, overwrite, out, <const float*>NULL)
    finally:
        restore_mode(mode)
    return log_z, bundle.is_unsure
