"""Belief propagation, for sums and for maxima, with messages and beliefs as logs.

    belief[v]     = node[v] + the messages into v
    cavity[f, v]  = belief[v] - message[f, v]
    message[f, v] = log sum, or max, over the other members of exp(table + their cavities)

A state that a message rules out stays ruled out, and so is its cavity. bethe.pxd makes sums from the messages, and
oscillation.pxd deals with those that do not settle. Each part stops on its own, so its result does not depend on what
it is batched with.

Annealing. A sweep hands each new message straight on, so a node hears the evidence behind it once for every walk
that leads from there, and nothing yet from ahead. In a grid there are 2^d such walks of length d. Where couplings are
strong enough to pass on more than half of a message, the label of the region that the sweep enters first grows as it
goes, saturates, and overruns the regions ahead, all in one sweep. That is a stable fixed point, which more sweeps do
not undo. A cold start on a part with many cycles therefore takes only a share of each belief:

    cavity[f, v] = share[v] * belief[v] - message[f, v]

At first share[v] = 1 / (sum over v's factors of 1 - 1 / arity), or 2 / degree among pairs. Then a node sends on no
more than it hears, the free energy is convex, and no label is favoured by the order. The shares rise to 1 in equal
steps, so that regions settle in the order of their evidence.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from libc.math cimport INFINITY, log2
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from libcpp.queue cimport priority_queue
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, int32s
from gmcrf._kernels.bethe cimport bethe
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.loopy_messages cimport (
    BACK, BOTH, FORWARD, Course, Run, prepare_separate_pairs, read_forms, refresh, send, send_all,
)
from gmcrf._kernels.messages cimport allocate, start_work
from gmcrf._kernels.oscillation cimport add_to_means, has_turned, take_means
from gmcrf._kernels.schedules cimport Factor, Message, Node, Schedule
from gmcrf._kernels.simd cimport flush_denormals, restore_mode
from gmcrf._kernels.tables cimport Table

cnp.import_array()

cdef enum:
    REFRESH = 8  # iterations after which beliefs are summed afresh, against drift
    MANY_CYCLES = 100  # a part with fewer is annealed only in a long run, and if it is denser than a ladder
    LONG_RUN = 100  # iterations; models, which solve many small graphs, allow fewer
    PROBE = 10  # iterations between looks for oscillation
    MOST_ANNEALED = 20  # sweeps
    MOST_AVERAGED = 1000  # sweeps, whose sum float32 can still hold

cdef double RESTLESS = 0.1  # a residual above this, late in a run, is taken for oscillation

cdef enum Order:
    SWEEP, PARALLEL, RESIDUAL, UPWARD

cdef struct Settings:
    Order order
    Py_ssize_t most, patience, averaged
    double tol, damping
    bint anneal

ctypedef pair[float, int32_t] Urgency


@cython.final
cdef class Propagation:
    """One run. `messages` may be warm, and is updated."""

    cdef Schedule plan
    cdef list tables
    cdef object messages
    cdef Run run
    cdef bint is_double, for_marginals

    def __cinit__(self, Schedule plan not None, list tables not None, messages, bint is_max, bint for_marginals):
        self.plan, self.tables, self.messages, self.run.is_max = plan, list(tables), messages, is_max
        self.is_double, self.for_marginals = tables[0].is_double, for_marginals
        self.run.messages = (<Table?>tables[0]).numbers(messages, plan.message_size)
        self.run.courses.resize(plan.instances.size())
        if self.is_double:
            start(&self.run, plan, self.tables, for_marginals, <double*>self.run.messages)
        else:
            start(&self.run, plan, self.tables, for_marginals, <float*>self.run.messages)

    def iterate(
        self, str schedule, Py_ssize_t most, double tol, double damping, Py_ssize_t patience=0, bint anneal=False,
        bint average=False,
    ):
        """Pass messages, and return (iterations, residual) of the worst part.

        With `patience`, damping waits for so many iterations after any annealing, and in sweeps until a part
        oscillates. With `average`, restless parts average the last quarter of a long run.
        The schedule "upward" is the first half of one sweep.
        """
        cdef int order = ["sweep", "parallel", "residual", "upward"].index(schedule)
        cdef Py_ssize_t averaged = min(most // 4, <Py_ssize_t>MOST_AVERAGED) if average and most >= LONG_RUN else 0
        cdef Settings settings = Settings(<Order>order, most, patience, averaged, tol, damping, anneal)
        cdef Py_ssize_t iterations
        cdef unsigned mode = flush_denormals()
        try:
            with nogil:
                if self.is_double:
                    iterations = iterate(&self.run, self.plan, &settings, <double*>self.run.messages)
                else:
                    iterations = iterate(&self.run, self.plan, &settings, <float*>self.run.messages)
        finally:
            restore_mode(mode)
        return iterations, largest_residual(&self.run)

    def bethe(self, weights, bint overwrite, log_z):
        """The rest of Solver.sum."""
        cdef double* totals = doubles(log_z, self.plan.graph.instance_count)
        cdef const double* amounts = <const double*>NULL if weights is None else doubles(weights, len(log_z))
        if self.run.is_max or overwrite and not self.for_marginals:
            raise ValueError("this run was not set up for marginals")
        cdef unsigned mode = flush_denormals()
        try:
            with nogil:
                if self.is_double:
                    bethe(&self.run, self.plan, amounts, overwrite, totals, <double*>self.run.messages)
                else:
                    bethe(&self.run, self.plan, amounts, overwrite, totals, <float*>self.run.messages)
        finally:
            restore_mode(mode)

    def decode(self, states):
        """The rest of Solver.best. It uses up the messages."""
        cdef int32_t* out = int32s(states, self.plan.graph.variable_count)
        with nogil:
            if self.is_double:
                decode(&self.run, self.plan, out, <double*>self.run.messages)
            else:
                decode(&self.run, self.plan, out, <float*>self.run.messages)


cdef int start(Run* run, Schedule plan, list tables, bint for_marginals, floating* messages) except -1:
    start_work(&run.work, plan, tables, run.is_max, for_marginals, messages)
    read_forms(run, plan, messages)
    run.beliefs = run.updated = allocate(&run.work, plan.belief_size, messages)
    with nogil:
        refresh(run, plan, messages)
    return 0


cdef float largest_residual(Run* run) noexcept nogil:
    cdef float residual = 0
    cdef size_t p
    for p in range(run.courses.size()):
        residual = max(residual, run.courses[p].residual)
    return residual


cdef Py_ssize_t iterate(Run* run, Schedule plan, const Settings* settings, floating* messages) except -1 nogil:
    cdef Py_ssize_t p, done, iterations
    cdef Course* course
    if settings.order == UPWARD:
        send_all(run, plan, plan.factors.data(), plan.factors.size(), FORWARD, messages)
        return 1
    prepare_separate_pairs(run, plan, messages)
    for p in range(<Py_ssize_t>run.courses.size() if settings.anneal else 0):
        run.courses[p].annealed = annealed_sweeps(plan, p, settings.most)
    iterations = by_rounds(run, plan, settings, messages)
    refresh(run, plan, messages)
    if settings.order != RESIDUAL:
        return iterations
    run.is_measuring = True
    for p in range(<Py_ssize_t>run.courses.size()):
        course = &run.courses[p]
        done, course.damping = course.annealed, 0
        if settings.patience:
            done += by_urgency(run, plan, p, min(settings.patience, settings.most - done), settings.tol, messages)
        if done < settings.most and (not settings.patience or course.residual > settings.tol):
            course.damping = settings.damping
            done += by_urgency(run, plan, p, settings.most - done, settings.tol, messages)
        iterations = max(iterations, done)
    refresh(run, plan, messages)
    return iterations


cdef Py_ssize_t annealed_sweeps(Schedule plan, Py_ssize_t part, Py_ssize_t most) noexcept nogil:
    """How many sweeps a cold start takes in this part. Small, sparse ones have too few walks to flood."""
    cdef Py_ssize_t nodes = plan.first_node[part + 1] - plan.first_node[part], cycles = plan.cycles[part]
    if cycles < MANY_CYCLES and (most < LONG_RUN or cycles < 4 or 2 * cycles <= nodes):
        return 0
    return min(<Py_ssize_t>(1.5 * log2(cycles)), <Py_ssize_t>MOST_ANNEALED, most // 2)


cdef int set_shares(Run* run, Schedule plan, vector[float]& counts, Py_ssize_t sweep) except -1 nogil:
    """Set each node's share for this sweep. `counts` keeps the inverses of the first shares."""
    cdef const Message* message
    cdef Py_ssize_t n, sweeps
    if counts.empty():
        counts.resize(plan.nodes.size())
        run.shares.resize(plan.nodes.size())
        for n in range(<Py_ssize_t>plan.messages.size()):
            message = &plan.messages[n]
            counts[message.node] += 1 - 1.0 / plan.factors[message.factor].arity
    for n in range(<Py_ssize_t>plan.nodes.size()):
        sweeps, run.shares[n] = run.courses[plan.nodes[n].part].annealed, 1
        if sweep < sweeps and counts[n] > 1:
            run.shares[n] -= (1 - 1 / counts[n]) * (sweeps - sweep) / sweeps
    return 0


