"""The perceptron, passive-aggressive, AROW and Frank-Wolfe updates, one instance after another.

A block is decoded at once, but each instance's update sees the weights that the one before left. With d the
features of the gold minus those of the decoded labelling, S the diagonal of scales, a the instance's weight, and
the loss max(0, cost - w.d), the update is w += t S d if still w.d <= 0, where t is

    perceptron    a
    PA            loss / d'Sd
    PA-I          min(c a, loss / d'Sd)
    PA-II         loss / (d'Sd + 1 / (2 c a))
    AROW          loss / (d'Sd + 1 / (c a)), and then 1/S += c a d^2

The mean of the weights over time is w - sums / clock, where `sums` adds each change times the clock.

Frank-Wolfe has another d: from the instance's point in the dual to the corner of the decoded labelling, along which
the expected cost rises by `gain`. It goes the fraction f = (gain - w.d) / (c a d'd) of the way, clipped to [0, 1], so
t = f c a. Its mean counts step k as k steps: the clock adds up 1, 2, 3, ...
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, copied, doubles, floats, indices_of, int32s, int64s, new_array, offsets_of

cnp.import_array()

cdef enum Rule:
    PERCEPTRON, PA, PA_I, PA_II, AROW, FRANK_WOLFE

RULES = ("perceptron", "PA", "PA-I", "PA-II", "AROW", "Frank-Wolfe")

cdef struct Part:  # one potential's share of the differences
    Py_ssize_t first
    const int64_t* bounds
    const float* signs
    const int64_t* starts  # NULL if each firing has `width` entries
    Py_ssize_t width
    const int32_t* places
    const float* values

cdef struct Entry:
    Py_ssize_t place
    double value


cdef inline Py_ssize_t entry_of(const Part& part, Py_ssize_t firing) noexcept nogil:
    return part.starts[firing] if part.starts else firing * part.width


def count_marked(marks, offsets, counts):
    """Add each instance's number of true marks to its count."""
    cdef Py_ssize_t i, v, count, instances = len(offsets) - 1
    cdef const uint8_t* mark = bools(marks, len(marks))
    cdef const int64_t* own = offsets_of(offsets, len(marks))
    cdef double* out = doubles(counts, instances)
    for i in range(instances):
        count = 0
        for v in range(own[i], own[i + 1]):
            count += mark[v]
        out[i] += count


def differing(tuple layers, scopes, offsets, tuple shape, list gold, list decoded):
    """The cliques of a group where two labellings differ, or None. Each is listed with its gold cell, then the other.

    Returns (each instance's share of the list, signs, cliques, cells), with the sign 1 for gold and -1 for the other.
    """
    cdef Py_ssize_t i, c, k, variable, instances = len(offsets) - 1, arity = len(layers), count = len(scopes)
    cdef const int32_t* scope = int32s(scopes, count * arity)
    cdef const int64_t* own = offsets_of(offsets, count)
    cdef vector[int32_t] right = vector[int32_t](count), found = vector[int32_t](count), cliques, cells
    cdef const int32_t* gold_states
    cdef const int32_t* states
    cdef Py_ssize_t length, variables
    for k in range(arity):
        length, variables = shape[k], len(gold[layers[k]])
        gold_states, states = int32s(gold[layers[k]], variables), int32s(decoded[layers[k]], variables)
        for c in range(count):
            variable = scope[c * arity + k]
            if not 0 <= variable < variables:
                raise ValueError(f"there is no variable {variable}")
            right[c], found[c] = right[c] * length + gold_states[variable], found[c] * length + states[variable]
    bounds = new_array(cnp.NPY_INT64, instances + 1)
    cdef int64_t* ends = int64s(bounds, 0)
    ends[0] = 0
    for i in range(instances):
        for c in range(own[i], own[i + 1]):
            if right[c] != found[c]:
                cliques.push_back(c)
                cliques.push_back(c)
                cells.push_back(right[c])
                cells.push_back(found[c])
        ends[i + 1] = cells.size()
    i = cells.size()
    if not i:
        return None
    signs = new_array(cnp.NPY_FLOAT32, i)
    cdef float* sign = floats(signs, 0)
    for c in range(i):
        sign[c] = -1 if c & 1 else 1
    return bounds, signs, copied(cnp.NPY_INT32, cliques.data(), i), copied(cnp.NPY_INT32, cells.data(), i)


