"""Score tables: what potentials hand to engines, and where engines leave the marginals."""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cpython.ref cimport Py_INCREF
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uintptr_t
from libc.string cimport memset
from libcpp.algorithm cimport fill
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport data_of, doubles, indices_of, new_array, offsets_of

cnp.import_array()

cdef enum:
    LARGE_TABLE = 1 << 14  # cells, from which clearing the totals costs more than borrowing them


cpdef aligned_zeros(cnp.npy_intp rows, cnp.npy_intp columns, bint is_double=False):
    """A matrix of zeros that starts on a cache line, so that no vector load spans two."""
    if rows < 0 or columns < 0 or <double>rows * columns > 1e17:
        raise MemoryError(f"no room for {rows} by {columns} numbers")
    cdef cnp.npy_intp[2] shape = [rows, columns]
    cdef Py_ssize_t size = rows * columns * (8 if is_double else 4)
    cdef cnp.ndarray memory = new_array(cnp.NPY_UINT8, size + 64)
    cdef void* start = <void*>((<uintptr_t>cnp.PyArray_DATA(memory) + 63) & ~<uintptr_t>63)
    if size < 16384:
        memset(start, 0, size)
    else:
        with nogil:
            memset(start, 0, size)
    matrix = cnp.PyArray_SimpleNewFromData(2, shape, cnp.NPY_FLOAT64 if is_double else cnp.NPY_FLOAT32, start)
    set_base(matrix, memory)
    return matrix


@cython.final
cdef class Loan:
    """Memory that goes back among the spares once no array views it."""

    cdef list spares
    cdef cnp.ndarray memory

    def __dealloc__(self):
        if self.memory is not None:
            self.spares.append(self.memory)


cdef int set_base(cnp.ndarray view, object owner) except -1:
    """Keep `owner` alive for as long as `view` is."""
    Py_INCREF(owner)
    return cnp.PyArray_SetBaseObject(view, owner)


cdef borrowed_totals(scores, cnp.npy_intp size):
    """Totals for a table with `places`, cleared only there, so that a block costs no more than those cells."""
    cdef Py_ssize_t k, count = len(scores.places)
    cdef const int32_t* places = indices_of(scores.places, count, 0, size)
    cdef Loan loan = Loan()
    loan.spares = vars(scores).setdefault("spare_totals", [])
    loan.memory = loan.spares.pop() if loan.spares else cnp.PyArray_ZEROS(1, &size, cnp.NPY_FLOAT64, 0)
    cdef double* cells = doubles(loan.memory, size)
    for k in range(count):
        cells[places[k]] = 0
    totals = cnp.PyArray_SimpleNewFromData(1, &size, cnp.NPY_FLOAT64, cells)
    set_base(totals, loan)
    return totals


cdef listed_cells(Table table):
    """The `places` of a large shared form that has few; else None."""
    places = getattr(table.shared, "places", None) if table.size >= LARGE_TABLE else None
    return places if places is not None and 8 * len(places) < table.size else None


