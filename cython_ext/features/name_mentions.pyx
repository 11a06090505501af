"""Where else in its document each capitalised word occurs, and how it is written there.

A mention is a capitalised token, and a run is as many of them as stand in a row within one sentence. Mentions match in
any case, and match the word in lower case. A capital says little at the start of a sentence, or in a headline: a
sentence with no word in lower case.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport indices_of, int32s, new_array, new_matrix, offsets_of

cnp.import_array()

cdef enum:  # the members of a token's scope
    PREVIOUS, NEXT, RUN_FIRST, RUN_LAST, OPENING, ITSELF, MEMBERS

cdef enum:  # how a token is written
    LOWER, DOUBTFUL, CAPITAL, CASELESS

cdef struct Token:
    int32_t word
    int32_t run_first, run_last  # of a mention
    uint8_t case
    bint is_first, in_headline

cdef struct Word:  # within one document
    int32_t counts[4]  # by case
    int32_t latest  # mention
    int32_t fullest[2]  # the mentions in the longest runs, outside headlines

cdef Word UNMET
memset(&UNMET, 255, sizeof(Word))
UNMET.counts[:] = [0, 0, 0, 0]


cdef Py_ssize_t number_words(list types, const int32_t* codes, vector[Token]& tokens) except -1:
    """Set each token's case and word, and return the number of words. Word 0 is any that is never capitalised."""
    cdef vector[int32_t] known = vector[int32_t](len(types), -1)  # per type: 4 * word + case
    cdef vector[int32_t] in_lower_case
    cdef dict numbers = {}
    cdef Py_UCS4 initial
    cdef Py_ssize_t t
    cdef int32_t code
    for t in range(<Py_ssize_t>tokens.size()):
        code = codes[t]
        if known[code] < 0:
            text = types[code]
            initial = (<str>text)[0] if isinstance(text, str) and text else " "
            if initial.islower():
                known[code] = LOWER
                in_lower_case.push_back(code)
            elif initial.isupper() or initial.istitle():
                known[code] = 4 * <int32_t>numbers.setdefault((<str>text).lower(), len(numbers) + 1) + CAPITAL
            else:
                known[code] = CASELESS
    for code in in_lower_case:
        known[code] += 4 * <int32_t>numbers.get(types[code], 0)
    for t in range(<Py_ssize_t>tokens.size()):
        tokens[t].word, tokens[t].case = known[codes[t]] >> 2, known[codes[t]] & 3
    return len(numbers) + 1


cdef inline bint is_mention(const Token* token) noexcept nogil:
    return token.case == CAPITAL or token.case == DOUBTFUL


cdef inline int32_t run_length(const Token* token) noexcept nogil:
    return token.run_last - token.run_first + 1


cdef void mark_runs(Token* tokens, int32_t begin, int32_t end) noexcept nogil:
    cdef bint is_headline = True
    cdef int32_t t
    for t in range(begin, end):
        is_headline &= tokens[t].case != LOWER
    for t in range(begin, end):
        tokens[t].is_first, tokens[t].in_headline = t == begin, is_headline
        tokens[t].run_first = tokens[t - 1].run_first if t > begin and is_mention(tokens + t - 1) else t
        if tokens[t].case == CAPITAL and (is_headline or t == begin):
            tokens[t].case = DOUBTFUL
    for t in range(end - 1, begin - 1, -1):
        tokens[t].run_last = tokens[t + 1].run_last if t + 1 < end and is_mention(tokens + t + 1) else t


cdef inline bint is_fuller(const Token* tokens, int32_t t, int32_t other) noexcept nogil:
    """Whether its run is longer; or as long, and its capital is less doubtful."""
    return other < 0 or (
        2 * run_length(tokens + t) - tokens[t].is_first > 2 * run_length(tokens + other) - tokens[other].is_first
    )


cdef void link_mentions(const Token* tokens, int32_t begin, int32_t end, Word* words, int32_t* scopes) noexcept nogil:
    cdef Word* word
    cdef int32_t t
    for t in range(begin, end):
        words[tokens[t].word] = UNMET
    for t in range(begin, end):
        word = words + tokens[t].word
        word.counts[tokens[t].case] += 1
        if not is_mention(tokens + t):
            continue
        if word.latest >= 0:
            scopes[<int64_t>t * MEMBERS + PREVIOUS], scopes[<int64_t>word.latest * MEMBERS + NEXT] = word.latest, t
        word.latest = t
        if tokens[t].in_headline:
            continue
        if is_fuller(tokens, t, word.fullest[0]):
            word.fullest[0], word.fullest[1] = t, word.fullest[0]
        elif is_fuller(tokens, t, word.fullest[1]):
            word.fullest[1] = t


