# Computing the messages of belief propagation, and putting them in place. propagation.pyx has the mathematics.

from cython cimport floating
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.interrupts cimport poll, unlikely
from gmcrf._kernels.messages cimport (
    Pair, Work, add_row, allocate, batch_rows, face, joint, lower_to_zero, lowest, member, node_scores, reduce,
    run_length, tiny,
)
from gmcrf._kernels.pair_forms cimport (
    LINEAR, NO_FORM, POTTS, QUADRATIC, PairForm, has_shortcut, max_message, read_form, scale_of, sum_message,
)
from gmcrf._kernels.products cimport MAX, SUM, step_rows
from gmcrf._kernels.schedules cimport Factor, Message, Node, Schedule
from gmcrf._kernels.simd cimport (
    Vec, exponentiate, if_less, lanes_less, lanes_of, largest, load, logarithm, max_of, maximum, splat, store,
)
from gmcrf._kernels.tables cimport Table, is_scaled, is_shared

cdef enum:
    PREPARED_CELLS = 1 << 26  # room for tables of pairs that differ from factor to factor
    FEW_STATES = 11  # up to this many, a shared table's matrix product is faster than any form
    HOPELESS = 30  # how far a log belief lies below the best state's before it no longer matters
    DEEPEST = 10000  # a share is taken of no lower message, which would swamp the other states' scores in rounding

cdef struct Course:  # how one part is faring
    float residual, damping
    bint is_done, oscillates
    int32_t annealed  # how many of its first sweeps take a share of each belief
    int32_t averaged  # how many sweeps are in its means
    double mean_log_z

cdef cppclass Run:
    Work work
    bint is_max, is_measuring, is_annealing
    void* messages
    void* beliefs
    void* updated  # the beliefs that sending changes: others, in a parallel iteration
    vector[PairForm] forms  # per group; NO_FORM unless its messages are sent by their form
    vector[Pair] separate_pairs  # per factor, if prepared
    vector[float] shares  # per node, how much of its belief a cavity takes while annealing
    vector[Course] courses  # per part


# noinline
cdef inline void refresh(Run* run, Schedule plan, const floating* messages) noexcept nogil:
    cdef floating* beliefs = <floating*>run.beliefs
    cdef const Node* nodes = plan.nodes.data()
    cdef const Message* message
    cdef size_t i
    for i in range(plan.nodes.size()):
        node_scores(&run.work, nodes + i, beliefs + nodes[i].at)
    for i in range(plan.messages.size()):
        message = &plan.messages[i]
        add_row(beliefs + nodes[message.node].at, messages + message.at, nodes[message.node].width)


cdef inline int read_forms(Run* run, Schedule plan, floating* _precision) except -1:
    """Choose the groups that send by their form: all scaled tables, and the shared ones for which that is faster."""
    cdef Py_ssize_t g
    cdef PairForm* form
    cdef Table table
    run.forms.resize(run.work.tables.size())
    width_of = {shape[0]: width for shape, width in zip(plan.graph.shapes, plan.widths)}
    for g in range(<Py_ssize_t>run.forms.size()):
        table, form = <Table>run.work.tables[g], &run.forms[g]
        form.kind = NO_FORM
        if len(table.shape) == 2 and (is_scaled(table) or is_shared(table) and table.states > FEW_STATES):
            read_form(form, table, <Py_ssize_t>width_of[table.rows], _precision)
        if form.kind != NO_FORM and is_shared(table) and not is_faster(form, run.is_max):
            form.kind = NO_FORM
    return 0


cdef inline bint is_faster(const PairForm* form, bint is_max) noexcept nogil:
    """Whether a shared table's form beats its matrix product, which serves many factors at once. As measured."""
    cdef Py_ssize_t reach = 1 if form.kind == POTTS else form.reach
    if not has_shortcut(form, 1):
        return False
    if not is_max:
        return form.is_moderate and form.states[0] > 32 + 3 * reach
    return form.states[0] >= 10 + 2 * (12 if form.kind == LINEAR else 50 if form.kind == QUADRATIC else reach)


