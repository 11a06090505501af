"""Chains in log space and float64: right for any scores, and the basis of samples, entropy and spans.

The forward pass keeps, with each row of `upto` shifted so that its largest entry is 0,

    peak[t, j] = max_i (upto[t-1, i] + link[i, j])
    rest[t, j] = log sum_i exp(upto[t-1, i] + link[i, j] - peak[t, j])
    upto[t, j] = peak[t, j] + rest[t, j] + node[t, j]

Read backwards, the posterior is then a Markov chain, and every question is a walk along it:

    log p(y[t-1] = i | y[t] = j) = upto[t-1, i] + link[i, j] - peak[t, j] - rest[t, j]

A huge peak would absorb the rest, so the two are kept apart. Scores that need log space leave most states so far
behind that their terms would all round to 0, and those rows of the table are passed over.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport count as count_of
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, doubles, int32s, int64s, offsets_of
from gmcrf._kernels.chains cimport Chain, first_of, gather_line, list_chains
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, exponential, exponentiate, largest, load, maximum, scratch, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, gather, is_shared, scatter

import numpy as np

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 8

# Stands in for -inf where that is subtracted or multiplied by zero, which would give NaN.
cdef double LOWEST = -DBL_MAX


@cython.final
cdef class Lattice:
    """The forward pass of one chain at a time."""

    cdef Table nodes, links
    cdef vector[Chain] chains
    cdef Chain chain
    cdef Py_ssize_t states, width, loaded
    cdef vector[double] fixed, growing
    cdef double* link  # (states, width): the scores of link number `loaded`
    cdef double* pair  # (states, width): what step_back leaves, in the `live` rows
    cdef vector[double] lows, highs  # of each row of `link`
    cdef vector[int32_t] live  # the first `lives` of them
    cdef Py_ssize_t lives
    cdef double* peak  # (length, width), at least LOWEST
    cdef double* rest  # (length, width), at least 0
    cdef double* upto  # (length, width)
    cdef double* marginal  # (length, width); forward fills the last row

    def __cinit__(self, Table nodes not None, Table links not None, offsets):
        list_chains(self.chains, nodes, links, offsets)
        self.nodes, self.links, self.states, self.width = nodes, links, nodes.states, nodes.width
        self.loaded = -1
        self.lows.assign(self.states, -INFINITY)
        self.highs.assign(self.states, 0)
        self.live.resize(self.states)

    cdef int load_link(self, Py_ssize_t t) except -1 nogil:
        """The scores between t - 1 and t, and the states at t - 1 that matter."""
        cdef Py_ssize_t i, j, wanted = 0 if is_shared(self.links) else self.chain.link + t - 1
        poll(self.links.size)
        if self.loaded != wanted:
            gather(self.links, wanted, self.link)
            self.loaded = wanted
            for i in range(self.states if is_shared(self.links) else 0):
                self.highs[i] = self.lows[i] = largest(self.link + i * self.width, self.width)
                for j in range(self.states):
                    self.lows[i] = min(self.lows[i], self.link[i * self.width + j])
        cdef const double* upto = self.upto + (t - 1) * self.width
        cdef double least = self.lows[first_of(upto, <double>0, self.states)] - (750 if self.links.is_double else 110)
        self.lives = 0
        for i in range(self.states):
            self.live[self.lives] = i
            self.lives += not upto[i] + self.highs[i] < least
        return 0

    cdef double forward(self, Chain chain) except? -1 nogil:
        """Returns log Z. If that is not finite, the buffers hold nothing of use."""
        cdef Py_ssize_t t, i, j, k, v, width = self.width
        cdef double top, total = 0, log_z = 0
        cdef double* peak
        cdef double* rest
        cdef double* upto
        cdef Vec[double] tops, terms
        self.chain = chain
        self.link = scratch(self.fixed, 2 * self.links.size)
        self.pair = self.link + self.links.size
        self.peak = scratch(self.growing, 4 * chain.length * width)
        self.rest = self.peak + chain.length * width
        self.upto = self.rest + chain.length * width
        self.marginal = self.upto + chain.length * width
        for t in range(chain.length):
            peak, rest, upto = self.peak + t * width, self.rest + t * width, self.upto + t * width
            gather(self.nodes, chain.node + t, upto)
            if t:
                self.load_link(t)
                for v in range(width // LANES):
                    j = v * LANES
                    tops = splat(<double>-INFINITY)
                    for k in range(self.lives):
                        i = self.live[k]
                        tops = maximum(tops, splat(upto[i - width]) + load(self.link + i * width + j))
                    store(peak + j, tops)
                    tops, terms = maximum(tops, splat(LOWEST)), splat(<double>0)
                    for k in range(self.lives):
                        i = self.live[k]
                        terms = terms + exponential(
                            splat(upto[i - width]) + load(self.link + i * width + j) - tops
                        )
                    store(upto + j, load(upto + j) + load(peak + j))
                    store(peak + j, tops)
                    store(rest + j, terms)
                for j in range(width):
                    rest[j] = log(rest[j]) if rest[j] > 1 else 0
                    upto[j] += rest[j]
            top = largest(upto, width)
            log_z += top
            if not -INFINITY < top < INFINITY:
                return log_z
            for j in range(self.states):
                upto[j] -= top
        upto = self.marginal + (chain.length - 1) * width
        memcpy(upto, self.upto + (chain.length - 1) * width, width * sizeof(double))
        exponentiate(upto, width)
        for j in range(self.states):
            total += upto[j]
        for j in range(self.states):
            upto[j] /= total
        return log_z + log(total)

    cdef double step_back(self, Py_ssize_t t, const double* later, double* earlier) except? -1 nogil:
        """Carry mass over y[t] to y[t-1], leaving the joint in `pair`. Returns H(y[t-1] | y[t])."""
        cdef Py_ssize_t i, j, k, v, width = self.width
        cdef Vec[double] log_p, joint, terms, lowest = splat(LOWEST), surprise = splat(<double>0)
        self.load_link(t)
        memset(earlier, 0, width * sizeof(double))
        for k in range(self.lives):
            i, terms = self.live[k], splat(<double>0)
            for v in range(width // LANES):
                j = v * LANES
                log_p = splat(self.upto[(t - 1) * width + i]) + load(self.link + i * width + j)
                log_p = log_p - load(self.peak + t * width + j) - load(self.rest + t * width + j)
                joint = exponential(log_p) * load(later + j)
                store(self.pair + i * width + j, joint)
                terms = terms + joint
                surprise = surprise - joint * maximum(log_p, lowest)
            earlier[i] = sum_of(terms)
        return sum_of(surprise)

    cdef void scatter_pair(self, Py_ssize_t t, double weight) noexcept nogil:
        """To the link between t - 1 and t. Unless the links are all alike, every row is live."""
        cdef Py_ssize_t j, k
        cdef double* totals = self.links.totals_data
        if not is_shared(self.links):
            scatter(self.links, self.chain.link + t - 1, self.pair, weight)
            return
        for k in range(self.lives if totals else 0):
            for j in range(self.live[k] * self.width, (self.live[k] + 1) * self.width):
                totals[j] += weight * self.pair[j]

    cdef double smooth(self) except? -1 nogil:
        """Fill `marginal`. Returns the entropy."""
        cdef Py_ssize_t t, j, last = self.chain.length - 1
        cdef double p, entropy = 0
        for j in range(self.states):
            p = self.marginal[last * self.width + j]
            entropy -= p * log(p) if p > 0 else 0
        for t in range(last, 0, -1):
            entropy += self.step_back(t, self.marginal + t * self.width, self.marginal + (t - 1) * self.width)
        return entropy


def marginals(Table nodes, Table links, offsets, weights, bint overwrite, log_z):
    """Like forward_backward.marginals, for the chains whose entry of `log_z` is NaN.

    A chain with no possible labelling gets -inf, and zeros for marginals.
    """
    cdef Lattice lattice = Lattice(nodes, links, offsets)
    cdef double* out = doubles(log_z, len(offsets) - 1)
    cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, len(offsets) - 1)
    cdef Py_ssize_t t, width = nodes.width
    cdef double weight
    cdef bint possible
    cdef double* marginal
    cdef Chain chain
    if overwrite:
        links.open_totals()
    with nogil:
        for chain in lattice.chains:
            if out[chain.number] == out[chain.number]:
                continue
            out[chain.number] = lattice.forward(chain)
            if not overwrite:
                continue
            weight = amounts[chain.number] if amounts else 1
            possible = -INFINITY < out[chain.number] < INFINITY
            if not possible:
                memset(lattice.marginal, 0, chain.length * width * sizeof(double))
                memset(lattice.pair, 0, 0 if is_shared(links) else links.size * sizeof(double))
                lattice.lives = 0
            for t in range(chain.length - 1, -1, -1):
                marginal = lattice.marginal + t * width
                scatter(nodes, chain.node + t, marginal, weight)
                if t:
                    if possible:
                        lattice.step_back(t, marginal, marginal - width)
                    lattice.scatter_pair(t, weight)


def entropy(Table nodes, Table links, offsets):
    """The entropy of each chain, in nats. Every chain must have a possible labelling, here and below."""
    cdef Lattice lattice = Lattice(nodes, links, offsets)
    entropies = np.zeros(len(offsets) - 1)
    cdef double* out = doubles(entropies, 0)
    cdef Chain chain
    with nogil:
        for chain in lattice.chains:
            lattice.forward(chain)
            out[chain.number] = lattice.smooth()
    return entropies


cdef inline Py_ssize_t draw(const double* p, Py_ssize_t states, double uniform) noexcept nogil:
    """Never a state of probability zero, whatever the rounding."""
    cdef Py_ssize_t j, chosen = 0
    for j in range(states):
        if p[j] > 0:
            chosen = j
            uniform -= p[j]
            if uniform < 0:
                break
    return chosen


def sample(Table nodes, Table links, offsets, uniforms):
    """One labelling of all tokens for each row of `uniforms`, which is (samples, tokens)."""
    cdef Lattice lattice = Lattice(nodes, links, offsets)
    cdef Py_ssize_t n, t, i, at, count = len(uniforms), width = nodes.width
    cdef const double* noise = doubles(uniforms, count * nodes.count)
    samples = np.zeros((count, nodes.count), np.int32)
    cdef int32_t* out = int32s(samples, 0)
    cdef vector[uint8_t] ready
    cdef int32_t later
    cdef Chain chain
    with nogil:
        for chain in lattice.chains:
            lattice.forward(chain)
            t = chain.length - 1
            for n in range(count):
                at = n * nodes.count + chain.node + t
                out[at] = draw(lattice.marginal + t * width, nodes.states, noise[at])
            for t in range(chain.length - 1, 0, -1):
                lattice.load_link(t)
                poll(count * nodes.states)
                ready.assign(nodes.states, False)  # row j of `pair` is p(y[t-1] | y[t] = j), once needed
                for n in range(count):
                    at = n * nodes.count + chain.node + t
                    later = out[at]
                    if not ready[later]:
                        ready[later] = True
                        for i in range(nodes.states):
                            lattice.pair[later * width + i] = exp(
                                lattice.upto[(t - 1) * width + i] + lattice.link[i * width + later]
                                - lattice.peak[t * width + later] - lattice.rest[t * width + later]
                            )
                    out[at - 1] = draw(lattice.pair + later * width, nodes.states, noise[at - 1])
    return samples


cdef void carry_back(
    Table links, Py_ssize_t link, const double* alpha, const double* later, double* earlier, double* column
) noexcept nogil:
    """Like `step_back`, from the earlier token's alpha. Only the states that have mass cost anything."""
    cdef Py_ssize_t i, j, width = links.width
    cdef double total
    memset(earlier, 0, width * sizeof(double))
    for j in range(links.states):
        if later[j] > 0:
            gather_line(links, link, False, j, column)
            exponentiate(column, width)
            total = 0
            for i in range(links.states):
                column[i] *= alpha[i]
                total += column[i]
            for i in range(links.states if total > 0 else 0):
                earlier[i] += column[i] / total * later[j]


