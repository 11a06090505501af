"""Log Z and marginals of binary trees whose spans are labelled independently.

With e[w, i] the sum of exp(score) over the labels of the span of w words from word i:

    inside[w, i] = (FLOOR + e[w, i] sum over k of f[w, k] inside[k, i] inside[w - k, i + k]) / norm[w]

All spans of one width share a scale, so the cubic loop has no exponential and runs along i in whole vectors of
float64. f[w, k] <= 1 brings the splits to one scale. Scales are powers of two, which take no logarithm. The outside
pass is the derivative of log Z. It leaves a note of two numbers for each span, from which the marginals of its labels
are made later: share * exp(score - top).

FLOOR exceeds whatever underflows, so its derivative bounds the error. A sentence whose bound is not negligible, or
which has a score that is NaN or +inf, gets NaN for log Z, to be redone in log space.

Scores are either a table of spans, as in charts.pxd, or an array of (sentences, first word, last word, labels).
"""

cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY, M_LN2, M_LOG2E, NAN, ceil, log
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport data_of, doubles, offsets_of
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, exponential, flush_denormals, if_less, lanes_of, largest, load, max_of, maximum, prefetch,
    restore_mode, scratch, splat, store, sum_of,
)

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 8

cdef double FLOOR = 1e-280
cdef double WIDEST = 1e15  # a sum over labels is 0, or within this factor of 1

cdef struct Layout:
    const int64_t* words
    Py_ssize_t sentences, labels
    Py_ssize_t step  # from a span's scores to the next's
    Py_ssize_t side  # of an array; 0 for a table
    Py_ssize_t size  # of all the scores

cdef struct Chart:  # each buffer is (width, start), with zeros on both sides of a row
    Py_ssize_t length, stride
    double* sums  # of exp(score - top) over a span's labels; in the end, its share
    double* emit  # at first top, and then e / norm
    double* inside
    double* outside  # the derivative by the sum over splits
    double* factors  # (width, split)
    double* scales  # per width, as a power of two
    double* inverses  # 1 / norm


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    return (size + LANES - 1) // LANES * LANES


cdef inline double power_of_two(double exponent) noexcept nogil:
    cdef int64_t bits = (<int64_t>exponent + 1023) << 52 if exponent > -1023 else 0
    memcpy(&exponent, &bits, 8)
    return exponent


cdef inline double exponent_of(double value) noexcept nogil:
    """Of a power of two above the value."""
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    return (bits >> 52 & 2047) - 1022


cdef inline Py_ssize_t line_of(Layout at, Py_ssize_t sentence, Py_ssize_t i, Py_ssize_t span) noexcept nogil:
    """Where the scores of the spans from word i begin."""
    return ((sentence * at.side + i) * at.side + i if at.side else span) * at.step


cdef inline Py_ssize_t to_next_line(Layout at, Py_ssize_t spans) noexcept nogil:
    """From a line of so many spans. Lines are too short for the processor to fetch ahead by itself."""
    return (at.side + 1 if at.side else spans) * at.step


cdef inline const floating* readable(
    Layout at, const floating* scores, Py_ssize_t place, floating* spare
) noexcept nogil:
    """A row is read in whole vectors, so one near the end is copied first."""
    if place + at.labels + lanes_of(scores) <= at.size:
        return scores + place
    return <floating*>memcpy(spare, scores + place, at.labels * sizeof(floating))


cdef inline Vec[floating] tail_of(const floating* last, const floating* is_label) noexcept nogil:
    """A row's last vector, with -inf past its labels."""
    return if_less(splat(<floating>0), load(is_label), load(last), splat(<floating>-INFINITY))


cdef inline Vec[floating] capped_exp(Vec[floating] scores, const floating* _kind) noexcept nogil:
    """Exact until it is past WIDEST; `exponential` holds for positive numbers this small. NaN stays."""
    return exponential(if_less(splat(<floating>40), scores, splat(<floating>40), scores))