cdef inline bint has_form(Run* run, const Factor* factor) noexcept nogil:
    return run.forms[factor.group].kind != NO_FORM


# noinline
cdef inline int prepare_separate_pairs(Run* run, Schedule plan, floating* _precision) except -1 nogil:
    """Tables that will be used again and again are worth preparing, if there is room."""
    cdef const Factor* factor
    cdef floating* room = NULL
    cdef int64_t at
    cdef size_t f
    cdef int is_filling
    for is_filling in range(2):
        at = 0
        for f in range(plan.factors.size()):
            factor = &plan.factors[f]
            if factor.arity == 2 and not run.work.pairs[factor.group].facing[0] and not has_form(run, factor):
                if is_filling:
                    face(
                        &run.work, <Table>run.work.tables[factor.group], factor.clique,
                        member(plan, factor, 0).width, run.is_max, room + at, &run.separate_pairs[f],
                    )
                at += (<Table>run.work.tables[factor.group]).size
                at += member(plan, factor, 1).states * member(plan, factor, 0).width
        if is_filling or not 0 < at <= PREPARED_CELLS:
            break
        room = <floating*>allocate(&run.work, at, _precision)
        run.separate_pairs.resize(plan.factors.size())
    return 0


cdef inline void cavity(
    Run* run, Schedule plan, const Factor* factor, Py_ssize_t k, floating* out, Py_ssize_t width
) noexcept nogil:
    cdef const floating* belief = <const floating*>run.beliefs + member(plan, factor, k).at
    cdef const floating* message = <const floating*>run.messages + plan.messages[factor.first + k].at
    cdef Py_ssize_t v, lanes = lanes_of(out)
    for v in range(width // lanes):
        store(out + v * lanes, load(belief + v * lanes) - maximum(load(message + v * lanes), splat(lowest(out))))
    if unlikely(run.is_annealing):
        take_share(run.shares[plan.messages[factor.first + k].node], message, out, width)


# noinline
cdef inline void take_share(float share, const floating* message, floating* row, Py_ssize_t width) noexcept nogil:
    """From belief - message to share * belief - message."""
    cdef Vec[floating] kept = splat(<floating>share), rest = splat(<floating>(1 - share))
    cdef Vec[floating] deepest = splat(<floating>-DEEPEST)
    cdef Py_ssize_t v, lanes = lanes_of(row)
    for v in range(width // lanes):
        store(row + v * lanes, kept * load(row + v * lanes) - rest * maximum(load(message + v * lanes), deepest))


cdef inline double joint_without(
    Run* run, Schedule plan, const Factor* factor, Py_ssize_t left_out, floating* out
) noexcept nogil:
    """The table plus the cavities of all members but one, less the shift that it returns."""
    cdef floating* row
    cdef Py_ssize_t k
    cdef double shift = 0
    for k in range(factor.arity):
        row = batch_rows(&run.work, plan, 2, k, out)
        run.work.cavities[k] = <floating*>NULL if k == left_out else row
        if k != left_out:
            cavity(run, plan, factor, k, row, member(plan, factor, k).width)
            shift += lower_to_zero(row, member(plan, factor, k).width)
    joint(&run.work, plan, factor, out)
    return shift


# noinline
cdef inline void compute_in_logs(
    Run* run, Schedule plan, const Factor* factor, Py_ssize_t k, floating* out
) noexcept nogil:
    cdef floating* rest = batch_rows(&run.work, plan, 3, 0, out)
    joint_without(run, plan, factor, k, <floating*>run.work.joint)
    reduce(&run.work, plan, factor, k, run.is_max, <floating*>run.work.joint, out, rest)
    lower_to_zero(out, member(plan, factor, k).width)
    add_row(out, rest, member(plan, factor, k).width)


# noinline
cdef inline void compute_by_form(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t count, Py_ssize_t k, floating* out
) noexcept nogil:
    """Each step is taken for all the factors in turn, so that the processor can overlap them."""
    cdef PairForm* form = &run.forms[factors.group]
    cdef Py_ssize_t n, source = form.widths[1 - k], width = form.widths[k]
    cdef floating* cavities = batch_rows(&run.work, plan, 0, 0, out)
    cdef double scale
    for n in range(count):
        cavity(run, plan, factors + n, 1 - k, cavities + n * source, source)
        lower_to_zero(cavities + n * source, source)
    for n in range(count):
        scale = scale_of(<Table>run.work.tables[factors.group], factors[n].clique)
        if run.is_max:
            max_message(form, scale, k, cavities + n * source, out + n * width)
        else:
            sum_message(form, scale, k, cavities + n * source, out + n * width)


cdef inline void compute_pairs(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t count, Py_ssize_t k, floating* out, Py_ssize_t source,
    Py_ssize_t width,
) noexcept nogil:
    cdef Py_ssize_t n = 0, v, lanes = lanes_of(out), depth = member(plan, factors, 1 - k).states
    cdef const Pair* shared = &run.work.pairs[factors.group]
    cdef floating* cavities = batch_rows(&run.work, plan, 0, 0, out)
    cdef Py_ssize_t together = count if shared.facing[0] else 1
    cdef const Pair* pair
    cdef const floating* row
    cdef Vec[floating] lost, sums, least = splat(tiny(out))
    for n in range(count):
        cavity(run, plan, factors + n, 1 - k, cavities + n * source, source)
        if not run.is_max:
            exponentiate(cavities + n * source, source)
    for n in range(count // together):
        pair = shared if shared.facing[0] else &run.separate_pairs[plan.messages[factors[n].first].factor]
        row = <const floating*>pair.facing[k]
        if run.is_max:
            step_rows(MAX, out + n * width, together, cavities + n * source, source, row, depth, width)
        else:
            step_rows(SUM, out + n * width, together, cavities + n * source, source, row, depth, width)
    for n in range(count):
        if run.is_max:
            lower_to_zero(out + n * width, width)
            continue
        row, lost = <const floating*>run.beliefs + member(plan, factors + n, k).at, splat(<floating>-INFINITY)
        for v in range(width // lanes):  # an entry does not matter if its state is already impossible
            sums = load(out + n * width + v * lanes)
            lost = maximum(lost, if_less(sums, least, load(row + v * lanes), lost))
            store(out + n * width + v * lanes, logarithm(maximum(sums, least)))
        if lanes_less(splat(<floating>-INFINITY), lost):
            compute_in_logs(run, plan, factors + n, k, out + n * width)


# noinline
cdef inline int compute(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t count, Py_ssize_t k, floating* out
) except -1 nogil:
    """New messages to member k of some factors of one group, as the rows of `out`."""
    cdef Py_ssize_t n, width = member(plan, factors, k).width, lanes = lanes_of(out)
    poll(count * (<Table>run.work.tables[factors.group]).size)
    if has_form(run, factors):
        compute_by_form(run, plan, factors, count, k, out)
    elif factors.arity > 2 or not run.work.pairs[factors.group].facing[0] and run.separate_pairs.empty():
        for n in range(count):
            compute_in_logs(run, plan, factors + n, k, out + n * width)
    elif width == member(plan, factors, 1 - k).width == lanes:  # a constant width unrolls the loops
        compute_pairs(run, plan, factors, count, k, out, lanes, lanes)
    elif width == member(plan, factors, 1 - k).width == 2 * lanes:
        compute_pairs(run, plan, factors, count, k, out, 2 * lanes, 2 * lanes)
    else:
        compute_pairs(run, plan, factors, count, k, out, member(plan, factors, 1 - k).width, width)
    return 0


cdef inline float replace(
    floating* message, floating* belief, const floating* row, Py_ssize_t width, float damping, bint is_measuring
) noexcept nogil:
    """Put a new message in place. Returns how far it was from the old, if that is being measured.

    Around loops with hard constraints, a hopeless state's messages can fall for ever. That is not counted as
    moving, nor let to reach -inf.
    """
    cdef Py_ssize_t v, j, lanes = lanes_of(row)
    cdef Vec[floating] old, new, rise, hopeless, zero = splat(<floating>0), least = splat(lowest(row))
    cdef Vec[floating] keep = splat(<floating>damping), take = splat(<floating>1) - keep
    cdef Vec[floating] moved = zero, never = splat(<floating>-INFINITY), floor = least * splat(<floating>1e-6)
    cdef Vec[floating] rounding = splat(<floating>(3e-7 if sizeof(floating) == 4 else 1e-15))
    hopeless = splat(<floating>(largest(belief, width) - HOPELESS if is_measuring else 0))
    for v in range(width // lanes):
        j = v * lanes
        old, new = maximum(load(message + j), least), load(row + j)
        new = if_less(load(message + j), least, never, if_less(new, least, never, maximum(new, floor)))
        if is_measuring:
            rise = maximum(new, least) - old
            rise = if_less(load(belief + j), hopeless, rise, maximum(rise, zero - rise))
            moved = maximum(moved, rise - maximum(load(belief + j), zero - load(belief + j)) * rounding)
        new = keep * old + take * new
        store(message + j, new)
        store(belief + j, load(belief + j) + (new - old))
    return min(max_of(moved), 1e30) if is_measuring else 0


cdef inline float commit_rows(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t count, int step, Py_ssize_t k, const floating* rows,
    Py_ssize_t width, bint is_measuring,
) noexcept nogil:
    cdef const Message* places = plan.messages.data() + k  # a vector store could alias any of these, so they are copied
    cdef const Node* nodes = plan.nodes.data()
    cdef Course* courses = run.courses.data()
    cdef floating* messages = <floating*>run.messages
    cdef floating* beliefs = <floating*>run.updated
    cdef Py_ssize_t _turn, n = 0 if step > 0 else count - 1
    cdef const Message* place
    cdef Course* course
    cdef float distance = 0
    for _turn in range(count):
        place, course = places + factors[n].first, courses + factors[n].part
        distance = replace(
            messages + place.at, beliefs + nodes[place.node].at, rows + n * width, width, course.damping, is_measuring
        )
        if is_measuring:
            course.residual = max(course.residual, distance)
        n += step
    return distance


# noinline
cdef inline float commit(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t count, int step, Py_ssize_t k, const floating* rows
) noexcept nogil:
    """Put in place the new messages to member k of some factors, and return how far the last one moved.

    A `step` of -1 takes them in reverse, so that rounding does not depend on where a backward pass's batches end.
    """
    cdef Py_ssize_t width = member(plan, factors, k).width
    if width == lanes_of(rows):  # a constant width unrolls the loops
        return commit_rows(run, plan, factors, count, step, k, rows, lanes_of(rows), run.is_measuring)
    if run.is_measuring:
        return commit_rows(run, plan, factors, count, step, k, rows, width, True)
    return commit_rows(run, plan, factors, count, step, k, rows, width, False)


cdef enum Way:
    FORWARD, BACK, BOTH


# noinline
cdef inline int send_all(
    Run* run, Schedule plan, const Factor* factors, Py_ssize_t total, Way way, floating* _precision
) except -1 nogil:
    cdef Py_ssize_t done = 0, count, k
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
                    rows = batch_rows(&run.work, plan, 1, k, _precision)
                    if is_committing:
                        commit(run, plan, batch, count, -1 if way == BACK else 1, k, rows)
                    else:
                        compute(run, plan, batch, count, k, rows)
        done += count
    return 0


cdef inline float send(
    Run* run, Schedule plan, const Factor* factor, Py_ssize_t k, floating* _precision
) except -1 nogil:
    cdef floating* row = batch_rows(&run.work, plan, 1, 0, _precision)
    compute(run, plan, factor, 1, k, row)
    return commit(run, plan, factor, 1, 1, k, row)