cdef Py_ssize_t by_rounds(Run* run, Schedule plan, const Settings* settings, floating* messages) except -1 nogil:
    """The schedules that send every message in each iteration. For the residual one, only the annealing."""
    cdef vector[Factor] active
    cdef vector[float] counts
    cdef const Factor* factors = plan.factors.data()
    cdef floating* sums = NULL  # of the messages that are being averaged
    cdef floating* trail = NULL  # for `has_turned`
    cdef Course* course
    cdef Py_ssize_t p, late, iteration = 0, count = plan.factors.size(), parts = run.courses.size()
    cdef Py_ssize_t moving, listed = parts, annealing, restless
    if settings.order == PARALLEL:
        run.updated = allocate(&run.work, plan.belief_size, messages)
    while iteration < settings.most:
        moving = annealing = restless = 0
        for p in range(parts):
            course = &run.courses[p]
            steer(course, settings, iteration)
            moving += not course.is_done
            annealing += iteration < course.annealed
            restless += course.averaged > 0
        if not moving:
            break
        if moving < listed:
            count, listed = list_active(run, factors, count, active), moving
            factors = active.data()
        run.is_annealing = annealing > 0
        if annealing:
            set_shares(run, plan, counts, iteration)
        poll(plan.belief_size)
        iteration += 1
        run.is_measuring = annealing < moving and (settings.tol > 0 or iteration == settings.most)
        if settings.order == PARALLEL:
            memcpy(run.updated, run.beliefs, plan.belief_size * sizeof(floating))
            send_all(run, plan, factors, count, BOTH, messages)
            run.beliefs, run.updated = run.updated, run.beliefs
        else:
            send_all(run, plan, factors, count, FORWARD, messages)
            send_all(run, plan, factors, count, BACK, messages)
        if iteration % REFRESH == 0:
            refresh(run, plan, messages)
        for p in range(parts if settings.patience else 0):
            course = &run.courses[p]
            late = iteration - course.annealed - settings.patience + 2
            if late >= 0 and late % PROBE <= 2 and not course.is_done and not course.oscillates:
                trail = trail if trail else <floating*>allocate(&run.work, 2 * plan.belief_size, messages)
                course.oscillates = has_turned(run, plan, p, trail) and late % PROBE == 2
        if restless:
            sums = sums if sums else <floating*>allocate(&run.work, plan.message_size, messages)
            add_to_means(run, plan, factors, count, sums)
    run.updated, run.is_annealing = run.beliefs, False
    if sums:
        take_means(run, plan, settings.tol, sums)
    return iteration


