"""Scores and gradients of sparse attributes.

Attribute a owns weights starts[a]:starts[a + 1], and weight k scores the table cell cells[k]. Occurrences
are sorted once into three lists, each with a loop that has no branch to mispredict:

    hot    the first attributes, frequent and with many weights: their rows are expanded to padded vectors
           once per weight update, and stay in cache
    whole  other attributes with a weight for every cell: runs of the weight vector
    flat   the rest: one (weight, place) entry per weight

Online training cannot afford to expand. It keeps one *spread* vector: the weights, and from `hot_base` on the
expanded rows, which are then the only copy of the hot weights.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, data_of, floats, indices_of, int32s, int64s, new_array, offsets_of
from gmcrf._kernels.simd cimport VECTOR_BYTES, Vec, check_width, flush_denormals, load, prefetch, restore_mode
from gmcrf._kernels.simd cimport splat, store
from gmcrf._kernels.tables cimport Table

from gmcrf._kernels.tables import aligned_zeros

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 4
    AHEAD = 8  # items between a prefetch and its use
    LINE = 16  # floats in a cache line

cdef struct Use:
    int32_t weight  # of a whole row, the first
    int32_t place  # in the block's dense table, or the cell if the table is sparse


@cython.final
cdef class Rows:
    """Which weights each attribute has. `cells` count within a table of (rows, width), padding included."""

    cdef object arrays
    cdef const int64_t* starts
    cdef const int32_t* cells
    cdef Py_ssize_t attributes, weights, hot, rows, states, width, size
    cdef readonly Py_ssize_t hot_base, spread_size
    cdef vector[int32_t] hot_places  # of the hot weights, within the expanded rows; filled by `spread`

    def __cinit__(self, starts, cells, Py_ssize_t hot, Table table not None):
        check_width(table.width)
        self.rows, self.states, self.width, self.size = table.rows, table.states, table.width, table.size
        self.arrays, self.attributes, self.weights = (starts, cells), len(starts) - 1, len(cells)
        self.starts = offsets_of(starts, min(self.weights, 2147483647))
        self.cells = indices_of(cells, self.weights, 0, self.size)
        if not 0 <= hot <= min(self.attributes, 65536):
            raise ValueError(f"{hot} attributes cannot be hot")
        self.hot = hot
        self.hot_base = (self.weights + LINE - 1) // LINE * LINE
        self.spread_size = self.hot_base + hot * self.size

    def spread(self):
        """Where each weight lies in the spread vector."""
        cdef Py_ssize_t a, k
        if self.spread_size >= 1 << 31:
            raise ValueError(f"{self.weights:,} weights are too many for one template")
        places = new_array(cnp.NPY_INT32, self.weights)
        cdef int32_t* out = int32s(places, 0)
        self.hot_places.resize(self.starts[self.hot])
        for k in range(self.weights):
            out[k] = k
        for a in range(self.hot):
            for k in range(self.starts[a], self.starts[a + 1]):
                self.hot_places[k] = a * self.size + self.cells[k]
                out[k] = self.hot_base + self.hot_places[k]
        return places

    cdef inline int32_t spread_place(self, int32_t weight) noexcept nogil:
        return self.hot_base + self.hot_places[weight] if <size_t>weight < self.hot_places.size() else weight

    def design(self, starts, ids, values):
        return Design.__new__(Design, self, starts, ids, values)

    def zeros(self):
        return aligned_zeros(self.hot, self.size)

    def expand(self, weights):
        """The hot attributes' weights as padded rows."""
        cdef const float* weight = floats(weights, self.weights)
        expanded = self.zeros()
        cdef float* out = floats(expanded, 0)
        cdef Py_ssize_t a, k
        with nogil:
            for a in range(self.hot):
                for k in range(self.starts[a], self.starts[a + 1]):
                    out[a * self.size + self.cells[k]] = weight[k]
        return expanded

    def collect(self, expanded, gradient):
        """Add the hot rows' gradient to the weights' own."""
        cdef const float* rows = floats(expanded, self.hot * self.size)
        cdef float* out = floats(gradient, self.weights)
        cdef Py_ssize_t a, k
        with nogil:
            for a in range(self.hot):
                for k in range(self.starts[a], self.starts[a + 1]):
                    out[k] += rows[a * self.size + self.cells[k]]


