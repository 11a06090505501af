"""Maximum flow by incremental breadth-first search (Goldberg, Hed, Kaplan, Tarjan and Werneck, 2011).

A node is a variable, and a pair of arcs is a factor. The source and the sink are implicit in each node's excess. The
result is the smallest set S that maximises

    the excess of the nodes in S - the capacity of the arcs that leave S,

which is what the source still reaches once no more can flow.

Two breadth-first forests grow a level at a time, with about equal work: one from the nodes with an excess, and one
from those with a deficit. An arc from the first to the second closes a path, and as much is sent along it as it can
take. A node that this cuts from its root is an orphan. It takes the neighbour of lowest level as its parent, or leaves
the forest if that neighbour has yet to be scanned. Levels never fall, so the paths are short and the time is
polynomial.

Little more than a path's smallest residual is sent, so huge capacities do not swamp tiny ones, and any may be
infinite. But where a long path has much more room, some of it is used to bring a reserve to the far end, which becomes
a root. Otherwise one source would feed many small deficits in quadratic time.

A subclass either fills the whole network and calls `solve`, or defines `load`, offers each node that may have an excess
to `seed`, and calls `solve_from_seeds`. Then only the source's forest grows, and nodes are loaded as it reaches them,
so the cost follows the region that the flow needs and not the size of the graph.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport new_array
from gmcrf._kernels.interrupts cimport poll

cnp.import_array()

cdef enum:
    SOURCE = 1
    SINK = -1
    ROOT = -1
    FAR = 2147483647
    SINK_HANDICAP = 4  # the source's forest must be finished anyway, so a wide level of the sink's has to wait
    LONG_PATH = 64
    LARGEST_RESERVE = 1 << 16  # as a multiple of the amount that is sent
    ROOTS_AT_ONCE = 100  # seeds are solved in bunches, while their nodes are still in the cache


cdef struct Path:  # between a node and its terminal
    double room
    int64_t length


cdef class Network:
    """Nodes and arcs. A subclass gives each node its stretch of the arcs, and fills those by `join`."""

    cdef int allocate(self, Py_ssize_t count, Py_ssize_t arc_count) except -1:
        cdef Py_ssize_t v, size
        if count + arc_count >= 1 << 31:
            raise ValueError("a network is limited to 2^31 nodes and arcs")
        # numpy asks for huge pages, which are quicker to touch for the first time.
        # glibc keeps twice its largest freed block, up to 32 MB. So spare room, which is never touched, saves a run
        # of small images from faulting in all their pages again: half the time.
        size = arc_count * sizeof(Arc) + count * sizeof(Node)
        self.memory = new_array(cnp.NPY_UINT8, 2 * size if size < 15_000_000 else size)
        self.arcs = <Arc*>cnp.PyArray_DATA(self.memory)
        self.nodes, self.count = <Node*>(self.arcs + arc_count), count
        with nogil:
            for v in range(count):
                self.nodes[v] = Node(0, 0, 0, ROOT, UNLOADED)
        return 0

    cdef void load(self, int32_t v) noexcept nogil:
        """Set the node's excess, and the residuals of the arcs that leave it."""

    cdef int solve(self) except -1 nogil:
        """Leave a positive level in the nodes of S."""
        cdef Node* nodes = self.nodes
        cdef Py_ssize_t v, sources = 0, sinks = 0, count = self.count
        cdef int64_t lead = 0  # how much more work the source's forest has had
        self.source_front.resize(count)
        self.sink_front.resize(count)
        for v in range(count):
            nodes[v].level = sign_of(nodes[v].excess)  # 0 for NaN, which comes of infinities that clash
            self.source_front[sources] = self.sink_front[sinks] = v
            sources += nodes[v].level > 0
            sinks += nodes[v].level < 0
        self.source_front.resize(sources)
        self.sink_front.resize(sinks)
        self.source_depth = self.sink_depth = 1
        while not self.source_front.empty():
            self.work = 0
            if 0 < SINK_HANDICAP * <int64_t>self.sink_front.size() < lead + <int64_t>self.source_front.size():
                grow(self, SINK)
                lead -= self.work
            else:
                grow(self, SOURCE)
                lead += self.work
        return 0

    cdef int seed(self, int32_t v) except -1 nogil:
        """If a node has an excess, load it and the neighbours that the excess reaches at once."""
        cdef Node* nodes = self.nodes
        cdef Arc* arcs = self.arcs
        cdef size_t done = self.loaded.size()
        cdef int32_t a, w
        if nodes[v].level != UNLOADED:
            return 0
        self.load(v)
        if nodes[v].excess > 0:
            admit(self, v)
        while done < self.loaded.size():
            v = self.loaded[done]
            done += 1
            for a in range(nodes[v].first, nodes[v].end):
                if nodes[v].excess <= 0:
                    break
                if arcs[a].residual > 0:
                    w = arcs[a].head
                    if nodes[w].level == UNLOADED:
                        self.load(w)
                        admit(self, w)
                    if nodes[w].excess < 0:
                        send_directly(nodes + v, nodes + w, arcs, a)
            if nodes[v].excess > 0:
                self.source_front.push_back(v)
        if self.source_front.size() > ROOTS_AT_ONCE:
            self.solve_from_seeds()
        return 0

    cdef int solve_from_seeds(self) except -1 nogil:
        """Leave a positive level in the nodes of S. Nothing can flow out of them, so later seeds leave them there."""
        self.source_depth = self.sink_depth = 1
        while not self.source_front.empty():
            grow(self, SOURCE)
        return 0

    cdef void unload(self) noexcept nogil:
        cdef int32_t v
        for v in self.loaded:
            self.nodes[v].level = UNLOADED
        self.loaded.clear()


