"""The order in which messages pass through some parts of a graph, and where each is kept.

Nodes are ordered within each part: in a tree from the leaves to the root, and otherwise by position. A sweep
goes forward, each factor sending to its last member, and then back, each sending to its other members. On a
tree one sweep is exact.

A factor's level is one more than that of any factor that it waits for. Factors are listed by level, and within
one by group, so that a run of them can be sent at once as a matrix product.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport sort
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport indices_of
from gmcrf._kernels.tables cimport Table
from gmcrf._kernels.topology cimport Topology, arity_of, instance_of

cnp.import_array()


cdef int sort_by(vector[Factor]& factors, vector[int32_t]& keys) except -1 nogil:
    """A stable counting sort."""
    cdef vector[int32_t] places
    cdef vector[Factor] unsorted = factors
    cdef size_t i
    for i in range(keys.size()):
        if <size_t>keys[i] + 2 > places.size():
            places.resize(keys[i] + 2)
        places[keys[i] + 1] += 1
    for i in range(1, places.size()):
        places[i] += places[i - 1]
    for i in range(keys.size()):
        factors[places[keys[i]]] = unsorted[i]
        places[keys[i]] += 1
    return 0


@cython.final
cdef class Schedule:
    def __cinit__(self, Topology graph not None, parts, list widths not None):
        """`widths` gives the padded length of a row in each layer."""
        cdef const int32_t* chosen = indices_of(parts, len(parts), 0, graph.part_count)
        cdef Py_ssize_t count = len(parts)
        cdef vector[int32_t] by_layer = widths, node_of = vector[int32_t](graph.variable_count, -1)
        if len(widths) != graph.layer_count or any([w < s for w, (s,) in zip(widths, graph.shapes)]):
            raise ValueError("each layer needs a width")
        self.graph, self.widths, self.widest = graph, widths, max(widths)
        self.is_binary, self.most_members = True, 2
        with nogil:
            self.list_nodes(chosen, count, by_layer, node_of)
            self.list_factors(node_of)

    cdef int list_nodes(
        self, const int32_t* parts, Py_ssize_t count, vector[int32_t]& widths, vector[int32_t]& node_of
    ) except -1 nogil:
        cdef vector[int64_t] order
        cdef Py_ssize_t p, i, v, begin, size, edges
        cdef Node* node
        self.first_node.push_back(0)
        for p in range(count):
            begin = self.graph.first_variable[parts[p]]
            size, edges = self.graph.first_variable[parts[p] + 1] - begin, 0
            order.resize(size)
            for i in range(size):
                v = self.graph.variables[begin + size - 1 - i]
                edges += self.graph.first_incident[v + 1] - self.graph.first_incident[v]
                order[i] = <int64_t>self.graph.row[v] << 32 | v
            edges -= self.graph.first_factor[parts[p] + 1] - self.graph.first_factor[parts[p]]
            self.cycles.push_back(edges - size + 1)
            if self.cycles.back():
                sort(order.begin(), order.end())
            self.nodes.resize(self.nodes.size() + size)
            for i in range(size):
                v, node = order[i] & 0x7FFFFFFF, &self.nodes[self.first_node.back() + i]
                if node_of[v] >= 0:
                    raise ValueError("a part is listed twice")
                node_of[v] = self.first_node.back() + i
                node.at, node.variable, node.part = self.belief_size, v, p
                node.layer, node.row, node.states = self.graph.layer[v], self.graph.row[v], self.graph.states[v]
                node.width = widths[node.layer]
                node.degree = self.graph.first_incident[v + 1] - self.graph.first_incident[v]
                self.belief_size += node.width
                self.is_binary &= node.states == 2
            self.instances.push_back(instance_of(self.graph, parts[p]))
            self.first_node.push_back(self.nodes.size())
        return 0

    cdef int list_factors(self, vector[int32_t]& node_of) except -1 nogil:
        cdef vector[int32_t] levels = vector[int32_t](self.nodes.size()), keys
        cdef Py_ssize_t n, i, e, f, k, v, other, level
        cdef Factor* factor
        cdef Message* message
        for n in range(<Py_ssize_t>self.nodes.size()):
            v = self.nodes[n].variable
            for i in range(self.graph.first_incident[v], self.graph.first_incident[v + 1]):
                f, level = self.graph.factor[self.graph.incident[i]], 0
                for e in range(self.graph.first_edge[f], self.graph.first_edge[f + 1]):
                    other = node_of[self.graph.variable[e]]
                    if other > n:
                        break
                    level = max(level, levels[other] if other < n else 0)
                else:
                    levels[n] = max(levels[n], level + 1)
                    self.factors.resize(self.factors.size() + 1)
                    factor = &self.factors.back()
                    factor.group, factor.clique = self.graph.group[f], self.graph.clique[f]
                    factor.arity, factor.part, factor.level = arity_of(self.graph, f), self.nodes[n].part, level
                    factor.first = self.graph.first_edge[f]  # until the messages are laid out
                    factor.last = self.graph.incident[i] - factor.first
                    keys.push_back(2 * factor.group + (factor.last > 0))
                    self.most_members = max(self.most_members, factor.arity)
        sort_by(self.factors, keys)
        for i in range(<Py_ssize_t>keys.size()):
            keys[i] = self.factors[i].level
        sort_by(self.factors, keys)

        self.is_binary &= self.most_members == 2
        self.message_of.resize(self.graph.variable.size(), -1)
        for f in range(<Py_ssize_t>self.factors.size()):
            factor = &self.factors[f]
            e, factor.first = factor.first, self.messages.size()
            self.messages.resize(factor.first + factor.arity)
            for k in range(factor.arity):
                message = &self.messages[factor.first + k]
                message.at, message.node, message.factor = self.message_size, node_of[self.graph.variable[e + k]], f
                self.message_of[e + k] = factor.first + k
                self.message_size += self.nodes[message.node].width
        return 0

    cdef int bind(self, list tables, vector[void*]& pointers, bint for_marginals) except -1:
        """Topology.check, for tables whose rows are as long as this schedule's."""
        self.graph.check(tables, pointers, for_marginals)
        width_of = {shape[0]: width for shape, width in zip(self.graph.shapes, self.widths)}
        for table in tables:
            if (<Table>table).width != width_of[(<Table>table).states]:
                raise ValueError("a table's rows are not padded as the schedule's are")
        if [(<Table>table).width for table in tables[:len(self.widths)]] != self.widths:
            raise ValueError("layers of one size must have one width")
        return 0
