# Once a parent has its label, its children are a chain. This is one sweep along it, either way, in float64:
#
#     leaving[k] = own[k] * arriving[k], scaled to sum to 1
#     arriving[next k][c] = sum over b of leaving[k][b] * T[b, c]
#                         = 1 + sum over the links (b, c) of leaving[k][b] * (T[b, c] - 1)
#
# since T is 1 wherever there is no link. An entry that comes out small may have cancelled, and is summed again
# term by term. Probabilities serve only while each factor is zero or within the limits below, so that no product
# underflows and every zero is a true one. Any other chain is swept in logs.

from libc.math cimport INFINITY, NAN, exp, fabs, log
from libc.stdint cimport int32_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.messages cimport add_row, copy_row, lower_to_zero, normalise, row_sum, scale_row
from gmcrf._kernels.simd cimport Vec, if_less, lanes_of, largest, load, max_of, maximum, splat, store, sum_of

cdef enum:  # as logs
    OWN_LIMIT = 120  # on each of the two factors of `own`, below its largest entry
    LINK_LIMIT = 60
    ARRIVING_LIMIT = 100
    CANCELLED = 7  # an entry this far below 1 has lost three digits

cdef enum Algebra:
    PROBABILITIES
    LOGS
    MAXIMA

cdef enum Direction:
    FORWARD
    BACKWARD

cdef struct Link:
    int32_t source, target, number
    double factor, score

cdef cppclass Chain:
    Py_ssize_t states, width, length, label  # `label` is the parent's
    # Per direction, the links that leave state b under label a: from starts[a * states + b] to the next start.
    vector[Link] links[2]
    vector[Py_ssize_t] starts[2]
    vector[uint8_t] may_cancel, is_extreme  # per label
    double* own  # (length, width), like the next two in each direction
    double* arriving[2]
    double* leaving[2]
    double* row  # scratch


cdef inline int set_links(Chain* chain, const int32_t* triples, const double* scores, Py_ssize_t count) except -1:
    """`triples` is (3, count): the labels of parent, child and next child."""
    cdef Py_ssize_t way, j, line, states = chain.states
    cdef const int32_t* sources
    cdef const int32_t* targets
    cdef Py_ssize_t* starts
    chain.may_cancel.resize(states)
    chain.is_extreme.resize(states)
    for way in range(2):
        chain.links[way].resize(count)
        chain.starts[way].resize(states * states + 1)
        sources, targets, starts = triples + (1 + way) * count, triples + (2 - way) * count, chain.starts[way].data()
        with nogil:
            for j in range(count):
                starts[triples[j] * states + sources[j]] += 1
                chain.may_cancel[triples[j]] |= scores[j] < -CANCELLED
                chain.is_extreme[triples[j]] |= LINK_LIMIT < fabs(scores[j]) < INFINITY
            for line in range(states * states):
                starts[line + 1] += starts[line]
            for j in range(count - 1, -1, -1):
                line = triples[j] * states + sources[j]
                starts[line] -= 1
                chain.links[way][starts[line]] = Link(sources[j], targets[j], j, exp(scores[j]), scores[j])
    return 0


cdef inline const Link* links_from(Chain* chain, int way, Py_ssize_t state) noexcept nogil:
    return chain.links[way].data() + chain.starts[way][chain.label * chain.states + state]