cdef void steer(Course* course, const Settings* settings, Py_ssize_t iteration) noexcept nogil:
    """Decide how a part makes this iteration, if it does."""
    if settings.order == RESIDUAL:
        course.is_done = iteration >= course.annealed
    elif iteration > course.annealed and settings.tol > 0 and course.residual <= settings.tol:
        course.is_done, course.averaged = True, 0
    if course.is_done:
        return
    if course.averaged or iteration == settings.most - settings.averaged and course.residual > RESTLESS:
        course.averaged += 1
    cdef bint is_damped = course.oscillates if settings.patience else iteration >= course.annealed
    course.damping = settings.damping if is_damped and not course.averaged else 0
    course.residual = 0


cdef Py_ssize_t list_active(Run* run, const Factor* factors, Py_ssize_t count, vector[Factor]& active) except -1 nogil:
    """List those of these factors whose parts are not done, and return their number. They may be `active`'s."""
    cdef Py_ssize_t f, kept = 0
    active.resize(count)
    for f in range(count):
        active[kept] = factors[f]
        kept += not run.courses[factors[f].part].is_done
    return kept


cdef Py_ssize_t by_urgency(
    Run* run, Schedule plan, Py_ssize_t part, Py_ssize_t most, double tol, floating* _precision
) except -1 nogil:
    """The residual schedule: the node whose belief has moved most since it last sent does so next.

    An iteration is as many turns as there are nodes.
    """
    cdef Py_ssize_t first = plan.first_node[part], size = plan.first_node[part + 1] - first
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
        pending[n], v, turns = 0, plan.nodes[first + n].variable, turns + 1
        for i in range(plan.graph.first_incident[v], plan.graph.first_incident[v + 1]):
            m = plan.message_of[plan.graph.incident[i]]
            factor = &plan.factors[plan.messages[m].factor]
            for k in range(factor.arity):
                if factor.first + k != m:
                    moved = send(run, plan, factor, k, _precision)
                    urge(waiting, pending, plan.messages[factor.first + k].node - first, moved, tol)
                    urge(waiting, pending, n, moved * run.courses[part].damping, tol)
    run.courses[part].residual = 0
    for n in range(size):
        run.courses[part].residual = max(run.courses[part].residual, pending[n])
    return (turns + size - 1) // size


