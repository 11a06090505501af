"""Log Z and marginals of trees under a sparse grammar, on probabilities that are rescaled at each span.

With e = exp(span scores) and m = exp(rule scores), each divided by its row's largest entry:

    right[k, j, (A, B)] = sum over C of m[k, A -> B C] top[k, j, C]
    left[i, k, (A, B)]  = top[i, k, B]
    below[i, j, A]      = sum over B and k of f[k] left[i, k, (A, B)] right[k, j, (A, B)]
    top[i, j, B]        = (FLOOR + sum over states s with that top of e[i, j, s] below[i, j, bottom of s]) / norm

`norm` makes a span's largest entry 1, and f[k] <= 1 brings the splits to one scale. Rules are visited once per span,
and the cubic loop is a plain product of vectors over the pairs (A, B). The outside pass is the derivative of log Z.
It stops at spans whose marginal is below the rounding error, which under trained weights is most of them.

FLOOR exceeds whatever underflows, so its derivative bounds the error. A sentence whose bound is not negligible is
left untouched and gets NaN for log Z, to be redone in log space.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY, NAN, log
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, new_array
from gmcrf._kernels.charts cimport Grammar, Sentence, list_sentences, read_grammar, span_at
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.simd cimport (
    Vec, check_width, exponentiate, flush_denormals, lanes_of, largest, load, restore_mode, scratch, splat, store,
    sum_of,
)
from gmcrf._kernels.tables cimport Table, gather, scatter

cnp.import_array()

cdef enum Buffer:
    EMIT  # (span, state): e, and in the end the marginals
    TOP  # (span, symbol)
    BELOW
    LEFT  # (span, pair)
    RIGHT
    BY_RIGHT  # the derivative by `right`
    BY_LEFT  # (end, pair), for the spans of one start
    RULE  # (gap, rule): m, and in the end the marginals
    BY_RULE  # for one gap
    BY_TOP  # for one span
    BY_BELOW
    PAIRS
    GATHERED  # (rule,)
    FACTORS  # (split,): f
    BUFFERS


@cython.final
cdef class Chart:
    """One sentence at a time. `symbols` and `pairs` are the padded lengths of rows."""

    cdef Table spans, rules
    cdef Grammar grammar
    cdef Sentence sentence
    cdef Py_ssize_t symbols, pairs
    cdef void* buffers[<int>BUFFERS]
    cdef vector[double] scales, norms  # per span; the true inside scores are top * exp(scale)
    cdef double total  # of the root's top


cdef inline Py_ssize_t padded(Py_ssize_t size) noexcept nogil:
    return (size + 15) & ~15


cdef inline floating floor_of(const floating* _row) noexcept nogil:
    return 1e-28 if sizeof(floating) == 4 else 1e-280


cdef inline floating* row_of(Chart chart, Buffer buffer, Py_ssize_t offset, const floating* _like) noexcept nogil:
    return <floating*>chart.buffers[<int>buffer] + offset


cdef inline floating dot(const floating* a, const floating* b, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t k = 0, lanes = lanes_of(a)
    cdef Vec[floating] terms = splat(<floating>0)
    while k + lanes <= size:
        terms = terms + load(a + k) * load(b + k)
        k += lanes
    cdef floating total = sum_of(terms)
    for k in range(k, size):
        total += a[k] * b[k]
    return total


cdef inline void add_product(
    floating* out, floating factor, const floating* a, const floating* b, Py_ssize_t size
) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(a)
    for v in range(size // lanes):
        store(out + v * lanes, load(out + v * lanes) + splat(factor) * load(a + v * lanes) * load(b + v * lanes))


cdef inline floating read_row(Table table, Py_ssize_t row, Py_ssize_t used, floating* out) noexcept nogil:
    """out = exp(scores - largest), and zero past the first `used`. Returns the largest."""
    cdef Py_ssize_t k
    gather(table, row, out)
    for k in range(used, table.size):
        out[k] = -INFINITY
    return exponentiate(out, table.size)


cdef inline double weigh_splits(Chart chart, Py_ssize_t i, Py_ssize_t j, floating* factors) noexcept nogil:
    """Fill f, from the first split on. Returns the scale that it brings them to."""
    cdef Py_ssize_t k, n = chart.sentence.length, count = j - i - 1
    cdef const double* scales = chart.scales.data()
    cdef const double* own = scales + span_at(n, i, i + 1)
    cdef double most = -INFINITY
    for k in range(count):
        most = max(most, own[k] + scales[span_at(n, i + 1 + k, j)])
    for k in range(count):
        factors[k] = own[k] + scales[span_at(n, i + 1 + k, j)] - (most if most > -INFINITY else 0)
    for k in range(count, padded(count)):
        factors[k] = -INFINITY
    exponentiate(factors, padded(count))
    return most


cdef inline double inside_span(Chart chart, Py_ssize_t i, Py_ssize_t j, const floating* rule) noexcept nogil:
    """Fill the span's rows, and return its scale."""
    cdef Grammar g = chart.grammar
    cdef Py_ssize_t k, c, n = chart.sentence.length, at = span_at(n, i, j), pairs = chart.pairs
    cdef floating* emit = row_of(chart, EMIT, at * chart.spans.size, rule)
    cdef floating* top = row_of(chart, TOP, at * chart.symbols, rule)
    cdef floating* below = row_of(chart, BELOW, at * chart.symbols, rule)
    cdef floating* left = row_of(chart, LEFT, at * pairs, rule)
    cdef floating* right = row_of(chart, RIGHT, at * pairs, rule)
    cdef floating* by_pair = row_of(chart, PAIRS, 0, rule)
    cdef floating* factors = row_of(chart, FACTORS, 0, rule)
    cdef double scale = read_row(chart.spans, chart.sentence.span + at, g.states, emit)
    memset(right, 0, pairs * sizeof(floating))
    if j > i + 1 and scale > -INFINITY:
        scale += weigh_splits(chart, i, j, factors)
    if scale == -INFINITY:
        memset(left, 0, pairs * sizeof(floating))
        return scale
    for c in range(chart.symbols):
        top[c] = floor_of(rule) if c < g.symbols else 0
        below[c] = 0
    if j == i + 1:
        for c in range(g.symbols):
            below[c] = g.is_lexical[c]
    else:
        memset(by_pair, 0, pairs * sizeof(floating))
        for k in range(i + 1, j):
            add_product(
                by_pair, factors[k - i - 1], left - (j - k) * pairs,
                row_of(chart, RIGHT, span_at(n, k, j) * pairs, rule), pairs,
            )
        for k in range(g.pairs):
            below[g.parent[k]] += by_pair[k]
    for k in range(g.states):
        top[g.top[k]] += emit[k] * below[g.bottom[k]]
    cdef floating value, norm = largest(top, chart.symbols), inverse = 1 / norm
    for c in range(chart.symbols):
        top[c] *= inverse
    for k in range(g.pairs if j < n else 0):
        left[k] = top[g.left[k]]
    for k in range(g.pairs if j < n else 0, pairs):
        left[k] = 0
    for c in range(g.symbols if i else 0):
        if g.is_wide[c] or j == i + 1:
            value = top[c]
            for k in range(g.by_right[c], g.by_right[c + 1]):
                right[g.pair[k]] += rule[k] * value
    chart.norms[at] = norm
    return scale + log(norm)