cdef void carry_on(
    Table nodes, Table links, Table filtered, Table smoothed, Py_ssize_t token, Py_ssize_t link,
    const uint8_t* mask, double* earlier, double* room,
) noexcept nogil:
    """The same for a window's last step, at a cost for each state that `mask` allows the earlier token.

    Read forwards, p(j | i) is in proportion to exp(link[i, j] + node[j]) times the marginal of j over its alpha.
    """
    cdef Py_ssize_t i, j, states = nodes.states, width = nodes.width
    cdef double* row = room
    cdef double* scores = room + width
    cdef double* ratios = scores + width
    cdef double total, allowed
    gather(smoothed, token, earlier)
    gather(smoothed, token + 1, ratios)
    gather(filtered, token + 1, row)
    gather(nodes, token + 1, scores)
    for j in range(states):
        if ratios[j] > 0:
            ratios[j] /= row[j]
        else:
            scores[j] = -INFINITY
    for i in range(states):
        if mask[i] and earlier[i] > 0:
            gather_line(links, link, True, i, row)
            for j in range(states):
                row[j] += scores[j]
            exponentiate(row, width)
            total = allowed = 0
            for j in range(states):
                total += row[j] * ratios[j]
                allowed += row[j] * ratios[j] * mask[states + j]
            earlier[i] *= allowed / total if total > 0 else 0


