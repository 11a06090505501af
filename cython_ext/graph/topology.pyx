"""A packed graph as one list of variables and one of factors, with its connected parts.

Variables are numbered layer after layer. Only cliques of two or more are factors: the scores of the others
have been folded into the node tables by the time that a kernel runs. Engines take a Topology and a list of
its parts, so each part can have the engine that suits it.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, indices_of, offsets_of
from gmcrf._kernels.tables cimport Table

import numpy as np

cnp.import_array()


cdef as_array(vector[int32_t]& numbers):
    return copied(cnp.NPY_INT32, numbers.data(), numbers.size())


@cython.final
cdef class Topology:
    def __cinit__(self, tuple states not None, list groups not None):
        """From the two fields of a Graph."""
        cdef Py_ssize_t i, c, k, j, count, arity, layer, number
        cdef const int64_t* offsets
        cdef const int32_t* scope
        cdef vector[int32_t] bases = [0], members
        cdef int32_t v, size
        self.layer_count, self.instance_count = len(states), len(groups[0].offsets) - 1
        self.shapes = [tuple([states[layer] for layer in group.layers]) for group in groups]
        self.counts = [len(group.scopes) for group in groups]
        if sum([group.scopes.size for group in groups]) >= 1 << 31:
            raise ValueError("a graph is limited to 2^31 variables and members of factors")
        for layer, size in enumerate(states):
            count, offsets = self.counts[layer], offsets_of(groups[layer].offsets, self.counts[layer])
            if groups[layer].layers != (layer,):
                raise ValueError("the first groups must be the layers' nodes")
            if len(groups[layer].offsets) != self.instance_count + 1 or offsets[self.instance_count] != count:
                raise ValueError("each variable must belong to an instance")
            bases.push_back(bases.back() + count)
            self.states.resize(bases.back(), size)
            self.layer.resize(bases.back(), layer)
            for i in range(self.instance_count):
                for c in range(offsets[i], offsets[i + 1]):
                    self.row.push_back(c)
                    self.instance.push_back(i)
        self.first_edge.push_back(0)
        for number, group in enumerate(groups):
            members, count, arity = group.layers, self.counts[number], len(group.layers)
            if arity == 1:
                continue
            scope = indices_of(group.scopes, count * arity, 0, 1 << 31)
            self.group.resize(self.group.size() + count, number)
            for c in range(count):
                for k in range(arity):
                    if not 0 <= members[k] < self.layer_count or (
                        scope[c * arity + k] >= bases[members[k] + 1] - bases[members[k]]
                    ):
                        raise ValueError(f"clique {c} of group {number} is out of range")
                    v = bases[members[k]] + scope[c * arity + k]
                    for j in range(self.first_edge.back(), <Py_ssize_t>self.variable.size()):
                        if self.variable[j] == v or self.instance[self.variable[j]] != self.instance[v]:
                            raise ValueError(f"clique {c} of group {number} repeats a variable or joins instances")
                    self.variable.push_back(v)
                    self.factor.push_back(self.clique.size())
                self.clique.push_back(c)
                self.first_edge.push_back(self.variable.size())
        self.variable_count, self.factor_count = self.states.size(), self.group.size()
        self.first_incident.resize(self.variable_count + 1)
        self.incident.resize(self.variable.size())
        self.part_of.resize(self.variable_count, -1)
        self.variables.reserve(self.variable_count)
        self.factors.reserve(self.factor_count)
        with nogil:
            self.connect()
            self.find_parts()

    cdef void connect(self) noexcept nogil:
        cdef Py_ssize_t e, v
        for v in self.variable:
            self.first_incident[v] += 1
        for v in range(self.variable_count):
            self.first_incident[v + 1] += self.first_incident[v]
        for e in range(<Py_ssize_t>self.variable.size() - 1, -1, -1):
            self.first_incident[self.variable[e]] -= 1
            self.incident[self.first_incident[self.variable[e]]] = e

    cdef void find_parts(self) noexcept nogil:
        cdef vector[uint8_t] reached = vector[uint8_t](self.factor_count)
        cdef Py_ssize_t root, i, e, f, v
        cdef size_t done = 0
        self.first_variable.push_back(0)
        self.first_factor.push_back(0)
        for root in range(self.variable_count):
            if self.part_of[root] >= 0:
                continue
            self.part_of[root] = self.part_count
            self.variables.push_back(root)
            while done < self.variables.size():
                v = self.variables[done]
                done += 1
                for i in range(self.first_incident[v], self.first_incident[v + 1]):
                    f = self.factor[self.incident[i]]
                    if not reached[f]:
                        reached[f] = True
                        self.factors.push_back(f)
                        for e in range(self.first_edge[f], self.first_edge[f + 1]):
                            if self.part_of[self.variable[e]] < 0:
                                self.part_of[self.variable[e]] = self.part_count
                                self.variables.push_back(self.variable[e])
            self.first_variable.push_back(self.variables.size())
            self.first_factor.push_back(self.factors.size())
            self.part_count += 1

    cdef int check(self, list tables, vector[void*]& pointers, bint for_marginals) except -1:
        """Make sure that the tables are this graph's, and list them for use without the GIL.

        Node tables are left dense, with no other form. All tables have one precision.
        """
        cdef Table table
        if len(tables) != len(self.shapes):
            raise ValueError("each group needs a table")
        pointers.clear()
        for number, table in enumerate(tables):
            if table is None or (table.shape, table.count) != (self.shapes[number], self.counts[number]) or (
                table.is_double != (<Table?>tables[0]).is_double
                or number < self.layer_count and (table.shared_data or table.values_data or table.scales_data)
            ):
                raise ValueError(f"table {number} does not fit its group")
            if number < self.layer_count:
                table.own()
            elif for_marginals:
                table.open_totals()
            pointers.push_back(<void*>table)
        return 0

    def parts(self):
        """Per part: (its instance, its variables, the cells of its factors' tables, whether it is a tree)."""
        cdef vector[int32_t] instances, sizes
        cdef vector[double] cells = vector[double](self.part_count)
        cdef vector[double] by_group = [np.prod(s, dtype=float) for s in self.shapes]
        cdef vector[uint8_t] is_tree
        cdef Py_ssize_t p, i, joins
        for p in range(self.part_count):
            instances.push_back(instance_of(self, p))
            sizes.push_back(self.first_variable[p + 1] - self.first_variable[p])
            joins = 0
            for i in range(self.first_factor[p], self.first_factor[p + 1]):
                joins += arity_of(self, self.factors[i]) - 1
                cells[p] += by_group[self.group[self.factors[i]]]
            is_tree.push_back(joins == sizes.back() - 1)
        return (
            as_array(instances), as_array(sizes), copied(cnp.NPY_FLOAT64, cells.data(), cells.size()),
            copied(cnp.NPY_BOOL, is_tree.data(), is_tree.size()),
        )

    def variable_parts(self):
        """The part of each variable."""
        return as_array(self.part_of)
