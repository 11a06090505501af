"""A junction tree, compiled to a list of steps that each combine two tables.

Variables are summed out in the order that elimination.pyx finds. The clique of v takes the factors and messages
whose first variable is v. They are multiplied two at a time, smallest product first, and the last step also sums:

    result[s] = sum over the states x of v of a[x, s] * b[x, s]

so a clique is visited, but is stored only where three large tables meet. Every table is row-major with its axes
in the order of elimination. The variable to sum is then always outermost, and the last axes of a step, its
block, are the last axes of each operand that has them: the inner loop runs over a block.

Each table is the operand of just one step, so the steps of a part form a tree, with the last at its root.
Steps of one shape share a Pattern, and factors whose axes are reordered alike share a Layout.
Only the states in the variables' domains have cells, so evidence makes the tree smaller.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset
from libcpp.algorithm cimport sort
from libcpp.string cimport string
from libcpp.unordered_map cimport unordered_map
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, doubles, indices_of
from gmcrf._kernels.domains cimport Domains, is_whole, state_of
from gmcrf._kernels.elimination cimport Cost, Neighbourhood, Search
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.topology cimport Topology, arity_of, instance_of

cnp.import_array()

cdef enum:
    MOST_MAPPED = 2048  # the cells of a window that is filled one by one; it should stay in the first cache
    CHOICES = 12  # the smallest tables of a clique, among which the next pair is chosen

cdef double MOST_BYTES = 2.0 ** 56  # so that no size overflows


cdef struct Waiting:  # a table in the list of its clique
    Operand operand
    int64_t first, rank  # its variables' positions in the order are scopes[first:first + rank]
    int64_t next


cdef struct Member:  # a table of the clique at hand
    Operand operand
    uint64_t mask  # bit k is set if it has the clique's axis k
    int64_t size


cdef bint is_larger(const Member& a, const Member& b) noexcept nogil:
    return a.size > b.size if a.size != b.size else a.mask > b.mask


@cython.final
cdef class Plan:
    """What `compile_parts` makes. It never changes afterwards."""

    def __cinit__(self, Domains domains not None):
        self.graph, self.domains = domains.graph, domains


cdef Reading reading_of(const Axis* axes, Py_ssize_t outer, Py_ssize_t rank, int side) noexcept nogil:
    cdef Py_ssize_t k, present = 0
    for k in range(outer, rank):
        present += axes[k].strides[side] != 0
    return CONSTANT if present == 0 else ROW if present == rank - outer else MAPPED


cdef void choose_block(Pattern* pattern, const Axis* axes) noexcept nogil:
    """Long blocks fill the vectors, but an operand with only some of their axes is copied cell by cell."""
    cdef Py_ssize_t outer, k
    cdef int64_t block = 1
    cdef double cycles, moves, least = INFINITY
    cdef Reading reading
    cdef int side
    pattern.outer, pattern.block = 0, 1
    for outer in range(pattern.rank - 1, -1, -1):
        block *= axes[outer].size
        cycles = <double>(pattern.size // block) * (20 + 2.0 * pattern.depth * (in_lines(block) // LINE))
        for side in range(2):
            moves, k = pattern.size // block, outer - 1
            while k >= 0 and not axes[k].strides[side]:
                moves /= axes[k].size
                k -= 1
            reading = reading_of(axes, outer, pattern.rank, side)
            if reading == CONSTANT:
                cycles += moves * pattern.depth * 3
            elif reading == MAPPED:
                cycles += moves * pattern.depth * block * 1.5 if block <= MOST_MAPPED // pattern.depth else INFINITY
        if cycles < least:
            least, pattern.outer, pattern.block = cycles, outer, block


@cython.final
cdef class Compiler:
    cdef Plan plan
    cdef Topology graph
    cdef Domains domains
    cdef Search search
    cdef unordered_map[string, int32_t] pattern_numbers, layout_numbers
    cdef string key
    cdef vector[int64_t] last_user  # per layout: the turn of the last part that used it
    # The part at hand.
    cdef int64_t turn
    cdef Part part
    cdef double layout_room  # the doubles that its layouts take, if their tables are shared
    cdef vector[int32_t] position  # per variable, in the order
    cdef vector[int64_t] heads  # per position: the first of its list in `waiting`, or -1
    cdef vector[Waiting] waiting
    cdef vector[int32_t] scopes
    cdef vector[pair[int32_t, int32_t]] ranked
    # The clique at hand.
    cdef vector[int32_t] clique, axis_of  # its positions, rising; and per position, its axis or -1
    cdef int64_t sizes[MOST_AXES]
    cdef vector[Member] members  # largest first

    def __cinit__(self, Plan plan not None):
        self.plan, self.graph, self.domains, self.search = plan, plan.graph, plan.domains, Search(plan.domains)
        self.position.resize(self.graph.variable_count)

    cdef inline int spell(self, int32_t number) except -1 nogil:
        self.key.append(<const char*>&number, sizeof(number))
        return 0

    cdef int wait(self, Operand operand, Py_ssize_t first, Py_ssize_t otherwise) except -1 nogil:
        """Give a table over scopes[first:] to the clique of its first variable, if it has one."""
        cdef Py_ssize_t rank = self.scopes.size() - first, home = self.scopes[first] if rank else otherwise
        self.waiting.push_back(Waiting(operand, first, rank, self.heads[home]))
        self.heads[home] = self.waiting.size() - 1
        return 0

    cdef inline Axis axis_of_member(self, const int32_t* variables, Py_ssize_t arity, Py_ssize_t member) noexcept nogil:
        cdef Axis axis
        cdef Py_ssize_t k
        axis.size = self.domains.sizes[variables[member]]
        axis.strides[0], axis.strides[1] = member < arity - 1, member == arity - 1
        for k in range(member + 1, arity - 1):
            axis.strides[0] *= self.graph.states[variables[k]]
        return axis

    cdef int32_t add_layout(
        self, int32_t group, const int32_t* variables, Py_ssize_t arity, bint is_cut
    ) except -1 nogil:
        """With the members in the order of `ranked`."""
        cdef Layout layout
        cdef Py_ssize_t i, k
        cdef Axis axis
        layout.group, layout.first_axis, layout.rank, layout.size = group, self.plan.axes.size(), self.ranked.size(), 1
        layout.corner[0] = layout.corner[1] = 0
        layout.first_member = self.plan.members.size() if is_cut else -1
        for i in range(layout.rank):
            self.plan.axes.push_back(self.axis_of_member(variables, arity, self.ranked[i].second))
            layout.size *= self.plan.axes.back().size
            if is_cut:
                self.plan.members.push_back(variables[self.ranked[i].second])
        for k in range(arity if is_cut else 0):
            axis = self.axis_of_member(variables, arity, k)
            for i in range(2 if axis.size == 1 else 0):
                layout.corner[i] += state_of(self.domains, variables[k], 0) * axis.strides[i]
        self.plan.layouts.push_back(layout)
        self.last_user.push_back(-1)
        return self.plan.layouts.size() - 1

    cdef int32_t layout_for(self, int32_t group, const int32_t* variables, Py_ssize_t arity) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(arity):
            if not is_whole(self.domains, variables[i]):
                return self.add_layout(group, variables, arity, True)
        self.key.clear()
        self.spell(group)
        for i in range(<Py_ssize_t>self.ranked.size()):
            self.spell(self.ranked[i].second)
        cdef int32_t* number = &self.layout_numbers[self.key]  # counted from 1
        if not number[0]:
            number[0] = self.add_layout(group, variables, arity, False) + 1
        return number[0] - 1

    cdef int add_factor(
        self, int32_t group, int32_t clique, const int32_t* variables, Py_ssize_t arity
    ) except -1 nogil:
        cdef Py_ssize_t k, first = self.scopes.size()
        self.ranked.clear()
        for k in range(arity):
            if self.domains.sizes[variables[k]] > 1:
                self.ranked.push_back(pair[int32_t, int32_t](self.position[variables[k]], k))
        sort(self.ranked.begin(), self.ranked.end())
        for k in range(<Py_ssize_t>self.ranked.size()):
            self.scopes.push_back(self.ranked[k].first)
        cdef int32_t layout = self.layout_for(group, variables, arity)
        cdef int64_t room = in_lines(self.plan.layouts[layout].size) + LINE
        if self.last_user[layout] != self.turn:
            self.last_user[layout] = self.turn
            self.layout_room += 2 * room if self.plan.layouts[layout].first_member < 0 else 0
            self.part.factor = max(self.part.factor, room)
        return self.wait(Operand(layout, clique), first, self.position[variables[0]])

    cdef inline int64_t size_of(self, uint64_t mask) noexcept nogil:
        cdef int64_t size = 1
        cdef Py_ssize_t k = 0
        while mask >> k:
            size *= self.sizes[k] if mask >> k & 1 else 1
            k += 1
        return size

    cdef int32_t pattern_for(self, uint64_t a, uint64_t b, bint sums) except -1 nogil:
        cdef Py_ssize_t k
        self.key.clear()
        self.spell(sums)
        for k in range(<Py_ssize_t>self.clique.size()):
            if (a | b) >> k & 1 or k < sums:
                self.spell(self.sizes[k])
                self.spell((a >> k & 1) + 2 * (b >> k & 1))
        cdef int32_t* number = &self.pattern_numbers[self.key]  # counted from 1
        if not number[0]:
            self.add_pattern(a, b, sums)
            number[0] = self.plan.patterns.size()
        return number[0] - 1

    cdef int add_pattern(self, uint64_t a, uint64_t b, bint sums) except -1 nogil:
        cdef uint64_t[2] masks = [a, b]
        cdef int64_t counters[MOST_AXES]
        cdef int64_t[2] offsets = [0, 0]
        cdef Pattern pattern
        cdef Axis axis
        cdef Py_ssize_t k
        cdef int side
        pattern.first_axis, pattern.depth = self.plan.axes.size(), self.sizes[0] if sums else 1
        pattern.size = self.size_of((a | b) >> sums << sums)
        for k in range(sums, <Py_ssize_t>self.clique.size()):
            if (a | b) >> k & 1:
                axis.size = self.sizes[k]
                for side in range(2):
                    axis.strides[side] = (masks[side] >> k & 1) * self.size_of(masks[side] >> k + 1 << k + 1)
                self.plan.axes.push_back(axis)
        pattern.rank = self.plan.axes.size() - pattern.first_axis
        cdef const Axis* axes = self.plan.axes.data() + pattern.first_axis
        choose_block(&pattern, axes)
        memset(counters, 0, sizeof(counters))
        for side in range(2):
            pattern.sides[side] = Side(
                reading_of(axes, pattern.outer, pattern.rank, side), self.size_of(masks[side]),
                self.size_of(masks[side] >> 1 << 1) if sums and masks[side] & 1 else 0, self.plan.cells.size(),
            )
            for _ in range(pattern.block if pattern.sides[side].reading == MAPPED else 0):
                self.plan.cells.push_back(offsets[side])
                advance(axes + pattern.outer, pattern.rank - pattern.outer, counters, offsets)
        self.plan.patterns.push_back(pattern)
        return 0

    cdef int32_t add_step(self, Member a, Member b, int32_t variable) except -1 nogil:
        """Returns its number within the part."""
        cdef Step step
        cdef int side
        poll(CHOICES * CHOICES)
        step.operands[0], step.operands[1], step.variable = a.operand, b.operand, variable
        step.pattern, step.place = self.pattern_for(a.mask, b.mask, variable >= 0), self.part.results - LINE
        self.plan.steps.push_back(step)
        cdef const Pattern* pattern = &self.plan.patterns[step.pattern]
        self.part.steps += 1
        self.part.results = min(self.part.results + in_lines(pattern.size), <int64_t>MOST_BYTES)
        for side in range(2):
            self.part.operand = max(self.part.operand, in_lines(pattern.sides[side].size) + LINE)
            if pattern.sides[side].reading != ROW:
                self.part.window = max(self.part.window, pattern.depth * pitch_of(pattern, side))
        return self.part.steps - 1

    cdef int open_clique(self, int32_t home) except -1 nogil:
        """Fill `clique`, `sizes` and `members` from the tables that wait there."""
        cdef Py_ssize_t w = self.heads[home], k
        cdef uint64_t mask
        self.clique.assign(1, home)
        self.axis_of[home] = 0
        while w >= 0:
            for k in range(self.waiting[w].first, self.waiting[w].first + self.waiting[w].rank):
                if self.axis_of[self.scopes[k]] < 0:
                    self.axis_of[self.scopes[k]] = 0
                    self.clique.push_back(self.scopes[k])
            w = self.waiting[w].next
        sort(self.clique.begin(), self.clique.end())
        for k in range(<Py_ssize_t>self.clique.size()):
            self.axis_of[self.clique[k]], self.sizes[k] = k, self.domains.sizes[self.search.order[self.clique[k]]]
        self.members.clear()
        w = self.heads[home]
        while w >= 0:
            mask = 0
            for k in range(self.waiting[w].first, self.waiting[w].first + self.waiting[w].rank):
                mask |= <uint64_t>1 << self.axis_of[self.scopes[k]]
            self.members.push_back(Member(self.waiting[w].operand, mask, self.size_of(mask)))
            w = self.waiting[w].next
        for k in self.clique:
            self.axis_of[k] = -1
        sort(self.members.begin(), self.members.end(), is_larger)
        return 0

    cdef int multiply_smallest(self) except -1 nogil:
        """Replace the two members with the smallest product by that product."""
        cdef Py_ssize_t i, j, first = 0, second = 0, last = self.members.size() - 1
        cdef Member product = Member(Operand(RESULT, 0), 0, <int64_t>1 << 62)
        cdef uint64_t mask
        for i in range(last - 1, max(last - CHOICES, -1), -1):
            if self.members[i].size >= product.size:
                break
            for j in range(i + 1, last + 1):
                mask = self.members[i].mask | self.members[j].mask
                if self.size_of(mask) < product.size:
                    first, second, product.mask, product.size = i, j, mask, self.size_of(mask)
        product.operand.index = self.add_step(self.members[first], self.members[second], -1)
        self.members.erase(self.members.begin() + second)
        while first and is_larger(product, self.members[first - 1]):
            self.members[first] = self.members[first - 1]
            first -= 1
        self.members[first] = product
        return 0

    cdef double add_part(self, Py_ssize_t part) except -1 nogil:
        """Add the steps for the order that the search has found. Returns the bytes that solving it takes."""
        cdef Py_ssize_t i, k, f, first, count = self.search.order.size()
        cdef Operand message
        cdef int32_t v
        self.part = Part(instance_of(self.graph, part), self.plan.steps.size(), 0, LINE, 0, 0, 0)
        self.turn += 1
        self.layout_room = 0
        self.heads.assign(count, -1)
        self.axis_of.assign(count, -1)
        self.waiting.clear()
        self.scopes.clear()
        for i in range(count):
            self.position[self.search.order[i]] = i
        for i in range(self.graph.first_factor[part], self.graph.first_factor[part + 1]):
            f = self.graph.factors[i]
            self.add_factor(
                self.graph.group[f], self.graph.clique[f], &self.graph.variable[self.graph.first_edge[f]],
                arity_of(self.graph, f),
            )
        for i in range(count):
            v = self.search.order[i]
            self.add_factor(self.graph.layer[v], self.graph.row[v], &v, 1)
            self.open_clique(i)
            while self.members.size() > 2:
                self.multiply_smallest()
            self.members.resize(2, Member(Operand(ONE, 0), 0, 1))
            message, first = Operand(RESULT, self.add_step(self.members[0], self.members[1], v)), self.scopes.size()
            for k in range(1, <Py_ssize_t>self.clique.size()):
                self.scopes.push_back(self.clique[k])
            self.wait(message, first, count - 1)
        return (room_for(&self.part) + self.layout_room + self.part.factor) * sizeof(double)


def compile_parts(Domains domains not None, parts, most_cells, double memory):
    """(a Plan for the parts that are within the limits; the other parts, their cells, their bytes)."""
    cdef Plan plan = Plan(domains)
    cdef Compiler compiler = Compiler(plan)
    cdef Py_ssize_t i, count = len(parts)
    cdef const int32_t* numbers = indices_of(parts, count, 0, domains.graph.part_count)
    cdef const double* limits = doubles(most_cells, count)
    cdef vector[int32_t] refused
    cdef vector[double] cells, sizes
    cdef double needed
    memory = min(memory, MOST_BYTES)
    with nogil:
        for i in range(count):
            if compiler.search.find(numbers[i], Cost(min(limits[i], MOST_BYTES), memory)):
                needed = compiler.add_part(numbers[i])
                if needed <= memory:
                    plan.parts.push_back(compiler.part)
                    continue
                plan.steps.resize(compiler.part.first_step)
            else:
                needed = compiler.search.cost.memory
            refused.push_back(numbers[i])
            cells.push_back(compiler.search.cost.cells)
            sizes.push_back(needed)
    return (
        plan, copied(cnp.NPY_INT32, refused.data(), refused.size()),
        copied(cnp.NPY_FLOAT64, cells.data(), cells.size()), copied(cnp.NPY_FLOAT64, sizes.data(), sizes.size()),
    )


def compile_neighbourhoods(
    Topology graph not None, parts, list masks not None, labelling not None, double cells, double region, seed
):
    """A Plan for labellings near this one. Of the states that the masks allow, it has as many as fit in messages of so
    many `cells`, around a random centre for every `region` variables.
    """
    cdef Plan plan = Plan(Domains(graph, masks, labelling))
    cdef Compiler compiler = Compiler(plan)
    cdef Neighbourhood shape = Neighbourhood(min(max(cells, 1), 2.0 ** 30), max(region, 1), seed % (1 << 31))
    cdef Py_ssize_t i, count = len(parts)
    cdef const int32_t* numbers = indices_of(parts, count, 0, graph.part_count)
    with nogil:
        for i in range(count):
            compiler.search.make_fit(numbers[i], shape)
            compiler.add_part(numbers[i])
            plan.parts.push_back(compiler.part)
    return plan