cdef double inside(Chart chart, floating* rules) except? -1 nogil:
    cdef Py_ssize_t i, j, c, n = chart.sentence.length
    cdef floating* rule
    cdef double log_z = 0
    for i in range(n - 1, -1, -1):
        rule = rules + i * chart.rules.size
        if i:  # every tree has one rule at each gap
            log_z += read_row(chart.rules, chart.sentence.gap + i - 1, chart.grammar.rules, rule)
        for j in range(i + 1, n + 1):
            poll((j - i) * chart.pairs + chart.rules.size + chart.spans.size)
            chart.scales[span_at(n, i, j)] = inside_span(chart, i, j, rule)
    if chart.scales[n - 1] == -INFINITY:
        return -INFINITY
    chart.total = 0
    for c in range(chart.grammar.symbols):
        chart.total += chart.grammar.is_root[c] * row_of(chart, TOP, (n - 1) * chart.symbols, rules)[c]
    return log_z + chart.scales[n - 1] + log(chart.total)


cdef inline double outside_span(Chart chart, Py_ssize_t i, Py_ssize_t j, const floating* rule) noexcept nogil:
    """Turn the span's e into marginals, and pass its derivatives down. Returns the derivative by its FLOOR."""
    cdef Grammar g = chart.grammar
    cdef Py_ssize_t k, c, begin, end, n = chart.sentence.length, at = span_at(n, i, j), pairs = chart.pairs
    cdef floating* emit = row_of(chart, EMIT, at * chart.spans.size, rule)
    cdef floating* top = row_of(chart, TOP, at * chart.symbols, rule)
    cdef floating* below = row_of(chart, BELOW, at * chart.symbols, rule)
    cdef floating* left = row_of(chart, LEFT, at * pairs, rule)
    cdef floating* by_left = row_of(chart, BY_LEFT, j * pairs, rule)
    cdef floating* by_right = row_of(chart, BY_RIGHT, at * pairs, rule)
    cdef floating* by_top = row_of(chart, BY_TOP, 0, rule)
    cdef floating* by_below = row_of(chart, BY_BELOW, 0, rule)
    cdef floating* by_rule = row_of(chart, BY_RULE, 0, rule)
    cdef floating* by_pair = row_of(chart, PAIRS, 0, rule)
    cdef floating* gathered = row_of(chart, GATHERED, 0, rule)
    cdef floating* factors = row_of(chart, FACTORS, 0, rule)
    cdef floating value = dot(by_left, left, pairs) + dot(by_right, row_of(chart, RIGHT, at * pairs, rule), pairs)
    if j - i < n and value < (1e-8 if sizeof(floating) == 4 else 1e-20) or chart.scales[at] == -INFINITY:
        memset(emit, 0, chart.spans.size * sizeof(floating))
        return 0
    for c in range(g.symbols):
        by_top[c], by_below[c] = g.is_root[c] / chart.total if j - i == n else 0, 0
    for k in range(g.pairs if j < n else 0):
        by_top[g.left[k]] += by_left[k]
    for c in range(g.symbols if i else 0):
        if g.is_wide[c] or j == i + 1:
            begin, end, value = g.by_right[c], g.by_right[c + 1], top[c]
            for k in range(begin, end):
                gathered[k] = by_right[g.pair[k]]
                by_rule[k] += gathered[k] * value
            by_top[c] += dot(gathered + begin, rule + begin, end - begin)
    cdef double by_floor = 0
    value = 1 / chart.norms[at]
    for c in range(g.symbols):
        by_top[c] *= value
        by_floor += by_top[c]
    for k in range(g.states):
        value = by_top[g.top[k]] * emit[k]
        by_below[g.bottom[k]] += value
        emit[k] = value * below[g.bottom[k]]
    if j > i + 1:
        for k in range(g.pairs):
            by_pair[k] = by_below[g.parent[k]]
        weigh_splits(chart, i, j, factors)
        for k in range(i + 1, j):
            at, value = span_at(n, k, j) * pairs, factors[k - i - 1]
            add_product(by_left - (j - k) * pairs, value, by_pair, row_of(chart, RIGHT, at, rule), pairs)
            add_product(row_of(chart, BY_RIGHT, at, rule), value, by_pair, left - (j - k) * pairs, pairs)
    return by_floor


