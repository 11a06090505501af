"""Labelled segments up to a longest length, in log space: sums, and the walks of choices.pyx. The kernels take

    segments  a dense Table whose row t * longest + d scores the d + 1 tokens from t; rows past an end are ignored
    links     a Table with one (previous, current) clique per pair of neighbours, which counts if a segment ends there
    offsets   the sequences' boundaries

With + for log-sum-exp or for max, and * for adding scores:

    ended[e, c]   = + over lengths l of entered[e - l, c] * segment[e - l, l, c]
    entered[t, c] = + over p of ended[t, p] * link[t, p, c]

So a token costs longest x labels + labels^2. Each position's values are kept relative to a level in float64.
Marginals flow back through the same sums: each term takes its share of its total's marginal.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, new_array, offsets_of
from gmcrf._kernels.choices cimport Chooser
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.simd cimport (
    Vec, check_width, exponential, flush_denormals, lanes_of, largest, load, logarithm, maximum,
    restore_mode, scratch, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, gather, is_shared, scatter

cnp.import_array()


@cython.final
cdef class Lattice:
    """One sequence at a time. Buffers are (position, width)."""

    cdef Table segments, links
    cdef const int64_t* offsets
    cdef Py_ssize_t sequences, longest, width, labels
    cdef Py_ssize_t length, token, link  # the sequence's length, first token and first link
    cdef bint is_sum
    cdef void* ended
    cdef void* entered
    cdef void* of_entered  # the marginal that a segment starts
    cdef void* of_ended  # (width,): that one ends, at one position
    cdef void* padding
    cdef void* table  # one link's scores
    cdef vector[double] levels

    def __cinit__(self, Table segments not None, Table links not None, offsets, Py_ssize_t longest, bint is_sum):
        cdef Py_ssize_t s, count = 0
        self.offsets, self.sequences = offsets_of(offsets, segments.count), len(offsets) - 1
        for s in range(self.sequences):
            count += max(self.offsets[s + 1] - self.offsets[s] - 1, 0)
        check_width(segments.width)
        if (
            longest < 1 or self.offsets[self.sequences] * longest != segments.count
            or segments.rows != 1 or segments.shared is not None or segments.values is not None
            or links.count != count or links.rows != segments.states or links.shape[1] != segments.states
            or links.width != segments.width
        ):
            raise ValueError("the tables do not describe these segments")
        segments.own()
        self.segments, self.links, self.longest, self.is_sum = segments, links, longest, is_sum
        self.width, self.labels = segments.width, segments.states


cdef inline void combine(floating* out, floating* terms, Py_ssize_t rows, Py_ssize_t width, bint is_sum) noexcept nogil:
    """out is the total of each column."""
    cdef Py_ssize_t v, r, lanes = lanes_of(out)
    cdef Vec[floating] top, total, lowest = splat(<floating>(-3e38 if sizeof(floating) == 4 else -1e308))
    for v in range(width // lanes):
        top, total = load(terms + v * lanes), splat(<floating>0)
        for r in range(1, rows):
            top = maximum(top, load(terms + r * width + v * lanes))
        if is_sum:
            for r in range(rows):
                total = total + exponential(load(terms + r * width + v * lanes) - maximum(top, lowest))
            top = top + logarithm(maximum(total, splat(<floating>0.5)))
        store(out + v * lanes, top)


cdef inline void share(const floating* amounts, floating* terms, Py_ssize_t rows, Py_ssize_t width) noexcept nogil:
    """Replace the terms by their shares of each column's amount."""
    cdef Py_ssize_t v, r, lanes = lanes_of(terms)
    cdef Vec[floating] top, total
    cdef floating* column
    for v in range(width // lanes):
        top, total = splat(<floating>(-3e38 if sizeof(floating) == 4 else -1e308)), splat(<floating>0)
        column = terms + v * lanes
        for r in range(rows):
            top = maximum(top, load(column + r * width))
        for r in range(rows):
            store(column + r * width, exponential(load(column + r * width) - top))
            total = total + load(column + r * width)
        total = load(amounts + v * lanes) / maximum(total, splat(<floating>0.5))
        for r in range(rows):
            store(column + r * width, load(column + r * width) * total)


cdef inline floating* segment_of(Lattice lattice, Py_ssize_t start, Py_ssize_t d, const floating* _like) noexcept nogil:
    return <floating*>lattice.segments.dense_data + ((lattice.token + start) * lattice.longest + d) * lattice.width


cdef inline double segment_terms(Lattice lattice, Py_ssize_t end, floating* terms) noexcept nogil:
    """Row d is for the segments of d + 1 tokens. Returns the level that the terms are relative to."""
    cdef Py_ssize_t d, c, width = lattice.width
    cdef const floating* padding = <const floating*>lattice.padding
    cdef const floating* entered
    cdef const floating* scores
    cdef double level = -INFINITY
    cdef floating shift
    for d in range(min(end, lattice.longest)):
        level = max(level, lattice.levels[end - d - 1])
    for d in range(min(end, lattice.longest)):
        entered, scores = <floating*>lattice.entered + (end - d - 1) * width, segment_of(lattice, end - d - 1, d, terms)
        shift = lattice.levels[end - d - 1] - level if level > -INFINITY else level
        for c in range(width):
            terms[d * width + c] = entered[c] + scores[c] + shift + padding[c]
    return level


cdef inline void link_terms(Lattice lattice, Py_ssize_t position, floating* terms) noexcept nogil:
    """Row p is for the previous label p."""
    cdef Py_ssize_t p, v, at, width = lattice.width, lanes = lanes_of(terms)
    cdef floating* table = <floating*>lattice.table
    cdef const floating* ended = <floating*>lattice.ended + position * width
    if not is_shared(lattice.links):
        gather(lattice.links, lattice.link + position - 1, table)
    for p in range(lattice.labels):
        for v in range(width // lanes):
            at = p * width + v * lanes
            store(terms + at, load(table + at) + splat(ended[p]))


cdef floating* allot(Lattice lattice, vector[floating]& memory) except NULL nogil:
    """Returns the room for terms."""
    cdef Py_ssize_t s, most = 0, width = lattice.width
    for s in range(lattice.sequences):
        most = max(most, lattice.offsets[s + 1] - lattice.offsets[s])
    lattice.levels.resize(most + 1)
    cdef Py_ssize_t size = (most + 1) * width
    cdef floating* start = scratch(memory, 3 * size + (2 + 2 * lattice.labels + lattice.longest) * width)
    lattice.ended, lattice.entered, lattice.of_entered = start, start + size, start + 2 * size
    start += 3 * size
    lattice.padding, lattice.of_ended = start, start + width
    for s in range(width):
        start[s] = 0 if s < lattice.labels else -INFINITY
    lattice.table = start + 2 * width
    if is_shared(lattice.links):
        gather(lattice.links, 0, start + 2 * width)
    return start + (2 + lattice.labels) * width


cdef double forward(Lattice lattice, Py_ssize_t sequence, floating* terms) except? -1 nogil:
    """Sequences must come in order. Returns log Z or the best score."""
    lattice.link += max(lattice.length - 1, 0)
    lattice.token, lattice.length = lattice.offsets[sequence], lattice.offsets[sequence + 1] - lattice.offsets[sequence]
    cdef Py_ssize_t end, c, n = lattice.length, width = lattice.width
    cdef floating* ended = <floating*>lattice.ended
    cdef floating top
    cdef double level, total = 0
    memset(lattice.entered, 0, width * sizeof(floating))
    lattice.levels[0] = 0
    for end in range(1, n + 1):
        poll((lattice.longest + lattice.labels) * width)
        ended += width
        level = segment_terms(lattice, end, terms)
        combine(ended, terms, min(end, lattice.longest), width, lattice.is_sum)
        top = largest(ended, width)
        lattice.levels[end] = level + top
        for c in range(width if top > -INFINITY else 0):
            ended[c] -= top
        if end < n:
            link_terms(lattice, end, terms)
            combine(<floating*>lattice.entered + end * width, terms, lattice.labels, width, lattice.is_sum)
    if not n or not lattice.is_sum:
        return lattice.levels[n]
    for c in range(lattice.labels):
        total += exp(ended[c])
    return lattice.levels[n] + log(total)


cdef int backward(Lattice lattice, floating* terms, double log_z, double weight) except -1 nogil:
    cdef Py_ssize_t end, d, c, v, n = lattice.length, width = lattice.width, lanes = lanes_of(terms)
    cdef floating* of_ended = <floating*>lattice.of_ended
    cdef floating* of_entered = <floating*>lattice.of_entered
    cdef floating* row
    cdef Vec[floating] total
    memset(of_entered, 0, n * width * sizeof(floating))
    for c in range(width if n else 0):
        of_ended[c] = 0
        if log_z > -INFINITY:
            of_ended[c] = exp((<floating*>lattice.ended)[n * width + c] + (lattice.levels[n] - log_z))
    for end in range(n, 0, -1):
        poll((lattice.longest + lattice.labels) * width)
        if end < n:
            link_terms(lattice, end, terms)
            share(of_entered + end * width, terms, lattice.labels, width)
            scatter(lattice.links, lattice.link + end - 1, terms, weight)
            for c in range(lattice.labels):
                total = splat(<floating>0)
                for v in range(width // lanes):
                    total = total + load(terms + c * width + v * lanes)
                of_ended[c] = sum_of(total)
        segment_terms(lattice, end, terms)
        share(of_ended, terms, min(end, lattice.longest), width)
        for d in range(min(end, lattice.longest)):
            row = segment_of(lattice, end - d - 1, d, terms)
            for c in range(width):
                of_entered[(end - d - 1) * width + c] += terms[d * width + c]
                row[c] = terms[d * width + c] * <floating>weight
    for d in range(1, lattice.longest):
        for end in range(max(n - d, 0), n):
            memset(segment_of(lattice, end, d, terms), 0, width * sizeof(floating))
    return 0


cdef int descend(Lattice lattice, Chooser chooser, floating* terms) except -1 nogil:
    """One walk, from the end: a label, then a length, and so on."""
    cdef Py_ssize_t d, c, label = 0, end = lattice.length, width = lattice.width
    while end:
        poll((lattice.longest + lattice.labels) * width)
        if end < lattice.length:
            link_terms(lattice, end, terms)
        for c in range(lattice.labels):
            chooser.offer(
                terms[c * width + label] if end < lattice.length else (<floating*>lattice.ended)[end * width + c], c
            )
        label = chooser.choose()
        segment_terms(lattice, end, terms)
        for d in range(min(end, lattice.longest)):
            chooser.offer(terms[d * width + label], d)
        d = chooser.choose()
        end -= d + 1
        chooser.keep((lattice.token + end) * lattice.longest + d, label)
    return 0


cdef int solve(
    Lattice lattice, Chooser chooser, const double* weights, bint overwrite, double* totals, vector[floating]& memory
) except -1 nogil:
    cdef floating* terms = allot(lattice, memory)
    cdef Py_ssize_t s
    cdef unsigned mode = flush_denormals()
    try:
        for s in range(lattice.sequences):
            totals[s] = forward(lattice, s, terms)
            if overwrite:
                backward(lattice, terms, totals[s], weights[s] if weights else 1)
            if chooser is not None:
                chooser.begin(totals[s])
                while chooser.next_walk():
                    descend(lattice, chooser, terms)
    finally:
        restore_mode(mode)
    return 0


cdef object solved(Lattice lattice, Chooser chooser, weights, bint overwrite):
    cdef const double* weight = <const double*>NULL if weights is None else doubles(weights, lattice.sequences)
    totals = new_array(cnp.NPY_FLOAT64, lattice.sequences)
    cdef double* out = doubles(totals, 0)
    cdef vector[float] singles
    cdef vector[double] twice
    if overwrite:
        lattice.links.open_totals()
    with nogil:
        if lattice.segments.is_double:
            solve(lattice, chooser, weight, overwrite, out, twice)
        else:
            solve(lattice, chooser, weight, overwrite, out, singles)
    return totals


def marginals(segments, links, offsets, longest, weights, bint overwrite):
    """Each sequence's log Z. With `overwrite`, the tables get their marginals, times `weights`."""
    return solved(Lattice(segments, links, offsets, longest, True), None, weights, overwrite)


def walk(segments, links, offsets, longest, Chooser chooser not None):
    """Let the chooser walk each sequence. Returns their best scores, or their log Z if it is sampling."""
    return solved(Lattice(segments, links, offsets, longest, chooser.is_sampling), chooser, None, False)
