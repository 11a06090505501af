"""Gaussian filtering and mean field on permutohedral lattices, whose terms permutohedral.pyx explains.

A filter S B S' *splats* the points' rows onto the vertices (S'), blurs them (B), and *slices* them back (S). One
iteration of mean field (Kraehenbuehl and Koltun 2011) is

    Q = softmax(scores + sum over the kernels of weight * S B S' Q compatibility').

`sweep` slices every lattice, takes the softmax and splats the result for the next iteration, a block of points at a
time. So Q stays in the first cache, and only the last iteration writes it out.

The points' arrays are (points, labels). The rows of a block, of the slots and of the vertices are padded to `width`,
a whole number of vectors. The vertices have one more row, of zeros, which stands for a missing neighbour.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY, fabsf
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport floats
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.permutohedral cimport Lattice, check_index, first_point, tiles_of
from gmcrf._kernels.simd cimport (
    VECTOR_BYTES, Vec, check_width, exponential, flush_denormals, if_less, lanes_less, load, logarithm, maximum,
    prefetch, restore_mode, scratch, splat, store, sum_of, sums_of, transpose,
)

cnp.import_array()

cdef enum:
    LANES = VECTOR_BYTES // 4
    ALL_LANES = (1 << LANES) - 1
    BLOCK_FLOATS = 2048
    AHEAD = 12  # vertices, whose rows are fetched before they are needed
    GROUP = 3  # corners; an image's two kernels have three and six
    STRIP = 3  # vectors of a row that stay in registers over a point's corners


cdef struct TileView:  # what a sweep needs of one lattice
    Py_ssize_t size  # of a simplex
    const int32_t* corners
    const float* weights
    const int32_t* vertex_of
    float* rows  # of the vertices to slice, or of the tile's slots to splat onto


cdef inline Py_ssize_t padded(Py_ssize_t count) noexcept nogil:
    return (count + LANES - 1) // LANES * LANES


cdef inline void fetch_row(const float* row, Py_ssize_t width) noexcept nogil:
    """Prefetch a row's two ends. The processor finds the middle of a long one by itself."""
    prefetch(row)
    prefetch(row + width - 1)


cdef inline void transfer_corners(
    bint is_splat, int vectors, int corners, TileView view, Py_ssize_t j, Vec[float]* point, Py_ssize_t width
) noexcept nogil:
    """Splat or slice a point at its corners from j on.

    All the addresses come first: where loads may not pass stores, as in many virtual machines, each would otherwise
    wait for the one before it.
    """
    cdef float* rows[GROUP]
    cdef float* place
    cdef Vec[float] weight
    cdef int c, v
    for c in range(corners):
        rows[c] = view.rows + width * (view.corners[j + c] if is_splat else view.vertex_of[view.corners[j + c]])
    for c in range(corners):
        weight = splat(view.weights[j + c])
        for v in range(vectors):
            place = rows[c] + v * LANES
            if is_splat:
                store(place, load(place) + weight * point[v])
            else:
                point[v] = point[v] + weight * load(place)


cdef inline void transfer_strip(
    bint is_splat, int vectors, TileView view, Py_ssize_t first, Py_ssize_t count, float* block, Py_ssize_t width,
    Py_ssize_t column,
) noexcept nogil:
    """Splat or slice some columns of a block. The first two arguments are constants at each call."""
    cdef Vec[float] point[STRIP]
    cdef Py_ssize_t i, stop, j = first * view.size
    cdef int v
    view.rows += column
    for i in range(count):
        for v in range(vectors):
            point[v] = load(block + i * width + column + v * LANES)
        stop = j + view.size
        while j + GROUP <= stop:
            transfer_corners(is_splat, vectors, GROUP, view, j, point, width)
            j += GROUP
        while j < stop:
            transfer_corners(is_splat, vectors, 1, view, j, point, width)
            j += 1
        if not is_splat:
            for v in range(vectors):
                store(block + i * width + column + v * LANES, point[v])


cdef inline void transfer(
    bint is_splat, TileView view, Py_ssize_t first, Py_ssize_t count, float* block, Py_ssize_t width
) noexcept nogil:
    cdef Py_ssize_t column = 0
    while column + STRIP * LANES <= width:
        transfer_strip(is_splat, STRIP, view, first, count, block, width, column)
        column += STRIP * LANES
    if column + 2 * LANES == width:
        transfer_strip(is_splat, 2, view, first, count, block, width, column)
    elif column < width:
        transfer_strip(is_splat, 1, view, first, count, block, width, column)


cdef void slice_block(TileView view, Py_ssize_t first, Py_ssize_t count, float* block, Py_ssize_t width) noexcept nogil:
    transfer(False, view, first, count, block, width)


cdef void splat_block(TileView view, Py_ssize_t first, Py_ssize_t count, float* block, Py_ssize_t width) noexcept nogil:
    transfer(True, view, first, count, block, width)