cdef void sum_shifted(
    const floating* row, Py_ssize_t whole, const floating* is_label, double* top, double* total
) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    cdef Vec[floating] shift, terms = tail_of(row + whole * lanes, is_label)
    for v in range(whole):
        terms = maximum(terms, load(row + v * lanes))
    top[0] = max_of(terms)
    shift = splat(<floating>(top[0] if top[0] > -INFINITY else 0))
    terms = exponential(tail_of(row + whole * lanes, is_label) - shift)
    for v in range(whole):
        terms = terms + exponential(load(row + v * lanes) - shift)
    total[0] = sum_of(terms)


cdef inline void sum_labels(
    Layout at, Chart chart, const floating* scores, Py_ssize_t place, Py_ssize_t i, floating* notes, floating* spare
) noexcept nogil:
    """For the spans from word i. `spare` starts with one vector that is positive at the last labels of a row.

    A span's top is 0 if that leaves its sum in range, which saves a pass, and else its largest score.
    """
    cdef Py_ssize_t w, v, cell, lanes = lanes_of(scores), whole = (at.labels - 1) // lanes
    cdef Py_ssize_t ahead = to_next_line(at, chart.length - i)
    cdef const floating* row
    cdef Vec[floating] terms
    for w in range(chart.length - i):
        row, cell = readable(at, scores, place + w * at.step, spare + lanes), (w + 1) * chart.stride + i
        prefetch(row + ahead + whole * lanes)
        terms = capped_exp(tail_of(row + whole * lanes, spare), row)
        for v in range(whole):
            prefetch(row + ahead + v * lanes)
            terms = terms + capped_exp(load(row + v * lanes), row)
        chart.emit[cell], chart.sums[cell], notes[2 * w] = 0, sum_of(terms), 0
        if not 1 / WIDEST < chart.sums[cell] < WIDEST:
            sum_shifted(row, whole, spare, chart.emit + cell, chart.sums + cell)
            notes[2 * w] = chart.emit[cell] if chart.emit[cell] > -INFINITY else 0