cdef inline int urge(
    priority_queue[Urgency]& waiting, vector[float]& pending, Py_ssize_t n, float moved, double tol
) except -1 nogil:
    if moved > pending[n]:
        pending[n] = moved
        if moved > tol:
            waiting.push(Urgency(moved, -n))
    return 0


cdef int decode(Run* run, Schedule plan, int32_t* states, floating* _precision) except -1 nogil:
    """From the last node back, each hears from those already decided, and takes its best state. So the
    labelling is one consistent whole under ties too, and on a tree it is the best.
    """
    cdef const Node* node
    cdef const Factor* factor
    cdef floating* belief
    cdef Py_ssize_t n, i, m, s, chosen
    run.is_measuring = False
    for n in range(<Py_ssize_t>run.courses.size()):
        run.courses[n].damping = 0
    for n in range(<Py_ssize_t>plan.nodes.size() - 1, -1, -1):
        node = &plan.nodes[n]
        for i in range(plan.graph.first_incident[node.variable], plan.graph.first_incident[node.variable + 1]):
            m = plan.message_of[plan.graph.incident[i]]
            factor = &plan.factors[plan.messages[m].factor]
            if m != factor.first + factor.last:
                send(run, plan, factor, m - factor.first, _precision)
        belief, chosen = <floating*>run.beliefs + node.at, 0
        for s in range(1, node.states):
            chosen = s if belief[s] > belief[chosen] else chosen
        for s in range(node.states):
            belief[s] = 0 if s == chosen else -INFINITY
        states[node.variable] = chosen
    return 0