cdef inline int32_t case_code(const Token* token, const Word* word) noexcept nogil:
    cdef int32_t case, code = 8 * token.is_first + 16 * token.in_headline
    for case in range(CASELESS):
        code += (word.counts[case] > (case == token.case)) << case
    return 1 + code


cdef inline int32_t run_code(const Token* tokens, int32_t t, int32_t other) noexcept nogil:
    cdef int32_t before = min(other - tokens[other].run_first, 2), after = min(tokens[other].run_last - other, 2)
    return 1 + 12 * before + 4 * after + 2 * (t > tokens[t].run_first) + (t < tokens[t].run_last)


def describe(list types not None, codes, sentences, documents):
    """Return (scopes, cases, runs), with an entry for each token. `sentences` and `documents` are offsets over tokens.

    scopes  (tokens, 6): the previous and the next mention; the first and the last token of the longest run with
            another mention; the document's first token; and the token itself, if it is a mention or
            stands beside one. -1 is none.
    cases   1 + these bits: elsewhere the word is in lower case (1), has a doubtful capital (2), has another capital
            (4); the token opens its sentence (8), is in a headline (16)
    runs    1 + 12 * (mentions before it in that longest run, up to 2) + 4 * (those after it)
            + 2 * (whether one is before it here) + (whether one is after it here)

    Both codes are 0 where there is nothing to tell. A document of one sentence tells nothing.
    """
    cdef Py_ssize_t d, filled, s = 0, count = len(codes), sentence_count = len(sentences) - 1
    cdef Py_ssize_t document_count = len(documents) - 1
    cdef const int64_t* starts = offsets_of(sentences, min(count, 2147483647))
    cdef const int64_t* bounds = offsets_of(documents, min(count, 2147483647))
    cdef vector[Token] tokens = vector[Token](count)
    cdef vector[Word] words = vector[Word](number_words(types, indices_of(codes, count, 0, len(types)), tokens))
    scopes = new_matrix(cnp.NPY_INT32, count, MEMBERS)
    cases, runs = new_array(cnp.NPY_INT32, count), new_array(cnp.NPY_INT32, count)
    cdef int32_t* members = int32s(scopes, 0)
    cdef int32_t* case = int32s(cases, 0)
    cdef int32_t* run = int32s(runs, 0)
    cdef int32_t* scope
    cdef const Word* word
    cdef int32_t t, other
    with nogil:
        for t in range(count):
            memset(members + <int64_t>t * MEMBERS, 255, MEMBERS * sizeof(int32_t))
            case[t] = run[t] = 0
        for d in range(document_count):
            filled = 0  # sentences with tokens
            while s < sentence_count and starts[s + 1] <= bounds[d + 1]:
                mark_runs(tokens.data(), starts[s], starts[s + 1])
                filled += starts[s] < starts[s + 1]
                s += 1
            if filled < 2:
                continue
            link_mentions(tokens.data(), bounds[d], bounds[d + 1], words.data(), members)
            for t in range(bounds[d], bounds[d + 1]):
                scope, word = members + <int64_t>t * MEMBERS, &words[tokens[t].word]
                if not is_mention(&tokens[t]):
                    continue
                scope[ITSELF] = t
                if not tokens[t].is_first:
                    scope[ITSELF - <int>MEMBERS] = t - 1
                if t + 1 < bounds[d + 1] and not tokens[t + 1].is_first:
                    scope[ITSELF + <int>MEMBERS] = t + 1
                scope[OPENING], case[t] = bounds[d], case_code(&tokens[t], word)
                other = word.fullest[1 if word.fullest[0] == t else 0]
                if other >= 0:
                    scope[RUN_FIRST], scope[RUN_LAST] = tokens[other].run_first, tokens[other].run_last
                    run[t] = run_code(tokens.data(), t, other)
    return scopes, cases, runs