cdef inline void hot_strip(
    bint backward, int vectors, float* table, float* rows, Py_ssize_t size, Py_ssize_t count,
    const int32_t* starts, const uint16_t* ids, const float* values,
) noexcept nogil:
    """Some columns of table += values * rows or, backward, of rows += values * table."""
    cdef Vec[float] held[4]
    cdef Vec[float] term
    cdef Py_ssize_t c, k
    cdef float* row
    cdef int v
    for c in range(count):
        for v in range(vectors):
            held[v] = load(table + c * size + v * LANES)
        for k in range(starts[c], starts[c + 1]):
            row = rows + ids[k] * size
            for v in range(vectors):
                term = held[v] if backward else load(row + v * LANES)
                if values:
                    term = term * splat(values[k])
                if backward:
                    store(row + v * LANES, load(row + v * LANES) + term)
                else:
                    held[v] = held[v] + term
        if not backward:
            for v in range(vectors):
                store(table + c * size + v * LANES, held[v])


cdef inline void hot_product(
    bint backward, float* table, float* rows, Py_ssize_t size, Py_ssize_t count,
    const int32_t* starts, const uint16_t* ids, const float* values,
) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + 4 * LANES <= size:
        hot_strip(backward, 4, table + j, rows + j, size, count, starts, ids, values)
        j += 4 * LANES
    if size - j == 3 * LANES:
        hot_strip(backward, 3, table + j, rows + j, size, count, starts, ids, values)
    elif size - j == 2 * LANES:
        hot_strip(backward, 2, table + j, rows + j, size, count, starts, ids, values)
    elif size - j == LANES:
        hot_strip(backward, 1, table + j, rows + j, size, count, starts, ids, values)


