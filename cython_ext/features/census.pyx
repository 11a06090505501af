"""Counts of attributes, and of the (attribute, cell) pairs that gold labels bring about."""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, doubles, floats, indices_of, int32s, new_array, offsets_of
from gmcrf._kernels.int_maps cimport Entry, PairMap, home_of, number_of, reserve_pairs

import numpy as np

cnp.import_array()

cdef extern from "simd.h" nogil:
    void prefetch(const void* address)


@cython.final
cdef class Tally:
    cdef vector[double] moments  # per attribute: occurrences, then the sum of squared values
    cdef PairMap seen
    cdef vector[uint32_t] pair_counts

    def add(self, starts, ids, values, Py_ssize_t attributes, gold_starts, gold_cells):
        """Count a block. Clique c has attributes ids[starts[c]:starts[c + 1]], and gold cells likewise."""
        cdef Py_ssize_t c, k, g, count = len(starts) - 1, size = len(ids)
        cdef const int64_t* bounds = offsets_of(starts, size)
        cdef const int32_t* attribute = indices_of(ids, size, -1, attributes)
        cdef const float* value = <const float*>NULL if values is None else floats(values, size)
        cdef const int64_t* golds = offsets_of(gold_starts, len(gold_cells))
        cdef const int32_t* cell = indices_of(gold_cells, len(gold_cells), 0, 1 << 31)
        if len(gold_starts) != len(starts):
            raise ValueError("each clique needs its gold cells")
        with nogil:
            self.moments.resize(max(self.moments.size(), 2 * <size_t>attributes))
            for k in range(size):
                if attribute[k] >= 0:
                    self.moments[2 * attribute[k]] += 1
                    self.moments[2 * attribute[k] + 1] += <double>value[k] * value[k] if value else 1
            for c in range(count):
                for g in range(golds[c], golds[c + 1]):
                    reserve_pairs(&self.seen, bounds[c + 1] - bounds[c])
                    if self.pair_counts.size() < self.seen.entries.size():
                        self.pair_counts.resize(self.seen.entries.size())
                    for k in range(bounds[c], bounds[c + 1]):
                        prefetch(&self.seen.entries[home_of(&self.seen, attribute[k], cell[g])])
                    for k in range(bounds[c], bounds[c + 1]):
                        if attribute[k] >= 0:
                            self.pair_counts[number_of(&self.seen, attribute[k], cell[g])] += 1

    def merge(self, numbers, occurrences, squares, owners, cells, pair_counts, Py_ssize_t attributes):
        """Add what another tally's `attributes` and `pairs` gave. Its attribute a is numbers[a] here."""
        cdef Py_ssize_t k, count = len(occurrences), pairs = len(owners)
        occurrences, squares, pair_counts = [
            np.ascontiguousarray(array, np.float64) for array in (occurrences, squares, pair_counts)
        ]
        cdef const int32_t* number = indices_of(numbers, count, 0, attributes)
        cdef const double* occurrence = doubles(occurrences, count)
        cdef const double* square = doubles(squares, count)
        cdef const int32_t* owner = indices_of(owners, pairs, 0, count)
        cdef const int32_t* cell = indices_of(cells, pairs, 0, 1 << 31)
        cdef const double* pair_count = doubles(pair_counts, pairs)
        with nogil:
            self.moments.resize(max(self.moments.size(), 2 * <size_t>attributes))
            for k in range(count):
                self.moments[2 * number[k]] += occurrence[k]
                self.moments[2 * number[k] + 1] += square[k]
            reserve_pairs(&self.seen, pairs)
            self.pair_counts.resize(max(self.pair_counts.size(), self.seen.entries.size()))
            for k in range(pairs):
                self.pair_counts[number_of(&self.seen, number[owner[k]], cell[k])] += <uint32_t>pair_count[k]

    def attributes(self):
        """(occurrences, sum of squared values) of each attribute."""
        return copied(cnp.NPY_FLOAT64, self.moments.data(), self.moments.size()).reshape(-1, 2).T

    def pairs(self):
        """(attribute, cell, occurrences) of each pair, in order of first appearance."""
        cdef Py_ssize_t count = 0 if self.seen.entries.empty() else self.seen.count
        attributes, cells = new_array(cnp.NPY_INT32, count), new_array(cnp.NPY_INT32, count)
        cdef int32_t* attribute = int32s(attributes, count)
        cdef int32_t* cell = int32s(cells, count)
        cdef Entry entry
        for entry in self.seen.entries:
            if entry.first >= 0:
                attribute[entry.number], cell[entry.number] = entry.first, entry.second
        return attributes, cells, copied(cnp.NPY_UINT32, self.pair_counts.data(), count)
