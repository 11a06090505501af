"""Trees under a grammar, in log space and float64: sums that cannot overflow, and the walks of choices.pyx.

With + for log-sum-exp or for max, and * for adding scores:

    right[k, j, (A, B)] = + over C of rule[k, A -> B C] * top[k, j, C]
    below[i, j, A]      = + over k and B of top[i, k, B] * right[k, j, (A, B)]
    top[i, j, B]        = + over states s with that top of span[i, j, s] * below[i, j, bottom of s]

Marginals flow back down the same sums: each term takes its share of its total's marginal.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, exp, isnan, log
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, new_array
from gmcrf._kernels.charts cimport Grammar, Sentence, list_sentences, read_grammar, span_at
from gmcrf._kernels.choices cimport Chooser
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.tables cimport Table, gather, scatter

cnp.import_array()

cdef struct Node:
    Py_ssize_t i, j, symbol


cdef inline double share(double term, double total) noexcept nogil:
    return exp(term - total) if term > -INFINITY else 0


@cython.final
cdef class Chart:
    """One sentence at a time. Buffers are (span, symbol) or (span, pair)."""

    cdef Table spans, rules
    cdef Grammar grammar
    cdef vector[Sentence] sentences
    cdef Sentence sentence
    cdef bint is_sum
    cdef vector[double] top, below, right
    cdef vector[double] left  # (end, pair): top[i, end, B] for the present start i
    cdef vector[double] span, rule  # the scores of one span and of one gap
    cdef vector[double] terms, sums

    def __cinit__(self, Table spans not None, Table rules not None, words, grammar, bint is_sum):
        list_sentences(self.sentences, spans, words)
        read_grammar(&self.grammar, grammar, spans, rules, self.sentences)
        self.spans, self.rules, self.is_sum = spans, rules, is_sum
        cdef Py_ssize_t most = max(spans.size, rules.size, self.grammar.pairs, self.grammar.symbols)
        self.span.resize(most)
        self.rule.resize(most)
        self.terms.resize(most)
        self.sums.resize(most)

    cdef void collect(self, double* out, Py_ssize_t size, const int32_t* homes, Py_ssize_t count) noexcept nogil:
        """out[h] is the total of the terms whose home is h."""
        cdef const double* terms = self.terms.data()
        cdef Py_ssize_t k
        for k in range(size):
            out[k], self.sums[k] = -INFINITY, 0
        for k in range(count):
            out[homes[k]] = max(out[homes[k]], terms[k])
        if self.is_sum:
            for k in range(count):
                self.sums[homes[k]] += share(terms[k], out[homes[k]])
            for k in range(size):
                out[k] += log(self.sums[k])

    cdef void split(self, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
        """terms: for each pair, the total over the span's splits."""
        cdef Py_ssize_t k, p, pairs = self.grammar.pairs, n = self.sentence.length
        cdef double* terms = self.terms.data()
        cdef const double* left
        cdef const double* right
        for p in range(pairs):
            terms[p], self.sums[p] = -INFINITY, 0
        for k in range(i + 1, j):
            left, right = self.left.data() + k * pairs, self.right.data() + span_at(n, k, j) * pairs
            for p in range(pairs):
                terms[p] = max(terms[p], left[p] + right[p])
        if self.is_sum:
            for k in range(i + 1, j):
                left, right = self.left.data() + k * pairs, self.right.data() + span_at(n, k, j) * pairs
                for p in range(pairs):
                    self.sums[p] += share(left[p] + right[p], terms[p])
            for p in range(pairs):
                terms[p] += log(self.sums[p])

    cdef double fill(self, Py_ssize_t number) except? -1 nogil:
        """Returns log Z or the best score."""
        self.sentence = self.sentences[number]
        cdef Grammar g = self.grammar
        cdef Py_ssize_t i, j, k, c, at, n = self.sentence.length, count = n * (n + 1) // 2
        cdef double* top
        cdef double* below
        if not n:
            return 0
        self.top.resize(count * g.symbols)
        self.below.resize(count * g.symbols)
        self.right.resize(count * g.pairs)
        self.left.resize((n + 1) * g.pairs)
        for i in range(n - 1, -1, -1):
            if i:
                gather(self.rules, self.sentence.gap + i - 1, self.rule.data())
            for j in range(i + 1, n + 1):
                poll((j - i) * g.pairs + g.rules + g.states)
                at = span_at(n, i, j)
                top, below = &self.top[at * g.symbols], &self.below[at * g.symbols]
                if j == i + 1:
                    for c in range(g.symbols):
                        below[c] = 0 if g.is_lexical[c] else -INFINITY
                else:
                    self.split(i, j)
                    self.collect(below, g.symbols, g.parent, g.pairs)
                gather(self.spans, self.sentence.span + at, self.span.data())
                for k in range(g.states):
                    self.terms[k] = self.span[k] + below[g.bottom[k]]
                self.collect(top, g.symbols, g.top, g.states)
                for k in range(g.pairs):
                    self.left[j * g.pairs + k] = top[g.left[k]]
                if i:
                    for c in range(g.symbols):
                        for k in range(g.by_right[c], g.by_right[c + 1]):
                            self.terms[k] = self.rule[k] + top[c]
                    self.collect(self.right.data() + at * g.pairs, g.pairs, g.pair, g.rules)
        cdef double best = -INFINITY, total = 0
        top = &self.top[(n - 1) * g.symbols]
        for c in range(g.symbols):
            best = max(best, top[c]) if g.is_root[c] else best
        for c in range(g.symbols):
            total += share(top[c], best) if g.is_root[c] else 0
        return best + log(total) if self.is_sum else best

    cdef int spread(self, double log_z, double weight) except -1 nogil:
        """Give the tables their marginals."""
        cdef Grammar g = self.grammar
        cdef Py_ssize_t i, j, k, c, p, at, other, n = self.sentence.length
        cdef vector[double] of_top = vector[double](self.top.size()), of_right = vector[double](self.right.size())
        cdef vector[double] of_below, of_span = vector[double](self.spans.size), of_rule
        cdef double* top
        cdef double* below
        cdef double amount
        for c in range(g.symbols if n and log_z > -INFINITY else 0):
            of_top[(n - 1) * g.symbols + c] = share(self.top[(n - 1) * g.symbols + c], log_z) if g.is_root[c] else 0
        for i in range(n):
            of_rule.assign(self.rules.size, 0)
            if i:
                gather(self.rules, self.sentence.gap + i - 1, self.rule.data())
            for j in range(n, i, -1):
                poll((j - i) * g.pairs + g.rules + g.states)
                at = span_at(n, i, j)
                top, below = &self.top[at * g.symbols], &self.below[at * g.symbols]
                for c in range(g.symbols if i else 0):
                    for k in range(g.by_right[c], g.by_right[c + 1]):
                        p = at * g.pairs + g.pair[k]
                        amount = of_right[p] * share(self.rule[k] + top[c], self.right[p])
                        of_rule[k] += amount
                        of_top[at * g.symbols + c] += amount
                gather(self.spans, self.sentence.span + at, self.span.data())
                of_below.assign(g.symbols, 0)
                for k in range(g.states):
                    amount = of_top[at * g.symbols + g.top[k]]
                    of_span[k] = amount * share(self.span[k] + below[g.bottom[k]], top[g.top[k]])
                    of_below[g.bottom[k]] += of_span[k]
                scatter(self.spans, self.sentence.span + at, of_span.data(), weight)
                for k in range(i + 1, j):
                    at, other = span_at(n, i, k) * g.symbols, span_at(n, k, j) * g.pairs
                    for p in range(g.pairs):
                        if of_below[g.parent[p]]:
                            amount = share(self.top[at + g.left[p]] + self.right[other + p], below[g.parent[p]])
                            of_top[at + g.left[p]] += amount * of_below[g.parent[p]]
                            of_right[other + p] += amount * of_below[g.parent[p]]
            if i:
                scatter(self.rules, self.sentence.gap + i - 1, of_rule.data(), weight)
        return 0

    cdef int descend(self, Chooser chooser) except -1 nogil:
        """One walk: at each span a state, then a split and a left child, then a right child."""
        cdef Grammar g = self.grammar
        cdef Py_ssize_t i, j, k, c, p, r, at, state, n = self.sentence.length
        cdef int64_t chosen
        cdef vector[Node] waiting
        if not n:
            return 0
        for c in range(g.symbols):
            if g.is_root[c]:
                chooser.offer(self.top[(n - 1) * g.symbols + c], c)
        waiting.push_back(Node(0, n, chooser.choose()))
        while not waiting.empty():
            i, j, c = waiting.back().i, waiting.back().j, waiting.back().symbol
            poll((j - i) * g.pairs + g.rules + g.states)
            waiting.pop_back()
            at = span_at(n, i, j)
            gather(self.spans, self.sentence.span + at, self.span.data())
            for k in range(g.states):
                if g.top[k] == c:
                    chooser.offer(self.span[k] + self.below[at * g.symbols + g.bottom[k]], k)
            state = chooser.choose()
            chooser.keep(self.sentence.span + at, state)
            if j == i + 1:
                continue
            for p in range(g.pairs):
                for k in range(i + 1, j if g.parent[p] == g.bottom[state] else 0):
                    chooser.offer(
                        self.top[span_at(n, i, k) * g.symbols + g.left[p]] + self.right[span_at(n, k, j) * g.pairs + p],
                        k * g.pairs + p,
                    )
            chosen = chooser.choose()
            k, p = chosen // g.pairs, chosen % g.pairs
            gather(self.rules, self.sentence.gap + k - 1, self.rule.data())
            for c in range(g.symbols):
                for r in range(g.by_right[c], g.by_right[c + 1]):
                    if g.pair[r] == p:
                        chooser.offer(self.rule[r] + self.top[span_at(n, k, j) * g.symbols + c], c)
            waiting.push_back(Node(k, j, chooser.choose()))
            waiting.push_back(Node(i, k, g.left[p]))
        return 0


