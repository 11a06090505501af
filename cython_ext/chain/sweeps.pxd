# Carries rows of probabilities (SUM) or scores (MAX) along chains, through sparse transitions.
#
# A step from a token with few live states adds up their lines of the table, and a step to such a token finds only
# those states. Any other step waits until there is one for each lane of a vector. Their rows are then transposed, so
# that a term of the table costs one multiplication for all of them. Chains so move at their own pace, and a finished
# one gives its lane to the next.

from cython cimport floating
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.algorithm cimport stable_sort
from libcpp.vector cimport vector

from gmcrf._kernels.chains cimport Chain, is_longer
from gmcrf._kernels.corrections cimport Corrections, Pair
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.products cimport MAX, Product
from gmcrf._kernels.simd cimport (
    Vec, lanes_less, lanes_of, load, lowest_bit, max_of, maximum, splat, store, sum_of, transpose,
)
from gmcrf._kernels.tables cimport Table
from gmcrf._kernels.transitions cimport BRANCHES, Side, Transitions, length_of, numbers_of, put_cells

cdef struct Step:  # into a token
    const Chain* chain
    Py_ssize_t token
    Py_ssize_t link  # -1 at the chain's start

cdef struct Live:
    Py_ssize_t first  # in `Sweep.live_states`
    Py_ssize_t count  # -1: too many to list

cdef cppclass Sweep:
    Py_ssize_t states, width
    Py_ssize_t few  # the most live states that are worth listing
    double background
    const Side* columns
    const Side* rows
    const void* scores  # (tokens, width), of the nodes
    bint is_thin  # whether a row is left undefined outside its live states, if those are listed
    vector[Chain] chains  # longest first
    vector[Live] live  # per token
    vector[int32_t] live_states
    Corrections corrections
    vector[double] scales  # per link: what sums multiply the shared form by
    vector[char] redone  # per state
    void* line  # (width,) of work space
    void* lanes  # (2 width, lanes) of work space
    # One pass:
    bint backward
    const void* sources  # (tokens, width)
    void* targets  # (tokens, width)
    size_t started
    Step step  # the last that `advance` completed
    vector[Step] waiting, arrived


cdef inline int check_transitions(Transitions transitions, Table links, bint for_max) except -1:
    if (
        links.dense_data or links.scales_data or transitions.for_max != for_max
        or transitions.is_double != links.is_double
        or transitions.states != links.states or transitions.width != links.width
    ):
        raise ValueError("the transitions are not those of these links")
    return 0


cdef inline Py_ssize_t room_for_sweep(Py_ssize_t width) noexcept nogil:
    return width * (1 + 2 * 16)


