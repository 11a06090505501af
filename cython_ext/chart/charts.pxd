# What the kernels of trees share. They take
#
#   spans    a dense Table with a row for each span [i, j) of each sentence, ordered by i and then by j
#   rules    a Table with a row for each gap between words: the scores of binary rules that split there
#   words    the sentences' boundaries
#   grammar  gmcrf.structures.constituency.grammar.Productions
#
# A span's state is a chain of unary rules, perhaps empty, from its `top` symbol down to its `bottom` one.

from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, indices_of, offsets_of
from gmcrf._kernels.tables cimport Table

cdef struct Sentence:
    Py_ssize_t length
    Py_ssize_t word  # its first
    Py_ssize_t span  # its first row in `spans`
    Py_ssize_t gap  # its first row in `rules`

cdef struct Grammar:
    Py_ssize_t symbols, states, pairs, rules
    const int32_t* top  # per state
    const int32_t* bottom
    const int32_t* parent  # per pair: the distinct (parent, left child) of the rules
    const int32_t* left
    const int32_t* pair  # per rule
    const int64_t* by_right  # symbol C is the right child of rules by_right[C] up to by_right[C + 1]
    const uint8_t* is_lexical  # per symbol: it may stand right above a word
    const uint8_t* is_wide  # it may cover several words
    const uint8_t* is_root


cdef inline Py_ssize_t span_at(Py_ssize_t n, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return i * (2 * n - i + 1) // 2 + j - i - 1


cdef inline int list_sentences(vector[Sentence]& sentences, Table spans, words) except -1:
    cdef const int64_t* bounds = offsets_of(words, 1 << 31)
    cdef Py_ssize_t s, n, span = 0, gap = 0
    for s in range(len(words) - 1):
        n = bounds[s + 1] - bounds[s]
        sentences.push_back(Sentence(n, bounds[s], span, gap))
        span, gap = span + n * (n + 1) // 2, gap + max(n - 1, 0)
    if span != spans.count or spans.rows != 1 or spans.shared is not None or spans.values is not None:
        raise ValueError("the table does not describe these spans")
    spans.own()
    return 0


cdef inline int read_grammar(Grammar* out, grammar, Table spans, Table rules, vector[Sentence]& sentences) except -1:
    cdef Py_ssize_t symbols = len(grammar.is_root), gaps = 0
    cdef Sentence sentence
    out.symbols, out.states, out.pairs, out.rules = symbols, len(grammar.top), len(grammar.parent), len(grammar.pair)
    for sentence in sentences:
        gaps += max(sentence.length - 1, 0)
    if (
        out.states > spans.states or out.rules > rules.states or rules.rows != 1 or rules.count != gaps
        or len(grammar.by_right) != symbols + 1
    ):
        raise ValueError("the tables do not describe this grammar")
    out.top = indices_of(grammar.top, out.states, 0, symbols)
    out.bottom = indices_of(grammar.bottom, out.states, 0, symbols)
    out.parent = indices_of(grammar.parent, out.pairs, 0, symbols)
    out.left = indices_of(grammar.left, out.pairs, 0, symbols)
    out.pair = indices_of(grammar.pair, out.rules, 0, out.pairs)
    out.by_right = offsets_of(grammar.by_right, out.rules)
    out.is_lexical, out.is_wide = bools(grammar.is_lexical, symbols), bools(grammar.is_wide, symbols)
    out.is_root = bools(grammar.is_root, symbols)
    return 0