cdef inline bint widens(const uint8_t* mask, Py_ssize_t states) noexcept nogil:
    """Whether the next row of the mask allows far more states than this one."""
    return count_of(mask + states, mask + 2 * states, <uint8_t>1) > 2 * count_of(mask, mask + states, <uint8_t>1)


def windows(
    Table nodes, Table links, offsets, starts, bounds, allowed, Table filtered not None, Table smoothed not None, log_z
):
    """For each window, the probability that all its tokens take allowed states.

    Window w begins at token starts[w] and owns rows bounds[w]:bounds[w + 1] of `allowed`; windows come in the
    order of their chains. The last three arguments are what forward_backward found. Where that holds, the
    walk starts from its marginal at the window's end, and needs only its alpha.
    """
    cdef Lattice lattice = Lattice(nodes, links, offsets)
    cdef Py_ssize_t w = 0, t, j, first, length, count = len(starts), states = nodes.states, width = nodes.width
    cdef const int64_t* start = int64s(starts, count)
    cdef const int64_t* rows = offsets_of(bounds, len(allowed))
    cdef const uint8_t* mask = bools(allowed, len(allowed) * states)
    cdef const double* totals = doubles(log_z, len(offsets) - 1)
    probabilities = np.zeros(count)
    cdef double* out = doubles(probabilities, 0)
    cdef vector[double] memory
    cdef double* mass = scratch(memory, 5 * width)
    cdef double* row = mass + width
    cdef double* alpha = row + width
    cdef const uint8_t* own
    cdef bint is_sure
    cdef Chain chain
    if len(bounds) != count + 1:
        raise ValueError("each window needs its bounds")
    for table in (filtered, smoothed):
        if (table.count, table.shape, table.width) != (nodes.count, nodes.shape, width):
            raise ValueError("the tables differ in shape")
    with nogil:
        for chain in lattice.chains:
            is_sure = totals[chain.number] == totals[chain.number]
            if not is_sure:
                lattice.forward(chain)
                lattice.smooth()
            while w < count and start[w] < chain.node + chain.length:
                first, length = start[w] - chain.node, rows[w + 1] - rows[w]
                if not 0 <= first < first + length <= chain.length:
                    raise ValueError("a window must lie within one sequence")
                if is_sure:
                    gather(smoothed, start[w] + length - 1, row)
                else:
                    memcpy(row, lattice.marginal + (first + length - 1) * width, width * sizeof(double))
                for t in range(length - 1, -1, -1):
                    poll(links.size)
                    own = mask + (rows[w] + t) * states
                    for j in range(states):
                        mass[j] = row[j] * own[j]
                    if 0 < t == length - 1 and is_sure and widens(own - states, states):
                        carry_on(
                            nodes, links, filtered, smoothed, start[w] + t - 1, chain.link + first + t - 1,
                            own - states, row, alpha,
                        )
                    elif t and is_sure:
                        gather(filtered, start[w] + t - 1, alpha)
                        carry_back(links, chain.link + first + t - 1, alpha, mass, row, alpha + width)
                    elif t:
                        lattice.step_back(first + t, mass, row)
                for j in range(states):
                    out[w] += mass[j]
                w += 1
    if w < count:
        raise ValueError("a window must lie within one sequence")
    return probabilities