# noinline
cdef inline int set_up(
    Sweep* sweep, Transitions transitions, Table nodes, floating* room, Py_ssize_t line_cost
) except -1 nogil:
    """`sweep.chains` are listed already. `line_cost` is that of one live state, in terms of the table."""
    cdef Py_ssize_t t, lanes = lanes_of(room), width = nodes.width
    cdef floating lowest = -FLT_MAX if floating is float else -DBL_MAX
    stable_sort(sweep.chains.begin(), sweep.chains.end(), is_longer)
    sweep.states, sweep.width, sweep.background = nodes.states, width, transitions.background
    sweep.columns, sweep.rows = &transitions.columns, &transitions.rows
    sweep.scores, sweep.is_thin = nodes.dense_data, False
    sweep.line, sweep.lanes = room, room + width
    cdef Py_ssize_t side_by_side = min(lanes, nodes.count // sweep.chains[0].length)
    sweep.few = min((transitions.columns.terms.starts[width] + 10 * width) // (side_by_side * line_cost), width // 2)
    sweep.live.resize(nodes.count)
    for t in range(nodes.count):
        list_live(sweep, t, <const floating*>sweep.scores + t * width, lowest)
    return 0


cdef inline int list_live(Sweep* sweep, Py_ssize_t token, const floating* row, floating least) except -1 nogil:
    """A token's live states are those that are not below `least` in `row`."""
    cdef Py_ssize_t v, j, lanes = lanes_of(row), first = sweep.live_states.size()
    cdef unsigned bits
    for v in range(sweep.width // lanes):
        bits = lanes_less(load(row + v * lanes), splat(least)) ^ ((1u << lanes) - 1)
        while bits:
            j = v * lanes + lowest_bit(bits)
            bits &= bits - 1
            if j < sweep.states:
                sweep.live_states.push_back(j)
        if <Py_ssize_t>sweep.live_states.size() - first > sweep.few:
            sweep.live_states.resize(first)
            sweep.live[token] = Live(first, -1)
            return 0
    sweep.live[token] = Live(first, sweep.live_states.size() - first)
    return 0


cdef inline floating nothing(Product product, const floating* _row) noexcept nogil:
    return -INFINITY if product == MAX else 0


cdef inline Vec[floating] join(Product product, Vec[floating] total, Vec[floating] a, Vec[floating] b) noexcept nogil:
    if product == MAX:
        return maximum(total, a + b)
    return total + a * b


cdef inline Vec[floating] either(Product product, Vec[floating] a, Vec[floating] b) noexcept nogil:
    if product == MAX:
        return maximum(a, b)
    return a + b


cdef inline void fill(floating* row, floating value, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(row)
    for v in range(width // lanes):
        store(row + v * lanes, splat(value))


cdef inline void fill_states(Product product, const Sweep* sweep, floating* row, floating value) noexcept nogil:
    cdef Py_ssize_t j
    fill(row, value, sweep.width)
    for j in range(sweep.states, sweep.width):
        row[j] = nothing(product, row)


cdef inline const floating* line_of(
    Product product, const Sweep* sweep, const Side* side, Py_ssize_t j, floating* line
) noexcept nogil:
    """A row or column of the shared table. A short one is written to `line`."""
    if length_of(&side.spelt, j):
        return numbers_of(&side.spelt, line) + side.spelt.starts[j]
    fill_states(product, sweep, line, <floating>sweep.background)
    put_cells(side, j, numbers_of(&side.listed, line), nothing(product, line), line)
    return line


# noinline
cdef inline const floating* link_line(
    Product product, const Sweep* sweep, Py_ssize_t link, bint is_row, Py_ssize_t j, floating* line
) noexcept nogil:
    """A row or column of one link's own table, which may be written to `line`."""
    cdef const Pair* pairs = sweep.corrections.pairs.data()
    cdef const floating* shared = line_of(product, sweep, sweep.rows if is_row else sweep.columns, j, line)
    cdef Py_ssize_t k, lanes = lanes_of(line)
    if sweep.corrections.starts.empty():
        return shared
    cdef floating scale = 1 if product == MAX else sweep.scales[link]
    for k in range(sweep.width // lanes):
        store(line + k * lanes, load(shared + k * lanes) * splat(scale))
    for k in range(sweep.corrections.starts[link], sweep.corrections.starts[link + 1]):
        if (pairs[k].previous if is_row else pairs[k].current) == j:
            line[pairs[k].current if is_row else pairs[k].previous] = (<const floating*>sweep.corrections.whole)[k]
    return line


cdef inline floating reduced(Product product, const floating* a, const floating* b, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t v, lanes = lanes_of(a)
    cdef Vec[floating] total = splat(nothing(product, a))
    for v in range(width // lanes):
        total = join(product, total, load(a + v * lanes), load(b + v * lanes))
    return max_of(total) if product == MAX else sum_of(total)


cdef inline void to_lanes(floating* out, const floating** rows, Py_ssize_t width) noexcept nogil:
    """out (width, lanes) from a row for each lane."""
    cdef Vec[floating] tile[16]
    cdef Py_ssize_t v, n, lanes = lanes_of(out)
    for v in range(width // lanes):
        for n in range(lanes):
            tile[n] = load(rows[n] + v * lanes)
        transpose(&tile[0])
        for n in range(lanes):
            store(out + (v * lanes + n) * lanes, tile[n])


cdef inline Vec[floating] line_total(
    Product product, const floating* x, const int32_t* indices, const floating* numbers, int64_t k, int64_t end
) noexcept nogil:
    cdef Py_ssize_t n, lanes = lanes_of(x)
    cdef Vec[floating] totals[4]
    for n in range(4):
        totals[n] = splat(nothing(product, x))
    while k + 4 <= end:
        for n in range(4):
            totals[n] = join(product, totals[n], load(x + indices[k + n] * lanes), splat(numbers[k + n]))
        k += 4
    for n in range(3):
        if k + n >= end:
            break
        totals[n] = join(product, totals[n], load(x + indices[k + n] * lanes), splat(numbers[k + n]))
    return either(product, either(product, totals[0], totals[1]), either(product, totals[2], totals[3]))


cdef inline void step_together(Product product, Sweep* sweep, floating* x) noexcept nogil:
    """The waiting steps, one in each lane. Spare lanes repeat the first."""
    cdef const Side* side = sweep.rows if sweep.backward else sweep.columns
    cdef const int32_t* children = side.children.data()
    cdef const int32_t* indices = side.terms.others.data()
    cdef const int64_t* starts = side.terms.starts.data()
    cdef const floating* numbers = numbers_of(&side.terms, x)
    cdef Py_ssize_t n, k, v, token, lanes = lanes_of(x), width = sweep.width
    cdef const floating* sources[16]
    cdef Py_ssize_t places[16]
    cdef floating* targets = <floating*>sweep.targets
    cdef Vec[floating] total
    cdef Vec[floating] lines[16]
    cdef Vec[floating] tile[16]
    for n in range(lanes):
        token = sweep.waiting[n if n < <Py_ssize_t>sweep.waiting.size() else 0].token
        sources[n] = <const floating*>sweep.sources + (token + 1 if sweep.backward else token - 1) * width
        places[n] = token * width
    to_lanes(x, &sources[0], width)
    for n in range(<Py_ssize_t>side.children.size() // BRANCHES):
        total = load(x + children[n * BRANCHES] * lanes)
        for k in range(1, BRANCHES):
            if children[n * BRANCHES + k] >= 0:
                total = either(product, total, load(x + children[n * BRANCHES + k] * lanes))
        store(x + (width + n) * lanes, total)
    for v in range(width // lanes):
        for k in range(v * lanes, (v + 1) * lanes):
            lines[k - v * lanes] = line_total(product, x, indices, numbers, starts[k], starts[k + 1])
        for n in range(lanes):
            tile[n] = lines[n]
        transpose(&tile[0])
        for n in range(lanes):
            store(targets + places[n] + v * lanes, tile[n])


cdef inline bint step_alone(Product product, Sweep* sweep, Py_ssize_t token, floating* line) noexcept nogil:
    """Takes the step if either end has few live states."""
    cdef Py_ssize_t k, v, i, j, lanes = lanes_of(line), width = sweep.width
    cdef Py_ssize_t before = token + 1 if sweep.backward else token - 1
    cdef Live origins = sweep.live[before], ends = sweep.live[token]
    cdef const floating* x = <const floating*>sweep.sources + before * width
    cdef floating* y = <floating*>sweep.targets + token * width
    cdef const int32_t* live = sweep.live_states.data()
    cdef const floating* row
    cdef Vec[floating] amount
    if origins.count < 0 and ends.count < 0:
        return False
    if ends.count < 0 or not sweep.is_thin:
        fill(y, nothing(product, y), width)
    for k in range(ends.count):
        j = live[ends.first + k]
        row = line_of(product, sweep, sweep.rows if sweep.backward else sweep.columns, j, line)
        y[j] = reduced(product, x, row, width) if origins.count < 0 else nothing(product, y)
        for v in range(origins.count):
            i = live[origins.first + v]
            y[j] = max(y[j], x[i] + row[i]) if product == MAX else y[j] + x[i] * row[i]
    for k in range(origins.count if ends.count < 0 else 0):
        i = live[origins.first + k]
        row = line_of(product, sweep, sweep.columns if sweep.backward else sweep.rows, i, line)
        amount = splat(x[i])
        for v in range(width // lanes):
            store(y + v * lanes, join(product, load(y + v * lanes), amount, load(row + v * lanes)))
    return True


cdef inline int correct(Product product, Sweep* sweep, Step step, floating* line) except -1 nogil:
    """Add the link's own scores to a step. A state whose main way in they weaken is found afresh."""
    cdef Py_ssize_t k, i, j, width = sweep.width
    cdef Py_ssize_t first = sweep.corrections.starts[step.link], last = sweep.corrections.starts[step.link + 1]
    cdef const Pair* pairs = sweep.corrections.pairs.data()
    cdef const floating* shared = <const floating*>sweep.corrections.shared
    cdef const floating* whole = <const floating*>sweep.corrections.whole
    cdef const floating* scores = <const floating*>sweep.scores + step.token * width
    cdef const floating* x = <const floating*>sweep.sources + (step.token + (1 if sweep.backward else -1)) * width
    cdef floating* y = <floating*>sweep.targets + step.token * width
    cdef floating scale = 1 if product == MAX else sweep.scales[step.link]
    cdef bint is_lost, backward = sweep.backward
    for j in range(width if scale != 1 else 0):
        y[j] *= scale
    for k in range(first, last):
        i, j = pairs[k].current if backward else pairs[k].previous, pairs[k].previous if backward else pairs[k].current
        y[j] = max(y[j], x[i] + whole[k]) if product == MAX else y[j] + x[i] * (whole[k] - shared[k])
    if not sweep.corrections.lows[step.link] < (0 if product == MAX else -2):
        return 0
    sweep.redone.assign(width, False)
    for k in range(first, last):
        i, j = pairs[k].current if backward else pairs[k].previous, pairs[k].previous if backward else pairs[k].current
        if product == MAX:
            is_lost = (whole[k] < shared[k]) & (x[i] + shared[k] >= y[j])
        else:
            is_lost = x[i] * shared[k] > 8 * y[j]
        if is_lost and scores[j] > -INFINITY and not sweep.redone[j]:
            y[j] = reduced(product, x, link_line(product, sweep, step.link, backward, j, line), width)
            sweep.redone[j] = True
    return 0


cdef inline void begin(Sweep* sweep, bint backward, const void* sources, void* targets) noexcept nogil:
    sweep.backward, sweep.sources, sweep.targets = backward, sources, targets
    sweep.started = 0
    sweep.step.chain = NULL


cdef inline int advance(Product product, Sweep* sweep, const floating* _precision) except -1 nogil:
    """Completes the target row of one more token, `sweep.step.token`, or returns 0 if none is left.

    The caller then makes that token's source row, before it calls again.
    """
    cdef Step* step = &sweep.step
    cdef const Chain* chain = step.chain
    cdef floating* line = <floating*>sweep.line
    poll(sweep.states * sweep.width)
    if chain and step.token != (chain.node if sweep.backward else chain.node + chain.length - 1):
        step.link = chain.link + step.token - chain.node - sweep.backward
        step.token += -1 if sweep.backward else 1
        if step_alone(product, sweep, step.token, line):
            sweep.arrived.push_back(step[0])
        else:
            sweep.waiting.push_back(step[0])
    if sweep.arrived.empty():
        if sweep.started < sweep.chains.size() and <Py_ssize_t>sweep.waiting.size() < lanes_of(line):
            chain = &sweep.chains[sweep.started]
            sweep.started += 1
            step[0] = Step(chain, chain.node + (chain.length - 1 if sweep.backward else 0), -1)
            fill_states(product, sweep, <floating*>sweep.targets + step.token * sweep.width, <floating>(product != MAX))
            return 1
        if sweep.waiting.empty():
            return 0
        step_together(product, sweep, <floating*>sweep.lanes)
        sweep.arrived.swap(sweep.waiting)
    step[0] = sweep.arrived.back()
    sweep.arrived.pop_back()
    if not sweep.corrections.starts.empty():
        correct(product, sweep, step[0], line)
    return 1