def marginals(Table spans, Table rules, words, grammar, weights, bint overwrite, log_z):
    """Solve the sentences whose log Z is NaN. With `overwrite`, the tables get their marginals, times `weights`."""
    cdef Chart chart = Chart(spans, rules, words, grammar, True)
    cdef Py_ssize_t s, count = chart.sentences.size()
    cdef const double* weight = <const double*>NULL if weights is None else doubles(weights, count)
    cdef double* total = doubles(log_z, count)
    if overwrite:
        rules.open_totals()
    with nogil:
        for s in range(count):
            if isnan(total[s]):
                total[s] = chart.fill(s)
                if overwrite:
                    chart.spread(total[s], weight[s] if weight else 1)


def walk(Table spans, Table rules, words, grammar, Chooser chooser not None):
    """Let the chooser walk each sentence. Returns their best scores, or their log Z if it is sampling."""
    cdef Chart chart = Chart(spans, rules, words, grammar, chooser.is_sampling)
    cdef Py_ssize_t s, count = chart.sentences.size()
    totals = new_array(cnp.NPY_FLOAT64, count)
    cdef double* total = doubles(totals, count)
    with nogil:
        for s in range(count):
            total[s] = chart.fill(s)
            chooser.begin(total[s])
            while chooser.next_walk():
                chart.descend(chooser)
    return totals