cdef inline void fill_row(double* row, double value, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    for v in range(width // lanes):
        store(row + v * lanes, splat(value))


cdef inline double multiply_rows(double* out, const double* a, const double* b, Py_ssize_t width) noexcept nogil:
    """Returns the sum of the products."""
    cdef Py_ssize_t v, lanes = lanes_of(a)
    cdef Vec[double] product, total = splat(<double>0)
    for v in range(width // lanes):
        product = load(a + v * lanes) * load(b + v * lanes)
        store(out + v * lanes, product)
        total = total + product
    return sum_of(total)


cdef inline void add_rows(double* out, const double* a, const double* b, Py_ssize_t width) noexcept nogil:
    copy_row(out, a, width)
    add_row(out, b, width)


cdef inline bint has_between(const double* row, double low, double high, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    cdef Vec[double] top = splat(low)
    for v in range(width // lanes):
        top = maximum(top, if_less(load(row + v * lanes), splat(high), load(row + v * lanes), splat(low)))
    return max_of(top) > low


cdef inline Py_ssize_t best_state(const double* row, Py_ssize_t states, Py_ssize_t width) noexcept nogil:
    cdef double top = largest(row, width)
    cdef Py_ssize_t s
    for s in range(states):
        if row[s] == top:
            return s
    return 0


cdef inline double* terms_of(
    Chain* chain, Algebra algebra, int way, const double* leaving, Py_ssize_t target
) noexcept nogil:
    """Every term of arriving[target], in the scratch row."""
    cdef const Link* link = links_from(chain, 1 - way, target)
    copy_row(chain.row, leaving, chain.width)
    while link < links_from(chain, 1 - way, target + 1):
        if algebra == PROBABILITIES:
            chain.row[link.target] *= link.factor
        else:
            chain.row[link.target] += link.score
        link += 1
    return chain.row


cdef inline bint carry(Chain* chain, int way, const double* leaving, double* arriving) noexcept nogil:
    """One step in probabilities. Returns whether it stayed within the limits."""
    cdef const Link* link = links_from(chain, way, 0)
    cdef const Link* end = links_from(chain, way, chain.states)
    cdef Py_ssize_t c
    fill_row(arriving, 1, chain.width)
    while link < end:
        arriving[link.target] += leaving[link.source] * (link.factor - 1)
        link += 1
    if chain.may_cancel[chain.label] and has_between(arriving, -INFINITY, exp(-CANCELLED), chain.width):
        for c in range(chain.states):
            if arriving[c] < exp(-CANCELLED):
                arriving[c] = row_sum(terms_of(chain, PROBABILITIES, way, leaving, c), chain.width)
                if 0 < arriving[c] < exp(-ARRIVING_LIMIT):
                    return False
    return True


cdef inline void carry_logs(Chain* chain, int way, const double* leaving, double* arriving) noexcept nogil:
    cdef Py_ssize_t c
    fill_row(arriving, 0, chain.width)
    for c in range(chain.states):
        if links_from(chain, 1 - way, c) < links_from(chain, 1 - way, c + 1):
            arriving[c] = normalise(terms_of(chain, LOGS, way, leaving, c), chain.width)


cdef inline void carry_maxima(Chain* chain, int way, const double* leaving, double* arriving) noexcept nogil:
    """The best state leaves with 0, and no state without a link beats it unless its own link is a penalty."""
    cdef const Link* link = links_from(chain, way, 0)
    cdef const Link* end = links_from(chain, way, chain.states)
    fill_row(arriving, 0, chain.width)
    if link == end:
        return
    while link < end:
        arriving[link.target] = max(arriving[link.target], leaving[link.source] + link.score)
        link += 1
    cdef Py_ssize_t best = best_state(leaving, chain.states, chain.width)
    link = links_from(chain, way, best)
    while link < links_from(chain, way, best + 1):
        if link.score < 0 and arriving[link.target] == 0:
            arriving[link.target] = largest(terms_of(chain, MAXIMA, way, leaving, link.target), chain.width)
        link += 1


cdef inline double sweep(Chain* chain, Algebra algebra, int way) noexcept nogil:
    """The log of the chain's sum, or its best score. NaN if probabilities cannot hold it."""
    cdef Py_ssize_t k, width = chain.width, step = width if way == FORWARD else -width
    cdef Py_ssize_t first = 0 if way == FORWARD else (chain.length - 1) * width
    cdef const double* own = chain.own + first
    cdef double* arriving = chain.arriving[way] + first
    cdef double* leaving = chain.leaving[way] + first
    cdef double total, score = 0, scale = 1
    fill_row(arriving, 1 if algebra == PROBABILITIES else 0, width)
    for k in range(chain.length):
        if algebra == PROBABILITIES:
            total = multiply_rows(leaving, own, arriving, width)
            if total == 0:
                return -INFINITY
            scale_row(leaving, leaving, 1 / total, width)
            scale *= total
            if not 1e-100 < scale < 1e100:  # so that few steps take a logarithm
                score, scale = score + log(scale), 1
        else:
            add_rows(leaving, own, arriving, width)
            score += lower_to_zero(leaving, width)
            if score == -INFINITY:
                return score
            if algebra == LOGS:
                copy_row(chain.row, leaving, width)
                total = normalise(chain.row, width)
                fill_row(chain.row, -total, width)
                add_row(leaving, chain.row, width)
                score += total
        if k + 1 == chain.length:
            break
        own, arriving = own + step, arriving + step
        if algebra == MAXIMA:
            carry_maxima(chain, way, leaving, arriving)
        elif algebra == LOGS:
            carry_logs(chain, way, leaving, arriving)
        elif not carry(chain, way, leaving, arriving):
            return NAN
        leaving += step
    return score + log(scale) if algebra == PROBABILITIES else score


# noinline
cdef inline double sweep_in_logs(Chain* chain, int way) noexcept nogil:
    return sweep(chain, LOGS, way)


cdef inline void posterior(Chain* chain, Algebra algebra, Py_ssize_t k, double share, double* by_link) noexcept nogil:
    """After both sweeps: share * p(child k), in the scratch row. Adds share * p(link to the next child)."""
    cdef Py_ssize_t width = chain.width
    cdef const double* before = chain.leaving[<int>FORWARD] + k * width
    cdef const double* after = chain.leaving[<int>BACKWARD] + (k + 1) * width
    cdef const Link* link = links_from(chain, FORWARD, 0)
    cdef const Link* end = links_from(chain, FORWARD, chain.states) if k + 1 < chain.length else link
    cdef double total
    if algebra == PROBABILITIES:
        share /= multiply_rows(chain.row, before, chain.arriving[<int>BACKWARD] + k * width, width)
        while link < end:
            by_link[link.number] += before[link.source] * after[link.target] * link.factor * share
            link += 1
    else:
        add_rows(chain.row, before, chain.arriving[<int>BACKWARD] + k * width, width)
        total = normalise(chain.row, width)
        while link < end:
            by_link[link.number] += exp(before[link.source] + after[link.target] + link.score - total) * share
            link += 1
    scale_row(chain.row, chain.row, share, width)