def toward(cliques, cells, values, corner_cliques, corner_cells, signs):
    """The way from one sparse vector over (clique, cell) to another. Both are in order of clique.

    Returns (cliques, cells, the first's values, the second's minus the first's), where either is not 0.
    """
    cdef Py_ssize_t i = 0, j = 0, k, first, count = len(values), corners = len(signs)
    cdef const int32_t* clique = int32s(cliques, count)
    cdef const int32_t* cell = int32s(cells, count)
    cdef const double* value = doubles(values, count)
    cdef const int32_t* corner_clique = int32s(corner_cliques, corners)
    cdef const int32_t* corner_cell = int32s(corner_cells, corners)
    cdef const float* sign = floats(signs, corners)
    results = [new_array(kind, count + corners) for kind in (cnp.NPY_INT32, cnp.NPY_INT32)]
    results += [new_array(kind, count + corners) for kind in (cnp.NPY_FLOAT64, cnp.NPY_FLOAT64)]
    cdef int32_t* out_clique = int32s(results[0], 0)
    cdef int32_t* out_cell = int32s(results[1], 0)
    cdef double* start = doubles(results[2], 0)
    cdef double* way = doubles(results[3], 0)
    cdef Py_ssize_t size = 0
    cdef int32_t c
    with nogil:
        while i < count or j < corners:
            c = clique[i] if j == corners or (i < count and clique[i] < corner_clique[j]) else corner_clique[j]
            first = size
            while i < count and clique[i] == c:
                out_clique[size], out_cell[size], start[size], way[size] = c, cell[i], value[i], -value[i]
                size += value[i] != 0
                i += 1
            while j < corners and corner_clique[j] == c:
                k = first
                while k < size and out_cell[k] != corner_cell[j]:
                    k += 1
                if k == size:
                    out_clique[k], out_cell[k], start[k], way[k] = c, corner_cell[j], 0, 0
                    size += 1
                way[k] += sign[j]
                j += 1
    return tuple([result[:size].copy() for result in results])