cdef double outside(Chart chart, floating* rules) except? -1 nogil:
    """Returns the bound on the relative error."""
    cdef Py_ssize_t i, j, k, n = chart.sentence.length, size = chart.rules.size
    cdef floating* by_rule = row_of(chart, BY_RULE, 0, rules)
    cdef double by_floor = 0
    memset(chart.buffers[<int>BY_RIGHT], 0, n * (n + 1) // 2 * chart.pairs * sizeof(floating))
    memset(chart.buffers[<int>PAIRS], 0, chart.pairs * sizeof(floating))
    for i in range(n):
        memset(chart.buffers[<int>BY_LEFT], 0, (n + 1) * chart.pairs * sizeof(floating))
        memset(by_rule, 0, size * sizeof(floating))
        for j in range(n, i, -1):
            poll((j - i) * chart.pairs + size + chart.spans.size)
            by_floor += outside_span(chart, i, j, rules + i * size)
        for k in range(size if i else 0):
            rules[i * size + k] *= by_rule[k]
    return by_floor * floor_of(rules)


cdef floating* allot(Chart chart, vector[floating]& memory) except NULL nogil:
    """Returns the rules' buffer."""
    cdef Py_ssize_t b, total = 0, n = chart.sentence.length, count = n * (n + 1) // 2
    cdef Py_ssize_t[<int>BUFFERS] sizes
    sizes[<int>EMIT] = count * chart.spans.size
    sizes[<int>TOP] = sizes[<int>BELOW] = count * chart.symbols
    sizes[<int>LEFT] = sizes[<int>RIGHT] = sizes[<int>BY_RIGHT] = count * chart.pairs
    sizes[<int>BY_LEFT], sizes[<int>PAIRS] = (n + 1) * chart.pairs, chart.pairs
    sizes[<int>RULE], sizes[<int>FACTORS] = n * chart.rules.size, n
    sizes[<int>BY_RULE] = sizes[<int>GATHERED] = chart.rules.size
    sizes[<int>BY_TOP] = sizes[<int>BY_BELOW] = chart.symbols
    for b in range(<int>BUFFERS):
        total += padded(sizes[b])
    cdef floating* start = scratch(memory, total)
    for b in range(<int>BUFFERS):
        chart.buffers[b] = start
        start += padded(sizes[b])
    chart.scales.resize(count)
    chart.norms.resize(count)
    return <floating*>chart.buffers[<int>RULE]


cdef int solve(
    Chart chart, vector[Sentence]& sentences, const double* weights, bint overwrite, double* log_z,
    vector[floating]& memory,
) except -1 nogil:
    cdef Py_ssize_t s, k, n
    cdef floating* rules
    cdef double weight
    for s in range(<Py_ssize_t>sentences.size()):  # the longest decides the memory, which then never moves
        if sentences[s].length >= chart.sentence.length:
            chart.sentence = sentences[s]
    rules = allot(chart, memory)
    for s in range(<Py_ssize_t>sentences.size()):
        chart.sentence, n, weight = sentences[s], sentences[s].length, weights[s] if weights else 1
        if not n:
            log_z[s] = 0
            continue
        log_z[s] = inside(chart, rules)
        if not (-INFINITY < log_z[s] < INFINITY and outside(chart, rules) < (1e-7 if sizeof(floating) == 4 else 1e-15)):
            log_z[s] = NAN
        elif overwrite:
            for k in range(n * (n + 1) // 2):
                scatter(chart.spans, chart.sentence.span + k, row_of(chart, EMIT, k * chart.spans.size, rules), weight)
            for k in range(1, n):
                scatter(chart.rules, chart.sentence.gap + k - 1, rules + k * chart.rules.size, weight)
    return 0


def marginals(Table spans not None, Table rules not None, words, grammar, weights, bint overwrite):
    """Each sentence's log Z, or NaN. With `overwrite`, the tables get their marginals, times `weights`."""
    cdef Chart chart = Chart()
    cdef vector[Sentence] sentences
    cdef vector[float] singles
    cdef vector[double] twice
    list_sentences(sentences, spans, words)
    read_grammar(&chart.grammar, grammar, spans, rules, sentences)
    check_width(spans.width)
    check_width(rules.width)
    chart.spans, chart.rules = spans, rules
    chart.symbols, chart.pairs = padded(chart.grammar.symbols), padded(chart.grammar.pairs)
    cdef const double* weight = <const double*>NULL if weights is None else doubles(weights, sentences.size())
    log_z = new_array(cnp.NPY_FLOAT64, sentences.size())
    cdef double* out = doubles(log_z, 0)
    if overwrite:
        rules.open_totals()
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            if spans.is_double:
                solve(chart, sentences, weight, overwrite, out, twice)
            else:
                solve(chart, sentences, weight, overwrite, out, singles)
    finally:
        restore_mode(mode)
    return log_z
