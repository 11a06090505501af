"""A chain of begin, inside, end and single states, with scores for whole spans, as labelled segments.

A segment's type fixes the states of its first, inner and last tokens. Its score is that of these tokens, of the links
between them, and of the whole span. Links between segments join one type's last state to another's first.

    nodes, links  the chain's tables
    wholes        a row for each run of up to `longest` tokens, and a column for each kind of span. The last column
                  counts for every kind.
    types         int32 (4, types): the first, inner and last state, and the kind or -1. A type of one token has no
                  inner or last state (-1), and a type of two has no inner one.
    segments, joins   the tables that semi_markov.pyx takes
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport fill
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport indices_of, offsets_of
from gmcrf._kernels.tables cimport Table, gather, is_shared, scatter, stored

cnp.import_array()

cdef enum Piece:  # of a segment's score: one token with the link before it
    OPEN
    SECOND  # an inner token after the first
    LATER  # an inner token after another
    CLOSE_SHORT  # the last token after the first
    CLOSE
    PIECES

cdef struct Step:
    Py_ssize_t place  # piece * types + type
    Py_ssize_t state
    Py_ssize_t cell  # of the link, or -1


@cython.final
cdef class Folding:
    cdef Table nodes, links, wholes, segments, joins
    cdef const int64_t* offsets
    cdef Py_ssize_t sequences, longest, types
    cdef const int32_t* kind
    cdef vector[Py_ssize_t] singles, longs  # types
    cdef vector[Step] steps
    cdef vector[Py_ssize_t] join_cells  # (type, type): the link's cell
    cdef vector[double] pieces  # (token, piece, type), for one sequence
    cdef vector[double] link, join, whole, running

    def __cinit__(
        self, Table nodes not None, Table links not None, Table wholes not None, Table segments not None,
        Table joins not None, offsets, Py_ssize_t longest, types,
    ):
        cdef Py_ssize_t s, c, n, count = types.shape[1], width = links.width, gaps = 0, runs = 0
        cdef const int32_t* first = indices_of(types[0], count, 0, nodes.states)
        cdef const int32_t* inner = indices_of(types[1], count, -1, nodes.states)
        cdef const int32_t* last = indices_of(types[2], count, -1, nodes.states)
        self.kind = indices_of(types[3], count, -1, wholes.states - 1)
        self.offsets, self.sequences = offsets_of(offsets, nodes.count), len(offsets) - 1
        for s in range(self.sequences):
            n = self.offsets[s + 1] - self.offsets[s]
            c = min(n, longest)
            gaps, runs = gaps + max(n - 1, 0), runs + n * c - c * (c - 1) // 2
        if (
            longest < 1 or self.offsets[self.sequences] != nodes.count or segments.count != nodes.count * longest
            or links.count != gaps or joins.count != gaps or wholes.count != runs
            or links.shape != nodes.shape * 2 or segments.shape != (count,) or joins.shape != (count, count)
            or nodes.is_double != segments.is_double or wholes.rows != 1 or nodes.shared is not None
        ):
            raise ValueError("the tables do not describe these segments")
        self.nodes, self.links, self.wholes, self.segments, self.joins = nodes, links, wholes, segments, joins
        self.longest, self.types = longest, count
        for c in range(count):
            self.steps.push_back(Step(OPEN * count + c, first[c], -1))
            if last[c] < 0:
                self.singles.push_back(c)
            else:
                self.longs.push_back(c)
                self.steps.push_back(Step(CLOSE_SHORT * count + c, last[c], first[c] * width + last[c]))
            if last[c] >= 0 and inner[c] >= 0:
                self.steps.push_back(Step(SECOND * count + c, inner[c], first[c] * width + inner[c]))
                self.steps.push_back(Step(LATER * count + c, inner[c], inner[c] * width + inner[c]))
                self.steps.push_back(Step(CLOSE * count + c, last[c], inner[c] * width + last[c]))
            for s in range(count):
                self.join_cells.push_back((first[c] if last[c] < 0 else last[c]) * width + first[s])
        self.link.resize(links.size)
        self.join.resize(joins.size)
        self.whole.resize(wholes.size)
        self.running.resize(count)
        nodes.own()
        segments.own()

    cdef inline void read_link(self, Py_ssize_t number) noexcept nogil:
        """Fills `link` and `join`."""
        cdef Py_ssize_t a, b
        gather(self.links, number, self.link.data())
        for a in range(self.types):
            for b in range(self.types):
                self.join[a * self.joins.width + b] = self.link[self.join_cells[a * self.types + b]]

    cdef inline void add_joins(self, const double* marginals, double* out) noexcept nogil:
        cdef Py_ssize_t a, b
        for a in range(self.types):
            for b in range(self.types):
                out[self.join_cells[a * self.types + b]] += marginals[a * self.joins.width + b]

    def fold(self):
        """Fill `segments` and `joins`."""
        if is_shared(self.links):
            self.read_link(0)
            joins = cnp.PyArray_SimpleNewFromData(1, [self.joins.size], cnp.NPY_FLOAT64, self.join.data())
            self.joins.set_shared(joins.astype(self.nodes.dense.dtype))
        else:
            self.joins.own()
        with nogil:
            if self.nodes.is_double:
                fold_scores(self, <double*>self.nodes.dense_data, <double*>self.segments.dense_data)
            else:
                fold_scores(self, <float*>self.nodes.dense_data, <float*>self.segments.dense_data)

    def unfold(self):
        """Give the chain's tables and `wholes` the marginals that were left in `segments` and `joins`."""
        self.links.open_totals()
        self.wholes.open_totals()
        with nogil:
            if self.nodes.is_double:
                unfold_marginals(self, <double*>self.nodes.dense_data, <double*>self.segments.dense_data)
            else:
                unfold_marginals(self, <float*>self.nodes.dense_data, <float*>self.segments.dense_data)
            if self.joins.totals_data and self.links.totals_data:
                self.add_joins(self.joins.totals_data, self.links.totals_data)


