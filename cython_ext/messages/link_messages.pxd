# The message from a factor to one of its members, in float32, from the cavities of the others.
#
#     maxima   out[s] = max over the other members of table + their cavities
#     sums     out[s] = log sum over them of exp(split * table + their cavities)
#
# A shared or scaled table of pairs goes by its form. Other pairs are prepared once, facing each member, while there is
# room. Anything else is gathered for each message. Rows are padded with -inf.

from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t
from libcpp.vector cimport vector

from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.monotonic_chains cimport Chains, Link, Member
from gmcrf._kernels.pair_forms cimport NO_FORM, PairForm, max_message, read_form, scale_of, sum_message
from gmcrf._kernels.score_rows cimport (
    copy_with_top, in_range, log_product, max_product, sum_product, take_logs, take_odds,
)
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, exponential, exponentiate, if_less, largest, load, maximum, scratch, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, gather

cdef enum:
    LANES = VECTOR_BYTES // 4

cdef cppclass Group:
    void* table
    const Member* members
    Py_ssize_t arity
    PairForm form
    vector[float] facing[2]  # the form's table under a scale of 1

cdef cppclass Factors:
    vector[Group] groups
    bint is_max
    float* messages
    vector[float*] prepared  # per link: its pair's table, (other's states, width); for sums exp(split * table - peak)
    vector[float] peaks
    vector[const float*] cavities  # per member, for `add_cavities`; NULL is none
    float* table  # scratch: the largest table,
    float* by_row  # a number for each of its rows,
    float* rows  # and a row for each member
    Py_ssize_t widest
    vector[float] memory, prepared_memory


cdef inline Vec[float] spread(float value) noexcept nogil:
    return splat(value)


cdef inline Vec[float] load_scores(const float* scores) noexcept nogil:
    """`in_range` for a vector."""
    cdef Vec[float] row = load(scores)
    return if_less(spread(-INFINITY), row, maximum(row, spread(-1e30)), row)


