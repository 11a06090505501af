"""Belief propagation, for sums and for maxima, with messages and beliefs as logs.

    belief[v]     = node[v] + the messages into v
    cavity[f, v]  = belief[v] - message[f, v]
    message[f, v] = log sum, or max, over the other members of exp(table + their cavities)

A state that a message rules out stays ruled out, and so is its cavity. At a fixed point, Bethe's estimate is

    log Z = sum over f of log Z[f] - sum over v of (degree[v] - 1) log Z[v]

with Z[f] the sum of exp(table + cavities) and Z[v] that of exp(belief). Each part stops on its own, so its
result does not depend on what it is batched with.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, int32s
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.messages cimport (
    BATCH, Pair, Work, add_pair, add_row, allocate, batch_rows, copy_row, face, finish_pairs, joint, lower_to_zero,
    lowest, member, node_scores, normalise, reduce, run_length, start_work, tiny,
)
from gmcrf._kernels.products cimport MAX, SUM, multiply, step_rows
from gmcrf._kernels.schedules cimport Factor, Message, Node, Schedule
from gmcrf._kernels.simd cimport (
    Vec, exponentiate, flush_denormals, if_less, lanes_of, largest, load, logarithm, max_of, maximum, restore_mode,
    splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, is_shared, scatter

cnp.import_array()

cdef enum:
    PREPARED_CELLS = 1 << 26  # room for tables of pairs that differ from factor to factor
    REFRESH = 8  # iterations after which beliefs are summed afresh, against drift
    HOPELESS = 30  # how far a log belief lies below the best state's before it no longer matters

ctypedef pair[float, int32_t] Urgency


@cython.final
cdef class Propagation:
    """One run. `messages` may be warm, and is updated."""

    cdef Schedule plan
    cdef list tables
    cdef object arrays
    cdef Work work
    cdef bint is_max, is_double, for_marginals
    cdef void* messages
    cdef void* beliefs
    cdef void* updated  # the beliefs that sending changes: others, in a parallel iteration
    cdef vector[Pair] own_pairs  # per factor, if prepared
    cdef double damping
    cdef vector[float] residuals  # per part
    cdef bint is_measuring

    def __cinit__(self, Schedule plan not None, list tables not None, messages, bint is_max, bint for_marginals):
        self.plan, self.tables, self.arrays, self.is_max = plan, list(tables), messages, is_max
        self.is_double, self.for_marginals = tables[0].is_double, for_marginals
        self.messages = (<Table?>tables[0]).numbers(messages, plan.message_size)
        self.residuals.resize(plan.instances.size())
        if self.is_double:
            start(self, for_marginals, <double*>self.messages)
        else:
            start(self, for_marginals, <float*>self.messages)

    def iterate(self, str schedule, Py_ssize_t most, double tol, double damping):
        """(iterations, residual) of the worst part. The schedule "upward" is the first half of one sweep."""
        cdef int kind = ["sweep", "parallel", "residual", "upward"].index(schedule)
        cdef Py_ssize_t iterations
        cdef unsigned mode = flush_denormals()
        self.damping = damping
        try:
            with nogil:
                if self.is_double:
                    iterations = iterate(self, kind, most, tol, <double*>self.messages)
                else:
                    iterations = iterate(self, kind, most, tol, <float*>self.messages)
        finally:
            restore_mode(mode)
        return iterations, max(self.residuals, default=0.0)

    def bethe(self, weights, bint overwrite, log_z):
        """The rest of Solver.sum."""
        cdef double* totals = doubles(log_z, self.plan.graph.instance_count)
        cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, len(log_z))
        if self.is_max or overwrite and not self.for_marginals:
            raise ValueError("this run was not set up for marginals")
        if self.is_double:
            bethe(self, amounts, overwrite, totals, <double*>self.messages)
        else:
            bethe(self, amounts, overwrite, totals, <float*>self.messages)

    def decode(self, states):
        """The rest of Solver.best. It uses up the messages."""
        cdef int32_t* out = int32s(states, self.plan.graph.variable_count)
        self.damping, self.is_measuring = 0, False
        with nogil:
            if self.is_double:
                decode(self, out, <double*>self.messages)
            else:
                decode(self, out, <float*>self.messages)


cdef int start(Propagation run, bint for_marginals, floating* messages) except -1:
    start_work(&run.work, run.plan, run.tables, run.is_max, for_marginals, messages)
    run.beliefs = run.updated = allocate(&run.work, run.plan.belief_size, messages)
    with nogil:
        refresh(run, messages)
    return 0


cdef void refresh(Propagation run, const floating* messages) noexcept nogil:
    cdef floating* beliefs = <floating*>run.beliefs
    cdef const Node* nodes = run.plan.nodes.data()
    cdef const Message* message
    cdef size_t i
    for i in range(run.plan.nodes.size()):
        node_scores(&run.work, nodes + i, beliefs + nodes[i].at)
    for i in range(run.plan.messages.size()):
        message = &run.plan.messages[i]
        add_row(beliefs + nodes[message.node].at, messages + message.at, nodes[message.node].width)


cdef int prepare_own_pairs(Propagation run, floating* _precision) except -1 nogil:
    """Tables that will be used again and again are worth preparing, if there is room."""
    cdef const Factor* factor
    cdef floating* room = NULL
    cdef int64_t at
    cdef size_t f
    cdef int is_filling
    for is_filling in range(2):
        at = 0
        for f in range(run.plan.factors.size()):
            factor = &run.plan.factors[f]
            if factor.arity == 2 and not is_shared(<Table>run.work.tables[factor.group]):
                if is_filling:
                    face(
                        &run.work, <Table>run.work.tables[factor.group], factor.clique,
                        member(run.plan, factor, 0).width, run.is_max, room + at, &run.own_pairs[f],
                    )
                at += (<Table>run.work.tables[factor.group]).size
                at += member(run.plan, factor, 1).states * member(run.plan, factor, 0).width
        if is_filling or not 0 < at <= PREPARED_CELLS:
            break
        room = <floating*>allocate(&run.work, at, _precision)
        run.own_pairs.resize(run.plan.factors.size())
    return 0


cdef inline void cavity(
    Propagation run, const Factor* factor, Py_ssize_t k, floating* out, Py_ssize_t width
) noexcept nogil:
    cdef const floating* belief = <const floating*>run.beliefs + member(run.plan, factor, k).at
    cdef const floating* message = <const floating*>run.messages + run.plan.messages[factor.first + k].at
    cdef Py_ssize_t v, lanes = lanes_of(out)
    for v in range(width // lanes):
        store(out + v * lanes, load(belief + v * lanes) - maximum(load(message + v * lanes), splat(lowest(out))))


cdef inline double joint_without(
    Propagation run, const Factor* factor, Py_ssize_t left_out, floating* out
) noexcept nogil:
    """The table plus the cavities of all members but one, less the shift that it returns."""
    cdef floating* row
    cdef Py_ssize_t k
    cdef double shift = 0
    for k in range(factor.arity):
        row = batch_rows(&run.work, run.plan, 2, k, out)
        run.work.cavities[k] = <floating*>NULL if k == left_out else row
        if k != left_out:
            cavity(run, factor, k, row, member(run.plan, factor, k).width)
            shift += lower_to_zero(row, member(run.plan, factor, k).width)
    joint(&run.work, run.plan, factor, out)
    return shift


cdef void compute_in_logs(Propagation run, const Factor* factor, Py_ssize_t k, floating* out) noexcept nogil:
    cdef floating* rest = batch_rows(&run.work, run.plan, 3, 0, out)
    joint_without(run, factor, k, <floating*>run.work.joint)
    reduce(&run.work, run.plan, factor, k, run.is_max, <floating*>run.work.joint, out, rest)
    lower_to_zero(out, member(run.plan, factor, k).width)
    add_row(out, rest, member(run.plan, factor, k).width)


cdef inline void compute_pairs(
    Propagation run, const Factor* factors, Py_ssize_t count, Py_ssize_t k, floating* out, Py_ssize_t source,
    Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t n = 0, v, lanes = lanes_of(out), depth = member(run.plan, factors, 1 - k).states
    cdef const Pair* shared = &run.work.pairs[factors.group]
    cdef floating* cavities = batch_rows(&run.work, run.plan, 0, 0, out)
    cdef Py_ssize_t together = count if shared.facing[0] else 1
    cdef const floating* row
    cdef Vec[floating] lost, sums, least = splat(tiny(out))
    for n in range(count):
        cavity(run, factors + n, 1 - k, cavities + n * source, source)
        if not run.is_max:
            exponentiate(cavities + n * source, source)
    for n in range(count // together):
        row = <const floating*>(shared if shared.facing[0] else &run.own_pairs[own_number(run, factors + n)]).facing[k]
        if run.is_max:
            step_rows(MAX, out + n * width, together, cavities + n * source, source, row, depth, width)
        else:
            step_rows(SUM, out + n * width, together, cavities + n * source, source, row, depth, width)
    for n in range(count):
        if run.is_max:
            lower_to_zero(out + n * width, width)
            continue
        row, lost = <const floating*>run.beliefs + member(run.plan, factors + n, k).at, splat(<floating>-INFINITY)
        for v in range(width // lanes):  # an entry does not matter if its state is already impossible
            sums = load(out + n * width + v * lanes)
            lost = maximum(lost, if_less(sums, least, load(row + v * lanes), lost))
            store(out + n * width + v * lanes, logarithm(maximum(sums, least)))
        if max_of(lost) > -INFINITY:
            compute_in_logs(run, factors + n, k, out + n * width)


cdef inline Py_ssize_t own_number(Propagation run, const Factor* factor) noexcept nogil:
    return run.plan.messages[factor.first].factor


cdef int compute(Propagation run, const Factor* factors, Py_ssize_t count, Py_ssize_t k, floating* out) except -1 nogil:
    """New messages to member k of some factors of one group, as the rows of `out`."""
    cdef Py_ssize_t n, width = member(run.plan, factors, k).width, lanes = lanes_of(out)
    poll(count * (<Table>run.work.tables[factors.group]).size)
    if factors.arity > 2 or not run.work.pairs[factors.group].facing[0] and run.own_pairs.empty():
        for n in range(count):
            compute_in_logs(run, factors + n, k, out + n * width)
    elif width == member(run.plan, factors, 1 - k).width == lanes:  # a constant width unrolls the loops
        compute_pairs(run, factors, count, k, out, lanes, lanes)
    elif width == member(run.plan, factors, 1 - k).width == 2 * lanes:
        compute_pairs(run, factors, count, k, out, 2 * lanes, 2 * lanes)
    else:
        compute_pairs(run, factors, count, k, out, member(run.plan, factors, 1 - k).width, width)
    return 0


cdef inline float commit(Propagation run, const Factor* factor, Py_ssize_t k, const floating* row) noexcept nogil:
    """Put a new message in place. Returns how far it was from the old, if that is being measured.

    Around loops with hard constraints, a hopeless state's messages can fall for ever. That is not counted as
    moving, nor let to reach -inf.
    """
    cdef const Node* node = member(run.plan, factor, k)
    cdef floating* message = <floating*>run.messages + run.plan.messages[factor.first + k].at
    cdef floating* belief = <floating*>run.updated + node.at
    cdef Py_ssize_t v, j, lanes = lanes_of(row)
    cdef Vec[floating] old, new, rise, hopeless, zero = splat(<floating>0), least = splat(lowest(row))
    cdef Vec[floating] keep = splat(<floating>run.damping), take = splat(<floating>(1 - run.damping))
    cdef Vec[floating] moved = zero, never = splat(<floating>-INFINITY), floor = least * splat(<floating>1e-6)
    cdef Vec[floating] rounding = splat(<floating>(3e-7 if sizeof(floating) == 4 else 1e-15))
    hopeless = splat(<floating>(largest(belief, node.width) - HOPELESS if run.is_measuring else 0))
    for v in range(node.width // lanes):
        j = v * lanes
        old, new = maximum(load(message + j), least), load(row + j)
        new = if_less(load(message + j), least, never, if_less(new, least, never, maximum(new, floor)))
        if run.is_measuring:
            rise = maximum(new, least) - old
            rise = if_less(load(belief + j), hopeless, rise, maximum(rise, zero - rise))
            moved = maximum(moved, rise - maximum(load(belief + j), zero - load(belief + j)) * rounding)
        new = keep * old + take * new
        store(message + j, new)
        store(belief + j, load(belief + j) + (new - old))
    if not run.is_measuring:
        return 0
    cdef float distance = min(max_of(moved), 1e30)
    run.residuals[factor.part] = max(run.residuals[factor.part], distance)
    return distance


cdef enum Way:
    FORWARD, BACK, BOTH


cdef int send_all(
    Propagation run, const Factor* factors, Py_ssize_t total, Way way, floating* _precision
) except -1 nogil:
    cdef Py_ssize_t done = 0, count, k, n, width
    cdef const Factor* batch
    cdef floating* rows
    cdef int is_committing
    while done < total:
        if way == BACK:
            count = run_length(factors + total - done - 1, total - done, -1, True)
            batch = factors + total - done - count
        else:
            count, batch = run_length(factors + done, total - done, 1, way == FORWARD), factors + done
        for is_committing in range(2):
            for k in range(batch.arity):
                if way == BOTH or (k == batch.last) == (way == FORWARD):
                    rows, width = batch_rows(&run.work, run.plan, 1, k, _precision), member(run.plan, batch, k).width
                    if not is_committing:
                        compute(run, batch, count, k, rows)
                    for n in range(count if is_committing else 0):
                        commit(run, batch + n, k, rows + n * width)
        done += count
    return 0


cdef inline float send(Propagation run, const Factor* factor, Py_ssize_t k, floating* _precision) except -1 nogil:
    cdef floating* row = batch_rows(&run.work, run.plan, 1, 0, _precision)
    compute(run, factor, 1, k, row)
    return commit(run, factor, k, row)


cdef Py_ssize_t iterate(Propagation run, int kind, Py_ssize_t most, double tol, floating* messages) except -1 nogil:
    cdef vector[Factor] active
    cdef const Factor* factors = run.plan.factors.data()
    cdef Py_ssize_t i, iteration = 0, count = run.plan.factors.size(), parts = run.residuals.size(), moving = parts
    cdef vector[uint8_t] is_done = vector[uint8_t](parts)
    if kind == 3:
        send_all(run, factors, count, FORWARD, messages)
        return 1
    prepare_own_pairs(run, messages)
    run.is_measuring = True
    if kind == 2:
        for i in range(parts):
            iteration = max(iteration, by_urgency(run, i, most, tol, messages))
    elif kind == 1:
        run.updated = allocate(&run.work, run.plan.belief_size, messages)
    while kind != 2 and moving and iteration < most:
        poll(run.plan.belief_size)
        iteration += 1
        run.is_measuring = tol > 0 or iteration == most
        for i in range(parts):
            run.residuals[i] *= is_done[i]
        if kind == 1:
            memcpy(run.updated, run.beliefs, run.plan.belief_size * sizeof(floating))
            send_all(run, factors, count, BOTH, messages)
            run.beliefs, run.updated = run.updated, run.beliefs
        else:
            send_all(run, factors, count, FORWARD, messages)
            send_all(run, factors, count, BACK, messages)
        if iteration % REFRESH == 0:
            refresh(run, messages)
        for i in range(parts if tol > 0 else 0):
            moving -= not is_done[i] and run.residuals[i] <= tol
            is_done[i] = run.residuals[i] <= tol
        if 0 < moving < parts:
            if active.empty():
                active = run.plan.factors
            factors, count = active.data(), 0
            for i in range(<Py_ssize_t>active.size()):
                active[count] = active[i]
                count += not is_done[active[i].part]
            active.resize(count)
    run.updated = run.beliefs
    refresh(run, messages)
    return iteration


cdef Py_ssize_t by_urgency(
    Propagation run, Py_ssize_t part, Py_ssize_t most, double tol, floating* _precision
) except -1 nogil:
    """The residual schedule: the node whose belief has moved most since it last sent does so next.

    An iteration is as many turns as there are nodes.
    """
    cdef Py_ssize_t first = run.plan.first_node[part], size = run.plan.first_node[part + 1] - first
    cdef Py_ssize_t n, i, k, v, m, turns = 0
    cdef vector[float] pending = vector[float](size, 1e30)
    cdef priority_queue[Urgency] waiting
    cdef const Factor* factor
    cdef float moved
    for n in range(size):
        waiting.push(Urgency(pending[n], -n))
    while not waiting.empty() and turns // size < most:
        moved, n = waiting.top().first, -waiting.top().second
        waiting.pop()
        if moved > pending[n] or pending[n] <= tol:
            continue  # it has sent since
        pending[n], v, turns = 0, run.plan.nodes[first + n].variable, turns + 1
        for i in range(run.plan.graph.first_incident[v], run.plan.graph.first_incident[v + 1]):
            m = run.plan.message_of[run.plan.graph.incident[i]]
            factor = &run.plan.factors[run.plan.messages[m].factor]
            for k in range(factor.arity):
                if factor.first + k != m:
                    moved = send(run, factor, k, _precision)
                    urge(waiting, pending, run.plan.messages[factor.first + k].node - first, moved, tol)
                    urge(waiting, pending, n, moved * run.damping, tol)
    run.residuals[part] = 0
    for n in range(size):
        run.residuals[part] = max(run.residuals[part], pending[n])
    return (turns + size - 1) // size


cdef inline int urge(
    priority_queue[Urgency]& waiting, vector[float]& pending, Py_ssize_t n, float moved, double tol
) except -1 nogil:
    if moved > pending[n]:
        pending[n] = moved
        if moved > tol:
            waiting.push(Urgency(moved, -n))
    return 0


cdef int bethe(
    Propagation run, const double* by_instance, bint overwrite, double* totals, floating* messages
) except -1:
    cdef Schedule plan = run.plan
    cdef Py_ssize_t f = 0, n, count, total = plan.factors.size(), parts = plan.instances.size()
    cdef vector[double] log_z = vector[double](parts), weights = vector[double](parts, 1)
    cdef floating* row = batch_rows(&run.work, plan, 3, 0, messages)
    cdef const Node* node
    cdef double own
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            for n in range(<Py_ssize_t>plan.nodes.size()):
                node = &plan.nodes[n]
                copy_row(row, <floating*>run.beliefs + node.at, node.width)
                own = normalise(row, node.width)
                log_z[node.part] += own if own == -INFINITY else (1 - node.degree) * own
                weights[node.part] = by_instance[plan.instances[node.part]] if by_instance else 1
                if overwrite:
                    scatter(<Table>run.work.tables[node.layer], node.row, row, weights[node.part])
            while f < total:
                count = run_length(&plan.factors[f], total - f, 1, False)
                factor_beliefs(run, &plan.factors[f], count, weights.data(), overwrite, log_z.data(), messages)
                f += count
            for n in range(parts):
                totals[plan.instances[n]] += log_z[n]
            finish_pairs(&run.work, messages)
    finally:
        restore_mode(mode)
    return 0


cdef int factor_beliefs(
    Propagation run, const Factor* factors, Py_ssize_t count, const double* weights, bint overwrite, double* log_z,
    floating* _precision,
) except -1 nogil:
    cdef const Pair* shared = &run.work.pairs[factors.group]
    cdef Py_ssize_t n, v, lanes = lanes_of(_precision), size = (<Table>run.work.tables[factors.group]).size
    cdef Py_ssize_t above = member(run.plan, factors, 0).width, below = member(run.plan, factors, 1).width
    cdef floating* firsts = batch_rows(&run.work, run.plan, 0, 0, _precision)
    cdef floating* second = batch_rows(&run.work, run.plan, 0, 1, _precision)
    cdef floating* sums = batch_rows(&run.work, run.plan, 1, 0, _precision)
    cdef floating* table = <floating*>run.work.joint
    cdef double[BATCH] shifts
    cdef Vec[floating] terms
    cdef floating z = 0
    poll(count * size)
    if shared.facing[0]:
        for n in range(count):
            cavity(run, factors + n, 0, firsts + n * above, above)
            shifts[n] = exponentiate(firsts + n * above, above) + shared.top
        multiply(
            sums, count, firsts, above, 1, <const floating*>shared.facing[1], member(run.plan, factors, 0).states,
            below,
        )
    for n in range(count):
        if shared.facing[0]:
            cavity(run, factors + n, 1, second, below)
            shifts[n] += exponentiate(second, below)
            terms = splat(<floating>0)
            for v in range(below // lanes):
                terms = terms + load(second + v * lanes) * load(sums + n * below + v * lanes)
            z = sum_of(terms)
        if z >= tiny(table):
            log_z[factors[n].part] += shifts[n] + log(z)
            if overwrite:
                z = weights[factors[n].part] / z
                add_pair(&run.work, run.plan, factors + n, firsts + n * above, second, z)
        else:
            log_z[factors[n].part] += joint_without(run, factors + n, -1, table)
            log_z[factors[n].part] += normalise(table, size)
            if overwrite:
                scatter(<Table>run.work.tables[factors.group], factors[n].clique, table, weights[factors[n].part])
    return 0


cdef int decode(Propagation run, int32_t* states, floating* _precision) except -1 nogil:
    """From the last node back, each hears from those already decided, and takes its best state. So the
    labelling is one consistent whole under ties too, and on a tree it is the best.
    """
    cdef const Node* node
    cdef const Factor* factor
    cdef floating* belief
    cdef Py_ssize_t n, i, m, s, chosen
    for n in range(<Py_ssize_t>run.plan.nodes.size() - 1, -1, -1):
        node = &run.plan.nodes[n]
        for i in range(run.plan.graph.first_incident[node.variable], run.plan.graph.first_incident[node.variable + 1]):
            m = run.plan.message_of[run.plan.graph.incident[i]]
            factor = &run.plan.factors[run.plan.messages[m].factor]
            if m != factor.first + factor.last:
                send(run, factor, m - factor.first, _precision)
        belief, chosen = <floating*>run.beliefs + node.at, 0
        for s in range(1, node.states):
            chosen = s if belief[s] > belief[chosen] else chosen
        for s in range(node.states):
            belief[s] = 0 if s == chosen else -INFINITY
        states[node.variable] = chosen
    return 0
