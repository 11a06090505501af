"""Sequential tree-reweighted message passing, for maxima and for sums, with an upper bound from every pass.

A pass visits the nodes in the order of `Chains`, forwards or backwards. Each factor that has a member behind the node
sends it a message; those whose members all lie ahead sent theirs in the pass before. Then

    maxima   belief = node + sum of message           cavity = share * (belief - top) - message
    sums     belief = node + sum of message / split   cavity = belief - top - message

for each factor with a member ahead, where top is the belief's largest entry. The cavity takes the message's place, and
the next message the cavity's, so a pair needs one row. This is Kolmogorov's TRW-S (2006) and SRMP (2015), and for sums
the schedule of Meltzer, Globerson and Weiss (2009).

A pass eliminates the variables one by one, splitting each among its factors. So whatever the rows held before,

    best score <= sum of top
    log Z      <= sum of top + (1 - weight of the factors ahead) * log sum exp(belief - top)      (Hölder)

Both sides grow with every number that enters them. The processor is set to round upwards, so they hold in float32
too. Messages are not normalised, since under a huge penalty their largest entry may be that of a hopeless state.

For maxima a pass also decodes: each node takes its best state under those behind it and the messages from ahead.
Each part runs and stops by itself, so its result does not depend on its batch.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.float cimport FLT_MAX
from libc.math cimport INFINITY, fabs, log
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, floats, int32s, new_array
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.link_messages cimport (
    LANES, Factors, add_cavities, add_given, add_scaled, factor_score, load_scores, max_to_member, point_at_cavities,
    read_tables, row_of, spread, sum_to_member,
)
from gmcrf._kernels.monotonic_chains cimport Chains, Link, Member, Node, Part
from gmcrf._kernels.pair_forms cimport copy_with_top, padding_from, take_odds
from gmcrf._kernels.simd cimport (
    Vec, exponentiate, flush_denormals, lanes_less, largest, load, lowest_bit, max_of, maximum, restore_mode, scratch,
    store, sum_of,
)
from gmcrf._kernels.tables cimport Table, is_scaled, number_at, scatter

cnp.import_array()

cdef extern from "<fenv.h>" nogil:
    int FE_UPWARD
    int fegetround()
    int fesetround(int direction)

cdef enum:
    WINDOW = 4  # iterations over which the bound's fall is measured

cdef double CLOSED = 1e-6  # a gap below this share of the labelling's absolute scores is only rounding
cdef double SERIES_ERROR = 4e-6  # the most by which the vector exp and log leave a log sum too low

cdef enum Task:
    MAXIMISE, RECORD_BELIEFS, RECORD_BOUNDS, SUM

cdef struct Standing:  # of a part
    double bound, score, magnitude, residual
    double first_bound
    double recent[WINDOW]  # bounds, by iteration modulo WINDOW
    Py_ssize_t iterations
    bint is_done

cdef struct Sweep:  # one pass over a part
    bint is_forward, is_whole, decodes, writes  # `is_whole`: each factor gets all of a belief, as on a tree
    double bound, score, magnitude, residual, weight

cdef struct Sides:  # ranges of a node's links, each a start and an end
    Py_ssize_t behind[2]  # factors with a member behind it
    Py_ssize_t ahead[2]
    Py_ssize_t opening[2]  # with none behind
    Py_ssize_t closing[2]


@cython.final
cdef class Reweighting:
    """One run. `messages` may hold any finite numbers, and is updated."""

    cdef Chains chains
    cdef list tables, records
    cdef object arrays
    cdef Factors factors
    cdef vector[Standing] standings
    cdef vector[int32_t] states, best_states  # per variable: in this pass, and in the best
    cdef vector[float] memory, marginal_memory
    cdef float* belief  # scratch rows
    cdef float* other_row
    cdef float* marginals  # of the last pass, in the order of the nodes
    cdef vector[int64_t] marginals_at  # per node
    cdef vector[float*] recorded  # per layer
    cdef Py_ssize_t count
    cdef double tol
    cdef const double* weights
    cdef bint overwrites, ends_backwards

    def __cinit__(self, Chains chains not None, list tables not None, messages, bint is_max, bint for_marginals):
        cdef vector[void*] pointers
        cdef Standing standing
        cdef int rounding = fegetround()
        chains.graph.check(tables, pointers, for_marginals)
        self.chains, self.tables, self.arrays, self.overwrites = chains, list(tables), messages, for_marginals
        self.factors.is_max, self.factors.messages = is_max, floats(messages, chains.message_size)
        fesetround(FE_UPWARD)
        try:
            read_tables(&self.factors, chains, self.tables)
        finally:
            fesetround(rounding)
        self.belief = scratch(self.memory, 3 * self.factors.widest)
        self.other_row = self.belief + self.factors.widest
        standing.bound, standing.score, standing.magnitude, standing.residual = INFINITY, -INFINITY, 0, 0
        standing.iterations, standing.is_done = 0, False
        self.standings.resize(chains.parts.size(), standing)
        self.states.resize(chains.graph.variable_count if is_max else 0)
        self.best_states.resize(self.states.size())

    def maximise(self, Py_ssize_t count, double tol):
        """Up to `count` more iterations in each part, until its gap closes or its bound falls by less than `tol`."""
        self.count, self.tol = count, tol
        perform(self, MAXIMISE)

    def sum(self, Py_ssize_t most, double tol, weights, bint ends_backwards, log_z):
        """The rest of Solver.sum. With `ends_backwards`, it leaves messages from which another run can go on."""
        cdef double* totals = doubles(log_z, self.chains.graph.instance_count)
        cdef Py_ssize_t i, size = 0
        self.count, self.tol, self.ends_backwards = most, tol, ends_backwards
        self.weights = <const double*>NULL if weights is None else doubles(weights, self.chains.graph.instance_count)
        self.marginals_at.resize(self.chains.nodes.size())
        for i in range(<Py_ssize_t>self.chains.nodes.size()):
            self.marginals_at[i] = size
            size += self.chains.members[self.chains.nodes[i].layer][0].width
        self.marginals = scratch(self.marginal_memory, size)
        perform(self, SUM)
        for i in range(<Py_ssize_t>self.standings.size()):
            totals[self.chains.parts[i].instance] += self.standings[i].bound

    def record(self, list rows not None, bint as_bounds):
        """Iterate once more, and write the beliefs, or bounds on the states, to a (variables, width) array a layer."""
        cdef Table table
        self.recorded.clear()
        self.records = list(rows)
        for layer in range(self.chains.graph.layer_count):
            table = self.tables[layer]
            self.recorded.push_back(floats(self.records[layer], table.count * table.width))
        perform(self, RECORD_BOUNDS if as_bounds else RECORD_BELIEFS)
        self.records = None

    def decode(self, states):
        """Write the best labelling so far."""
        cdef int32_t* out = int32s(states, self.chains.graph.variable_count)
        cdef size_t i
        for i in range(self.chains.nodes.size() if self.factors.is_max else 0):
            out[self.chains.nodes[i].variable] = self.best_states[self.chains.nodes[i].variable]

    def standing(self):
        """Per part: (its instance, its bound, its best score)."""
        cdef Py_ssize_t p, count = self.standings.size()
        arrays = new_array(cnp.NPY_INT32, count), new_array(cnp.NPY_FLOAT64, count), new_array(cnp.NPY_FLOAT64, count)
        cdef int32_t* instances = int32s(arrays[0], count)
        cdef double* bounds = doubles(arrays[1], count)
        cdef double* scores = doubles(arrays[2], count)
        for p in range(count):
            instances[p], scores[p] = self.chains.parts[p].instance, self.standings[p].score
            bounds[p] = max(self.standings[p].bound, scores[p])
        return arrays

    def progress(self):
        """(iterations, residual) of the worst part, and whether all have stopped."""
        cdef Py_ssize_t p, iterations = 0
        cdef double residual = 0
        cdef bint is_done = True
        for p in range(<Py_ssize_t>self.standings.size()):
            iterations = max(iterations, self.standings[p].iterations)
            residual = max(residual, self.standings[p].residual)
            is_done &= self.standings[p].is_done
        return iterations, residual, is_done


cdef int perform(Reweighting run, Task task) except -1:
    if run.factors.is_max == (task == SUM):
        raise ValueError("this run was set up for the other of sums and maxima")
    cdef size_t p
    cdef int rounding = fegetround()
    cdef unsigned mode = flush_denormals()
    fesetround(FE_UPWARD)
    try:
        with nogil:
            for p in range(run.standings.size()):
                if task == MAXIMISE:
                    maximise_part(run, &run.chains.parts[p], &run.standings[p])
                elif task == SUM:
                    sum_part(run, &run.chains.parts[p], &run.standings[p])
                else:
                    record_part(run, &run.chains.parts[p], run.standings[p].bound, task == RECORD_BOUNDS)
    finally:
        fesetround(rounding)
        restore_mode(mode)
    return 0


cdef inline Sweep new_sweep(bint is_forward, bint is_whole, bint decodes) noexcept nogil:
    return Sweep(is_forward, is_whole, decodes, False, 0, 0, 0, 0, 0)


cdef inline Sides sides_of(const Node* node, bint is_forward) noexcept nogil:
    cdef Sides sides
    if is_forward:
        sides.behind, sides.ahead = [node.last, node.first], [node.middle, node.end]
        sides.opening, sides.closing = [node.first, node.end], [node.last, node.middle]
    else:
        sides.behind, sides.ahead = [node.middle, node.end], [node.last, node.first]
        sides.opening, sides.closing = [node.last, node.middle], [node.first, node.end]
    return sides


cdef inline void load_node(Reweighting run, const Node* node, float* out, Py_ssize_t width) noexcept nogil:
    cdef void* table = run.factors.groups[node.layer].table
    cdef const float* scores = <const float*>(<Table>table).dense_data + <int64_t>node.row * width
    cdef Py_ssize_t j, last = width - LANES
    if (<Table>table).is_double:
        for j in range(width):
            out[j] = (<const double*>(<Table>table).dense_data)[<int64_t>node.row * width + j]
        scores = out
    for j in range(last // LANES):
        store(out + j * LANES, load_scores(scores + j * LANES))
    store(out + last, load_scores(scores + last) + padding_from((<Table>table).states - last, out))


cdef inline void leave_cavity(
    const float* belief, float top, float share, const float* message, float* out, Py_ssize_t width
) noexcept nogil:
    """A state that the message rules out stays ruled out, as do all if `top` is -inf."""
    cdef Py_ssize_t v
    cdef Vec[float] shift = spread(max(top, -FLT_MAX)), old
    for v in range(width // LANES):
        old = maximum(load(message + v * LANES), spread(-FLT_MAX))
        store(out + v * LANES, (load(belief + v * LANES) - shift) * spread(share) - old)


cdef inline Py_ssize_t first_largest(const float* row, Py_ssize_t states, Py_ssize_t width) noexcept nogil:
    cdef Vec[float] top = spread(largest(row, width))
    cdef Py_ssize_t v, state = 0
    cdef unsigned ties
    for v in range(width // LANES - 1, -1, -1):
        ties = ~lanes_less(load(row + v * LANES), top)
        state = v * LANES + lowest_bit(ties) if ties & ((1 << LANES) - 1) else state
    return min(state, states - 1)


cdef inline int max_node(Reweighting run, const Node* node, Sweep* sweep, Py_ssize_t width) except -1 nogil:
    """Visit a node, and leave its belief in run.belief."""
    cdef Factors* factors = &run.factors
    cdef const Link* links = run.chains.links.data()
    cdef Sides sides = sides_of(node, sweep.is_forward)
    cdef float* belief = run.belief
    cdef float* row
    cdef Py_ssize_t n
    load_node(run, node, belief, width)
    for n in range(sides.opening[0], sides.opening[1]):
        add_scaled(belief, row_of(factors, links + n, links[n].k), 1, width)
    if sweep.decodes:
        decode_node(run, node, &sides, sweep, width)
    for n in range(sides.behind[0], sides.behind[1]):
        row = row_of(factors, links + n, links[n].k)
        max_to_member(factors, links + n, n, row, width)
        add_scaled(belief, row, 1, width)
    cdef float top = largest(belief, width)
    for n in range(sides.ahead[0], sides.ahead[1]):
        row = row_of(factors, links + n, links[n].k)
        leave_cavity(belief, top, 1 if sweep.is_whole else node.share, row, row, width)
    sweep.bound += top
    return 0


cdef inline int decode_node(
    Reweighting run, const Node* node, const Sides* sides, Sweep* sweep, Py_ssize_t width
) except -1 nogil:
    """Choose the node's state, from a belief that has only the messages from ahead, and add what it scores."""
    cdef void* table = run.factors.groups[node.layer].table
    cdef const Link* links = run.chains.links.data()
    cdef int32_t* states = run.states.data()
    cdef Py_ssize_t n, state
    copy_with_top(<const float*>run.belief, width, run.other_row)
    for n in range(sides.behind[0], sides.behind[1]):
        add_given(&run.factors, run.chains, links + n, n, states, sweep.is_forward, run.other_row, width)
    states[node.variable] = state = first_largest(run.other_row, (<Table>table).states, width)
    cdef double term = number_at(<Table>table, (<Table>table).dense_data, <int64_t>node.row * width + state)
    cdef double score = term, magnitude = fabs(term)
    for n in range(sides.closing[0], sides.closing[1]):
        term = factor_score(&run.factors, run.chains, links + n, states, state)
        score, magnitude = score + term, magnitude + fabs(term)
    sweep.score += score
    sweep.magnitude += magnitude
    return 0


