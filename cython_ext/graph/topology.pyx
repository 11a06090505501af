"""A packed graph as one list of variables and one of factors, with its connected parts.

Variables are numbered layer after layer. Only cliques of two or more are factors: the scores of the others
have been folded into the node tables by the time that a kernel runs. Engines take a Topology and a list of
its parts, so each part can have the engine that suits it.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t, uint8_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, int32s, offsets_of
from gmcrf._kernels.tables cimport Table

from math import prod

cdef extern from "simd.h":
    void prefer_huge_pages(void* start, size_t size)

cnp.import_array()

cdef enum:  # a variable's part, until the search has left it
    UNSEEN = -1
    QUEUED = -2


cdef as_array(vector[int32_t]& numbers):
    return copied(cnp.NPY_INT32, numbers.data(), numbers.size())


cdef int32_t* sized(vector[int32_t]& numbers, Py_ssize_t size, int32_t value) except? NULL:
    """Fill an empty vector. Loops write through the pointer, which is quicker than appending."""
    numbers.reserve(size)
    prefer_huge_pages(numbers.data(), size * sizeof(int32_t))
    numbers.resize(size, value)
    return numbers.data()


cdef list_variables(Topology graph, tuple states, list groups):
    cdef Py_ssize_t i, c, count, layer, v = 0
    cdef const int64_t* offsets
    cdef int32_t size
    cdef int32_t* sizes = sized(graph.states, graph.variable_count, 0)
    cdef int32_t* layers = sized(graph.layer, graph.variable_count, 0)
    cdef int32_t* rows = sized(graph.row, graph.variable_count, 0)
    cdef int32_t* instances = sized(graph.instance, graph.variable_count, 0)
    for layer, size in enumerate(states):
        count, offsets = graph.counts[layer], offsets_of(groups[layer].offsets, graph.counts[layer])
        if groups[layer].layers != (layer,):
            raise ValueError("the first groups must be the layers' nodes")
        if len(groups[layer].offsets) != graph.instance_count + 1 or offsets[graph.instance_count] != count:
            raise ValueError("each variable must belong to an instance")
        for i in range(graph.instance_count):
            for c in range(offsets[i], offsets[i + 1]):
                sizes[v + c], layers[v + c], rows[v + c], instances[v + c] = size, layer, c, i
        v += count


cdef list_factors(Topology graph, list groups):
    cdef Py_ssize_t c, k, j, count, arity, layer, number, f = 0, e = 0, edge_count = 0
    cdef vector[int32_t] layer_bases = [0], bases, limits
    cdef const int32_t* scope
    cdef int32_t v
    for count in graph.counts[:graph.layer_count]:
        layer_bases.push_back(layer_bases.back() + count)
    for group, count in zip(groups, graph.counts):
        if len(group.layers) > 1:
            graph.factor_count += count
            edge_count += count * len(group.layers)
    cdef int32_t* group_of = sized(graph.group, graph.factor_count, 0)
    cdef int32_t* clique = sized(graph.clique, graph.factor_count, 0)
    cdef int32_t* first_edge = sized(graph.first_edge, graph.factor_count + 1, 0)
    cdef int32_t* variable = sized(graph.variable, edge_count, 0)
    cdef int32_t* factor = sized(graph.factor, edge_count, 0)
    cdef const int32_t* instance = graph.instance.data()
    for number, group in enumerate(groups):
        count, arity = graph.counts[number], len(group.layers)
        if arity <= 1:
            continue
        bases.clear()
        limits.clear()
        for layer in group.layers:
            if not 0 <= layer < graph.layer_count:
                raise ValueError(f"a layer of group {number} is out of range")
            bases.push_back(layer_bases[layer])
            limits.push_back(layer_bases[layer + 1] - layer_bases[layer])
        scope = int32s(group.scopes, count * arity)
        for c in range(count):
            for k in range(arity):
                if not 0 <= scope[k] < limits[k]:
                    raise ValueError(f"clique {c} of group {number} is out of range")
                v = bases[k] + scope[k]
                for j in range(e, e + k):
                    if variable[j] == v or instance[variable[j]] != instance[v]:
                        raise ValueError(f"clique {c} of group {number} repeats a variable or joins instances")
                variable[e + k], factor[e + k] = v, f
            scope += arity
            e += arity
            group_of[f], clique[f], first_edge[f + 1] = number, c, e
            f += 1


cdef inline void search(Topology graph, int32_t root, bint are_pairs) noexcept nogil:
    """List the next part, breadth first. A factor is new if the search has left none of its members.

    On an image the time goes on cache misses. Where all factors are pairs, two arrays need no reading.
    """
    cdef const int32_t* first_incident = graph.first_incident.data()
    cdef const int32_t* incident = graph.incident.data()
    cdef const int32_t* variable = graph.variable.data()
    cdef int32_t* part_of = graph.part_of.data()
    cdef int32_t* variables = graph.variables.data()
    cdef int32_t* factors = graph.factors.data()
    cdef Py_ssize_t i, e, f, v, first, end
    cdef Py_ssize_t done = graph.first_variable.back(), queued = done + 1, listed = graph.first_factor.back()
    cdef bint is_new
    part_of[root], variables[done] = QUEUED, root
    while done < queued:
        v = variables[done]
        for i in range(first_incident[v], first_incident[v + 1]):
            e = incident[i]
            if are_pairs:
                f, first, end = e >> 1, e ^ 1, (e ^ 1) + 1
            else:
                f = graph.factor[e]
                first, end = graph.first_edge[f], graph.first_edge[f + 1]
            is_new = True
            for e in range(first, end):
                is_new &= part_of[variable[e]] < 0
                if part_of[variable[e]] == UNSEEN:
                    part_of[variable[e]], variables[queued] = QUEUED, variable[e]
                    queued += 1
            if is_new:
                factors[listed] = f
                listed += 1
        part_of[v] = graph.part_count
        done += 1
    graph.first_variable.push_back(queued)
    graph.first_factor.push_back(listed)


@cython.final
cdef class Topology:
    def __cinit__(self, tuple states not None, list groups not None):
        """From the two fields of a Graph."""
        self.layer_count, self.instance_count = len(states), len(groups[0].offsets) - 1
        self.shapes = [tuple([states[layer] for layer in group.layers]) for group in groups]
        self.counts = [len(group.scopes) for group in groups]
        if sum([len(group.scopes) * len(group.layers) for group in groups]) >= 1 << 31:
            raise ValueError("a graph is limited to 2^31 variables and members of factors")
        self.variable_count = sum(self.counts[:self.layer_count])
        list_variables(self, states, groups)
        list_factors(self, groups)
        sized(self.first_incident, self.variable_count + 1, 0)
        sized(self.incident, self.variable.size(), 0)
        sized(self.part_of, self.variable_count, UNSEEN)
        sized(self.variables, self.variable_count, 0)
        sized(self.factors, self.factor_count, 0)
        with nogil:
            self.connect()
            self.find_parts()

    cdef void connect(self) noexcept nogil:
        cdef const int32_t* variable = self.variable.data()
        cdef int32_t* first = self.first_incident.data()
        cdef int32_t* incident = self.incident.data()
        cdef Py_ssize_t e, v, edge_count = self.variable.size()
        cdef int32_t place, end = 0
        for e in range(edge_count):
            first[variable[e]] += 1
        for v in range(self.variable_count + 1):
            end += first[v]
            first[v] = end
        for e in range(edge_count - 1, -1, -1):
            v = variable[e]
            place = first[v] - 1
            first[v], incident[place] = place, e

    cdef void find_parts(self) noexcept nogil:
        cdef bint are_pairs = self.variable.size() == 2 * self.factors.size()
        cdef Py_ssize_t root
        self.first_variable.push_back(0)
        self.first_factor.push_back(0)
        for root in range(self.variable_count):
            if self.part_of[root] == UNSEEN:
                if are_pairs:
                    search(self, root, True)
                else:
                    search(self, root, False)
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
        cdef vector[int64_t] joins = vector[int64_t](self.part_count)
        cdef vector[uint8_t] is_tree
        cdef Py_ssize_t p, f, count, arity, first = 0
        cdef double size
        for shape, count in zip(self.shapes, self.counts):
            size, arity = prod(shape), len(shape)
            if arity <= 1:
                continue
            if self.part_count == 1:  # a large image then costs nothing
                cells[0] += size * count
                joins[0] += (arity - 1) * count
                continue
            for f in range(first, first + count):
                p = self.part_of[self.variable[self.first_edge[f]]]
                cells[p] += size
                joins[p] += arity - 1
            first += count
        for p in range(self.part_count):
            instances.push_back(instance_of(self, p))
            sizes.push_back(self.first_variable[p + 1] - self.first_variable[p])
            is_tree.push_back(joins[p] == sizes.back() - 1)
        return (
            as_array(instances), as_array(sizes), copied(cnp.NPY_FLOAT64, cells.data(), cells.size()),
            copied(cnp.NPY_BOOL, is_tree.data(), is_tree.size()),
        )

    def variable_parts(self):
        """The part of each variable."""
        return as_array(self.part_of)
