"""Scores of the first and last words of spans, which are summed once per word and then shared out (see charts.pxd)."""

cimport gmcrf._kernels.numpy_api as cnp
from libcpp.vector cimport vector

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
