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

For maxima a pass also decodes: each node takes its best state under those behind it and the messages from ahead, and
`crossover` keeps the regions that improve on the best labelling. Every second iteration gives the factors 1.3 times
their share, but no more than a `push` beyond it that fades as the bound settles. Such an iteration proves no bound,
yet the labelling needs a third fewer iterations for it, and the bound about as many.

Each part runs and stops by itself, so its result does not depend on its batch.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, floats, int32s, new_array
from gmcrf._kernels.crossover cimport Crossover, Tally, cross_region, score_of, tally_part
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.link_messages cimport LANES, read_tables
from gmcrf._kernels.monotonic_chains cimport Chains, Node, Part
from gmcrf._kernels.node_visits cimport Sweep, Work, fetch_rows, max_node, new_sweep, sum_node
from gmcrf._kernels.simd cimport flush_denormals, largest, restore_mode, scratch
from gmcrf._kernels.tables cimport Table

cnp.import_array()

cdef extern from "<fenv.h>" nogil:
    int FE_UPWARD
    int fegetround()
    int fesetround(int direction)

cdef enum:
    WINDOW = 6  # iterations over which the bound's fall is measured
    LOOKAHEAD = 4  # nodes

cdef double CLOSED = 1e-6  # a gap below this share of the labelling's absolute scores is only rounding

cdef enum Task:
    MAXIMISE, RECORD_BELIEFS, RECORD_BOUNDS, SUM

cdef struct Standing:  # of a part
    double bound, first_bound, residual
    Tally tally  # of its best labelling
    double recent[WINDOW]  # bounds, by iteration modulo WINDOW
    Py_ssize_t iterations
    bint is_done


@cython.final
cdef class Reweighting:
    """One run. `messages` may hold any finite numbers, and is updated. `room` is the cells for prepared tables."""

    cdef Chains chains
    cdef list tables, records
    cdef object arrays
    cdef Work work
    cdef vector[Standing] standings
    cdef Crossover labellings
    cdef vector[float] memory, marginal_memory
    cdef float* marginals  # of the last pass, in the order of the nodes
    cdef vector[int64_t] marginals_at  # per node
    cdef vector[float*] recorded  # per layer
    cdef Py_ssize_t count
    cdef double tol  # of sums
    cdef const double* tols  # of maxima, per part
    cdef const double* weights
    cdef bint overwrites, ends_backwards

    def __cinit__(
        self, Chains chains not None, list tables not None, messages, bint is_max, bint for_marginals, int64_t room
    ):
        cdef Standing standing
        cdef int rounding = fegetround()
        chains.graph.check(tables, self.labellings.tables, for_marginals)
        self.chains, self.tables, self.arrays, self.overwrites = chains, list(tables), messages, for_marginals
        self.work.factors.is_max, self.work.factors.messages = is_max, floats(messages, chains.message_size)
        fesetround(FE_UPWARD)
        try:
            read_tables(&self.work.factors, chains, self.tables, room)
        finally:
            fesetround(rounding)
        self.work.belief = scratch(self.memory, 5 * self.work.factors.widest)
        self.work.zeros = self.work.belief + self.work.factors.widest
        self.work.other_row = self.work.zeros + self.work.factors.widest
        self.work.chains, self.work.links, self.work.splits = <void*>chains, chains.links.data(), chains.splits.data()
        standing.bound, standing.residual, standing.tally = INFINITY, 0, Tally(0, 0, 1)
        standing.iterations, standing.is_done = 0, False
        self.standings.resize(chains.parts.size(), standing)
        if is_max:
            self.labellings.best.resize(chains.graph.variable_count)
            self.labellings.proposal.resize(chains.graph.variable_count)
            self.labellings.is_in_region.resize(chains.graph.variable_count)
            self.work.states = self.labellings.proposal.data()

    def maximise(self, Py_ssize_t count, tols):
        """Up to `count` more iterations in each part, until its gap closes or its residual is below its tolerance."""
        self.count, self.tols = count, doubles(tols, self.standings.size())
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
        for i in range(self.chains.nodes.size() if self.work.factors.is_max else 0):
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
    if run.work.factors.is_max == (task == SUM):
        raise ValueError("this run was set up for the other of sums and maxima")
    cdef size_t p
    cdef int rounding = fegetround()
    cdef unsigned mode = flush_denormals()
    fesetround(FE_UPWARD)
    try:
        with nogil:
            for p in range(run.standings.size()):
                if task == MAXIMISE:
                    maximise_part(run, &run.chains.parts[p], &run.standings[p], run.tols[p])
                elif task == SUM:
                    sum_part(run, &run.chains.parts[p], &run.standings[p])
                else:
                    record_part(run, &run.chains.parts[p], run.standings[p].bound, task == RECORD_BOUNDS)
    finally:
        fesetround(rounding)
        restore_mode(mode)
    return 0