cdef inline void add_row(float* out, const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(width // LANES):
        store(out + v * LANES, load(out + v * LANES) + load(row + v * LANES))


cdef inline float* row_of(Factors* factors, const Link* link) noexcept nogil:
    """The member's row among the messages."""
    return factors.messages + <int64_t>link.at * LANES


cdef inline int read_tables(Factors* factors, Chains chains, list tables, int64_t most_prepared) except -1:
    cdef Py_ssize_t g, k, j, size = 0, rows = 0, most_members = 2
    cdef Group* group
    cdef Table table
    factors.groups.resize(len(tables))
    factors.widest = LANES
    for g, table in enumerate(tables):
        group = &factors.groups[g]
        group.table, group.members, group.arity = <void*>table, chains.members[g].data(), chains.members[g].size()
        if table.width != group.members[group.arity - 1].width or chains.lanes != LANES:
            raise ValueError("the rows are not padded to whole vectors")
        factors.widest, most_members = max(factors.widest, table.width), max(most_members, group.arity)
        group.form.kind = NO_FORM
        if table.count and group.arity > 1:
            size, rows = max(size, table.size), max(rows, table.rows)
            read_form(&group.form, table, group.members[0].width, factors.messages)
        for k in range(0 if group.form.kind == NO_FORM or not factors.is_max else 2):
            group.facing[k].resize(group.form.facing[k].size())
            for j in range(<Py_ssize_t>group.facing[k].size()):
                group.facing[k][j] = in_range(group.form.facing[k][j], factors.messages)
    factors.cavities.resize(most_members)
    factors.table = scratch(factors.memory, size + most_members * factors.widest + rows)
    factors.rows = factors.table + size
    factors.by_row = factors.rows + most_members * factors.widest
    with nogil:
        return prepare_pairs(factors, chains, most_prepared)


cdef inline int prepare_pairs(Factors* factors, Chains chains, int64_t most_cells) except -1 nogil:
    cdef Py_ssize_t n, i, j, width, depth, size = 0, count = chains.links.size()
    cdef const Link* link
    cdef const Group* group
    cdef float* room
    cdef float split
    for n in range(count):
        link, group = &chains.links[n], &factors.groups[chains.links[n].group]
        if group.arity == 2 and group.form.kind == NO_FORM:
            size += <int64_t>group.members[1 - link.k].states * group.members[link.k].width
    if not 0 < size <= most_cells:
        return 0
    room = scratch(factors.prepared_memory, size)
    factors.prepared.resize(count)
    factors.peaks.resize(0 if factors.is_max else count)
    for n in range(count):
        link, group = &chains.links[n], &factors.groups[chains.links[n].group]
        if group.arity != 2 or group.form.kind != NO_FORM:
            continue
        depth, width = group.members[1 - link.k].states, group.members[link.k].width
        split = 1 if factors.is_max else chains.splits[link.factor]
        poll(depth * width)
        gather(<Table>group.table, link.clique, room if link.k else factors.table)
        for i in range(0 if link.k else depth):
            store(room + (i + 1) * width - LANES, spread(-INFINITY))
            for j in range(group.members[0].states):
                room[i * width + j] = factors.table[j * group.members[1].width + i]
        for j in range(depth * width // LANES):
            store(room + j * LANES, load_scores(room + j * LANES) * spread(split))
        if not factors.is_max:
            factors.peaks[n] = exponentiate(room, depth * width)
        factors.prepared[n] = room
        room += depth * width
    return 0


# noinline
cdef inline int add_cavities(Factors* factors, const Link* link, float split) except -1 nogil:
    """Leave split * the factor's scores, plus factors.cavities[k] along axis k, in factors.table."""
    cdef const Group* group = &factors.groups[link.group]
    cdef Py_ssize_t k, r, s, v, states, rows = 1, last = group.arity - 1, width = group.members[last].width
    cdef const float* cavity
    cdef float* row
    cdef float base
    poll((<Table>group.table).size)
    gather(<Table>group.table, link.clique, factors.table)
    factors.by_row[0] = 0
    for k in range(last):
        cavity, states = factors.cavities[k], group.members[k].states
        for r in range(rows - 1, -1, -1):
            base = factors.by_row[r]
            for s in range(states):
                factors.by_row[r * states + s] = base + cavity[s] if cavity else base
        rows *= states
    cavity = factors.cavities[last]
    for r in range(rows):
        row = factors.table + r * width
        for v in range(width // LANES):
            store(row + v * LANES, load_scores(row + v * LANES) * spread(split) + spread(factors.by_row[r]))
        if cavity:
            add_row(row, cavity, width)
    return 0


# noinline
cdef inline void reduce_table(Factors* factors, const Link* link, float* out) noexcept nogil:
    """The maxima or log sums of factors.table over all axes but the link's."""
    cdef const Group* group = &factors.groups[link.group]
    cdef Py_ssize_t k, r, s, v, rows = (<Table>group.table).rows, run = (<Table>group.table).width
    cdef Py_ssize_t states = group.members[link.k].states, runs = (<Table>group.table).size
    cdef Vec[float] total
    if link.k == group.arity - 1:
        for r in range(rows):
            factors.by_row[r] = 0
        if factors.is_max:
            max_product(<const float*>factors.by_row, rows, <const float*>factors.table, run, out)
        else:
            log_product(<const float*>factors.by_row, rows, <const float*>factors.table, run, out)
        return
    for k in range(link.k + 1, group.arity - 1):
        run *= group.members[k].states  # of cells in which the member has one state
    runs //= run * states
    for s in range(group.members[link.k].width):
        out[s] = -INFINITY
    for s in range(states):
        for r in range(runs):
            out[s] = max(out[s], largest(factors.table + (r * states + s) * run, run))
        if factors.is_max or out[s] == -INFINITY:
            continue
        total = spread(0)
        for r in range(runs):
            for v in range(run // LANES):
                total = total + exponential(load(factors.table + (r * states + s) * run + v * LANES) - spread(out[s]))
        out[s] += log(sum_of(total))


cdef inline void point_at_cavities(Factors* factors, const Link* link) noexcept nogil:
    cdef const Member* members = factors.groups[link.group].members
    cdef Py_ssize_t k
    for k in range(factors.groups[link.group].arity):
        factors.cavities[k] = row_of(factors, link) + (members[k].offset - members[link.k].offset)
    factors.cavities[link.k] = NULL


# noinline
cdef inline int gathered_message(Factors* factors, const Link* link, float split, float* out) except -1 nogil:
    point_at_cavities(factors, link)
    add_cavities(factors, link, split)
    reduce_table(factors, link, out)
    return 0


cdef inline int max_to_member(
    Factors* factors, const Link* link, Py_ssize_t number, float* out, Py_ssize_t width
) except -1 nogil:
    """The message along link `number`. Here and below, `out` may be the member's row among the messages."""
    cdef Group* group = &factors.groups[link.group]
    cdef const float* cavity = row_of(factors, link)
    if group.form.kind != NO_FORM:
        max_message(&group.form, scale_of(<Table>group.table, link.clique), link.k, cavity, out)
    elif group.arity > 2 or factors.prepared.empty():
        gathered_message(factors, link, 1, out)
    else:
        if width > LANES:
            copy_with_top(cavity, group.members[1 - link.k].width, factors.rows)
            cavity = factors.rows
        max_product(cavity, group.members[1 - link.k].states, <const float*>factors.prepared[number], width, out)
    return 0


# noinline
cdef inline int sum_to_member(
    Factors* factors, const Link* link, Py_ssize_t number, float split, float* out
) except -1 nogil:
    cdef Group* group = &factors.groups[link.group]
    cdef const float* cavity = row_of(factors, link)
    cdef const Member* target = &group.members[link.k]
    cdef float* sums = factors.rows + factors.widest
    cdef Py_ssize_t source_width = group.members[link.k == 0].width
    cdef float top
    if group.form.kind != NO_FORM:
        sum_message(&group.form, split * scale_of(<Table>group.table, link.clique), link.k, cavity, out)
        return 0
    if group.arity == 2 and not factors.prepared.empty():
        top = largest(cavity, source_width)
        take_odds(cavity, top, source_width, factors.rows)
        sum_product(
            <const float*>factors.rows, group.members[1 - link.k].states, <const float*>factors.prepared[number],
            target.width, sums,
        )
        if take_logs(sums, <float>(top + factors.peaks[number]), target.states, target.width):
            copy_with_top(<const float*>sums, target.width, out)
            return 0
    return gathered_message(factors, link, split, out)


cdef inline const float* message_given(
    Factors* factors, Chains chains, const Link* link, Py_ssize_t number, const int32_t* states, bint is_forward,
    float* scale, float* room, Py_ssize_t width,
) except NULL nogil:
    """The maximum message under the `states` of the members behind, as a row, perhaps in `room`, times a scale."""
    cdef const Group* group = &factors.groups[link.group]
    scale[0] = 1
    if group.form.kind != NO_FORM:
        if (<Table>group.table).scales_data:
            scale[0] = min(max(scale_of(<Table>group.table, link.clique), -1e30), 1e30)
        return group.facing[link.k].data() + states[link.other] * width
    if group.arity == 2 and not factors.prepared.empty():
        return factors.prepared[number] + states[link.other] * width
    gather_given(factors, chains, link, states, is_forward, room)
    return room


# noinline
cdef inline int gather_given(
    Factors* factors, Chains chains, const Link* link, const int32_t* states, bint is_forward, float* out
) except -1 nogil:
    cdef const Group* group = &factors.groups[link.group]
    cdef const int32_t* scope = &chains.graph.variable[chains.graph.first_edge[link.factor]]
    cdef Py_ssize_t k, s
    cdef float* row
    point_at_cavities(factors, link)
    for k in range(group.arity):
        if k != link.k and (chains.position[scope[k]] < chains.position[scope[link.k]]) == is_forward:
            factors.cavities[k] = row = factors.rows + k * factors.widest
            for s in range(group.members[k].width):
                row[s] = 0 if s == states[scope[k]] else -INFINITY
    add_cavities(factors, link, 1)
    reduce_table(factors, link, out)
    return 0