@cython.final
cdef class Table:
    """The log potentials of `count` cliques whose variables have `shape` states.

    A clique's scores are the sum of four forms, any of which may be absent:

        shared  (size,)        the same for every clique
        scaled  scales[c] * pattern, with one finite pattern (size,) and a finite number per clique
        dense   (count, size)  one table per clique
        sparse  values[j] at cells[j], for j from starts[c] up to starts[c + 1]

    One table is row-major, with its last axis padded from `states` to `width`: size = rows * width.
    An engine overwrites `dense` and `values` with the marginals of their cells. It leaves `shared` alone,
    and adds that form's marginals, summed over cliques, to the float64 `totals`. If `shared` has `places`,
    the totals mean something only there. The scaled form gets no marginals.
    """

    def __cinit__(self, Py_ssize_t count, tuple shape not None, Py_ssize_t width, bint is_double=False):
        if not shape:
            raise ValueError("a clique needs a variable")
        rows = 1
        for states in shape:
            if states < 1:
                raise ValueError("a variable needs at least one state")
            rows *= states
        rows //= states
        if count < 0 or width < states or rows * width >= 1 << 31:
            raise ValueError(f"cannot hold {count} tables of shape {shape} in rows of {width}")
        self.count, self.shape, self.width, self.is_double = count, shape, width, is_double
        self.rows, self.states, self.size = rows, states, rows * width

    cdef void* numbers(self, object array, Py_ssize_t size) except NULL:
        return data_of(array, cnp.NPY_FLOAT64 if self.is_double else cnp.NPY_FLOAT32, size)

    def set_shared(self, scores):
        self.shared_data = self.numbers(scores, self.size)
        self.shared = scores

    def add_shared(self, scores):
        self.set_shared(scores if self.shared is None else self.shared + scores)

    def set_scaled(self, pattern, scales):
        cdef void* numbers = self.numbers(pattern, self.size)
        self.scales_data = self.numbers(scales, self.count)
        self.pattern_data, self.pattern, self.scales = numbers, pattern, scales

    def set_totals(self, totals):
        self.totals_data = doubles(totals, self.size)
        self.totals = totals

    cpdef object own(self):
        """The dense form, made of zeros if it was absent."""
        if self.dense is None:
            self.dense = aligned_zeros(self.count, self.size, self.is_double)
            self.dense_data = cnp.PyArray_DATA(self.dense)
        return self.dense

    cpdef set_sparse(self, starts, cells, values):
        """Engines write to `values`. A cell may be listed more than once."""
        if not cnp.PyArray_Check(values) or not cnp.PyArray_ISWRITEABLE(values):
            raise ValueError("the values must be a writable array")
        if len(starts) != self.count + 1:
            raise ValueError(f"{self.count} cliques need {self.count + 1} starts")
        cdef int64_t* bounds = offsets_of(starts, len(cells))
        cdef int32_t* places = indices_of(cells, len(cells), 0, self.size)
        self.values_data = self.numbers(values, len(cells))
        self.starts_data, self.cells_data = bounds, places
        self.starts, self.cells, self.values = starts, cells, values

    cdef int open_totals(self) except -1:
        """Engines call this before they scatter marginals."""
        if self.shared is None or self.totals is not None:
            return 0
        if listed_cells(self) is None:
            self.set_totals(aligned_zeros(1, self.size, True)[0])
        else:
            self.set_totals(borrowed_totals(self.shared, self.size))
        return 0

    def subtract_marginals(self, Table other not None):
        """In each form. The other is a copy of this table."""
        for own, theirs in ((self.dense, other.dense), (self.values, other.values)):
            if own is not None:
                own -= theirs
        if self.totals is not None:
            places = listed_cells(self)
            places = slice(None) if places is None else places
            self.totals[places] -= other.totals[places]

    def copy(self):
        """The same scores, for an engine to overwrite."""
        cdef Table twin = Table(self.count, self.shape, self.width, self.is_double)
        if self.shared is not None:
            twin.set_shared(self.shared)
        if self.scales is not None:
            twin.set_scaled(self.pattern, self.scales)
        if self.dense is not None:
            twin.own()[:] = self.dense
        if self.values is not None:
            twin.set_sparse(self.starts, self.cells, self.values.copy())
        return twin


cdef const int32_t* places_in(Table part, places, Table whole) except NULL:
    if part.shape != whole.shape or part.width != whole.width:
        raise ValueError("the tables differ in shape")
    whole.own()
    return indices_of(places, part.count, 0, whole.count)


def fold(Table part not None, places, Table whole not None):
    """Add the scores of each clique c of `part` to those of clique places[c] of `whole`."""
    cdef const int32_t* place = places_in(part, places, whole)
    cdef vector[double] scores = vector[double](part.size)
    cdef Py_ssize_t c, i, j
    with nogil:
        for c in range(part.count):
            gather(part, c, scores.data())
            for i in range(part.rows):
                for j in range(i * part.width, i * part.width + part.states):
                    if whole.is_double:
                        (<double*>whole.dense_data)[place[c] * whole.size + j] += scores[j]
                    else:
                        (<float*>whole.dense_data)[place[c] * whole.size + j] += scores[j]


def unfold(Table part not None, places, Table whole not None):
    """Give folded cliques the marginals of those that they were added to."""
    cdef const int32_t* place = places_in(part, places, whole)
    cdef Py_ssize_t c
    part.open_totals()
    with nogil:
        for c in range(part.count):
            if whole.is_double:
                scatter(part, c, <double*>whole.dense_data + place[c] * whole.size, 1)
            else:
                scatter(part, c, <float*>whole.dense_data + place[c] * whole.size, 1)