cdef inline Vec[double] products(
    Py_ssize_t count, const double* f, Py_ssize_t f_step, const double* a, Py_ssize_t a_step,
    const double* b, Py_ssize_t b_step,
) noexcept nogil:
    """The sum of f * a * b, in two halves to hide the latency of adding."""
    cdef Vec[double] even = splat(0.0), odd = splat(0.0)
    for _ in range(count // 2):
        even = even + splat(f[0]) * load(a) * load(b)
        odd = odd + splat(f[f_step]) * load(a + a_step) * load(b + b_step)
        f, a, b = f + 2 * f_step, a + 2 * a_step, b + 2 * b_step
    return even + odd + splat(f[0]) * load(a) * load(b) if count % 2 else even + odd


cdef inline double inside(Chart chart) except? -1 nogil:
    cdef Py_ssize_t w, v, i, k, count, n = chart.length, stride = chart.stride
    cdef double* emit
    cdef double* factors
    cdef double* row
    cdef double scale
    cdef Vec[double] total, most
    for w in range(1, n + 1):
        count, emit = n - w + 1, chart.emit + w * stride
        store(emit + count, splat(<double>-INFINITY))
        scale = largest(emit, padded(count)) * M_LOG2E
        if not -1e9 < scale < 1e9:  # rounding would spoil the subtraction
            if scale != -INFINITY:
                return NAN
            scale = -1e12
        chart.scales[w] = ceil(scale)
        for v in range(padded(count) // LANES):
            total = exponential(load(emit + v * LANES) - splat(chart.scales[w] * M_LN2))
            store(emit + v * LANES, total * load(chart.sums + w * stride + v * LANES))
    for w in range(1, n + 1):
        poll(w * (n - w + 1))
        count, scale, most = n - w + 1, 0 if w == 1 else -INFINITY, splat(FLOOR)
        emit, factors, row = chart.emit + w * stride, chart.factors + w * stride, chart.inside + w * stride
        for k in range(1, w // 2 + 1):
            scale = max(scale, chart.scales[k] + chart.scales[w - k])
        for k in range(1, w // 2 + 1):
            factors[k] = factors[w - k] = power_of_two(chart.scales[k] + chart.scales[w - k] - scale)
        for v in range(padded(count) // LANES):
            i = v * LANES
            total = splat(<double>(w == 1)) + products(
                w - 1, factors + 1, 1, chart.inside + stride + i, stride, row - stride + i + 1, 1 - stride
            )
            store(row + i, total * load(emit + i) + splat(FLOOR))
            most = maximum(most, load(row + i))
        chart.scales[w] += scale + exponent_of(max_of(most))
        chart.inverses[w] = power_of_two(-exponent_of(max_of(most)))
        for v in range(padded(count) // LANES):
            store(row + v * LANES, load(row + v * LANES) * splat(chart.inverses[w]))
            store(emit + v * LANES, load(emit + v * LANES) * splat(chart.inverses[w]))
    return chart.scales[n] * M_LN2 + log(chart.inside[n * stride])


cdef inline double outside(Chart chart) except? -1 nogil:
    """Returns the bound on the relative error."""
    cdef Py_ssize_t w, v, i, at, n = chart.length, stride = chart.stride
    cdef const double* factors
    cdef Vec[double] total, by_floor = splat(0.0), least = splat(1 / WIDEST)
    cdef double[LANES] root
    for v in range(LANES):
        root[v] = 0 if v else 1 / chart.inside[n * stride]
    for w in range(n, 0, -1):
        poll((n - w + 1) * (n - w + 1))
        factors = chart.factors + (w + 1) * stride + w
        for v in range(padded(n - w + 1) // LANES):
            i = v * LANES
            at = w * stride + i
            # As a left child and as a right one, over the sibling's width.
            total = load(root) if w == n else products(
                n - w - i, factors, stride, chart.outside + at + stride, stride, chart.inside + stride + i + w, stride
            ) + products(
                min(i + LANES - 1, n - w), factors, stride, chart.outside + at + stride - 1, stride - 1,
                chart.inside + stride + i - 1, stride - 1,
            )
            by_floor = by_floor + total * splat(FLOOR * chart.inverses[w])
            store(chart.outside + at, total * load(chart.emit + at))
            store(chart.sums + at, total * load(chart.inside + at) / maximum(load(chart.sums + at), least))
    return sum_of(by_floor)


cdef floating* spare_for(Layout at, vector[floating]& memory) except NULL nogil:
    cdef floating* spare = scratch(memory, at.labels + 32)
    cdef Py_ssize_t v, lanes = lanes_of(spare)
    for v in range(lanes):
        spare[v] = v <= (at.labels - 1) % lanes
    return spare


cdef int solve(Layout at, const floating* scores, floating* notes, double* log_z) except -1 nogil:
    cdef Chart chart
    cdef Py_ssize_t s, i, w, n, size, span = 0
    cdef vector[double] memory
    cdef vector[floating] small
    cdef floating* spare = spare_for(at, small)
    cdef double* start
    for s in range(at.sentences):
        n, log_z[s] = at.words[s + 1] - at.words[s], 0
        if not n:
            continue
        chart.length, chart.stride = n, padded(n) + LANES
        size = (n + 1) * chart.stride
        start = scratch(memory, 5 * size + 2 * chart.stride)
        chart.inside, chart.outside, chart.sums, chart.emit = start, start + size, start + 2 * size, start + 3 * size
        chart.factors, chart.scales, chart.inverses = start + 4 * size, start + 5 * size, start + 5 * size + n + 1
        memset(start, 0, 3 * size * sizeof(double))
        for i in range(n):
            poll((n - i) * at.labels)
            sum_labels(at, chart, scores, line_of(at, s, i, span), i, notes + 2 * span, spare)
            span += n - i
        log_z[s] = inside(chart)
        if not (-INFINITY < log_z[s] < INFINITY and outside(chart) < 1e-15):
            log_z[s] = NAN
        span -= n * (n + 1) // 2
        for i in range(n):
            for w in range(1, n - i + 1):
                notes[2 * span + 1] = chart.sums[w * chart.stride + i]
                span += 1
    return 0


cdef int write(
    Layout at, const floating* scores, const floating* notes, const double* log_z, const double* weights, floating* out
) except -1 nogil:
    """A row's last vector may spill into what follows it, so all is written in order."""
    cdef Py_ssize_t s, i, w, v, n, place, done = 0, span = 0, lanes = lanes_of(out), whole = (at.labels - 1) // lanes
    cdef Py_ssize_t ahead
    cdef vector[floating] small
    cdef floating* spare = spare_for(at, small)
    cdef const floating* row
    cdef floating* target
    cdef Vec[floating] top, share
    cdef unsigned mode = flush_denormals()
    for s in range(at.sentences):
        n = at.words[s + 1] - at.words[s]
        for i in range(n):
            place = line_of(at, s, i, span)
            ahead = to_next_line(at, n - i)
            if at.side:
                memset(out + done, 0, (place - done) * sizeof(floating))
            for w in range(n - i if log_z[s] == log_z[s] else 0):
                row = readable(at, scores, place, spare + lanes)
                target = out + place if row == scores + place else spare + lanes
                top = splat(notes[2 * (span + w)])
                share = splat(notes[2 * (span + w) + 1] * <floating>(weights[s] if weights else 1))
                prefetch(row + ahead + whole * lanes)
                for v in range(whole):
                    prefetch(row + ahead + v * lanes)
                    store(target + v * lanes, share * exponential(load(row + v * lanes) - top))
                store(target + whole * lanes, share * exponential(tail_of(row + whole * lanes, spare) - top))
                if target != out + place:
                    memcpy(out + place, target, at.labels * sizeof(floating))
                place += at.step
            done, span = place, span + n - i
    if at.side:
        memset(out + done, 0, (at.size - done) * sizeof(floating))
    restore_mode(mode)
    return 0


cdef Py_ssize_t lay_out(Layout* at, scores, Py_ssize_t labels, words) except -1:
    """Returns the number of spans."""
    cdef Py_ssize_t s, n, spans = 0, axes = scores.ndim
    at.words, at.sentences, at.labels = offsets_of(words, 1 << 31), len(words) - 1, labels
    at.step, at.side, at.size = scores.shape[axes - 1], scores.shape[1] if axes == 4 else 0, scores.size
    for s in range(at.sentences):
        n = at.words[s + 1] - at.words[s]
        spans += n * (n + 1) // 2
        if axes == 4 and n > at.side:
            raise ValueError("a sentence is longer than the scores")
    is_table = scores.shape == (spans, at.step) and not at.step * scores.itemsize % VECTOR_BYTES
    if not (is_table or scores.shape == (at.sentences, at.side, at.side, labels)) or not 0 < labels <= at.step:
        raise ValueError("the scores do not describe these spans")
    return spans


def sums(scores, Py_ssize_t labels, words, log_z):
    """Fill `log_z`, with NaN where a sentence is to be redone. Returns the notes that `marginals` needs."""
    cdef Layout at
    cdef cnp.npy_intp size = 2 * lay_out(&at, scores, labels, words)
    cdef int kind = cnp.NPY_FLOAT64 if scores.itemsize == 8 else cnp.NPY_FLOAT32
    notes = cnp.PyArray_EMPTY(1, &size, kind, 0)
    cdef void* source = data_of(scores, kind, 0)
    cdef void* noted = data_of(notes, kind, 0)
    cdef double* totals = doubles(log_z, at.sentences)
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            if kind == cnp.NPY_FLOAT64:
                solve(at, <double*>source, <double*>noted, totals)
            else:
                solve(at, <float*>source, <float*>noted, totals)
    finally:
        restore_mode(mode)
    return notes


def marginals(scores, Py_ssize_t labels, words, log_z, notes, weights, out):
    """Write the marginals, times `weights`, of the sentences whose log Z is not NaN. A table may be its own `out`."""
    cdef Layout at
    cdef Py_ssize_t spans = lay_out(&at, scores, labels, words)
    cdef int kind = cnp.NPY_FLOAT64 if scores.itemsize == 8 else cnp.NPY_FLOAT32
    cdef void* source = data_of(scores, kind, 0)
    cdef void* noted = data_of(notes, kind, 2 * spans)
    cdef void* target = data_of(out, kind, at.size)
    cdef const double* totals = doubles(log_z, at.sentences)
    cdef const double* weight = <const double*>NULL if weights is None else doubles(weights, at.sentences)
    with nogil:
        if kind == cnp.NPY_FLOAT64:
            write(at, <double*>source, <double*>noted, totals, weight, <double*>target)
        else:
            write(at, <float*>source, <float*>noted, totals, weight, <float*>target)