cdef inline int32_t sign_of(double excess) noexcept nogil:
    return (excess > 0) - (excess < 0)


cdef inline vector[int32_t]* front_of(Network network, int side) noexcept nogil:
    """The nodes of a forest that have yet to be scanned."""
    return &network.source_front if side == SOURCE else &network.sink_front


cdef inline int admit(Network network, int32_t v) except -1 nogil:
    """List a node that has just been loaded."""
    network.nodes[v].parent, network.nodes[v].level = ROOT, sign_of(network.nodes[v].excess)
    network.loaded.push_back(v)
    return 0


cdef inline void send_directly(Node* tail, Node* head, Arc* arcs, int32_t a) noexcept nogil:
    """Cancel an excess against a neighbour's deficit. Most paths are this short, and need no forest."""
    cdef double amount = min(min(tail.excess, -head.excess), arcs[a].residual)
    if amount < INFINITY:
        tail.excess -= amount
        head.excess += amount
        tail.level, head.level = sign_of(tail.excess), sign_of(head.excess)
        send(arcs, a, amount)


cdef inline void send(Arc* arcs, int32_t a, double amount) noexcept nogil:
    arcs[a].residual -= amount
    arcs[arcs[a].reverse].residual += amount


cdef inline int32_t outward(const Arc* arcs, int32_t a, int side) noexcept nogil:
    """Of an arc from a parent to a child and its reverse, the one that carries this forest's flow."""
    return a if side == SOURCE else arcs[a].reverse


cdef inline int32_t inward(const Arc* arcs, int32_t a, int side) noexcept nogil:
    """The same, for an arc from a child to a parent."""
    return outward(arcs, a, -side)


cdef inline int grow(Network network, int side) except -1 nogil:
    """Add a level to one forest."""
    cdef Node* nodes = network.nodes
    cdef Arc* arcs = network.arcs
    cdef vector[int32_t]* front = front_of(network, side)
    cdef int32_t* depth = &network.source_depth if side == SOURCE else &network.sink_depth
    cdef int32_t v, w, a, level = side * depth[0]
    network.scanning.swap(front[0])
    front.clear()
    network.work += network.scanning.size()
    depth[0] += 1
    for v in network.scanning:
        a = nodes[v].first
        poll(8 * <int64_t>(nodes[v].end - a))
        while a < nodes[v].end and nodes[v].level == level:
            w = arcs[a].head
            if side * nodes[w].level <= 0 and arcs[outward(arcs, a, side)].residual > 0:
                if side == SOURCE and nodes[w].level == UNLOADED:
                    network.load(w)
                    admit(network, w)
                    if nodes[w].level > 0:  # a root may have any level
                        nodes[w].level = level + 1
                        front.push_back(w)
                    continue
                if nodes[w].level:
                    augment(network, outward(arcs, a, side))
                    continue
                nodes[w].level, nodes[w].parent = level + side, arcs[a].reverse
                front.push_back(w)
            a += 1
    return 0