cdef int max_nodes(Reweighting run, Py_ssize_t start, Py_ssize_t end, Sweep* sweep) except -1 nogil:
    cdef Py_ssize_t i, width, operations = 0
    cdef const Node* node
    for i in range(end - start):
        node = &run.chains.nodes[start + i if sweep.is_forward else end - 1 - i]
        width = (<Table>run.factors.groups[node.layer].table).width
        if width == LANES:  # a constant width removes the loops
            max_node(run, node, sweep, LANES)
        else:
            max_node(run, node, sweep, width)
        operations += (node.end - node.last + 1) * width * width
        if operations > 1 << 16:
            poll(operations)
            operations = 0
    return poll(operations)


cdef int maximise_part(Reweighting run, const Part* part, Standing* standing) except -1 nogil:
    cdef Py_ssize_t i, stop = standing.iterations + min(run.count, 1 << 30)
    cdef int is_forward
    cdef Sweep sweep
    while not standing.is_done and standing.iterations < stop:
        for is_forward in range(1, -1, -1):
            sweep = new_sweep(is_forward, part.is_tree, not (part.is_tree and is_forward))
            max_nodes(run, part.start, part.end, &sweep)
            if sweep.bound < standing.bound and (is_forward or not part.is_tree):
                standing.bound = sweep.bound
            if sweep.decodes and (sweep.score > standing.score or standing.score == -INFINITY):
                standing.score, standing.magnitude = sweep.score, sweep.magnitude
                for i in range(part.start, part.end):
                    run.best_states[run.chains.nodes[i].variable] = run.states[run.chains.nodes[i].variable]
        review(standing, part.is_tree, run.tol)
    return 0


