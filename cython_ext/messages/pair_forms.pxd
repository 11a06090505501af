# Messages through a table of pairs that many factors share, each times a scale, at a cost that follows its form.
#
#     max_message    out[j] = max over i of cavity[i] + scale * table[i, j]
#     sum_message    out[j] = log sum over i of exp(cavity[i] + scale * table[i, j])
#     mean_message   out[j] = sum over i of probability[i] * scale * table[i, j]
#
# `read_form` looks at the table once. In all forms but PLAIN it has one score, `far`, away from the diagonal:
#
#     POTTS      anything on the diagonal. O(K) under any scale.
#     BAND       profile[|i - j|] while |i - j| < reach, as in every truncated distance. O(K reach).
#     LINEAR     a wide band, profile[0] - slope |i - j|. Maxima spread by steps that double, in log(reach) rounds.
#     QUADRATIC  a wide band, profile[0] - slope (i - j)^2. Maxima are an upper envelope of parabolas, in O(K).
#
# A band needs a scale that leaves no score below `far`; under others it is a K x K product, as PLAIN is.
# A message goes to member k of the pair. Rows are whole vectors, padded with -inf (probabilities with 0), and `out`
# may be the input. A PairForm keeps its scores under the last scale, and scratch rows, so it serves one thread.
# If the processor rounds upwards, `max_message` is never below the truth, nor `sum_message` by more than 4e-6.

from cython cimport floating
from libc.math cimport INFINITY, NAN, fabs
from libc.stdint cimport int32_t
from libcpp.vector cimport vector

from gmcrf._kernels.score_rows cimport (
    copy_with_top, in_range, log_product, max_product, sum_product, take_logs, take_odds,
)
from gmcrf._kernels.simd cimport (
    Vec, check_width, exponentiate, if_less, lanes_of, largest, load, max_of, maximum, scratch, splat, store, sum_of,
)
from gmcrf._kernels.tables cimport Table, is_scaled, is_shared, number_at

cdef enum Form:
    NO_FORM  # not a shared or scaled table of pairs
    PLAIN, POTTS, BAND, LINEAR, QUADRATIC

cdef struct Scaled:  # scale * source, or exp(scale * source - peak)
    void* numbers
    double scale, peak

cdef cppclass PairForm:
    Form kind
    Py_ssize_t states[2]
    Py_ssize_t widths[2]
    vector[double] facing[2]  # (states[1 - k], widths[k])
    vector[double] profile  # by distance, or with `has_diagonal` by state; then `far`
    Py_ssize_t reach  # where `far` is in the profile
    bint has_diagonal, is_moderate
    bint attracts[2]  # whether no score is below `far`, under a positive and under a negative scale
    double slope, error  # of LINEAR and QUADRATIC; the error is how far the table lies from that curve
    Scaled scores, weights  # of the profile
    Scaled score_rows[2]  # of `facing`
    Scaled weight_rows[2]
    void* padding[2]  # 0 for each state, then -inf
    void* rows[3]  # scratch. On both sides of the first two lies a row of -inf, and of the third a row of 0
    vector[double] memory, crossings
    vector[int32_t] summits


cdef inline double scale_of(Table table, Py_ssize_t clique) noexcept nogil:
    return number_at(table, table.scales_data, clique) if table.scales_data else 1


# noinline
cdef inline int read_form(PairForm* form, Table table, Py_ssize_t first_width, floating* _precision) except -1 nogil:
    """Set up `form` for a table. `first_width` is the padded length of a row of its first member's states."""
    cdef const void* source = table.pattern_data if table.scales_data else table.shared_data
    cdef Py_ssize_t i, j, k
    form.kind = NO_FORM
    with gil:
        if len(table.shape) != 2 or not source or not (is_shared(table) or is_scaled(table)):
            return 0
        check_width(first_width)
        check_width(table.width)
        if first_width < table.rows:
            raise ValueError("the rows are too short for the table")
    form.states[0], form.states[1], form.widths[0], form.widths[1] = table.rows, table.states, first_width, table.width
    for k in range(2):
        form.facing[k].assign(form.states[1 - k] * form.widths[k], 0.0)
    for i in range(table.rows):
        for j in range(table.states):
            form.facing[0][j * first_width + i] = number_at(table, source, i * table.width + j)
            form.facing[1][i * table.width + j] = form.facing[0][j * first_width + i]
    classify(form)
    return make_room(form, _precision)


