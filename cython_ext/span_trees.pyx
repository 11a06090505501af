"""Log Z and marginals of binary trees whose spans are labelled independently.

With e[w, i] the sum of exp(score) over the labels of the span of w words from word i:

    inside[w, i] = (FLOOR + e[w, i] sum over k of f[w, k] inside[k, i] inside[w - k, i + k]) / norm[w]

All spans of one width share a scale, so the cubic loop has no exponential and runs along i in whole vectors of
float64. f[w, k] <= 1 brings the splits to one scale. The outside pass is the derivative of log Z.

FLOOR exceeds whatever underflows, so its derivative bounds the error. A sentence whose bound is not negligible is
left untouched and gets NaN for log Z, to be redone in log space.
"""

cimport numpy as cnp
from cython cimport floating
from libc.math cimport INFINITY, NAN, log
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, new_array
from gmcrf._kernels.charts cimport Sentence, list_sentences
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, check_width, exponential, exponentiate, flush_denormals, lanes_of, load, max_of, maximum,
    restore_mode, scratch, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 8

cdef double FLOOR = 1e-280

cdef struct Chart:  # each buffer is (width, start), with zeros on both sides of a row
    Py_ssize_t length, stride
    double* tops  # the largest score of a span's labels
    double* sums  # of exp(score - top) over them
    double* emit  # e / norm
    double* inside
    double* outside  # the derivative by the sum over splits
    double* shares  # the span's marginal / sums
    double* factors  # (width, split)
    double* scales  # per width
    double* norms


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    return (size + LANES - 1) // LANES * LANES


