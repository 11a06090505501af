"""A fixed number of passes of reweighted belief propagation, and the derivative of their marginals (Domke 2013).

Passes go through a part's variables in rising and in falling order by turns, from uniform messages. A visit to v
renews the message from each factor f that has a member earlier in the pass, and then v's cavity for each factor that
has a later one:

    s[f, v](j) = FLOOR + sum over the cells x with x_v = j of psi_f(x) * product over u != v of n[u, f](x_u)
    m[f, v]    = (1 - d_f) log s[f, v] + d_f m[f, v]
    total[v]   = node[v] + sum over f of rho_f m[f, v]
    n[v, f]    = exp(total[v] - m[f, v])

psi_f = exp(scores / rho_f) and n are scaled to a largest entry of 1. The marginals are the softmax of the last totals,
and the loss is the sum over the labelled variables of -log(the marginal of the allowed states).

rho_f stands for the share of spanning trees that hold f (Wainwright et al. 2005). It is the sum of 1 / degree over the
members, divided by arity - 1: so 1 on a chain, and 1/2 on a grid. With rho = 1 throughout, evidence is counted again
on each way round a cycle, training learns to feed on that, and one label floods whole regions. Reweighted messages
swing instead, which the damping d_f = (1 - rho_f) / 2 stops.

Derivatives are taken by the logarithms, in which a visit is linear. Let g be the derivative by log s[f, v]. It sums
to zero, since a message's scale does not matter, but what rounding leaves of that sum would be multiplied by the degree
at every visit. So r = g / s - sum(g) / sum(s), as if s had been normalised, and a message hands back

    to log n[u, f]   n[u, f] * (the sum above, towards u, with r in the place of v's cavity)
    to f's scores    psi_f / rho_f * the outer product of r and the other cavities

So each message leaves a record on a tape: its factor's cavities, with s, and later r, in its target's place. A table is
kept once for each member, with that member's axis last, so that every sum runs down whole vectors.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport fill
from libcpp.unordered_map cimport unordered_map
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport bools, doubles, floats, indices_of, int32s, new_array
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.oriented_tables cimport (
    LANES, Layout, Member, add_row, contract, lay_out, normalise, orient, other_cavities, read_rows, row_sum,
    write_rows,
)
from gmcrf._kernels.simd cimport (
    Vec, exponentiate, flush_denormals, load, logarithm, restore_mode, scratch, splat, store,
)
from gmcrf._kernels.tables cimport Table, is_shared, score_at
from gmcrf._kernels.topology cimport Topology, instance_of

cnp.import_array()

cdef float FLOOR = 1e-25  # keeps a forbidden state's message finite, so that it can be taken out of a total again
cdef float LEAST_RHO = 0.2  # below this, scores / rho would soon reach the floor


cdef struct Factor:
    Layout* layout
    int64_t rows  # where its members' messages and cavities start
    int64_t tape  # in one pass's stretch of the tape
    int64_t table  # among the prepared tables; negative if there was no room
    float rho
    bint is_original  # whether it is the first to use its prepared table
    int32_t number
    int32_t[2] first  # the position of its first member in a rising pass, and in a falling one


cdef struct Link:  # a variable's place in a factor
    int64_t row
    float rho
    int32_t factor, position
    uint8_t[2] is_first


cdef struct Node:
    int64_t row
    int32_t number, width, first_link, last_link


@cython.final
cdef class Passes:
    """The passes over some parts of a graph under one set of scores. It takes one part at a time."""

    cdef Topology graph
    cdef list kept
    cdef vector[void*] tables
    cdef vector[int32_t] parts, order, place  # the variables by part and then by number; each factor's index
    cdef vector[int64_t] row_of  # per variable
    cdef vector[Layout] layouts
    cdef vector[Member] members
    cdef vector[unordered_map[float, int64_t]] shared  # per group with one table: by rho, where it is prepared
    cdef vector[Factor] factors
    cdef vector[Link] links
    cdef vector[Node] nodes
    cdef Py_ssize_t passes, room, stretch, span, size
    cdef vector[float] fixed
    cdef object memory
    # Per variable and per link. Going backwards, each holds the derivatives by its logarithms.
    cdef float *scores
    cdef float *totals
    cdef float *messages
    cdef float *cavities
    cdef float *tape
    cdef float *prepared
    cdef float *cells  # scratch, like the next four
    cdef float *wide
    cdef float *products
    cdef float *oriented
    cdef float *row

    def __cinit__(self, Topology graph not None, parts, list tables not None, Py_ssize_t passes, Py_ssize_t room):
        """`room` is the floats for prepared tables. Others are made again for each message."""
        cdef const int32_t* chosen = indices_of(parts, len(parts), 0, graph.part_count)
        cdef vector[int32_t] cursors = graph.first_variable
        cdef Py_ssize_t v, largest = 0
        cdef Table table
        if passes < 2:
            raise ValueError("messages need a pass each way")
        graph.check(tables, self.tables, False)
        self.graph, self.kept, self.passes, self.room = graph, list(tables), passes, room
        self.parts.assign(chosen, chosen + <Py_ssize_t>len(parts))
        self.members.reserve(sum([len(shape) for shape in graph.shapes]))
        for table in tables:
            self.layouts.push_back(lay_out(table, self.members))
            largest = max(largest, self.layouts.back().size, table.size)
        self.shared.resize(len(tables))
        self.cells = scratch(self.fixed, 5 * largest)
        self.products, self.oriented = self.cells + largest, self.cells + 2 * largest
        self.row, self.wide = self.cells + 3 * largest, self.cells + 4 * largest
        with nogil:
            self.order.resize(graph.variable_count)
            self.row_of.resize(graph.variable_count)
            self.place.resize(graph.factor_count)
            for v in range(graph.variable_count):
                self.order[cursors[graph.part_of[v]]] = v
                cursors[graph.part_of[v]] += 1

    cdef int reserve(self, Py_ssize_t size) except -1:
        """Make room for a part. numpy leaves the memory uncleared, and asks for huge pages."""
        if self.memory is None or len(self.memory) < size + 16:
            self.memory = None
            self.memory = new_array(cnp.NPY_FLOAT32, size + 16)
        self.scores = <float*>((<size_t>floats(self.memory, size) + 63) & ~<size_t>63)
        return 0

    cdef float rho_of(self, const int32_t* scope, Py_ssize_t arity) noexcept nogil:
        cdef float shares = 0
        cdef Py_ssize_t k
        for k in range(arity):
            shares += <float>1 / (self.graph.first_incident[scope[k] + 1] - self.graph.first_incident[scope[k]])
        return min(max(shares / (arity - 1), LEAST_RHO), <float>1)

    cdef Py_ssize_t place_table(self, Factor* factor, Py_ssize_t used) except -1 nogil:
        """Find a factor's place among the prepared tables, and return the floats that these then take."""
        cdef unordered_map[float, int64_t]* places = &self.shared[self.graph.group[factor.number]]
        factor.table, factor.is_original = -1, False
        if places.count(factor.rho):
            factor.table = places[0][factor.rho]
        elif used + factor.layout.size <= self.room:
            factor.table, factor.is_original = used, True
            if is_shared(<Table>factor.layout.table):
                places[0][factor.rho] = used
        return used + factor.layout.size * factor.is_original

    cdef inline const Layout* layout_of(self, Py_ssize_t v) noexcept nogil:
        return &self.layouts[self.graph.layer[v]]

    cdef int open_part(self, Py_ssize_t part, bint taped) except -1 nogil:
        """List a part's factors, variables and links, and read its scores."""
        cdef Py_ssize_t i, e, k, v, cells = 0
        cdef const int32_t* scope
        cdef Factor factor
        cdef Link link
        cdef Node node
        self.factors.clear()
        self.links.clear()
        self.nodes.clear()
        self.span = self.stretch = self.size = 0
        for i in range(<Py_ssize_t>self.shared.size()):
            self.shared[i].clear()
        for i in range(self.graph.first_factor[part], self.graph.first_factor[part + 1]):
            factor.number = self.graph.factors[i]
            factor.layout = &self.layouts[self.graph.group[factor.number]]
            factor.rows, factor.tape = self.span, self.stretch
            scope = &self.graph.variable[self.graph.first_edge[factor.number]]
            factor.first[0] = factor.first[1] = 0
            for k in range(1, factor.layout.arity):
                if scope[k] < scope[factor.first[0]]:
                    factor.first[0] = k
                if scope[k] >= scope[factor.first[1]]:
                    factor.first[1] = k
            self.span += factor.layout.span
            self.stretch += factor.layout.span * (factor.layout.arity - 1) * taped
            factor.rho = self.rho_of(scope, factor.layout.arity)
            cells = self.place_table(&factor, cells)
            self.place[factor.number] = self.factors.size()
            self.factors.push_back(factor)
        for i in range(self.graph.first_variable[part], self.graph.first_variable[part + 1]):
            v = self.order[i]
            node.number, node.row, node.first_link = v, self.size, self.links.size()
            node.width = self.layout_of(v).span
            for k in range(self.graph.first_incident[v], self.graph.first_incident[v + 1]):
                e = self.graph.incident[k]
                link.factor = self.place[self.graph.factor[e]]
                factor = self.factors[link.factor]
                link.position, link.rho = e - self.graph.first_edge[factor.number], factor.rho
                link.row = factor.rows + factor.layout.members[link.position].row
                link.is_first[0], link.is_first[1] = link.position == factor.first[0], link.position == factor.first[1]
                self.links.push_back(link)
            node.last_link, self.row_of[v] = self.links.size(), self.size
            self.size += node.width
            self.nodes.push_back(node)
        with gil:
            self.reserve(2 * self.size + 2 * self.span + cells + self.passes * self.stretch)
        self.totals = self.scores + self.size
        self.messages = self.totals + self.size
        self.cavities = self.messages + self.span
        self.prepared = self.cavities + self.span
        self.tape = self.prepared + cells
        for node in self.nodes:
            v = node.number
            read_rows(self.layout_of(v), self.graph.row[v], 1, self.wide, self.scores + node.row)
        return 0

    cdef inline const float* table_of(self, const Factor* factor) noexcept nogil:
        if factor.table >= 0:
            return self.prepared + factor.table
        orient(factor.layout, self.graph.clique[factor.number], 1 / factor.rho, self.wide, self.oriented)
        return self.oriented

    cdef inline float* record_of(self, const Factor* factor, Py_ssize_t turn, Py_ssize_t position) noexcept nogil:
        cdef Py_ssize_t rank = position - (position > factor.first[turn & 1])
        return self.tape + turn * self.stretch + factor.tape + rank * factor.layout.span

    cdef int forwards(self) except -1 nogil:
        cdef Py_ssize_t turn, i, count = self.nodes.size()
        cdef Factor* factor
        for i in range(<Py_ssize_t>self.factors.size()):
            factor = &self.factors[i]
            if factor.is_original:
                poll(factor.layout.size)
                orient(
                    factor.layout, self.graph.clique[factor.number], 1 / factor.rho, self.wide,
                    self.prepared + factor.table,
                )
        memset(self.messages, 0, self.span * sizeof(float))
        fill(self.cavities, self.cavities + self.span, <float>1)
        for turn in range(self.passes):
            for i in range(count):
                self.visit(&self.nodes[count - 1 - i if turn & 1 else i], turn)
        return 0

    cdef inline int visit(self, const Node* node, Py_ssize_t turn) except -1 nogil:
        cdef Py_ssize_t i, j, width = node.width, vectors = width // LANES
        cdef float* total = self.totals + node.row
        cdef float* message
        cdef float* record
        cdef const Link* link
        cdef const Factor* factor
        cdef Vec[float] sums, fresh, damping
        for j in range(vectors):
            store(total + j * LANES, load(self.scores + node.row + j * LANES))
        for i in range(node.first_link, node.last_link):
            link = &self.links[i]
            message = self.messages + link.row
            if not link.is_first[turn & 1]:
                factor = &self.factors[link.factor]
                poll(factor.layout.size)
                contract(
                    factor.layout, self.table_of(factor), link.position, self.cavities + factor.rows, self.products,
                    self.cells,
                )
                record = self.row
                if self.stretch:
                    record = self.record_of(factor, turn, link.position)
                    for j in range(factor.layout.span // LANES):
                        store(record + j * LANES, load(self.cavities + factor.rows + j * LANES))
                    record += link.row - factor.rows
                damping = splat((1 - link.rho) / 2)
                for j in range(vectors):
                    sums = load(self.cells + j * LANES) + splat(FLOOR)
                    store(record + j * LANES, sums)
                    fresh = logarithm(sums)
                    store(message + j * LANES, fresh + damping * (load(message + j * LANES) - fresh))
            add_row(total, message, link.rho, width)
        for i in range(node.first_link, node.last_link):
            link = &self.links[i]
            if not link.is_first[~turn & 1]:
                for j in range(vectors):
                    sums = load(total + j * LANES) - load(self.messages + link.row + j * LANES)
                    store(self.cavities + link.row + j * LANES, sums)
                exponentiate(self.cavities + link.row, width)
        return 0

    cdef int backwards(self) except -1 nogil:
        """Turn the derivatives by the last totals into those by the node scores, and leave each r on the tape."""
        cdef Py_ssize_t turn, i, count = self.nodes.size()
        memset(self.scores, 0, self.size * sizeof(float))
        memset(self.messages, 0, 2 * self.span * sizeof(float))
        for turn in reversed(range(self.passes)):
            for i in range(count):
                self.revisit(&self.nodes[i if turn & 1 else count - 1 - i], turn)
        return 0

    cdef inline int revisit(self, const Node* node, Py_ssize_t turn) except -1 nogil:
        cdef Py_ssize_t i, j, k, width = node.width, vectors = width // LANES
        cdef float* total = self.totals + node.row
        cdef float* at
        cdef float* record
        cdef const float* table
        cdef const Link* link
        cdef const Factor* factor
        cdef const Member* member
        cdef Vec[float] drift, damping, by_message, zeros = splat(<float>0)
        for i in range(node.first_link, node.last_link):
            link = &self.links[i]
            if not link.is_first[~turn & 1]:
                add_row(total, self.cavities + link.row, 1, width)
                add_row(self.messages + link.row, self.cavities + link.row, -1, width)
                for j in range(vectors):
                    store(self.cavities + link.row + j * LANES, zeros)
        for i in range(node.first_link, node.last_link):
            link = &self.links[i]
            add_row(self.messages + link.row, total, link.rho, width)
            if link.is_first[turn & 1]:
                continue
            factor = &self.factors[link.factor]
            poll(factor.layout.size)
            table, record = self.table_of(factor), self.record_of(factor, turn, link.position)
            at = record + link.row - factor.rows
            drift = splat(row_sum(self.messages + link.row, width) / row_sum(at, width))
            damping = splat((1 - link.rho) / 2)
            for j in range(vectors):
                by_message = load(self.messages + link.row + j * LANES)
                store(at + j * LANES, (splat(<float>1) - damping) * (by_message / load(at + j * LANES) - drift))
                store(self.messages + link.row + j * LANES, damping * by_message)
            for k in range(factor.layout.arity):
                if k != link.position:
                    member = &factor.layout.members[k]
                    contract(factor.layout, table, k, record, self.products, self.row)
                    for j in range(member.width // LANES):
                        at = self.cavities + factor.rows + member.row + j * LANES
                        store(at, load(at) + load(self.row + j * LANES) * load(record + member.row + j * LANES))
        add_row(self.scores + node.row, total, 1, width)
        for j in range(vectors):
            store(total + j * LANES, zeros)
        return 0

    cdef void differentiate(self, const Factor* factor) noexcept nogil:
        """Leave in `row` the derivatives by a factor's scores."""
        cdef Py_ssize_t turn, i, k, last = factor.layout.arity - 1
        cdef const Member* member = &factor.layout.members[last]
        cdef const float* table = self.table_of(factor) + member.table
        cdef const float* record
        cdef const float* others
        memset(self.row, 0, member.count * member.width * sizeof(float))
        for turn in range(self.passes):
            for k in range(last):
                record = self.tape + turn * self.stretch + factor.tape + k * factor.layout.span
                others = other_cavities(factor.layout, last, record, self.products)
                for i in range(member.count):
                    add_row(self.row + i * member.width, record + member.row, others[i], member.width)
        for i in range(member.count * member.width // LANES):
            store(self.row + i * LANES, load(self.row + i * LANES) * load(table + i * LANES) * splat(1 / factor.rho))

    cdef double compare(self, const Node* node, const int32_t* gold, const uint8_t** masks) noexcept nogil:
        """Return a variable's loss, and replace its total by the derivative."""
        cdef Py_ssize_t j, v = node.number, states = self.graph.states[v]
        cdef float* total = self.totals + node.row
        cdef const uint8_t* mask = NULL
        cdef double loss
        if not gold:
            mask = masks[self.graph.layer[v]] + self.graph.row[v] * states
        for j in range(node.width):
            self.row[j] = total[j] if j < states and (j == gold[v] if gold else mask[j] != 0) else -INFINITY
        loss = normalise(total, node.width) - normalise(self.row, node.width)
        add_row(total, self.row, -1, node.width)
        return loss

    cdef bint is_labelled(self, Py_ssize_t part, const uint8_t** masks) noexcept nogil:
        cdef Py_ssize_t i, j, v
        for i in range(self.graph.first_variable[part], self.graph.first_variable[part + 1] if masks else 0):
            v = self.order[i]
            for j in range(self.graph.states[v]):
                if not masks[self.graph.layer[v]][self.graph.row[v] * self.graph.states[v] + j]:
                    return True
        return False

    cdef double count_gold(self, const Layout* layout, Py_ssize_t c, const int32_t* scope, const int32_t* gold,
                           float* rows) noexcept nogil:
        """Add 1 to the gold's cell of a clique's derivatives, and return that cell's score."""
        cdef Py_ssize_t k, last = layout.arity - 1, row = 0, state = gold[scope[last]]
        for k in range(last):
            row = row * layout.members[k].states + gold[scope[k]]
        rows[row * layout.members[last].width + state] += 1
        return score_at(<Table>layout.table, c, row * (<Table>layout.table).width + state)

    cdef double fit_part(
        self, Py_ssize_t part, const int32_t* gold, const uint8_t** masks, double weight
    ) except? -1 nogil:
        cdef bint is_labelled = gold or self.is_labelled(part, masks)
        cdef Py_ssize_t i, c
        cdef double loss = 0
        cdef const int32_t* scope
        cdef Factor factor
        cdef Node node
        self.open_part(part, is_labelled)
        if is_labelled:
            self.forwards()
            for i in range(<Py_ssize_t>self.nodes.size()):
                loss += self.compare(&self.nodes[i], gold, masks)
            self.backwards()
        else:
            memset(self.scores, 0, self.size * sizeof(float))
        for factor in self.factors:
            c, scope = self.graph.clique[factor.number], &self.graph.variable[self.graph.first_edge[factor.number]]
            poll(factor.layout.size * self.passes)
            if is_labelled:
                self.differentiate(&factor)
            else:
                memset(self.row, 0, factor.layout.size * sizeof(float))
            if gold:
                loss += self.count_gold(factor.layout, c, scope, gold, self.row)
            write_rows(factor.layout, c, self.row, weight, self.wide)
        for node in self.nodes:
            c = self.graph.row[node.number]
            if not isfinite(self.scores[node.row]):
                loss = INFINITY  # the derivatives have overflowed
            if gold:
                loss += self.count_gold(self.layout_of(node.number), c, &node.number, gold, self.scores + node.row)
            write_rows(self.layout_of(node.number), c, self.scores + node.row, weight, self.wide)
        return loss

    def fit(self, gold, list allowed, weights, losses):
        """Add each part's loss to its instance's, and leave weight * its derivatives in the tables.

        The labels are `gold`, int32 over all variables, or else each layer's mask in `allowed`, or else there are none.
        With `gold`, the loss includes its score, so that it can stand for log Z in a likelihood.
        """
        cdef const int32_t* states = <int32_t*>NULL if gold is None else int32s(gold, self.graph.variable_count)
        cdef const double* amounts = doubles(weights, self.graph.instance_count)
        cdef double* out = doubles(losses, self.graph.instance_count)
        cdef vector[const uint8_t*] masks
        cdef Py_ssize_t i, part
        for i in range(self.graph.variable_count if states else 0):
            if not 0 <= states[i] < self.graph.states[i]:
                raise ValueError("a gold state is out of range")
        for i in range(0 if allowed is None else self.graph.layer_count):
            masks.push_back(bools(allowed[i], self.kept[i].count * self.kept[i].states))
        self.graph.check(self.kept, self.tables, True)
        cdef unsigned mode = flush_denormals()
        try:
            with nogil:
                for part in self.parts:
                    i = instance_of(self.graph, part)
                    out[i] += self.fit_part(part, states, masks.data(), amounts[i])
        finally:
            restore_mode(mode)

    cdef double factor_marginals(self, const Factor* factor) noexcept nogil:
        """Leave them in `cells`, and return the log of their normaliser, with the members' own divided out."""
        cdef Py_ssize_t i, j, k, last = factor.layout.arity - 1, rest
        cdef const Member* members = factor.layout.members
        cdef const int32_t* scope = &self.graph.variable[self.graph.first_edge[factor.number]]
        cdef float* cavities = self.cavities + factor.rows
        cdef float others
        memcpy(self.row, self.messages + factor.rows, factor.layout.span * sizeof(float))
        for k in range(last + 1):
            memcpy(cavities + members[k].row, self.totals + self.row_of[scope[k]], members[k].width * sizeof(float))
        add_row(cavities, self.row, -1, factor.layout.span)
        read_rows(factor.layout, self.graph.clique[factor.number], 1 / factor.rho, self.wide, self.cells)
        for i in range(members[last].count):
            others, rest = 0, i
            for k in reversed(range(last)):
                others += cavities[members[k].row + rest % members[k].states]
                rest //= members[k].states
            for j in range(members[last].width):
                self.cells[i * members[last].width + j] += others + cavities[members[last].row + j]
        return normalise(self.cells, members[last].count * members[last].width)

    cdef double sum_part(self, Py_ssize_t part, double weight, bint overwrite, bint of_factors) except? -1 nogil:
        cdef double log_z = 0, term
        cdef Py_ssize_t i, j
        cdef Factor factor
        cdef Node node
        self.open_part(part, False)
        self.forwards()
        for node in self.nodes:
            memcpy(self.scores + node.row, self.totals + node.row, node.width * sizeof(float))
            term = normalise(self.scores + node.row, node.width)
            log_z += term
            for j in range(node.width if term > -INFINITY else 0):
                self.totals[node.row + j] -= term
        for i in range(<Py_ssize_t>self.factors.size() if of_factors else 0):
            factor = self.factors[i]
            poll(factor.layout.size)
            log_z += factor.rho * self.factor_marginals(&factor)
            if overwrite:
                write_rows(factor.layout, self.graph.clique[factor.number], self.cells, weight, self.wide)
        for i in range(<Py_ssize_t>self.nodes.size() if overwrite else 0):
            j = self.nodes[i].number
            write_rows(self.layout_of(j), self.graph.row[j], self.scores + self.nodes[i].row, weight, self.wide)
        return log_z

    def sum(self, weights, bint overwrite, log_z):
        """Add an estimate of each part's log Z to its instance's. With `overwrite`, leave weight * marginals.

        If `log_z` is None the factors are skipped, and only the node tables are written.
        """
        cdef const double* amounts = <double*>NULL if weights is None else doubles(weights, self.graph.instance_count)
        cdef double* out = <double*>NULL if log_z is None else doubles(log_z, self.graph.instance_count)
        cdef Py_ssize_t i, part
        cdef double estimate
        self.graph.check(self.kept, self.tables, overwrite and out != NULL)
        cdef unsigned mode = flush_denormals()
        try:
            with nogil:
                for part in self.parts:
                    i = instance_of(self.graph, part)
                    estimate = self.sum_part(part, amounts[i] if amounts else 1, overwrite, out != NULL)
                    if out:
                        out[i] += estimate
        finally:
            restore_mode(mode)