cdef void pick_from(
    Table table, const stored* dense, const int32_t* cells, const int64_t* offsets,
    double* scores, Py_ssize_t instances,
) noexcept nogil:
    cdef Py_ssize_t i, c, j
    cdef double score
    cdef stored[2] either = [0, 0]
    for i in range(instances):
        score = 0
        for c in range(offsets[i], offsets[i + 1]):
            if table.shared_data:
                score += (<const stored*>table.shared_data)[cells[c]]
            if table.scales_data:
                score += (<const stored*>table.scales_data)[c] * (<const stored*>table.pattern_data)[cells[c]]
            if dense:
                score += dense[c * table.size + cells[c]]
            if table.values_data:
                for j in range(table.starts_data[c], table.starts_data[c + 1]):
                    # Multiplying by the test would turn -inf into NaN, and a branch is mispredicted.
                    either[1] = (<const stored*>table.values_data)[j]
                    score += either[table.cells_data[j] == cells[c]]
        scores[i] += score


def pick(Table table not None, cells, offsets, scores):
    """Add the score at each clique's cell to its instance's entry of `scores`."""
    cdef Py_ssize_t instances = len(offsets) - 1
    cdef const int32_t* chosen = indices_of(cells, table.count, 0, table.size)
    cdef const int64_t* bounds = offsets_of(offsets, table.count)
    cdef double* out = doubles(scores, instances)
    with nogil:
        if table.is_double:
            pick_from(table, <const double*>table.dense_data, chosen, bounds, out, instances)
        else:
            pick_from(table, <const float*>table.dense_data, chosen, bounds, out, instances)


cdef void subtract_from(
    Table table, stored* dense, const int32_t* cells, const int64_t* offsets,
    const double* weights, Py_ssize_t instances,
) noexcept nogil:
    cdef Py_ssize_t i, c, j
    for i in range(instances):
        for c in range(offsets[i], offsets[i + 1]):
            if table.totals_data:
                table.totals_data[cells[c]] -= weights[i]
            if dense:
                dense[c * table.size + cells[c]] -= <stored>weights[i]
            if table.values_data:
                for j in range(table.starts_data[c], table.starts_data[c + 1]):
                    (<stored*>table.values_data)[j] -= <stored>weights[i] * <stored>(table.cells_data[j] == cells[c])


def subtract(Table table not None, cells, offsets, weights):
    """Subtract each instance's weight from the marginals at its cliques' cells."""
    cdef Py_ssize_t instances = len(offsets) - 1
    cdef const int32_t* chosen = indices_of(cells, table.count, 0, table.size)
    cdef const int64_t* bounds = offsets_of(offsets, table.count)
    cdef const double* amounts = doubles(weights, instances)
    with nogil:
        if table.is_double:
            subtract_from(table, <double*>table.dense_data, chosen, bounds, amounts, instances)
        else:
            subtract_from(table, <float*>table.dense_data, chosen, bounds, amounts, instances)


cdef void keep_in(Table table, stored* dense, const int64_t* starts, const int32_t* states) noexcept nogil:
    cdef Py_ssize_t c, j, k
    cdef stored* row
    for c in range(table.count):
        if starts[c] < starts[c + 1]:
            row, j = dense + c * table.size, 0
            for k in range(starts[c], starts[c + 1]):
                fill(row + j, row + max(j, states[k]), <stored>-INFINITY)
                j = max(j, states[k] + 1)
            fill(row + j, row + table.states, <stored>-INFINITY)


def keep_only(Table table not None, starts, states):
    """Forbid all but the rising states[starts[c]:starts[c + 1]] at each node c that lists any."""
    if table.rows != 1 or len(starts) != table.count + 1:
        raise ValueError("each node needs its list of states")
    cdef const int64_t* bounds = offsets_of(starts, len(states))
    cdef const int32_t* listed = indices_of(states, len(states), 0, table.states)
    table.own()
    with nogil:
        if table.is_double:
            keep_in(table, <double*>table.dense_data, bounds, listed)
        else:
            keep_in(table, <float*>table.dense_data, bounds, listed)
