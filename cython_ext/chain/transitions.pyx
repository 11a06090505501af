"""A shared table of transitions, as a background plus the few cells that differ from it.

With x a row of probabilities and w the scores, which are 0 outside the listed cells,

    (x E)[j] = sum_i x[i] + sum over listed i of x[i] (exp(w[i, j]) - 1).

That subtraction cancels where w is far below 0, and a maximum cannot subtract at all. So such a cell, called deep,
is left out of its column's background instead: a tree holds the sums, or maxima, of ranges of x, and a few of its
nodes cover the gaps between the deep cells. Either way column j is a short list of terms,

    sum over k of coefficient[k] * x'[index[k]]     or     max over k of coefficient[k] + x'[index[k]],

where x' is x followed by the tree. A column whose cells are all -inf or deep adds only positive numbers, so -inf gives
exactly 0. Rows have lists of their own, for E x.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, exp
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport indices_of
from gmcrf._kernels.tables cimport Table

cnp.import_array()

cdef double DEEP = -2  # a subtraction above this loses at most four bits
cdef Py_ssize_t LONG_LINE = 24  # a line that lists one state in so many is quicker to read whole

cdef struct Cell:
    int32_t line
    int32_t other
    double number


cdef int sort_into(
    Lines* lines, const vector[Cell]& cells, Py_ssize_t width, bint across, bint numbered
) except -1 nogil:
    """Group cells by line, or `across` by their other index, keeping their order."""
    cdef Py_ssize_t j, k, at
    cdef vector[int64_t] ends
    lines.starts.assign(width + 1, 0)
    lines.others.resize(cells.size())
    lines.doubles.resize(cells.size() if numbered else 0)
    for k in range(<Py_ssize_t>cells.size()):
        lines.starts[(cells[k].other if across else cells[k].line) + 1] += 1
    for j in range(width):
        lines.starts[j + 1] += lines.starts[j]
    ends = lines.starts
    for k in range(<Py_ssize_t>cells.size()):
        j = cells[k].other if across else cells[k].line
        at = ends[j]
        ends[j] += 1
        lines.others[at] = cells[k].line if across else cells[k].other
        if numbered:
            lines.doubles[at] = cells[k].number
    return 0


cdef int to_singles(Lines* lines) except -1 nogil:
    cdef vector[double] wide
    wide.swap(lines.doubles)
    lines.singles.assign(wide.begin(), wide.end())
    return 0


cdef int grow_tree(vector[vector[int32_t]]& levels, vector[int32_t]& children, Py_ssize_t width) except -1 nogil:
    """Add levels of nodes, numbered from `width` on, to the one level of leaves."""
    cdef size_t k, count
    while levels.back().size() > 1:
        count = levels.back().size()
        levels.resize(levels.size() + 1)
        for k in range(count + (BRANCHES - count % BRANCHES) % BRANCHES):
            if k % BRANCHES == 0:
                levels.back().push_back(width + children.size() // BRANCHES)
            children.push_back(-1)
            if k < count:
                children[children.size() - 1] = levels[levels.size() - 2][k]
    return 0


cdef int cover(
    vector[Cell]& terms, Cell term, const vector[vector[int32_t]]& levels, size_t begin, size_t end
) except -1 nogil:
    """Add a term for each of the fewest nodes that span the leaves from `begin` up to `end`."""
    cdef size_t level, span
    while begin < end:
        level, span = 0, 1
        while (
            level + 1 < levels.size() and begin % (span * BRANCHES) == 0
            and min(begin + span * BRANCHES, levels[0].size()) <= end
        ):
            level, span = level + 1, span * BRANCHES
        term.other = levels[level][begin // span]
        terms.push_back(term)
        begin += span
    return 0


@cython.final
cdef class Transitions:
    """The shared form of `table`, which is 0 outside the rising `places`; for sums or, with `for_max`, maxima."""

    def __cinit__(self, Table table not None, places, bint for_max):
        cdef Py_ssize_t k, count = len(places), width = table.width, states = table.states
        cdef const int32_t* place = indices_of(places, count, 0, table.size if table.shared_data else 0)
        cdef vector[Cell] listed, barred
        cdef Cell cell = Cell(0, 0, 0)
        cdef Side* side
        if table.rows != states:
            raise ValueError("transitions are a square table")
        self.states, self.width, self.is_double, self.for_max = states, width, table.is_double, for_max
        with nogil:
            self.lows.assign(width, INFINITY)
            self.highs.assign(width, -INFINITY)
            for k in range(count):
                if k and place[k] <= place[k - 1]:
                    raise ValueError("the places must rise")
                while place[k] >= (cell.line + 1) * width:
                    cell.line += 1
                cell.other = place[k] - cell.line * width
                if cell.other >= states:
                    continue
                if table.is_double:
                    cell.number = (<const double*>table.shared_data)[place[k]]
                else:
                    cell.number = (<const float*>table.shared_data)[place[k]]
                self.lows[cell.line] = min(self.lows[cell.line], cell.number)
                self.highs[cell.line] = max(self.highs[cell.line], cell.number)
                if cell.number == -INFINITY:
                    barred.push_back(cell)
                else:
                    listed.push_back(cell)
            for k in range(2):
                side = &self.columns if k else &self.rows
                sort_into(&side.barred, barred, width, k, False)
            sort_into(&self.rows.listed, listed, width, False, False)
            self.top = -INFINITY
            for k in range(states):
                if length_of(&self.rows.listed, k) + length_of(&self.rows.barred, k) < states:
                    self.lows[k], self.highs[k] = min(self.lows[k], 0), max(self.highs[k], 0)
                self.top = max(self.top, self.highs[k])
            if for_max or self.top == -INFINITY:
                self.top = 0
            self.background = 0 if for_max else exp(min(-self.top, 0))
            for k in range(0 if for_max else <Py_ssize_t>listed.size()):
                listed[k].number = exp(listed[k].number - self.top)
            sort_into(&self.rows.listed, listed, width, False, True)
            sort_into(&self.columns.listed, listed, width, True, True)
            self.add_terms(&self.columns, &self.rows)
            if not for_max:
                self.add_terms(&self.rows, &self.columns)
            for k in range(2):
                side = &self.columns if k else &self.rows
                self.spell_out(side)
                if not self.is_double:
                    to_singles(&side.listed)
                    to_singles(&side.terms)
                    to_singles(&side.spelt)

    cdef int spell_out(self, Side* side) except -1 nogil:
        cdef Py_ssize_t j, k, width = self.width
        cdef double nothing = -INFINITY if self.for_max else 0
        cdef double* line
        side.spelt.starts.assign(width + 1, 0)
        for j in range(width):
            k = length_of(&side.listed, j) + length_of(&side.barred, j)
            side.spelt.starts[j + 1] = side.spelt.starts[j] + (width if LONG_LINE * k >= width else 0)
        side.spelt.doubles.assign(side.spelt.starts[width], self.background)
        for j in range(width):
            if length_of(&side.spelt, j):
                line = &side.spelt.doubles[side.spelt.starts[j]]
                for k in range(self.states, width):
                    line[k] = nothing
                put_cells(side, j, side.listed.doubles.data(), nothing, line)
        return 0

    cdef int add_terms(self, Side* side, const Side* across) except -1 nogil:
        cdef vector[pair[Py_ssize_t, int32_t]] leaves
        cdef vector[vector[int32_t]] levels = vector[vector[int32_t]](1)
        cdef vector[size_t] covered = vector[size_t](self.states)  # per line: leaves that are dealt with
        cdef vector[Cell] terms
        cdef Py_ssize_t j, k, leaf, states = self.states
        cdef int32_t i
        cdef double number, deep = 0 if self.for_max else self.background * exp(DEEP)
        # States with as many barred cells become neighbours, so that a span scheme leaves few gaps.
        for i in range(states):
            leaves.push_back(pair[Py_ssize_t, int32_t](length_of(&across.barred, i), i))
        sort(leaves.begin(), leaves.end())
        for leaf in range(states):
            levels[0].push_back(leaves[leaf].second)
        grow_tree(levels, side.children, self.width)
        for leaf in range(states):
            i = levels[0][leaf]
            for k in range(across.barred.starts[i], across.barred.starts[i + 1]):
                j = across.barred.others[k]
                if covered[j] < <size_t>leaf:
                    cover(terms, Cell(j, 0, self.background), levels, covered[j], leaf)
                covered[j] = leaf + 1
            for k in range(across.listed.starts[i], across.listed.starts[i + 1]):
                j, number = across.listed.others[k], across.listed.doubles[k]
                if number < deep or length_of(&side.listed, j) + length_of(&side.barred, j) == states:
                    cover(terms, Cell(j, 0, self.background), levels, covered[j], leaf)
                    covered[j] = leaf + 1
                    terms.push_back(Cell(j, i, number))
                elif number != self.background:
                    terms.push_back(Cell(j, i, number - self.background))
        for j in range(states):
            cover(terms, Cell(j, 0, self.background), levels, covered[j], states)
        return sort_into(&side.terms, terms, self.width, False, True)