@cython.final
cdef class Steps:
    """Changes the arrays that it is given. A scale of 0 marks a place with no weight; `sums` may be None."""

    cdef object arrays
    cdef float* weights
    cdef float* scales
    cdef double* sums
    cdef Rule rule
    cdef double c
    cdef vector[double] gathered  # zeros between instances; wide enough that values cancel exactly
    cdef vector[Entry] difference  # the first `kept` are d
    cdef Py_ssize_t kept
    cdef public int64_t clock
    cdef public int64_t count  # of Frank-Wolfe's steps

    def __cinit__(self, weights, scales, sums, str rule, double c):
        self.arrays, self.rule, self.c, self.clock = (weights, scales, sums), RULES.index(rule), c, 1
        self.weights, self.scales = floats(weights, len(weights)), floats(scales, len(weights))
        self.sums = <double*>NULL if sums is None else doubles(sums, len(weights))
        self.gathered.resize(len(weights))

    cdef int gather(self, vector[Part]& parts, Py_ssize_t instance) except -1 nogil:
        """d, with each place once. Features that both labellings have cancel here."""
        cdef Py_ssize_t j, k, place, listed = 0, kept = 0
        cdef double* gathered = self.gathered.data()
        cdef double sign, value
        cdef Part part
        for part in parts:
            listed += entry_of(part, part.bounds[instance + 1]) - entry_of(part, part.bounds[instance])
        if listed >= <Py_ssize_t>self.difference.size():
            self.difference.resize(2 * listed + 1)
        cdef Entry* entries = self.difference.data()
        listed = 0
        for part in parts:
            for j in range(part.bounds[instance], part.bounds[instance + 1]):
                sign = part.signs[j]
                for k in range(entry_of(part, j), entry_of(part, j + 1)):
                    entries[listed].place, entries[listed].value = part.first + part.places[k], sign * part.values[k]
                    listed += part.values[k] != 0
        for k in range(listed):
            gathered[entries[k].place] += entries[k].value
        for k in range(listed):
            place = entries[k].place
            value, gathered[place] = gathered[place], 0
            entries[kept].place, entries[kept].value = place, value
            kept += (value != 0) & (self.scales[place] > 0)
        self.kept = kept
        return 0

    cdef double update(self, double cost, double amount, bint is_moving) noexcept nogil:
        """Returns the loss."""
        cdef Entry entry
        cdef double d, loss, t, change, margin = 0, bulk = 0, norm = 0, c = self.c * amount
        for entry in self.difference.data()[:self.kept]:
            d = entry.value
            margin += d * self.weights[entry.place]
            bulk += fabs(d * self.weights[entry.place])
            norm += d * d * self.scales[entry.place]
        loss = cost if self.rule == PERCEPTRON else max(cost - margin, 0)
        if margin > 1e-6 * bulk:  # already put right; a tie within rounding is still a mistake
            return loss
        if self.rule == PERCEPTRON:
            t = amount
        elif self.rule == PA or self.rule == PA_I:
            t = loss / norm if self.rule == PA else min(c, loss / norm)
        else:
            t = loss / (norm + (0.5 if self.rule == PA_II else 1) / c)
        if not (is_moving and norm > 0 and t > 0):
            return loss
        for entry in self.difference.data()[:self.kept]:
            d = entry.value
            change = t * d * self.scales[entry.place]
            self.weights[entry.place] += change
            if self.sums:
                self.sums[entry.place] += self.clock * change
            if self.rule == AROW:
                self.scales[entry.place] = 1 / (1 / <double>self.scales[entry.place] + c * d * d)
        return loss

    cdef double advance(self, double gain, double amount) noexcept nogil:
        """Returns Frank-Wolfe's fraction."""
        cdef Entry entry
        cdef double fraction, change, norm = 0, c = self.c * amount
        for entry in self.difference.data()[:self.kept]:
            gain -= entry.value * self.weights[entry.place]
            norm += entry.value * entry.value
        if not gain > 0:
            return 0
        fraction = 1 if gain >= c * norm else gain / (c * norm)
        for entry in self.difference.data()[:self.kept]:
            change = fraction * c * entry.value
            self.weights[entry.place] += change
            if self.sums:
                self.sums[entry.place] += self.clock * change
        return fraction

    cdef int read(self, list differences, Py_ssize_t instances, vector[Part]& parts) except -1:
        cdef Py_ssize_t listed, entries
        cdef Part part
        for first, bounds, signs, (starts, places, values) in differences:
            listed, entries = len(places) if starts is None else len(starts) - 1, cnp.PyArray_Size(places)
            if len(bounds) != instances + 1 or first < 0:
                raise ValueError("the differences are not this block's")
            part.first, part.bounds, part.width = first, offsets_of(bounds, listed), entries // max(listed, 1)
            part.starts = <int64_t*>NULL if starts is None else offsets_of(starts, entries)
            part.places = indices_of(places, entries, 0, <Py_ssize_t>self.gathered.size() - part.first)
            part.signs, part.values = floats(signs, listed), floats(values, entries)
            parts.push_back(part)
        return 0

    def frank_wolfe(self, list differences, gains, amounts):
        """Step for each instance of one block. Returns the fractions, and the clock before each step."""
        cdef Py_ssize_t i, instances = len(amounts)
        cdef const double* gain = doubles(gains, instances)
        cdef const double* amount = doubles(amounts, instances)
        cdef vector[Part] parts
        self.read(differences, instances, parts)
        fractions, clocks = new_array(cnp.NPY_FLOAT64, instances), new_array(cnp.NPY_FLOAT64, instances)
        cdef double* fraction = doubles(fractions, instances)
        cdef double* clock = doubles(clocks, instances)
        with nogil:
            for i in range(instances):
                fraction[i], clock[i] = 0, self.clock
                if amount[i] > 0:
                    self.gather(parts, i)
                    fraction[i] = self.advance(gain[i], amount[i])
                    self.count += 1
                    self.clock += self.count
        return fractions, clocks

    def take(self, list differences, costs, amounts, bint is_moving=True):
        """Learn from one block, and return its weighted loss. An instance whose cost is 0 is left alone.

        `differences` holds, per potential: (its first place, bounds and signs as from `differing`, and what fires at
        those cliques and cells as (starts, places, values)).
        """
        cdef Py_ssize_t i, instances = len(amounts)
        cdef const double* cost = doubles(costs, instances)
        cdef const double* amount = doubles(amounts, instances)
        cdef vector[Part] parts
        cdef double loss = 0
        self.read(differences, instances, parts)
        with nogil:
            for i in range(instances):
                if cost[i] > 0 and amount[i] > 0:
                    self.gather(parts, i)
                    loss += amount[i] * self.update(cost[i], amount[i], is_moving)
                self.clock += is_moving and amount[i] > 0
        return loss