cdef int max_nodes(Reweighting run, Py_ssize_t start, Py_ssize_t end, Sweep* sweep) except -1 nogil:
    cdef Py_ssize_t i, width, operations = 0, step = 1 if sweep.is_forward else -1
    cdef const Node* node
    for i in range(end - start):
        node = &run.chains.nodes[start + i if sweep.is_forward else end - 1 - i]
        width = (<Table>run.work.factors.groups[node.layer].table).width
        if width == LANES:  # a constant width removes the loops
            max_node(&run.work, node, sweep, LANES)
        else:
            if i + LOOKAHEAD < end - start:
                fetch_rows(&run.work, node + LOOKAHEAD * step, sweep.is_forward)
            max_node(&run.work, node, sweep, width)
        operations += (node.end - node.last + 1) * width * (1 + width // 16)
        if operations > 1 << 16:
            poll(operations)
            operations = 0
    return poll(operations)


cdef int maximise_part(Reweighting run, const Part* part, Standing* standing, double tol) except -1 nogil:
    cdef Py_ssize_t stop = standing.iterations + min(run.count, 1 << 30)
    cdef int is_forward
    cdef float push
    cdef Sweep sweep
    while not standing.is_done and standing.iterations < stop:
        push = push_for(part, standing)
        for is_forward in range(1, -1, -1):
            sweep = new_sweep(is_forward)
            sweep.is_whole, sweep.decodes = part.is_tree, not is_forward or standing.iterations > 0
            sweep.push = push
            max_nodes(run, part.start, part.end, &sweep)
            if sweep.bound < standing.bound and not sweep.push and (is_forward or not part.is_tree):
                standing.bound = sweep.bound
            if sweep.decodes:
                take_proposal(run, part, standing)
        review(standing, part.is_tree, tol)
    return 0


cdef inline float push_for(const Part* part, const Standing* standing) noexcept nogil:
    """In every second iteration, up to twice the bound's fall per node so far, and less as the bound settles."""
    if standing.iterations % 2 == 0 or not standing.bound < standing.first_bound < INFINITY:
        return 0
    cdef double fall = (standing.first_bound - standing.bound) / (part.end - part.start)
    return min(fall * min(2, 200 * standing.residual), 1e30)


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
    cdef Sweep sweep = new_sweep(True)
    cdef vector[double] tops = vector[double](part.end - part.start)
    cdef Py_ssize_t i, s, width
    cdef const Node* node
    cdef const float* belief = run.work.belief
    cdef float* out
    cdef double shift
    sweep.is_whole = part.is_tree
    for i in range(part.start, part.end):
        tops[i - part.start] = sweep.bound
        max_nodes(run, i, i + 1, &sweep)
    sweep = new_sweep(False)
    sweep.is_whole = part.is_tree and not as_bounds
    for i in range(part.end - 1, part.start - 1, -1):
        node, shift = &run.chains.nodes[i], sweep.bound + tops[i - part.start] - bound
        max_nodes(run, i, i + 1, &sweep)
        width = run.work.factors.groups[node.layer].members[0].width
        out = run.recorded[node.layer] + <int64_t>node.row * width
        if not as_bounds:
            shift = -largest(belief, width)
        for s in range(width):
            if belief[s] == -INFINITY or bound == -INFINITY:
                out[s] = -INFINITY
            else:
                out[s] = belief[s] + shift if belief[s] + shift < 0 and (bound < INFINITY or not as_bounds) else 0
    return 0


cdef int sum_part(Reweighting run, const Part* part, Standing* standing) except -1 nogil:
    """The residual is the most that a node's marginal has moved from one pass to the next."""
    cdef Sweep sweep
    while True:
        sweep = new_sweep(True)
        sum_nodes(run, part, &sweep)
        standing.iterations += 1
        standing.bound = sweep.bound if not standing.bound < sweep.bound else standing.bound
        standing.residual = sweep.residual if standing.iterations > 1 else 1
        standing.is_done = standing.residual < run.tol
        if part.is_tree or standing.bound == -INFINITY:
            standing.is_done, standing.residual = True, 0
        if standing.is_done or standing.iterations >= run.count:
            break
        sweep = new_sweep(False)
        sum_nodes(run, part, &sweep)
    if run.overwrites or run.ends_backwards:
        sweep = new_sweep(False)
        sweep.writes = run.overwrites
        sweep.weight = 0 if standing.bound == -INFINITY else run.weights[part.instance] if run.weights else 1
        sum_nodes(run, part, &sweep)
        if sweep.bound == -INFINITY:
            standing.bound = -INFINITY
    return 0


cdef int sum_nodes(Reweighting run, const Part* part, Sweep* sweep) except -1 nogil:
    cdef Py_ssize_t i, step, width
    cdef const Node* node
    for step in range(part.end - part.start):
        i = part.start + step if sweep.is_forward else part.end - 1 - step
        node = &run.chains.nodes[i]
        width = run.work.factors.groups[node.layer].members[0].width
        poll((node.end - node.last + 1) * width * width)
        sum_node(&run.work, node, sweep, run.marginals + run.marginals_at[i], width)
    return 0