cdef void read_block(
    float* block, const float* rows, Py_ssize_t count, Py_ssize_t labels, Py_ssize_t width, float padding
) noexcept nogil:
    """Copy rows into padded ones. Whole vectors are read wherever they end within the `count` rows."""
    cdef float[LANES] columns
    cdef Py_ssize_t i, v, last = width - LANES
    cdef const float* row
    for v in range(LANES):
        columns[v] = last + v - labels
    for i in range(count):
        row = rows + i * labels
        if i * labels + width > count * labels:
            row = <const float*>memcpy(block, row, labels * sizeof(float))
        for v in range(last // LANES):
            store(block + v * LANES, load(row + v * LANES))
        store(block + last, if_less(load(<float*>columns), splat(<float>0), load(row + last), splat(padding)))
        block += width


cdef void write_block(
    float* rows, const float* block, Py_ssize_t count, Py_ssize_t labels, Py_ssize_t width
) noexcept nogil:
    """The reverse of `read_block`. A row's padding is overwritten by the rows after it."""
    cdef Py_ssize_t i, v
    for i in range(count):
        if i * labels + width > count * labels:
            memcpy(rows + i * labels, block + i * width, labels * sizeof(float))
        else:
            for v in range(width // LANES):
                store(rows + i * labels + v * LANES, load(block + i * width + v * LANES))


cdef bint softmax_block(float* block, Py_ssize_t count, Py_ssize_t width) noexcept nogil:
    """Return whether each row had a finite largest score and no NaN.

    The rows go LANES at a time, so that one vector holds their largest scores, and one their sums.
    """
    cdef Vec[float] folded[LANES]
    cdef Vec[float] values, common
    cdef float[LANES] numbers
    cdef Py_ssize_t group, i, v
    cdef float* rows
    cdef unsigned valid = ALL_LANES
    memset(block + count * width, 0, (padded(count) - count) * width * sizeof(float))
    for group in range(padded(count) // LANES):
        rows = block + group * LANES * width
        for i in range(LANES):
            folded[i] = load(rows + i * width)
        for v in range(1, width // LANES):
            for i in range(LANES):
                folded[i] = maximum(folded[i], load(rows + i * width + v * LANES))
        transpose(&folded[0])
        common = folded[0]
        for i in range(1, LANES):
            common = maximum(common, folded[i])
        store(<float*>numbers, common)
        for i in range(LANES):
            folded[i] = splat(<float>0)
        for v in range(width // LANES):
            for i in range(LANES):
                values = exponential(load(rows + i * width + v * LANES) - splat(numbers[i]))
                store(rows + i * width + v * LANES, values)
                folded[i] = folded[i] + values
        common = sums_of(&folded[0])
        valid &= lanes_less(splat(<float>0), common)
        store(<float*>numbers, splat(<float>1) / common)
        for v in range(width // LANES):
            for i in range(LANES):
                store(rows + i * width + v * LANES, load(rows + i * width + v * LANES) * splat(numbers[i]))
    return valid == ALL_LANES


cdef TileView view_of(Lattice lattice, Py_ssize_t points, Py_ssize_t tile) except *:
    if lattice is None or lattice.points != points or not lattice.vertices:
        raise ValueError("the lattice is not built on these points")
    return TileView(
        lattice.dimensions + 1, lattice.corners, lattice.weights, &lattice.vertex_of[lattice.first_slots[tile]], NULL
    )


def sweep(Py_ssize_t tile, rows, list slices, bint softmax, list splats, out):
    """Take a tile's points through these steps, and return whether the softmax was defined for them all.

    Start from `rows`, or from zeros if that is None. Add the slice of each (lattice, vertices' rows) in `slices`. Take
    the softmax, if asked. Splat onto each (lattice, slots' rows) in `splats`, in place of what the tile had there.
    Write to `out`, which may be `rows` or None.
    """
    cdef Py_ssize_t points, labels
    points, labels = (out if rows is None else rows).shape
    check_index(tile, tiles_of(points) if labels else 0)
    cdef Py_ssize_t k, count, width = padded(labels), most = padded(max(1, BLOCK_FLOATS // width))
    cdef Py_ssize_t first = first_point(points, tile), stop = first_point(points, tile + 1)
    cdef const float* source = <float*>NULL if rows is None else floats(rows, points * labels)
    cdef float* target = <float*>NULL if out is None else floats(out, points * labels)
    cdef vector[TileView] sliced, splatted
    cdef vector[Py_ssize_t] slot_counts
    cdef vector[float] memory
    cdef float* block = scratch(memory, most * width)
    cdef bint is_valid = True
    cdef Lattice lattice
    cdef TileView view
    for lattice, array in slices:
        view = view_of(lattice, points, tile)
        view.rows = floats(array, lattice.vertices * width)
        sliced.push_back(view)
    for lattice, array in splats:
        view = view_of(lattice, points, tile)
        view.rows = floats(array, lattice.slots * width) + lattice.first_slots[tile] * width
        splatted.push_back(view)
        slot_counts.push_back(lattice.first_slots[tile + 1] - lattice.first_slots[tile])
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            for k in range(<Py_ssize_t>splatted.size()):
                memset(splatted[k].rows, 0, slot_counts[k] * width * sizeof(float))
            while first < stop:
                count = min(most, stop - first)
                poll(16 * count * width)
                if source:
                    read_block(block, source + first * labels, count, labels, width, -INFINITY if softmax else 0)
                else:
                    memset(block, 0, count * width * sizeof(float))
                for k in range(<Py_ssize_t>sliced.size()):
                    slice_block(sliced[k], first, count, block, width)
                if softmax:
                    is_valid &= softmax_block(block, count, width)
                for k in range(<Py_ssize_t>splatted.size()):
                    splat_block(splatted[k], first, count, block, width)
                if target:
                    write_block(target + first * labels, block, count, labels, width)
                first += count
    finally:
        restore_mode(mode)
    return is_valid


def add_slots(Lattice lattice not None, slots, float weight, out):
    """Set each vertex's row to `weight` times the sum of its slots' rows."""
    cdef Py_ssize_t slot, v, vertex, seen = 0, width = slots.shape[1]
    cdef const float* source = floats(slots, lattice.slots * width)
    cdef float* target = floats(out, lattice.vertices * width)
    cdef Vec[float] term
    check_width(width)
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            for slot in range(lattice.slots):
                poll(width)
                vertex = lattice.vertex_of[slot]
                if slot + AHEAD < lattice.slots:
                    fetch_row(target + lattice.vertex_of[slot + AHEAD] * width, width)
                for v in range(width // LANES):
                    term = splat(weight) * load(source + slot * width + v * LANES)
                    if vertex < seen:  # vertices are numbered in the order of their first slots
                        term = term + load(target + vertex * width + v * LANES)
                    store(target + vertex * width + v * LANES, term)
                seen += vertex == seen
    finally:
        restore_mode(mode)


def blur(Lattice lattice not None, Py_ssize_t axis, rows, out, Py_ssize_t parts, Py_ssize_t part):
    """Blur the vertices' rows along an axis, for one of several equal parts of the vertices."""
    check_index(axis, lattice.dimensions + 1)
    check_index(part, parts)
    cdef Py_ssize_t vertex, v, width = rows.shape[1]
    cdef const float* source = floats(rows, (lattice.vertices + 1) * width)
    cdef float* target = floats(out, lattice.vertices * width)
    cdef const int32_t* neighbours = lattice.neighbours.data() + axis * lattice.vertices * 2
    cdef const float* before
    cdef const float* after
    cdef Vec[float] sides
    check_width(width)
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            poll(lattice.vertices * width // parts)
            for vertex in range(lattice.vertices * part // parts, lattice.vertices * (part + 1) // parts):
                if vertex + AHEAD < lattice.vertices:
                    fetch_row(source + neighbours[2 * (vertex + AHEAD)] * width, width)
                    fetch_row(source + neighbours[2 * (vertex + AHEAD) + 1] * width, width)
                before, after = source + neighbours[2 * vertex] * width, source + neighbours[2 * vertex + 1] * width
                for v in range(width // LANES):
                    sides = splat(<float>0.5) * (load(before + v * LANES) + load(after + v * LANES))
                    store(target + vertex * width + v * LANES, load(source + vertex * width + v * LANES) + sides)
    finally:
        restore_mode(mode)


def log_probabilities(Py_ssize_t tile, probabilities, float tolerance, out):
    """Write the logarithms of a tile's rows. Return whether none is negative, and each sums to 1 within `tolerance`."""
    cdef Py_ssize_t points, labels
    points, labels = probabilities.shape
    check_index(tile, tiles_of(points) if labels else 0)
    cdef Py_ssize_t i, v, count, width = padded(labels), most = max(1, BLOCK_FLOATS // width)
    cdef Py_ssize_t first = first_point(points, tile), stop = first_point(points, tile + 1)
    cdef const float* source = floats(probabilities, points * labels)
    cdef float* target = floats(out, points * labels)
    cdef vector[float] memory
    cdef float* block = scratch(memory, most * width)
    cdef Vec[float] p, total, zero = splat(<float>0), forbidden = splat(<float>-INFINITY)
    cdef bint is_valid = True
    cdef unsigned mode = flush_denormals()
    try:
        with nogil:
            while first < stop:
                count = min(most, stop - first)
                poll(4 * count * width)
                read_block(block, source + first * labels, count, labels, width, 0)
                for i in range(count):
                    total = zero
                    for v in range(width // LANES):
                        p = load(block + i * width + v * LANES)
                        total = total + if_less(p, zero, forbidden, p)
                    is_valid &= fabsf(sum_of(total) - 1) <= tolerance
                memcpy(block, source + first * labels, count * labels * sizeof(float))  # this time without padding
                for v in range(padded(count * labels) // LANES):
                    p = load(block + v * LANES)
                    store(block + v * LANES, if_less(p, splat(<float>FLT_MIN), forbidden, logarithm(p)))
                memcpy(target + first * labels, block, count * labels * sizeof(float))
                first += count
    finally:
        restore_mode(mode)
    return is_valid