cdef int fold_scores(Folding f, const stored* nodes, stored* row) except -1 nogil:
    cdef Py_ssize_t s, t, d, c, n, link = 0, whole = 0, types = f.types, size = PIECES * types
    cdef Py_ssize_t width = f.segments.width, every = f.wholes.states - 1
    cdef double* pieces
    cdef double* running = f.running.data()
    cdef Step step
    fill(row, row + f.segments.count * width, <stored>-INFINITY)
    for s in range(f.sequences):
        n = f.offsets[s + 1] - f.offsets[s]
        f.pieces.assign(n * size, -INFINITY)
        for t in range(n):
            if t and not is_shared(f.links):
                f.read_link(link)
                scatter(f.joins, link, f.join.data(), 1)
            link += t > 0
            for step in f.steps:
                f.pieces[t * size + step.place] = nodes[step.state] + (f.link[step.cell] if step.cell >= 0 else 0)
            nodes += f.nodes.width
        for t in range(n):
            for d in range(min(f.longest, n - t)):
                gather(f.wholes, whole, f.whole.data())
                pieces, whole = &f.pieces[(t + d) * size], whole + 1
                if not d:
                    for c in f.singles:
                        row[c] = pieces[c] + (f.whole[f.kind[c]] + f.whole[every] if f.kind[c] >= 0 else 0)
                    for c in f.longs:
                        running[c] = pieces[c]
                    continue
                for c in f.longs:
                    row[d * width + c] = (
                        running[c] + pieces[(CLOSE if d > 1 else CLOSE_SHORT) * types + c]
                        + f.whole[f.kind[c]] + f.whole[every]
                    )
                    running[c] += pieces[(LATER if d > 1 else SECOND) * types + c]
            row += f.longest * width
    return 0


cdef int unfold_marginals(Folding f, stored* nodes, const stored* row) except -1 nogil:
    cdef Py_ssize_t s, t, d, c, n, link = 0, whole = 0, types = f.types, size = PIECES * types
    cdef Py_ssize_t width = f.segments.width, every = f.wholes.states - 1
    cdef double* pieces
    cdef double* running = f.running.data()  # the marginal of longer segments from the same token
    cdef double* of_link = f.links.totals_data if is_shared(f.links) and f.links.totals_data else f.link.data()
    cdef double amount, total
    cdef Step step
    fill(nodes, nodes + f.nodes.count * f.nodes.width, <stored>0)
    for s in range(f.sequences):
        n = f.offsets[s + 1] - f.offsets[s]
        f.pieces.assign(n * size, 0)
        for t in range(n):
            fill(running, running + types, 0.0)
            for d in range(min(f.longest, n - t) - 1, -1, -1):
                fill(f.whole.begin(), f.whole.end(), 0.0)
                pieces, total = &f.pieces[(t + d) * size], 0
                if d:
                    for c in f.longs:
                        amount = row[d * width + c]
                        pieces[(CLOSE if d > 1 else CLOSE_SHORT) * types + c] += amount
                        pieces[(LATER if d > 1 else SECOND) * types + c] += running[c]
                        running[c] += amount
                        f.whole[f.kind[c]] += amount
                        total += amount
                else:
                    for c in range(types):
                        pieces[c] = running[c] + row[c]
                        if f.kind[c] >= 0:
                            f.whole[f.kind[c]] += row[c]
                            total += row[c]
                f.whole[every] = total
                scatter(f.wholes, whole + d, f.whole.data(), 1)
            whole, row = whole + min(f.longest, n - t), row + f.longest * width
        for t in range(n):
            if t and not is_shared(f.links):
                fill(f.link.begin(), f.link.end(), 0.0)
                gather(f.joins, link, f.join.data())
                f.add_joins(f.join.data(), of_link)
            for step in f.steps:
                nodes[step.state] += f.pieces[t * size + step.place]
                if step.cell >= 0:
                    of_link[step.cell] += f.pieces[t * size + step.place]
            if t and not is_shared(f.links):
                scatter(f.links, link, of_link, 1)
            link, nodes = link + (t > 0), nodes + f.nodes.width
    return 0