cdef inline void sum_labels(Chart chart, const floating* row, const floating* padding, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t i, w, v, lanes = lanes_of(row)
    cdef Vec[floating] terms
    cdef floating top
    for i in range(chart.length):
        for w in range(1, chart.length - i + 1):
            terms = load(row) + load(padding)
            for v in range(1, width // lanes):
                terms = maximum(terms, load(row + v * lanes) + load(padding + v * lanes))
            chart.tops[w * chart.stride + i] = max_of(terms)
            row += width
    row -= chart.length * (chart.length + 1) // 2 * width
    for i in range(chart.length):
        for w in range(1, chart.length - i + 1):
            top, terms = chart.tops[w * chart.stride + i], splat(<floating>0)
            for v in range(width // lanes if top > -INFINITY else 0):
                terms = terms + exponential(load(row + v * lanes) + load(padding + v * lanes) - splat(top))
            chart.sums[w * chart.stride + i] = sum_of(terms)
            row += width


cdef inline void share_labels(
    Chart chart, floating* row, const floating* padding, Py_ssize_t width, double weight
) noexcept nogil:
    cdef Py_ssize_t i, w, v, lanes = lanes_of(row)
    cdef floating top, share
    for i in range(chart.length):
        for w in range(1, chart.length - i + 1):
            top, share = chart.tops[w * chart.stride + i], chart.shares[w * chart.stride + i] * weight
            top = top if top > -INFINITY else 0
            for v in range(width // lanes):
                store(
                    row + v * lanes,
                    splat(share) * exponential(load(row + v * lanes) + load(padding + v * lanes) - splat(top)),
                )
            row += width


cdef double inside(Chart chart) noexcept nogil:
    cdef Py_ssize_t w, v, i, k, count, n = chart.length, stride = chart.stride
    cdef double* emit
    cdef double* factors
    cdef double* row
    cdef double scale, inverse
    cdef Vec[double] total, most
    for w in range(1, n + 1):
        count = n - w + 1
        emit, factors, row = chart.emit + w * stride, chart.factors + w * stride, chart.inside + w * stride
        for i in range(padded(count)):
            emit[i] = chart.tops[w * stride + i] if i < count else -INFINITY
        scale = exponentiate(emit, padded(count))
        if w > 1:
            for k in range(padded(w)):
                factors[k] = chart.scales[k] + chart.scales[w - k] if 0 < k < w else -INFINITY
            scale += exponentiate(factors, padded(w))
        most = splat(FLOOR)
        for v in range(padded(count) // LANES):
            i = v * LANES
            total = splat(<double>(w == 1))
            for k in range(1, w):
                total = total + splat(factors[k]) * load(chart.inside + k * stride + i) * load(
                    chart.inside + (w - k) * stride + i + k
                )
            store(emit + i, load(emit + i) * load(chart.sums + w * stride + i))
            store(row + i, total * load(emit + i) + splat(FLOOR))
            most = maximum(most, load(row + i))
        chart.norms[w] = max_of(most)
        chart.scales[w], inverse = scale + log(chart.norms[w]), 1 / chart.norms[w]
        for v in range(padded(count) // LANES):
            i = v * LANES
            store(row + i, load(row + i) * splat(inverse))
            store(emit + i, load(emit + i) * splat(inverse))
    return chart.scales[n]


cdef double outside(Chart chart) noexcept nogil:
    """Returns the bound on the relative error."""
    cdef Py_ssize_t w, v, i, k, at, n = chart.length, stride = chart.stride
    cdef Vec[double] as_left, as_right, by_floor
    cdef double bound = 0
    cdef double[LANES] first
    for k in range(LANES):
        first[k] = k == 0
    for w in range(n, 0, -1):
        by_floor = splat(0.0)
        for v in range(padded(n - w + 1) // LANES):
            i = v * LANES
            as_left, as_right, at = load(first) * splat(<double>(w == n)), splat(0.0), w * stride + i
            for k in range(1, n - w - i + 1):  # the sibling's width
                as_left = as_left + splat(chart.factors[(w + k) * stride + w]) * load(
                    chart.outside + at + k * stride
                ) * load(chart.inside + k * stride + i + w)
            for k in range(1, min(i + LANES, n - w + 1)):
                as_right = as_right + splat(chart.factors[(w + k) * stride + w]) * load(
                    chart.outside + at + k * stride - k
                ) * load(chart.inside + k * stride + i - k)
            as_left = as_left + as_right
            by_floor = by_floor + as_left
            store(chart.outside + at, as_left * load(chart.emit + at))
            store(chart.shares + at, as_left * load(chart.inside + at) / maximum(load(chart.sums + at), splat(1.0)))
        bound += sum_of(by_floor) * (FLOOR / chart.norms[w])
    return bound


cdef int solve(
    Table spans, floating* scores, vector[Sentence]& sentences, const double* weights, bint overwrite, double* log_z
) except -1 nogil:
    cdef Chart chart
    cdef Py_ssize_t s, n, size, width = spans.width
    cdef vector[double] memory
    cdef vector[floating] padding = vector[floating](width)
    cdef double* start
    cdef floating* rows
    cdef unsigned mode
    for s in range(spans.states, width):
        padding[s] = -INFINITY
    for s in range(<Py_ssize_t>sentences.size()):
        n, rows, log_z[s] = sentences[s].length, scores + sentences[s].span * width, 0
        if not n:
            continue
        chart.length, chart.stride = n, padded(n) + LANES
        size = (n + 1) * chart.stride
        start = scratch(memory, 7 * size + 2 * chart.stride)
        chart.inside, chart.outside, chart.sums, chart.tops = start, start + size, start + 2 * size, start + 3 * size
        chart.emit, chart.shares, chart.factors = start + 4 * size, start + 5 * size, start + 6 * size
        chart.scales, chart.norms = start + 7 * size, start + 7 * size + chart.stride
        memset(start, 0, 3 * size * sizeof(double))
        mode = flush_denormals()
        sum_labels(chart, rows, padding.data(), width)
        log_z[s] = inside(chart)
        if not (-INFINITY < log_z[s] < INFINITY and outside(chart) < 1e-15):
            log_z[s] = NAN
        elif overwrite:
            share_labels(chart, rows, padding.data(), width, weights[s] if weights else 1)
        restore_mode(mode)
    return 0


def marginals(Table spans not None, words, weights, bint overwrite):
    """Each sentence's log Z, or NaN. With `overwrite`, the table gets the marginals, times `weights`."""
    cdef vector[Sentence] sentences
    list_sentences(sentences, spans, words)
    check_width(spans.width)
    cdef const double* weight = <const double*>NULL if weights is None else doubles(weights, sentences.size())
    log_z = new_array(cnp.NPY_FLOAT64, sentences.size())
    cdef double* out = doubles(log_z, 0)
    with nogil:
        if spans.is_double:
            solve(spans, <double*>spans.dense_data, sentences, weight, overwrite, out)
        else:
            solve(spans, <float*>spans.dense_data, sentences, weight, overwrite, out)
    return log_z
