"""Between a network's padded batch, (rows, length, labels), and the packed tables of its chains."""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from gmcrf._kernels.arrays cimport bools, data_of, int32s, int64s, new_array
from gmcrf._kernels.tables cimport Table

from gmcrf._kernels.tables import aligned_zeros

cnp.import_array()

cdef enum:
    SKIP_LABEL = -100
    UNKNOWN_LABEL = -200

SKIP, UNKNOWN = SKIP_LABEL, UNKNOWN_LABEL


cdef inline bint add_scores(
    floating* out, const floating* scores, Py_ssize_t count, const uint8_t* forbidden, Py_ssize_t step
) noexcept nogil:
    """out += scores, or -inf where forbidden. Returns whether any score is NaN or +inf."""
    cdef Py_ssize_t j
    cdef int wrong = 0
    for j in range(count):
        out[j] += scores[j]
        wrong |= not scores[j] < <floating>INFINITY
    if forbidden:
        for j in range(count):
            out[j] = -INFINITY if forbidden[j * step] else out[j]
    return wrong


@cython.final
cdef class Padded:
    """The tokens of a batch: the positions that the mask keeps and whose label is not SKIP.

    places   of each token in the flattened (rows, length)
    offsets  each row's share of the tokens
    states   each token's label, or -1 if that is UNKNOWN; None without labels
    """

    cdef readonly object places, offsets, states
    cdef readonly Py_ssize_t rows, length, count
    cdef readonly bint in_range, has_unknown
    cdef int64_t* place
    cdef int64_t* bound

    def __cinit__(self, Py_ssize_t rows, Py_ssize_t length, Py_ssize_t classes, mask, labels):
        cdef Py_ssize_t row, at, count = 0, size = rows * length
        cdef const uint8_t* kept = <const uint8_t*>NULL if mask is None else bools(mask, size)
        cdef const int64_t* label = <const int64_t*>NULL if labels is None else int64s(labels, size)
        places, states = new_array(cnp.NPY_INT64, size), new_array(cnp.NPY_INT32, size if label else 0)
        cdef int32_t* state = int32s(states, 0)
        self.offsets = new_array(cnp.NPY_INT64, rows + 1)
        self.place, self.bound = int64s(places, 0), int64s(self.offsets, 0)
        self.bound[0], self.in_range = 0, True
        for row in range(rows):
            for at in range(row * length, (row + 1) * length):
                if (kept and not kept[at]) or (label and label[at] == SKIP_LABEL):
                    continue
                if label and 0 <= label[at] < classes:
                    state[count] = label[at]
                elif label:
                    state[count], self.has_unknown = -1, True
                    self.in_range &= label[at] == UNKNOWN_LABEL
                self.place[count] = at
                count += 1
            self.bound[row + 1] = count
        self.rows, self.length, self.count = rows, length, count
        self.places, self.states = places[:count], states[:count] if label else None

    cdef bint fill(
        self, Table nodes, Table links, const floating* emissions, const floating* transitions,
        const floating* start, const floating* end, const uint8_t* forbidden,
    ) noexcept nogil:
        cdef Py_ssize_t i, classes = nodes.states, width = nodes.width, side = classes + 1
        cdef floating* node = <floating*>nodes.dense_data
        cdef const uint8_t* free = NULL
        cdef bint wrong = False
        for i in range(classes):
            wrong |= add_scores(
                <floating*>links.shared_data + i * width, transitions + i * classes, classes,
                forbidden + i * side if forbidden else free, 1,
            )
        for i in range(self.count):
            wrong |= add_scores(node + i * width, emissions + self.place[i] * classes, classes, free, 0)
        for i in range(self.rows):
            if self.bound[i + 1] > self.bound[i]:
                wrong |= add_scores(
                    node + self.bound[i] * width, start, classes, forbidden + classes * side if forbidden else free, 1
                )
                wrong |= add_scores(
                    node + (self.bound[i + 1] - 1) * width, end, classes, forbidden + classes if forbidden else free,
                    side,
                )
        return wrong

    def tables(self, cnp.ndarray emissions not None, transitions, start, end, forbidden, Py_ssize_t width):
        """[nodes, links], or None if a score that counts is NaN or +inf.

        `forbidden` is None or [previous, current], with one more row for the start and column for the end.
        """
        cdef Py_ssize_t i, classes = len(start), count = self.count
        cdef bint wrong, is_double = cnp.PyArray_TYPE(emissions) == cnp.NPY_FLOAT64
        for i in range(self.rows):
            count -= self.bound[i + 1] > self.bound[i]
        cdef Table nodes = Table(self.count, (classes,), width, is_double)
        cdef Table links = Table(count, (classes, classes), width, is_double)
        nodes.own()
        links.set_shared(aligned_zeros(1, links.size, is_double)[0])
        cdef void* scores = nodes.numbers(emissions, self.rows * self.length * classes)
        cdef void* pairs = nodes.numbers(transitions, classes * classes)
        cdef void* first = nodes.numbers(start, classes)
        cdef void* last = nodes.numbers(end, classes)
        cdef const uint8_t* barred = NULL
        if forbidden is not None:
            barred = bools(forbidden, (classes + 1) * (classes + 1))
        with nogil:
            if is_double:
                wrong = self.fill(nodes, links, <double*>scores, <double*>pairs, <double*>first, <double*>last, barred)
            else:
                wrong = self.fill(nodes, links, <float*>scores, <float*>pairs, <float*>first, <float*>last, barred)
        return None if wrong else [nodes, links]

    cdef void drain(
        self, Table nodes, Table links, floating* emissions, floating* transitions, floating* start, floating* end
    ) noexcept nogil:
        cdef Py_ssize_t i, j, done = 0, classes = nodes.states, width = nodes.width, size = classes * sizeof(floating)
        cdef const floating* node = <const floating*>nodes.dense_data
        for i in range(self.count):
            if self.place[i] > done:
                memset(emissions + done * classes, 0, (self.place[i] - done) * size)
            memcpy(emissions + self.place[i] * classes, node + i * width, size)
            done = self.place[i] + 1
        memset(emissions + done * classes, 0, (self.rows * self.length - done) * size)
        for i in range(self.rows):
            if self.bound[i + 1] > self.bound[i]:
                for j in range(classes):
                    start[j] += node[self.bound[i] * width + j]
                    end[j] += node[(self.bound[i + 1] - 1) * width + j]
        if links.totals_data:
            for i in range(classes):
                for j in range(classes):
                    transitions[i * classes + j] = links.totals_data[i * width + j]

    def gradients(self, Table nodes not None, Table links not None, emissions):
        """Write the nodes' marginals to `emissions`, and return those of (transitions, start, end)."""
        cdef int kind = cnp.NPY_FLOAT64 if nodes.is_double else cnp.NPY_FLOAT32
        cdef cnp.npy_intp[2] shape = [nodes.states, nodes.states]
        if nodes.dense is None or nodes.count != self.count or links.size != nodes.states * nodes.width:
            raise ValueError("the tables do not describe this batch")
        transitions = cnp.PyArray_ZEROS(2, shape, kind, 0)
        start, end = cnp.PyArray_ZEROS(1, shape, kind, 0), cnp.PyArray_ZEROS(1, shape, kind, 0)
        cdef void* scores = data_of(emissions, kind, self.rows * self.length * nodes.states)
        cdef void* pairs = data_of(transitions, kind, 0)
        cdef void* first = data_of(start, kind, 0)
        cdef void* last = data_of(end, kind, 0)
        with nogil:
            if nodes.is_double:
                self.drain(nodes, links, <double*>scores, <double*>pairs, <double*>first, <double*>last)
            else:
                self.drain(nodes, links, <float*>scores, <float*>pairs, <float*>first, <float*>last)
        return transitions, start, end

    def link_cells(self, int32_t width):
        """Where the states of each pair of neighbours fall in the transitions."""
        cdef Py_ssize_t i, t, count = 0
        cdef const int32_t* state = int32s(self.states, self.count)
        cells = new_array(cnp.NPY_INT32, self.count)
        cdef int32_t* cell = int32s(cells, 0)
        for i in range(self.rows):
            for t in range(self.bound[i] + 1, self.bound[i + 1]):
                cell[count] = state[t - 1] * width + state[t]
                count += 1
        return cells[:count]

    def paths(self, states):
        """(..., rows, length) labels from (..., tokens) states, with SKIP where there is no token."""
        cdef Py_ssize_t n, i, size = self.rows * self.length, count = 1
        shape = states.shape[: states.ndim - 1]
        for n in shape:
            count *= n
        cdef const int32_t* state = int32s(states, count * self.count)
        paths = new_array(cnp.NPY_INT64, count * size)
        cdef int64_t* path = int64s(paths, 0)
        for n in range(count):
            for i in range(size):
                path[n * size + i] = SKIP_LABEL
            for i in range(self.count):
                path[n * size + self.place[i]] = state[n * self.count + i]
        return paths.reshape(*shape, self.rows, self.length)


def unpadded(paths, list names not None):
    """The names of each row's labels, without the SKIPs."""
    cdef Py_ssize_t row, at, rows, length
    rows, length = paths.shape
    cdef const int64_t* path = int64s(paths, rows * length)
    cdef list own, found = []
    for row in range(rows):
        own = []
        for at in range(row * length, (row + 1) * length):
            if 0 <= path[at] < len(names):
                own.append(names[path[at]])
            elif path[at] != SKIP_LABEL:
                raise IndexError(f"row {row}, position {at % length}: there is no label {path[at]}")
        found.append(own)
    return found
