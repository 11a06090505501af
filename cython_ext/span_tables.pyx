"""Moves scores into and marginals out of a table of spans, laid out as charts.pxd says."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport data_of
from gmcrf._kernels.charts cimport Sentence, list_sentences
from gmcrf._kernels.simd cimport Vec, check_width, lanes_of, load, splat, store, sum_of
from gmcrf._kernels.tables cimport Table, stored

cnp.import_array()


cdef void move_ends(
    bint backward, stored* row, stored* opens, stored* closes, vector[Sentence]& sentences, Py_ssize_t width,
    Py_ssize_t every,
) noexcept nogil:
    cdef Py_ssize_t i, j, v, c, lanes = lanes_of(row)
    cdef Sentence sentence
    cdef stored* first
    cdef stored* last
    cdef Vec[stored] total
    for sentence in sentences:
        for i in range(sentence.word, sentence.word + sentence.length):
            for j in range(i, sentence.word + sentence.length):
                first, last = opens + i * width, closes + j * width
                if backward:
                    total = splat(<stored>0)
                    for v in range(width // lanes):
                        total = total + load(row + v * lanes)
                    for v in range(width // lanes):
                        c = v * lanes
                        store(first + c, load(first + c) + load(row + c))
                        store(last + c, load(last + c) + load(row + c))
                    row[every] = sum_of(total)
                    first[every] += row[every]
                    last[every] += row[every]
                else:
                    total = splat(row[every] + first[every] + last[every])
                    for v in range(width // lanes):
                        c = v * lanes
                        store(row + c, load(row + c) + load(first + c) + load(last + c) + total)
                row += width


def ends(Table spans not None, Table opens not None, Table closes not None, words, bint backward):
    """Add to each span the scores of its first and last word; or, backward, give those the sums of the marginals.

    The last state of all three tables stands for every state.
    """
    cdef vector[Sentence] sentences
    cdef Table table
    list_sentences(sentences, spans, words)
    check_width(spans.width)
    for table in (opens, closes):
        if (
            table.count != words[len(words) - 1] or table.size != spans.size or table.is_double != spans.is_double
            or table.shared is not None
        ):
            raise ValueError("the tables do not describe these words")
        table.own()
        if backward:
            table.dense.fill(0)
    with nogil:
        if spans.is_double:
            move_ends(
                backward, <double*>spans.dense_data, <double*>opens.dense_data, <double*>closes.dense_data, sentences,
                spans.width, spans.states - 1,
            )
        else:
            move_ends(
                backward, <float*>spans.dense_data, <float*>opens.dense_data, <float*>closes.dense_data, sentences,
                spans.width, spans.states - 1,
            )


cdef bint move_squares(
    bint backward, stored* row, stored* squares, vector[Sentence]& sentences, Py_ssize_t side, Table spans
) noexcept nogil:
    cdef Py_ssize_t s, i, j, c, n, labels = spans.states
    cdef stored* line
    cdef int is_wrong = 0
    for s in range(<Py_ssize_t>sentences.size()):
        n = sentences[s].length
        for i in range(side if backward else n):
            line = squares + (s * side + i) * side * labels
            if backward:
                memset(line, 0, (i if i < n else side) * labels * sizeof(stored))
                memset(line + n * labels, 0, (side - n) * labels * sizeof(stored))
            else:
                for c in range(i * labels, n * labels):
                    is_wrong |= not line[c] < <stored>INFINITY
            for j in range(i, n):
                if backward:
                    memcpy(line + j * labels, row, labels * sizeof(stored))
                else:
                    memcpy(row, line + j * labels, labels * sizeof(stored))
                row += spans.width
    return not is_wrong


def squares(Table spans not None, array, words, bint backward):
    """Copy from an array of (sentences, first word, last word, states); or, backward, fill it, with zeros elsewhere.

    Returns whether all that it read were numbers or -inf.
    """
    cdef vector[Sentence] sentences
    cdef Sentence sentence
    cdef Py_ssize_t side = array.shape[1]
    list_sentences(sentences, spans, words)
    for sentence in sentences:
        if sentence.length > side:
            raise ValueError("a sentence is longer than the array")
    cdef void* data = data_of(
        array, cnp.NPY_FLOAT64 if spans.is_double else cnp.NPY_FLOAT32, sentences.size() * side * side * spans.states
    )
    cdef bint is_sound
    with nogil:
        if spans.is_double:
            is_sound = move_squares(backward, <double*>spans.dense_data, <double*>data, sentences, side, spans)
        else:
            is_sound = move_squares(backward, <float*>spans.dense_data, <float*>data, sentences, side, spans)
    return is_sound