cdef int augment(Network network, int32_t bridge) except -1 nogil:
    """Fill the path through an arc from the source's forest to the sink's, and mend the forests."""
    cdef Arc* arcs = network.arcs
    cdef int32_t tail = arcs[arcs[bridge].reverse].head, head = arcs[bridge].head
    cdef Path supply = path_from(network, tail, SOURCE), demand = path_from(network, head, SINK)
    cdef double amount = min(min(supply.room, demand.room), arcs[bridge].residual)
    poll(8 * (supply.length + demand.length + 1))
    if amount == INFINITY:  # every cut is infinite, so any will do
        arcs[bridge].residual = 0
        return 0
    send(arcs, bridge, amount)
    drain(network, tail, amount, reserve_for(supply, amount), SOURCE)
    drain(network, head, amount, reserve_for(demand, amount), SINK)
    return 0


cdef inline Path path_from(Network network, int32_t v, int side) noexcept nogil:
    cdef const Node* nodes = network.nodes
    cdef const Arc* arcs = network.arcs
    cdef Path path = Path(INFINITY, 0)
    while nodes[v].parent >= 0:
        path = Path(min(path.room, arcs[inward(arcs, nodes[v].parent, side)].residual), path.length + 1)
        v = arcs[nodes[v].parent].head
    return Path(min(path.room, side * nodes[v].excess), path.length)


cdef inline double reserve_for(Path path, double amount) noexcept nogil:
    """What more to bring along a path, to save walking it again. Half of its room fills no arc and empties no root."""
    cdef double reserve = min(path.room / 2 - amount, LARGEST_RESERVE * amount)
    return reserve if path.length > LONG_PATH and reserve > 2 * amount else 0


cdef inline int drain(Network network, int32_t v, double amount, double reserve, int side) except -1 nogil:
    """Send an amount between a node and its terminal, and find parents for the orphans. A reserve makes it a root."""
    cdef Node* nodes = network.nodes
    cdef Arc* arcs = network.arcs
    cdef vector[int32_t]* orphans = &network.orphans
    cdef int32_t a, start = v
    cdef size_t done = 0
    amount += reserve
    while nodes[v].parent >= 0:
        a = nodes[v].parent
        send(arcs, inward(arcs, a, side), amount)
        if arcs[inward(arcs, a, side)].residual == 0:
            nodes[v].parent = ~a
            orphans.push_back(v)
        v = arcs[a].head
    nodes[v].excess -= side * amount
    if nodes[v].excess == 0:
        nodes[v].parent = ~nodes[v].first
        orphans.push_back(v)
    if reserve:
        nodes[start].excess, nodes[start].parent = side * reserve, ROOT
    while done < orphans.size():
        adopt(network, orphans[0][done], side)
        done += 1
    orphans.clear()
    network.work += done
    return 0


cdef inline int adopt(Network network, int32_t v, int side) except -1 nogil:
    """Give an orphan its nearest parent. If its level rises, its children become orphans."""
    cdef Node* nodes = network.nodes
    cdef Arc* arcs = network.arcs
    cdef Node* node = nodes + v
    cdef int32_t depth = network.source_depth if side == SOURCE else network.sink_depth
    cdef int32_t a, w, level, parent = ROOT, lowest = FAR, former = side * node.level
    if depth == 1:  # a forest that has not grown has only roots
        node.level = 0
        return 0
    if former > 1:  # the search goes on from the last parent, so that a hub is not scanned whole each time
        for a in range(~node.parent, node.end):
            if side * nodes[arcs[a].head].level == former - 1 and arcs[inward(arcs, a, side)].residual > 0:
                node.parent = a
                return 0
    poll(8 * <int64_t>(node.end - node.first))
    for a in range(node.first, node.end):
        level = side * nodes[arcs[a].head].level
        if 0 < level < lowest and arcs[inward(arcs, a, side)].residual > 0:
            parent, lowest = a, level
    node.parent = parent
    if lowest < former:
        return 0
    for a in range(node.first, node.end):
        w = arcs[a].head
        if nodes[w].parent == arcs[a].reverse and side * nodes[w].level > 0:
            nodes[w].parent = ~nodes[w].parent
            network.orphans.push_back(w)
    node.level = side * (lowest + 1) if lowest < depth else 0
    if lowest == depth - 1:
        front_of(network, side).push_back(v)
    return 0
