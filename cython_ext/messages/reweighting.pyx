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
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, floats, int32s, new_array
from gmcrf._kernels.crossover cimport Crossover, Tally, cross_region, score_of, tally_part
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.link_messages cimport (
    LANES, Factors, add_cavities, load_scores, max_to_member, message_given, point_at_cavities, read_tables, row_of,
    spread, sum_to_member,
)
from gmcrf._kernels.monotonic_chains cimport Chains, Link, Member, Node, Part
from gmcrf._kernels.pair_forms cimport copy_with_top, padding_from, take_odds
from gmcrf._kernels.simd cimport (
    Vec, exponentiate, flush_denormals, lanes_less, largest, load, lowest_bit, max_of, maximum, prefetch, restore_mode,
    scratch, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, is_scaled, scatter

cnp.import_array()

cdef extern from "<fenv.h>" nogil:
    int FE_UPWARD
    int fegetround()
    int fesetround(int direction)

cdef enum:
    WINDOW = 4  # iterations over which the bound's fall is measured
    LOOKAHEAD = 4  # nodes

cdef double CLOSED = 1e-6  # a gap below this share of the labelling's absolute scores is only rounding
cdef double SERIES_ERROR = 4e-6  # the most by which the vector exp and log leave a log sum too low

cdef enum Task:
    MAXIMISE, RECORD_BELIEFS, RECORD_BOUNDS, SUM

cdef struct Standing:  # of a part
    double bound, first_bound, residual
    Tally tally  # of its best labelling
    double recent[WINDOW]  # bounds, by iteration modulo WINDOW
    Py_ssize_t iterations
    bint is_done

cdef struct Sweep:  # one pass over a part
    bint is_forward, is_whole, decodes, writes  # `is_whole`: each factor gets all of a belief, as on a tree
    double bound, residual, weight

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
    cdef Crossover labellings
    cdef vector[float] memory, marginal_memory
    cdef float* belief  # scratch rows
    cdef float* zeros
    cdef float* other_row  # and two more after it
    cdef float* marginals  # of the last pass, in the order of the nodes
    cdef vector[int64_t] marginals_at  # per node
    cdef vector[float*] recorded  # per layer
    cdef Py_ssize_t count
    cdef double tol
    cdef const double* weights
    cdef bint overwrites, ends_backwards

    def __cinit__(self, Chains chains not None, list tables not None, messages, bint is_max, bint for_marginals):
        cdef Standing standing
        cdef int rounding = fegetround()
        chains.graph.check(tables, self.labellings.tables, for_marginals)
        self.chains, self.tables, self.arrays, self.overwrites = chains, list(tables), messages, for_marginals
        self.factors.is_max, self.factors.messages = is_max, floats(messages, chains.message_size)
        fesetround(FE_UPWARD)
        try:
            read_tables(&self.factors, chains, self.tables)
        finally:
            fesetround(rounding)
        self.belief = scratch(self.memory, 5 * self.factors.widest)
        self.zeros, self.other_row = self.belief + self.factors.widest, self.belief + 2 * self.factors.widest
        standing.bound, standing.residual, standing.tally = INFINITY, 0, Tally(0, 0, 1)
        standing.iterations, standing.is_done = 0, False
        self.standings.resize(chains.parts.size(), standing)
        if is_max:
            self.labellings.best.resize(chains.graph.variable_count)
            self.labellings.proposal.resize(chains.graph.variable_count)
            self.labellings.is_in_region.resize(chains.graph.variable_count)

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
            out[self.chains.nodes[i].variable] = self.labellings.best[self.chains.nodes[i].variable]

    def standing(self):
        """Per part: (its instance, its bound, its best score)."""
        cdef Py_ssize_t p, count = self.standings.size()
        arrays = new_array(cnp.NPY_INT32, count), new_array(cnp.NPY_FLOAT64, count), new_array(cnp.NPY_FLOAT64, count)
        cdef int32_t* instances = int32s(arrays[0], count)
        cdef double* bounds = doubles(arrays[1], count)
        cdef double* scores = doubles(arrays[2], count)
        for p in range(count):
            instances[p], scores[p] = self.chains.parts[p].instance, score_of(&self.standings[p].tally)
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
    return Sweep(is_forward, is_whole, decodes, False, 0, 0, 0)


cdef inline Sides sides_of(const Node* node, bint is_forward) noexcept nogil:
    cdef Sides sides
    if is_forward:
        sides.behind, sides.ahead = [node.last, node.first], [node.middle, node.end]
        sides.opening, sides.closing = [node.first, node.end], [node.last, node.middle]
    else:
        sides.behind, sides.ahead = [node.middle, node.end], [node.last, node.first]
        sides.opening, sides.closing = [node.last, node.middle], [node.first, node.end]
    return sides


cdef inline void start_belief(
    Reweighting run, const Node* node, const float* a, const float* b, Py_ssize_t width
) noexcept nogil:
    """run.belief = the node's scores + two rows."""
    cdef void* table = run.factors.groups[node.layer].table
    cdef const float* scores = <const float*>(<Table>table).dense_data + <int64_t>node.row * width
    cdef const double* precise = <const double*>(<Table>table).dense_data + <int64_t>node.row * width
    cdef float* out = run.belief
    cdef Py_ssize_t j
    if (<Table>table).is_double:
        for j in range(width):
            out[j] = precise[j]
        scores = out
    j = 0
    while j < width - LANES:
        store(out + j, load_scores(scores + j) + load(a + j) + load(b + j))
        j += LANES
    store(out + j, load_scores(scores + j) + padding_from((<Table>table).states - j, out) + load(a + j) + load(b + j))


cdef inline float add_two(
    const float* base, const float* a, float a_scale, const float* b, float b_scale, float* out, Py_ssize_t width
) noexcept nogil:
    """out = base + two scaled rows. Returns its largest entry."""
    cdef Vec[float] total, top = spread(-INFINITY)
    cdef Py_ssize_t j = 0
    while j < width:
        total = load(base + j) + load(a + j) * spread(a_scale) + load(b + j) * spread(b_scale)
        top = maximum(top, total)
        store(out + j, total)
        j += LANES
    return max_of(top)


cdef inline void leave_cavities(
    const float* belief, float top, float share, float* a, float* b, Py_ssize_t width
) noexcept nogil:
    """Turn two messages, or one that is given twice, into cavities. An impossible state stays so."""
    cdef Vec[float] portion, first, second, least = spread(-FLT_MAX), shift = spread(max(top, -FLT_MAX))
    cdef Py_ssize_t j = 0
    while j < width:
        portion = (load(belief + j) - shift) * spread(share)
        first, second = maximum(load(a + j), least), maximum(load(b + j), least)
        store(a + j, portion - first)
        store(b + j, portion - second)
        j += LANES


cdef inline Py_ssize_t first_largest(const float* row, float top, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j = 0
    cdef unsigned ties
    while j < width:
        ties = ~lanes_less(load(row + j), spread(top)) & ((1 << LANES) - 1)
        if ties:
            return j + lowest_bit(ties)
        j += LANES
    return 0


cdef inline float* row_or(Reweighting run, Py_ssize_t n, Py_ssize_t end, float* other) noexcept nogil:
    return row_of(&run.factors, &run.chains.links[n]) if n < end else other


cdef inline int max_node(Reweighting run, const Node* node, Sweep* sweep, Py_ssize_t width) except -1 nogil:
    """Visit a node, and leave its belief in run.belief. Links go two at a time, which halves the loads and stores."""
    cdef const Link* links = run.chains.links.data()
    cdef Sides sides = sides_of(node, sweep.is_forward)
    cdef float* belief = run.belief
    cdef float* zeros = run.zeros
    cdef float* row
    cdef Py_ssize_t n = sides.opening[0], end = sides.opening[1]
    cdef float top
    start_belief(run, node, row_or(run, n, end, zeros), row_or(run, n + 1, end, zeros), width)
    for n in range(n + 2, end, 2):
        add_two(belief, row_of(&run.factors, links + n), 1, row_or(run, n + 1, end, zeros), 1, belief, width)
    if sweep.decodes:
        decode_node(run, node, &sides, sweep.is_forward, width)
    end = sides.behind[1]
    for n in range(sides.behind[0], end):
        max_to_member(&run.factors, links + n, n, row_of(&run.factors, links + n), width)
    for n in range(sides.behind[0], max(end, sides.behind[0] + 1), 2):
        top = add_two(belief, row_or(run, n, end, zeros), 1, row_or(run, n + 1, end, zeros), 1, belief, width)
    end = sides.ahead[1]
    for n in range(sides.ahead[0], end, 2):
        row = row_of(&run.factors, links + n)
        leave_cavities(belief, top, 1 if sweep.is_whole else node.share, row, row_or(run, n + 1, end, row), width)
    sweep.bound += top
    return 0


cdef inline int decode_node(
    Reweighting run, const Node* node, const Sides* sides, bint is_forward, Py_ssize_t width
) except -1 nogil:
    """Propose a state for the node, from a belief that has only the messages from ahead."""
    cdef int32_t* states = run.labellings.proposal.data()
    cdef const float* base = run.belief
    cdef const float* rows[2]
    cdef float[2] scales
    cdef Py_ssize_t n, i
    cdef float top
    for n in range(sides.behind[0], max(sides.behind[1], sides.behind[0] + 1), 2):
        for i in range(2):
            rows[i], scales[i] = run.zeros, 1
            if n + i < sides.behind[1]:
                rows[i] = message_given(
                    &run.factors, run.chains, &run.chains.links[n + i], n + i, states, is_forward, &scales[i],
                    run.other_row + (i + 1) * width, width,
                )
        top, base = add_two(base, rows[0], scales[0], rows[1], scales[1], run.other_row, width), run.other_row
    n = first_largest(base, top, width)
    states[node.variable] = min(n, (<Table>run.factors.groups[node.layer].table).states - 1)
    return 0


cdef inline void fetch_rows(Reweighting run, const Node* node, bint is_forward) noexcept nogil:
    """Start to load the rows of a coming node that this pass has not yet touched."""
    cdef void* table = run.factors.groups[node.layer].table
    cdef Py_ssize_t n, j, size = (<Table>table).width * 4, factor = 2 if (<Table>table).is_double else 1
    cdef const char* row = <const char*>(<Table>table).dense_data + <int64_t>node.row * size * factor
    cdef Sides sides = sides_of(node, is_forward)
    for j in range(0, size * factor, 64):
        prefetch(row + j)
    for n in range(sides.opening[0], sides.opening[1]):
        row = <const char*>row_of(&run.factors, &run.chains.links[n])
        for j in range(0, size, 64):
            prefetch(row + j)


cdef int max_nodes(Reweighting run, Py_ssize_t start, Py_ssize_t end, Sweep* sweep) except -1 nogil:
    cdef Py_ssize_t i, width, operations = 0, step = 1 if sweep.is_forward else -1
    cdef const Node* node
    for i in range(end - start):
        node = &run.chains.nodes[start + i if sweep.is_forward else end - 1 - i]
        width = (<Table>run.factors.groups[node.layer].table).width
        if width == LANES:  # a constant width removes the loops
            max_node(run, node, sweep, LANES)
        else:
            if i + LOOKAHEAD < end - start:
                fetch_rows(run, node + LOOKAHEAD * step, sweep.is_forward)
            max_node(run, node, sweep, width)
        operations += (node.end - node.last + 1) * width * (1 + width // 16)
        if operations > 1 << 16:
            poll(operations)
            operations = 0
    return poll(operations)


cdef int maximise_part(Reweighting run, const Part* part, Standing* standing) except -1 nogil:
    cdef Py_ssize_t stop = standing.iterations + min(run.count, 1 << 30)
    cdef int is_forward
    cdef Sweep sweep
    while not standing.is_done and standing.iterations < stop:
        for is_forward in range(1, -1, -1):
            sweep = new_sweep(is_forward, part.is_tree, not is_forward or standing.iterations > 0)
            max_nodes(run, part.start, part.end, &sweep)
            if sweep.bound < standing.bound and (is_forward or not part.is_tree):
                standing.bound = sweep.bound
            if sweep.decodes:
                take_proposal(run, part, standing)
        review(standing, part.is_tree, run.tol)
    return 0


cdef int take_proposal(Reweighting run, const Part* part, Standing* standing) except -1 nogil:
    cdef Crossover* labellings = &run.labellings
    cdef Py_ssize_t i, v
    cdef bint is_stale = not standing.iterations
    for i in range(part.start, part.end):
        v = run.chains.nodes[i].variable
        if not standing.iterations:
            labellings.best[v] = labellings.proposal[v]
        elif labellings.best[v] != labellings.proposal[v]:
            is_stale |= cross_region(labellings, run.chains.graph, v, &standing.tally)
    if is_stale:
        standing.tally = tally_part(labellings, run.chains.graph, part.number)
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
    cdef double gap = standing.bound - score_of(&standing.tally)
    if is_tree or standing.bound == -INFINITY or gap <= CLOSED * standing.tally.magnitude:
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
        start_belief(run, node, run.zeros, run.zeros, width)
        for n in range(node.last, node.end):
            row = row_of(factors, links + n)
            if sweep.writes and sides.closing[0] <= n < sides.closing[1]:
                row = run.other_row  # the factor's marginals need the cavity that this would replace
            if sides.behind[0] <= n < sides.behind[1]:
                sum_to_member(factors, links + n, n, splits[links[n].factor], row)
            add_share(run.belief, row, splits[links[n].factor], width)
        top, rest = largest(run.belief, width), 1
        for n in range(sides.ahead[0], sides.ahead[1]):
            row = row_of(factors, links + n)
            leave_cavities(run.belief, top, 1, row, row, width)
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
        copy_with_top(<const float*>run.other_row, member.width, cavity)
        leave_cavities(run.belief, top, 1, cavity, cavity, member.width)
        point_at_cavities(&run.factors, link)
        run.factors.cavities[link.k] = cavity
        add_cavities(&run.factors, link, split)
        exponentiate(run.factors.table, (<Table>table).size)
        normalise(run.factors.table, (<Table>table).size)
        scatter(<Table>table, link.clique, <const float*>run.factors.table, weight)
    copy_with_top(<const float*>run.other_row, member.width, row_of(&run.factors, link))
    return 0