@cython.final
cdef class Design:
    """The attributes of one block's cliques: clique c has ids[starts[c]:starts[c + 1]], less any -1.

    If few cells of a table of pairs get a score, the block uses the table's sparse form and only flat entries.
    """

    cdef Rows layout
    cdef Py_ssize_t count, hots, wholes, flats
    cdef readonly bint is_sparse
    cdef list arrays  # which own what the pointers show, in the order of `point`; None where there is nothing
    cdef int32_t* hot_starts
    cdef uint16_t* hot_ids
    cdef Use* whole
    cdef Use* flat
    cdef float* hot_values  # NULL if all values are 1
    cdef float* whole_values
    cdef float* flat_values
    cdef object sparse_starts, sparse_cells

    def __cinit__(self, Rows layout not None, starts, ids, values):
        cdef Py_ssize_t k, entries = 0, size = len(ids)
        cdef const int64_t* bounds = offsets_of(starts, min(size, 2147483647))
        cdef const int32_t* attribute = indices_of(ids, size, -1, layout.attributes)
        cdef const float* value = <const float*>NULL if values is None else floats(values, size)
        self.layout, self.count = layout, len(starts) - 1
        if layout.rows > 1:
            for k in range(size):
                if attribute[k] >= 0:
                    entries += layout.starts[attribute[k] + 1] - layout.starts[attribute[k]]
            self.is_sparse = 4 * entries < self.count * layout.size or self.count * layout.size >= 1 << 28
        elif self.count * layout.size >= 1 << 31:
            raise ValueError(f"{self.count:,} variables of {layout.states:,} states are too many for one input")
        self.sort(bounds, attribute, value)

    cdef int sort(self, const int64_t* bounds, const int32_t* ids, const float* values) except -1:
        cdef const int64_t* starts = self.layout.starts
        cdef const int32_t* cells = self.layout.cells
        cdef Py_ssize_t c, k, i, begin, end, hots = 0, colds = 0, flats = 0, wholes = 0, total = bounds[self.count]
        cdef Py_ssize_t whole = -1 if self.is_sparse else self.layout.rows * self.layout.states
        cdef int32_t hot = 0 if self.is_sparse else self.layout.hot
        cdef vector[Use] cold  # (occurrence, clique)
        for k in range(total):
            hots += <uint32_t>ids[k] < <uint32_t>hot
        self.hots, hots = hots, 0
        self.arrays = [None] * 7
        self.arrays[0] = new_array(cnp.NPY_INT32, self.count + 1)
        self.arrays[1] = new_array(cnp.NPY_UINT16, self.hots + 1)
        if values:
            self.arrays[4] = new_array(cnp.NPY_FLOAT32, self.hots + 1)
        self.point()
        cdef uint16_t* hot_ids = self.hot_ids
        with nogil:
            cold.resize(total - self.hots + 1)
            self.hot_starts[0] = 0
            for c in range(self.count):
                for k in range(bounds[c], bounds[c + 1]):
                    # Write to both lists, and advance the one that it belongs to.
                    hot_ids[hots], cold[colds].weight, cold[colds].place = ids[k], k, c
                    if values:
                        self.hot_values[hots] = values[k]
                    hots += <uint32_t>ids[k] < <uint32_t>hot
                    colds += ids[k] >= hot
                self.hot_starts[c + 1] = hots
            for i in range(colds):
                if i + 2 * AHEAD < colds:
                    prefetch(starts + ids[cold[i + 2 * AHEAD].weight])
                begin, end = starts[ids[cold[i].weight]], starts[ids[cold[i].weight] + 1]
                prefetch(cells + begin)
                flats += 0 if end - begin == whole else end - begin
                wholes += end - begin == whole
            cold.resize(colds)
        self.wholes, self.flats = wholes, flats
        if wholes:
            self.arrays[2] = new_array(cnp.NPY_INT32, 2 * wholes)
            self.arrays[5] = new_array(cnp.NPY_FLOAT32, wholes) if values else None
        if flats:
            self.arrays[3] = new_array(cnp.NPY_INT32, 2 * flats)
            self.arrays[6] = new_array(cnp.NPY_FLOAT32, flats) if values else None
        self.point()
        return self.list_cold(cold, ids, values, whole)

    cdef int list_cold(self, vector[Use]& cold, const int32_t* ids, const float* values, Py_ssize_t whole) except -1:
        cdef const int64_t* starts = self.layout.starts
        cdef const int32_t* cells = self.layout.cells
        cdef Py_ssize_t c, k, i, w, begin, end, flats = 0, wholes = 0
        cdef Py_ssize_t stride = 0 if self.is_sparse else self.layout.size
        cdef vector[int64_t] ends = vector[int64_t](self.count + 1 if self.is_sparse else 0)
        with nogil:
            for i in range(<Py_ssize_t>cold.size()):
                k, c = cold[i].weight, cold[i].place
                begin, end = starts[ids[k]], starts[ids[k] + 1]
                if end - begin == whole:
                    self.whole[wholes].weight, self.whole[wholes].place = begin, c * stride
                    if values:
                        self.whole_values[wholes] = values[k]
                    wholes += 1
                    continue
                for w in range(begin, end):
                    self.flat[flats].weight, self.flat[flats].place = w, c * stride + cells[w]
                    if values:
                        self.flat_values[flats] = values[k]
                    flats += 1
                if self.is_sparse:
                    ends[c + 1] = flats
            for c in range(1, <Py_ssize_t>ends.size()):
                ends[c] = max(ends[c], ends[c - 1])
        if not self.is_sparse:
            return 0
        self.sparse_starts = copied(cnp.NPY_INT64, ends.data(), ends.size())
        self.sparse_cells = new_array(cnp.NPY_INT32, flats)
        cdef int32_t* listed = int32s(self.sparse_cells, 0)
        for i in range(flats):
            listed[i] = self.flat[i].place
        return 0

    cdef inline void* address(self, Py_ssize_t number, int kind, Py_ssize_t size) except? NULL:
        return NULL if self.arrays[number] is None else data_of(self.arrays[number], kind, size)

    cdef int point(self) except -1:
        self.hot_starts = <int32_t*>self.address(0, cnp.NPY_INT32, self.count + 1)
        self.hot_ids = <uint16_t*>self.address(1, cnp.NPY_UINT16, self.hots)
        self.whole = <Use*>self.address(2, cnp.NPY_INT32, 2 * self.wholes)
        self.flat = <Use*>self.address(3, cnp.NPY_INT32, 2 * self.flats)
        self.hot_values = <float*>self.address(4, cnp.NPY_FLOAT32, self.hots)
        self.whole_values = <float*>self.address(5, cnp.NPY_FLOAT32, self.wholes)
        self.flat_values = <float*>self.address(6, cnp.NPY_FLOAT32, self.flats)
        return 0

    def move(self, keep):
        """Replace each of its flat arrays by `keep(array)`, which has the same contents, such as a mapped file's."""
        self.arrays = [None if array is None else keep(array) for array in self.arrays]
        self.point()
        if self.is_sparse:
            self.sparse_starts, self.sparse_cells = keep(self.sparse_starts), keep(self.sparse_cells)

    cdef inline void apply(
        self, bint backward, float* table, float* weights, float* hot, bint is_spread
    ) noexcept nogil:
        """table += design * weights or, backward, weights += design' * table."""
        cdef Py_ssize_t i, r, w, states = self.layout.states, width = self.layout.width
        cdef Py_ssize_t size = self.layout.size, runs = self.wholes
        cdef const Use* flat = self.flat
        cdef const float* values = self.flat_values
        cdef float* run
        cdef float* row
        cdef float value
        if self.is_sparse:
            for i in range(self.flats):
                w = self.layout.spread_place(flat[i].weight) if is_spread else flat[i].weight
                value = values[i] if values else 1
                if backward:
                    weights[w] += value * table[i]
                else:
                    table[i] += value * weights[w]
            return
        if self.hot_values:
            hot_product(backward, table, hot, size, self.count, self.hot_starts, self.hot_ids, self.hot_values)
        else:
            hot_product(backward, table, hot, size, self.count, self.hot_starts, self.hot_ids, NULL)
        for i in range(runs):
            if i + AHEAD < runs:
                prefetch(weights + self.whole[i + AHEAD].weight)
                prefetch(weights + self.whole[i + AHEAD].weight + states - 1)
            value = self.whole_values[i] if self.whole_values else 1
            for r in range(self.layout.rows):
                run, row = weights + self.whole[i].weight + r * states, table + self.whole[i].place + r * width
                if backward:
                    add_scaled(run, row, value, states)
                else:
                    add_scaled(row, run, value, states)
        for i in range(self.flats):
            value = values[i] if values else 1
            if backward:
                weights[flat[i].weight] += value * table[flat[i].place]
            else:
                table[flat[i].place] += value * weights[flat[i].weight]

    cdef int run(self, bint backward, weights, expanded, Table table) except -1:
        if table.count != self.count or table.size != self.layout.size:
            raise ValueError("the table is not this block's")
        cdef float* scores = floats(table.values, self.flats) if self.is_sparse else floats(table.own(), 0)
        cdef bint is_spread = expanded is None
        cdef float* weight = floats(weights, self.layout.spread_size if is_spread else self.layout.weights)
        cdef float* hot = (
            weight + self.layout.hot_base if is_spread else floats(expanded, self.layout.hot * self.layout.size)
        )
        cdef unsigned mode
        with nogil:
            if backward:
                mode = flush_denormals()
                self.apply(True, scores, weight, hot, is_spread)
                restore_mode(mode)
            else:
                self.apply(False, scores, weight, hot, is_spread)
        return 0

    def add_scores(self, weights, expanded, Table table not None):
        """If `expanded` is None, the weights are a spread vector."""
        if self.is_sparse:
            zeros = new_array(cnp.NPY_FLOAT32, self.flats)
            zeros.fill(0)
            table.set_sparse(self.sparse_starts, self.sparse_cells, zeros)
        self.run(False, weights, expanded, table)

    def add_gradient(self, gradient, expanded, Table table not None):
        """Hot attributes add to `expanded`, and the others to `gradient`; or all to a spread `gradient`."""
        self.run(True, gradient, expanded, table)

    def lines(self):
        """The cache lines of the spread vector that it uses, with repeats."""
        cdef vector[int32_t] found
        cdef Py_ssize_t i, size = self.layout.size
        with nogil:
            for i in range(self.hots):
                list_lines(found, self.layout.hot_base + self.hot_ids[i] * size, size)
            for i in range(self.wholes):
                list_lines(found, self.whole[i].weight, self.layout.rows * self.layout.states)
            for i in range(self.flats):
                found.push_back(self.layout.spread_place(self.flat[i].weight) // LINE)
        return copied(cnp.NPY_INT32, found.data(), found.size())

    def firing(self, cliques, cells):
        """What scores cell cells[j] of clique cliques[j]: values[k] times place places[k] of the spread vector,
        for k in starts[j]:starts[j + 1]. Returns (starts, places, values).
        """
        cdef Py_ssize_t i, j, c, cell, first, last, count = len(cliques), size = self.layout.size
        cdef const int32_t* clique = indices_of(cliques, count, 0, self.count)
        cdef const int32_t* wanted = indices_of(cells, count, 0, size)
        cdef const int64_t* bounds = int64s(self.sparse_starts, 0) if self.is_sparse else <int64_t*>NULL
        cdef Py_ssize_t stride = 0 if self.is_sparse else size, padding = self.layout.width - self.layout.states
        cdef vector[int32_t] places
        cdef vector[float] values
        starts = new_array(cnp.NPY_INT64, count + 1)
        cdef int64_t* ends = int64s(starts, 0)
        ends[0] = 0
        places.reserve(count * (self.hots + self.wholes + self.flats) // max(self.count, 1))
        values.reserve(places.capacity())
        for j in range(count):
            c, cell = clique[j], wanted[j]
            for i in range(self.hot_starts[c], self.hot_starts[c + 1]):
                places.push_back(self.layout.hot_base + self.hot_ids[i] * size + cell)
                values.push_back(self.hot_values[i] if self.hot_values else 1)
            first = first_from(self.whole, self.wholes, c * size)
            for i in range(first, first_from(self.whole, self.wholes, (c + 1) * size)):
                places.push_back(self.whole[i].weight + cell - cell // self.layout.width * padding)
                values.push_back(self.whole_values[i] if self.whole_values else 1)
            first = bounds[c] if bounds else first_from(self.flat, self.flats, c * size)
            last = bounds[c + 1] if bounds else first_from(self.flat, self.flats, (c + 1) * size)
            for i in range(first, last):
                if self.flat[i].place == c * stride + cell:
                    places.push_back(self.layout.spread_place(self.flat[i].weight))
                    values.push_back(self.flat_values[i] if self.flat_values else 1)
            ends[j + 1] = places.size()
        i = places.size()
        return starts, copied(cnp.NPY_INT32, places.data(), i), copied(cnp.NPY_FLOAT32, values.data(), i)


cdef inline Py_ssize_t first_from(const Use* uses, Py_ssize_t count, Py_ssize_t place) noexcept nogil:
    """The first use of the clique whose table starts at `place`, or of a later one."""
    cdef Py_ssize_t half, low = 0
    while count > 1:
        half = count // 2
        low += half * (uses[low + half - 1].place < place)
        count -= half
    return low + 1 if count > 0 and uses[low].place < place else low


cdef inline int list_lines(vector[int32_t]& lines, Py_ssize_t first, Py_ssize_t count) except -1 nogil:
    cdef Py_ssize_t line
    for line in range(first // LINE, (first + count + LINE - 1) // LINE):
        lines.push_back(line)
    return 0


cdef inline void add_scaled(float* out, const float* row, float factor, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t j = 0
    while j + LANES <= size:
        store(out + j, load(out + j) + splat(factor) * load(row + j))
        j += LANES
    for j in range(j, size):
        out[j] += factor * row[j]