cdef inline int classify(PairForm* form) except -1 nogil:
    cdef const double* table = form.facing[1].data()
    cdef Py_ssize_t i, j, states = form.states[1], width = form.widths[1]
    cdef double score, far = table[states - 1]
    cdef bint is_potts = True, is_band = True
    form.kind, form.reach = PLAIN, 0
    if states != form.states[0] or states < 2 or width != form.widths[0]:
        return 0
    for i in range(states):
        for j in range(states):
            is_potts &= i == j or table[i * width + j] == far
            is_band &= table[i * width + j] == table[i - j if i > j else j - i]
    if not is_potts and not is_band:
        return 0
    form.kind, form.has_diagonal, form.reach = POTTS if is_potts else BAND, not is_band, states
    while is_band and form.reach > 1 and table[form.reach - 1] == far:
        form.reach -= 1
    form.profile.assign(form.reach + 1, far)
    for i in range(form.reach):
        form.profile[i] = table[i if is_band else i * width + i]
    form.attracts[0] = form.attracts[1] = form.is_moderate = True
    for score in form.profile:
        form.attracts[0] &= score >= far
        form.attracts[1] &= score <= far
        form.is_moderate &= fabs(score) < 1e4
    if form.kind == BAND and form.reach > 8 and fit_curve(form, 1):
        form.kind = LINEAR
    elif form.kind == BAND and form.reach > 64 and fit_curve(form, 2):
        form.kind = QUADRATIC
    return 0


cdef inline bint fit_curve(PairForm* form, int power) noexcept nogil:
    """Whether the profile follows the distance to this power, to float32's rounding, until that passes `far`."""
    cdef const double* profile = form.profile.data()
    cdef Py_ssize_t d, last = form.reach - 1
    cdef double curve, error
    form.slope, form.error = (profile[0] - profile[last]) / (last if power == 1 else last * last), 0
    for d in range(form.reach + 1):
        curve = profile[0] - form.slope * (d if power == 1 else d * d)
        error = fabs(curve - profile[d])
        if d == form.reach and (curve - profile[d]) * form.slope < 0 and error < INFINITY:
            break
        if not error <= 2.5e-7 * (fabs(profile[0]) + fabs(curve)):
            return False
        form.error = max(form.error, error)
    return True


