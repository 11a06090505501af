"""The order in which tree-reweighted messages pass through some parts of a graph, and the weights of its chains.

A part with a cycle is taken in the order of its variables, which on an image is row by row. Its factors fall into
chains that rise in that order. A node that has n_in factors with an earlier member and n_out with a later one lies on
max(n_in, n_out) chains, and for maxima gives each an equal share of its belief. For sums a factor has one weight,
1 / split, the largest under which the factors on neither side of any node weigh more than 1 together.

A tree is taken from the leaves to the root. Then n_out is at most 1, and all weights can be 1.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport nextafterf
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, indices_of
from gmcrf._kernels.topology cimport Topology, arity_of, instance_of

cnp.import_array()

cdef enum Side:
    LAST, MIDDLE, FIRST


@cython.final
cdef class Chains:
    def __cinit__(self, Topology graph not None, parts, Py_ssize_t lanes):
        """Rows are padded to a multiple of `lanes`."""
        cdef Py_ssize_t g, i, p, states, width, offset, count = len(parts)
        cdef const int32_t* listed = indices_of(parts, count, 0, graph.part_count)
        cdef vector[int32_t] places = vector[int32_t](graph.factor_count, -1)
        if not 0 < lanes <= 64:
            raise ValueError("a vector has from 1 to 64 lanes")
        self.graph, self.lanes = graph, lanes
        self.members.resize(len(graph.shapes))
        for g, shape in enumerate(graph.shapes):
            offset = 0
            for states in shape:
                width = (states + lanes - 1) // lanes * lanes
                self.members[g].push_back(Member(states, width, offset))
                offset += 0 if len(shape) == 2 else width
        self.splits.resize(graph.factor_count, 1)
        with nogil:
            self.order(listed, count)
            for p in range(count):
                for i in range(self.parts[p].start, self.parts[p].end):
                    self.link(&self.nodes[i], self.parts[p].is_tree, places)
                    self.parts[p].states += self.graph.states[self.nodes[i].variable]

    def state_counts(self):
        """Per part, the states of all its variables."""
        cdef vector[int64_t] counts
        for part in self.parts:
            counts.push_back(part.states)
        return copied(cnp.NPY_INT64, counts.data(), counts.size())

    cdef int order(self, const int32_t* parts, Py_ssize_t count) except -1 nogil:
        cdef vector[int32_t] following = vector[int32_t](self.graph.part_count, -1)  # where a part's next node goes
        cdef Py_ssize_t n, p, i, v, size, edges, factors, start = 0, links = 0
        cdef bint is_tree
        self.position.resize(self.graph.variable_count, -1)
        for n in range(count):
            p, edges = parts[n], 0
            if following[p] >= 0:
                with gil:
                    raise ValueError("a part is listed twice")
            size = self.graph.first_variable[p + 1] - self.graph.first_variable[p]
            factors = self.graph.first_factor[p + 1] - self.graph.first_factor[p]
            for i in range(self.graph.first_factor[p], self.graph.first_factor[p + 1]):
                edges += arity_of(self.graph, self.graph.factors[i])
            is_tree = edges - factors == size - 1
            self.parts.push_back(Part(start, start + size, p, instance_of(self.graph, p), is_tree, 0))
            for i in range(size if is_tree else 0):
                self.position[self.graph.variables[self.graph.first_variable[p] + i]] = start + size - 1 - i
            following[p], start, links = start, start + size, links + edges
        self.nodes.resize(start)
        self.links.reserve(links)
        for v in range(self.graph.variable_count):
            p = self.graph.part_of[v]
            if following[p] >= 0:
                if self.position[v] < 0:
                    self.position[v] = following[p]
                    following[p] += 1
                self.nodes[self.position[v]] = Node(v, self.graph.layer[v], self.graph.row[v], 0, 0, 0, 0, 1)
        return 0

    cdef int link(self, Node* node, bint is_tree, vector[int32_t]& places) except -1 nogil:
        """List a node's links, and make room for the rows of the factors that start at it."""
        cdef Py_ssize_t i, e, f, edge, side, earlier, later, width, v = node.variable
        cdef const int32_t* incident = self.graph.incident.data() + self.graph.first_incident[v]
        cdef Py_ssize_t degree = self.graph.first_incident[v + 1] - self.graph.first_incident[v]
        cdef const Member* members
        cdef int32_t[3] following = [0, 0, 0]
        for i in range(degree):
            following[side_of(self, incident[i])] += 1
        earlier, later = degree - following[<int>FIRST], degree - following[<int>LAST]
        node.last = self.links.size()
        node.middle, node.first, node.end = node.last + degree - later, node.last + earlier, node.last + degree
        node.share = 1.0 / max(earlier, later, 1)
        if <double>node.share * max(earlier, later) > 1:
            node.share = nextafterf(node.share, 0)
        following = [node.last, node.middle, node.first]
        self.links.resize(node.end)
        for i in range(degree):
            edge = incident[i]
            f, side = self.graph.factor[edge], side_of(self, edge)
            e, members = self.graph.first_edge[f], self.members[self.graph.group[f]].data()
            if side == FIRST:
                places[f], width = self.message_size // self.lanes, members[arity_of(self.graph, f) - 1].width
                self.message_size += max(members[arity_of(self.graph, f) - 1].offset + width, members[0].width)
                if self.message_size > INT32_MAX * <int64_t>self.lanes:
                    with gil:
                        raise MemoryError("no room for the messages")
            if not is_tree:
                self.splits[f] = max(self.splits[f], earlier if side != FIRST else 1, later if side != LAST else 1)
            self.links[following[side]] = Link(
                places[f] + <int32_t>(members[edge - e].offset // self.lanes), f, self.graph.group[f],
                self.graph.clique[f], edge - e, self.graph.variable[e + (edge == e)],
            )
            following[side] += 1
        return 0


cdef inline int side_of(Chains chains, Py_ssize_t edge) noexcept nogil:
    """Where an edge's variable comes among the members of its factor."""
    cdef Py_ssize_t e, f = chains.graph.factor[edge], here = chains.position[chains.graph.variable[edge]]
    cdef bint has_earlier = False, has_later = False
    for e in range(chains.graph.first_edge[f], chains.graph.first_edge[f + 1]):
        has_earlier |= chains.position[chains.graph.variable[e]] < here
        has_later |= chains.position[chains.graph.variable[e]] > here
    return FIRST if not has_earlier else MIDDLE if has_later else LAST