cdef void review(Standing* standing, bint is_tree, double tol) noexcept nogil:
    """Count an iteration. The residual is the bound's recent fall per iteration, as a share of its whole fall."""
    cdef Py_ssize_t i
    cdef double* earlier = &standing.recent[standing.iterations % WINDOW]
    if not standing.iterations:
        standing.first_bound = standing.bound
        for i in range(WINDOW):
            standing.recent[i] = standing.bound
    cdef double fall = (earlier[0] - standing.bound) / WINDOW
    earlier[0] = standing.bound
    standing.iterations += 1
    standing.residual = fall / (standing.first_bound - standing.bound) if fall > 0 else 0
    cdef double gap = standing.bound - standing.score
    if is_tree or standing.bound == -INFINITY or gap <= CLOSED * standing.magnitude < INFINITY:
        standing.is_done, standing.residual = True, 0
    elif standing.iterations <= WINDOW:
        standing.residual = 1
    else:
        standing.is_done = standing.residual < tol


cdef int record_part(Reweighting run, const Part* part, double bound, bint as_bounds) except -1 nogil:
    """In the backward pass, any labelling scores at most the tops of that pass behind a node, plus its belief, plus
    the tops of the forward pass ahead of it: all other factors and nodes are left with nothing above 0.
    """
    cdef Sweep sweep = new_sweep(True, part.is_tree, False)
    cdef vector[double] tops = vector[double](part.end - part.start)
    cdef Py_ssize_t i, s, width
    cdef const Node* node
    cdef float* out
    cdef double shift
    for i in range(part.start, part.end):
        tops[i - part.start] = sweep.bound
        max_nodes(run, i, i + 1, &sweep)
    sweep = new_sweep(False, part.is_tree and not as_bounds, False)
    for i in range(part.end - 1, part.start - 1, -1):
        node, shift = &run.chains.nodes[i], sweep.bound + tops[i - part.start] - bound
        max_nodes(run, i, i + 1, &sweep)
        width = run.factors.groups[node.layer].members[0].width
        out = run.recorded[node.layer] + <int64_t>node.row * width
        if not as_bounds:
            shift = -largest(run.belief, width)
        for s in range(width):
            if run.belief[s] == -INFINITY or bound == -INFINITY:
                out[s] = -INFINITY
            else:
                out[s] = run.belief[s] + shift if run.belief[s] + shift < 0 and bound < INFINITY else 0
    return 0