cdef inline int make_room(PairForm* form, floating* _precision) except -1 nogil:
    cdef Py_ssize_t j, k, width = max(form.widths[0], form.widths[1]), short_row = width + lanes_of(_precision)
    cdef Py_ssize_t size = 11 * width + 2 * (short_row + form.facing[0].size() + form.facing[1].size())
    cdef floating* room = <floating*>scratch(form.memory, size * sizeof(floating) // 8 + 1)
    for j in range(11 * width + 2 * short_row):
        room[j] = 0 if 5 * width <= j < 8 * width else -INFINITY
    form.rows[0], form.rows[1], form.rows[2] = room + width, room + 3 * width, room + 6 * width
    for k in range(2):
        form.padding[k] = room + (8 + k) * width
        for j in range(form.states[k]):
            room[(8 + k) * width + j] = 0
    room += 11 * width
    form.scores, form.weights = Scaled(room, NAN, 0), Scaled(room + short_row, NAN, 0)
    room += 2 * short_row
    for k in range(2):
        form.score_rows[k], form.weight_rows[k] = Scaled(room, NAN, 0), Scaled(room + form.facing[k].size(), NAN, 0)
        room += 2 * form.facing[k].size()
    if form.kind == QUADRATIC:
        form.crossings.resize(width)
        form.summits.resize(width)
    return 0


cdef inline floating* scale_profile(
    PairForm* form, Scaled* scaled, double scale, bint as_weights, floating* _precision
) noexcept nogil:
    cdef floating* numbers = <floating*>scaled.numbers
    cdef Py_ssize_t d, lanes = lanes_of(numbers), size = (form.reach // lanes + 1) * lanes
    if scale != scaled.scale:
        scaled.scale = scale
        if as_weights:
            store(numbers + size - lanes, splat(<floating>-INFINITY))
        for d in range(form.reach + 1):
            numbers[d] = in_range(scale * form.profile[d], numbers)
        if as_weights:
            scaled.peak = exponentiate(numbers, size)
    return numbers


# noinline
cdef inline void rescale_rows(
    PairForm* form, Scaled* scaled, double scale, Py_ssize_t k, bint as_weights, floating* numbers
) noexcept nogil:
    cdef const floating* padding = <const floating*>form.padding[k]
    cdef const double* source = form.facing[k].data()
    cdef Py_ssize_t i, j, width = form.widths[k]
    for i in range(form.states[1 - k]):
        for j in range(width):
            numbers[i * width + j] = in_range(scale * source[i * width + j], numbers) + padding[j]
    scaled.scale, scaled.peak = scale, exponentiate(numbers, form.facing[k].size()) if as_weights else 0


cdef inline floating* scale_rows(
    PairForm* form, double scale, Py_ssize_t k, bint as_weights, floating* _precision
) noexcept nogil:
    cdef Scaled* scaled = &form.weight_rows[k] if as_weights else &form.score_rows[k]
    if scale != scaled.scale:
        rescale_rows(form, scaled, scale, k, as_weights, <floating*>scaled.numbers)
    return <floating*>scaled.numbers


cdef inline bint has_shortcut(const PairForm* form, double scale) noexcept nogil:
    return form.kind == POTTS or form.kind != PLAIN and form.attracts[scale < 0]


cdef inline void max_message(
    PairForm* form, double scale, Py_ssize_t k, const floating* cavity, floating* out
) noexcept nogil:
    cdef floating* row = <floating*>form.rows[0]
    if not has_shortcut(form, scale):
        copy_with_top(cavity, form.widths[1 - k], row)
        max_product(row, form.states[1 - k], scale_rows(form, scale, k, False, out), form.widths[k], out)
    elif form.kind == POTTS:
        max_potts(form, scale, cavity, out)
    elif form.kind == BAND:
        max_band(form, scale, cavity, out)
    else:
        max_curve(form, scale, cavity, out)


cdef inline void max_potts(PairForm* form, double scale, const floating* cavity, floating* out) noexcept nogil:
    """Each state hears from itself and from the best other state. If the table attracts, the best of all will do."""
    cdef const floating* scores = scale_profile(form, &form.scores, scale, False, out)
    cdef const floating* padding = <const floating*>form.padding[0]
    cdef Py_ssize_t v, j, lanes = lanes_of(out), width = form.widths[0]
    cdef Vec[floating] row, top = splat(largest(cavity, width)), second = top, never = splat(<floating>-INFINITY)
    cdef Vec[floating] near = splat(scores[0]), far = splat(scores[form.reach]), ties = splat(<floating>0)
    if form.attracts[scale < 0] and not form.has_diagonal:
        j, far = 0, top + far
        while j < width:
            store(out + j, maximum(load(cavity + j) + near, far + load(padding + j)))
            j += lanes
        return
    second = never
    for v in range(width // lanes):
        row = load(cavity + v * lanes)
        second = maximum(second, if_less(row, top, row, never))
        ties = if_less(row, top, ties, ties + splat(<floating>1))
    second = top if sum_of(ties) > 1 else splat(max_of(second))
    for v in range(width // lanes):
        j = v * lanes
        row = load(cavity + j)
        if form.has_diagonal:
            near = load(scores + j)
        store(out + j, maximum(row + near, if_less(row, top, top, second) + far + load(padding + j)))


cdef inline void max_band(PairForm* form, double scale, const floating* cavity, floating* out) noexcept nogil:
    cdef const floating* scores = scale_profile(form, &form.scores, scale, False, out)
    cdef const floating* padding = <const floating*>form.padding[0]
    cdef floating* row = <floating*>form.rows[0]
    cdef Py_ssize_t j = 0, lanes = lanes_of(out), width = form.widths[0]
    cdef floating far = copy_with_top(cavity, width, row) + scores[form.reach]
    while j + 4 * lanes <= width:
        band_tile(4, row + j, scores, form.reach, far, padding + j, out + j)
        j += 4 * lanes
    while j < width:
        band_tile(1, row + j, scores, form.reach, far, padding + j, out + j)
        j += lanes


cdef inline void band_tile(
    int vectors, const floating* row, const floating* scores, Py_ssize_t reach, floating far, const floating* padding,
    floating* out,
) noexcept nogil:
    """The first argument is a constant at each call, so the maxima stay in registers."""
    cdef Vec[floating] best[4]
    cdef Py_ssize_t d, lanes = lanes_of(out)
    cdef int v
    for v in range(vectors):
        best[v] = maximum(splat(far), load(row + v * lanes) + splat(scores[0]))
    for d in range(1, reach):
        for v in range(vectors):
            best[v] = maximum(best[v], maximum(load(row + v * lanes - d), load(row + v * lanes + d)) + splat(scores[d]))
    for v in range(vectors):
        store(out + v * lanes, best[v] + load(padding + v * lanes))


# noinline
cdef inline void max_curve(PairForm* form, double scale, const floating* cavity, floating* out) noexcept nogil:
    cdef const floating* padding = <const floating*>form.padding[0]
    cdef floating* row = <floating*>form.rows[0]
    cdef floating* spread = <floating*>form.rows[1]
    cdef Py_ssize_t v, j, step = 1, lanes = lanes_of(out), width = form.widths[0]
    cdef floating top = copy_with_top(cavity, width, row)
    cdef Vec[floating] fall, near = splat(<floating>(scale * form.profile[0] + fabs(scale) * form.error))
    cdef Vec[floating] far = splat(<floating>(top + scale * form.profile[form.reach]))
    while form.kind == LINEAR and step < form.reach:
        fall = splat(<floating>(scale * form.slope * -step))
        for v in range(width // lanes):
            j = v * lanes
            store(spread + j, maximum(load(row + j), maximum(load(row + j - step), load(row + j + step)) + fall))
        row, spread, step = spread, row, 2 * step
    if form.kind == QUADRATIC and scale != 0 and top > -INFINITY:
        upper_envelope(form, scale * form.slope, row, top, spread)
        row = spread
    for v in range(width // lanes):
        j = v * lanes
        store(out + j, maximum(load(row + j) + near, far) + load(padding + j))


cdef inline void upper_envelope(
    PairForm* form, double slope, const floating* row, double top, floating* out
) noexcept nogil:
    """out[j] = max over i of row[i] - slope (i - j)^2, as in Felzenszwalb and Huttenlocher's distance transform."""
    cdef int32_t* summits = form.summits.data()  # of the parabolas on the envelope
    cdef double* crossings = form.crossings.data()  # where each takes over
    cdef Py_ssize_t i, j, n = 0, count = 0, states = form.states[0]
    cdef double crossing
    for j in range(states):
        if row[j] - top < -slope * states * states:
            continue
        crossing = -INFINITY
        while count:
            i = summits[count - 1]
            crossing = 0.5 * (i + j + (<double>row[i] - row[j]) / (slope * (j - i)))
            if count == 1 or crossing > crossings[count - 1]:
                break
            count -= 1
        summits[count], crossings[count] = j, crossing
        count += 1
    for j in range(form.widths[0]):
        while n + 1 < count and crossings[n + 1] < j:
            n += 1
        out[j] = row[summits[n]] - slope * ((j - summits[n]) * (j - summits[n]))


# noinline
cdef inline void sum_message(
    PairForm* form, double scale, Py_ssize_t k, const floating* cavity, floating* out
) noexcept nogil:
    """It works with probabilities, and again with logs if a sum is so small that it may have lost terms."""
    cdef floating* logs = <floating*>form.rows[0]
    cdef floating* odds = <floating*>form.rows[2]
    cdef Py_ssize_t width = form.widths[k]
    cdef floating top = copy_with_top(cavity, form.widths[1 - k], logs)
    take_odds(logs, top, form.widths[1 - k], odds)
    if not has_shortcut(form, scale):
        sum_product(odds, form.states[1 - k], scale_rows(form, scale, k, True, out), width, out)
    elif form.kind == POTTS:
        sum_potts(form, scale_profile(form, &form.weights, scale, True, out), odds, out)
    else:
        sum_band(form, scale_profile(form, &form.weights, scale, True, out), odds, out)
    top += form.weights.peak if has_shortcut(form, scale) else form.weight_rows[k].peak
    if not take_logs(out, top, form.states[k], width):
        log_product(logs, form.states[1 - k], scale_rows(form, scale, k, False, out), width, out)


cdef inline void sum_potts(PairForm* form, const floating* weights, const floating* odds, floating* out) noexcept nogil:
    """The largest of the odds is 1. The others are summed apart, so that taking it from the total loses nothing."""
    cdef Py_ssize_t v, lanes = lanes_of(out), width = form.widths[0]
    cdef Vec[floating] row, one = splat(<floating>1), rest = splat(<floating>0), ties = rest
    cdef Vec[floating] near = splat(weights[0]), far = splat(weights[form.reach])
    for v in range(width // lanes):
        row = load(odds + v * lanes)
        rest, ties = if_less(row, one, rest + row, rest), if_less(row, one, ties, ties + row)
    rest = splat(<floating>(sum_of(rest) + (sum_of(ties) - 1)))
    for v in range(width // lanes):
        row = load(odds + v * lanes)
        if form.has_diagonal:
            near = load(weights + v * lanes)
        store(out + v * lanes, (rest + (one - row)) * far + row * near)


cdef inline void sum_band(PairForm* form, const floating* weights, const floating* odds, floating* out) noexcept nogil:
    """`far` times the total, plus each near weight's excess over it. Zeros lie on both sides of the odds."""
    cdef Py_ssize_t v, j, d, lanes = lanes_of(out), width = form.widths[0], reach = form.reach
    cdef Vec[floating] total, base = splat(<floating>0)
    cdef floating far = weights[reach]
    for v in range(width // lanes):
        base = base + load(odds + v * lanes)
    base = splat(<floating>(sum_of(base) * far))
    for v in range(width // lanes):
        j = v * lanes
        total = base + load(odds + j) * splat(<floating>(weights[0] - far))
        for d in range(1, reach):
            total = total + (load(odds + j - d) + load(odds + j + d)) * splat(<floating>(weights[d] - far))
        store(out + j, total)


# noinline
cdef inline void mean_message(
    PairForm* form, double scale, Py_ssize_t k, const floating* probabilities, floating* out
) noexcept nogil:
    """A state of probability 0 adds nothing, even under a score of -inf."""
    cdef const floating* padding = <const floating*>form.padding[k]
    cdef floating* row = <floating*>form.rows[2]
    cdef const floating* scores
    cdef Py_ssize_t i, v, lanes = lanes_of(out), width = form.widths[k]
    cdef Vec[floating] total = splat(<floating>0), far
    copy_with_top(probabilities, form.widths[1 - k], row)
    if form.kind == PLAIN or not form.is_moderate:
        scores = scale_rows(form, scale, k, False, out)
        for v in range(width // lanes):
            total = load(padding + v * lanes)
            for i in range(form.states[1 - k]):
                if row[i] > 0:
                    total = total + splat(row[i]) * load(scores + i * width + v * lanes)
            store(out + v * lanes, total)
        return
    scores = scale_profile(form, &form.scores, scale, False, out)
    if form.has_diagonal:
        for v in range(width // lanes):
            total = total + load(row + v * lanes)
        total, far = splat(sum_of(total)), splat(scores[form.reach])
        for i in range(form.states[0]):
            out[i] = row[i] * scores[i]
        for v in range(width // lanes):
            store(out + v * lanes, load(out + v * lanes) + (total - load(row + v * lanes)) * far)
    else:
        sum_band(form, scores, row, out)
    for i in range(form.states[0], width):
        out[i] = -INFINITY
