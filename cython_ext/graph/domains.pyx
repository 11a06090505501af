"""The states that each variable may still take. A junction tree spends cells on these alone."""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, uint8_t

from gmcrf._kernels.arrays cimport bools, int32s
from gmcrf._kernels.topology cimport Topology

cnp.import_array()


@cython.final
cdef class Domains:
    def __cinit__(self, Topology graph not None, list masks=None, labelling=None):
        """From each layer's (variables, states) mask; None allows all. A variable that has no state keeps its first.

        A `labelling` is always allowed, and its states come first, so that a domain can be cut down to them.
        """
        cdef Py_ssize_t layer, row, x, v = 0, count, states
        cdef const int32_t* current = <int32_t*>NULL if labelling is None else int32s(labelling, graph.variable_count)
        cdef const uint8_t* mask
        cdef int32_t leader = -1
        self.graph, self.sizes = graph, graph.states
        if masks is None:
            return
        self.first.resize(graph.variable_count)
        for layer in range(graph.layer_count):
            count, states = graph.counts[layer], graph.shapes[layer][0]
            mask = bools(masks[layer], count * states)
            for row in range(count):
                self.first[v] = self.listed.size()
                if current:
                    leader = current[v]
                    if not 0 <= leader < states:
                        raise ValueError("a labelling has a state that is out of range")
                    self.listed.push_back(leader)
                for x in range(states):
                    if mask[row * states + x] and x != leader:
                        self.listed.push_back(x)
                if <size_t>self.first[v] == self.listed.size():
                    self.listed.push_back(0)
                self.sizes[v] = self.listed.size() - self.first[v]
                if self.sizes[v] == states and not current:
                    self.listed.resize(self.first[v])
                    self.first[v] = -1
                v += 1