cdef int sum_part(Reweighting run, const Part* part, Standing* standing) except -1 nogil:
    """The residual is the most that a node's marginal has moved from one pass to the next."""
    cdef Sweep sweep
    while True:
        sweep = new_sweep(True, False, False)
        sum_nodes(run, part, &sweep)
        standing.iterations += 1
        standing.bound = sweep.bound if not standing.bound < sweep.bound else standing.bound
        standing.residual = sweep.residual if standing.iterations > 1 else 1
        standing.is_done = standing.residual < run.tol
        if part.is_tree or standing.bound == -INFINITY:
            standing.is_done, standing.residual = True, 0
        if standing.is_done or standing.iterations >= run.count:
            break
        sweep = new_sweep(False, False, False)
        sum_nodes(run, part, &sweep)
    if run.overwrites or run.ends_backwards:
        sweep = new_sweep(False, False, False)
        sweep.writes = run.overwrites
        sweep.weight = 0 if standing.bound == -INFINITY else run.weights[part.instance] if run.weights else 1
        sum_nodes(run, part, &sweep)
        if sweep.bound == -INFINITY:
            standing.bound = -INFINITY
    return 0


cdef int sum_nodes(Reweighting run, const Part* part, Sweep* sweep) except -1 nogil:
    cdef Factors* factors = &run.factors
    cdef const Link* links = run.chains.links.data()
    cdef const int32_t* splits = run.chains.splits.data()
    cdef Py_ssize_t step, i, n, width
    cdef const Node* node
    cdef Sides sides
    cdef float* row
    cdef float top
    cdef double rest
    for step in range(part.end - part.start):
        i = part.start + step if sweep.is_forward else part.end - 1 - step
        node = &run.chains.nodes[i]
        sides, width = sides_of(node, sweep.is_forward), factors.groups[node.layer].members[0].width
        poll((node.end - node.last + 1) * width * width)
        load_node(run, node, run.belief, width)
        for n in range(node.last, node.end):
            row = row_of(factors, links + n, links[n].k)
            if sweep.writes and sides.closing[0] <= n < sides.closing[1]:
                row = run.other_row  # the factor's marginals need the cavity that this would replace
            if sides.behind[0] <= n < sides.behind[1]:
                sum_to_member(factors, links + n, n, splits[links[n].factor], row)
            add_share(run.belief, row, splits[links[n].factor], width)
        top, rest = largest(run.belief, width), 1
        for n in range(sides.ahead[0], sides.ahead[1]):
            row = row_of(factors, links + n, links[n].k)
            leave_cavity(run.belief, top, 1, row, row, width)
            rest -= 1.0 / splits[links[n].factor]
        for n in range(sides.closing[0], sides.closing[1]):
            sweep.bound += SERIES_ERROR / splits[links[n].factor]
            if sweep.writes:
                write_factor(run, n, top, sweep.weight)
        row = run.marginals + run.marginals_at[i]
        take_odds(<const float*>run.belief, top, width, run.belief)
        sweep.bound += top + max(rest, 0) * (normalise(run.belief, width) + SERIES_ERROR)
        sweep.residual = max(sweep.residual, replace_row(row, run.belief, width))
        if sweep.writes:
            scatter(<Table>factors.groups[node.layer].table, node.row, row, sweep.weight)
    return 0


cdef inline void add_share(float* out, const float* row, float split, Py_ssize_t width) noexcept nogil:
    """It divides, since a rounded 1 / split would move some entries down."""
    cdef Py_ssize_t v
    for v in range(width // LANES):
        store(out + v * LANES, load(out + v * LANES) + load(row + v * LANES) / spread(split))


cdef inline double normalise(float* odds, Py_ssize_t size) noexcept nogil:
    """Scale odds, whose largest is 1 unless all are 0, to sum to 1. Returns the log of the divisor."""
    cdef Py_ssize_t v
    cdef Vec[float] total = spread(0)
    for v in range(size // LANES):
        total = total + load(odds + v * LANES)
    cdef float divisor = max(sum_of(total), 1)
    for v in range(size // LANES):
        store(odds + v * LANES, load(odds + v * LANES) * spread(1 / divisor))
    return log(divisor)


cdef inline float replace_row(float* old, const float* new, Py_ssize_t width) noexcept nogil:
    """Returns the largest change."""
    cdef Py_ssize_t j, v
    cdef Vec[float] change = spread(0)
    for v in range(width // LANES):
        j = v * LANES
        change = maximum(change, maximum(load(old + j) - load(new + j), load(new + j) - load(old + j)))
        store(old + j, load(new + j))
    return max_of(change)


cdef int write_factor(Reweighting run, Py_ssize_t n, float top, double weight) except -1 nogil:
    """Leave the marginals of the factor that closes at link n in its table, and then its message in its row."""
    cdef const Link* link = &run.chains.links[n]
    cdef void* table = run.factors.groups[link.group].table
    cdef const Member* member = &run.factors.groups[link.group].members[link.k]
    cdef float* cavity = run.other_row + run.factors.widest
    cdef float split = run.chains.splits[link.factor]
    sum_to_member(&run.factors, link, n, split, run.other_row)
    if not is_scaled(<Table>table):
        leave_cavity(run.belief, top, 1, run.other_row, cavity, member.width)
        point_at_cavities(&run.factors, link)
        run.factors.cavities[link.k] = cavity
        add_cavities(&run.factors, link, split)
        exponentiate(run.factors.table, (<Table>table).size)
        normalise(run.factors.table, (<Table>table).size)
        scatter(<Table>table, link.clique, <const float*>run.factors.table, weight)
    copy_with_top(<const float*>run.other_row, member.width, row_of(&run.factors, link, link.k))
    return 0
