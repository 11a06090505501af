"""Builds a permutohedral lattice (Adams, Baek and Davis 2010), on which a Gaussian filter takes linear time.

The paper embeds d features f in a plane of d + 1 dimensions. In the basis of the lattice's own edges, a point is at

    y[j] = offsets[j] + c[0] + ... + c[j] + (j + 1) c[j],    where c[j] = scales[j] f[j].

There the vertices are the integer vectors, and the simplices those of Kuhn's triangulation. The first corner of a
point's simplex is floor(y). Each next one adds 1 to one coordinate, in falling order of the fractions y - floor(y), and
the barycentric weights are the gaps between 1, those fractions and 0. A vertex has two neighbours on each of d + 1
axes: axis 0 runs along (1, ..., 1), and axis j + 1 along coordinate j.

A vertex's key packs its coordinates into bit fields of a few words, nearly always one. So a step along an axis adds
that axis's row of `steps` to the key. The caller leaves room in each field for a step beyond every corner.

The points are cut into *tiles*, by their number alone. A tile has a *slot* for each vertex that it touches. Threads
fill the slots of different tiles, which are then added in order, so no result depends on the number of threads.

With S the (points, vertices) weights and B the blur by (1/2, 1, 1/2) along each axis in turn, the filter is S B S'.
`normalise` divides each row of S by the root of that row's sum in the filter.

The order of calls is `locate` for each tile, `join`, `link` for each axis, `blur_masses`, `normalise` for each tile.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport sqrtf
from libc.stdint cimport int32_t, uint64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport doubles, floats, int32s, int64s
from gmcrf._kernels.interrupts cimport poll

cnp.import_array()

cdef enum:
    BLOCK = 128  # points, whose coordinates are worked out side by side
    AXIS_BITS = 6  # a fraction is sorted as an integer, with its coordinate's number in these lowest bits
    MOST_DIMENSIONS = 1 << AXIS_BITS
    ONE = 1 << 24  # as a fraction


cdef inline Py_ssize_t home_of(const KeySet* table, const uint64_t* key, Py_ssize_t words) noexcept nogil:
    """The first bucket to try for a key."""
    cdef uint64_t code = 0
    cdef Py_ssize_t w
    for w in range(words):
        code = (code ^ (code >> 29) ^ key[w]) * 0x9E3779B97F4A7C15ULL
    return code >> table.shift


cdef inline Py_ssize_t bucket_of(const KeySet* table, const uint64_t* key, Py_ssize_t words) noexcept nogil:
    """The bucket that holds the key, or else the empty one where it belongs."""
    cdef uint64_t difference
    cdef Py_ssize_t w, number, bucket = home_of(table, key, words)
    while True:
        number = table.buckets[bucket]
        if number < 0:
            return bucket
        difference = 0
        for w in range(words):
            difference |= table.keys[number * words + w] ^ key[w]
        if not difference:
            return bucket
        bucket = (bucket + 1) & (table.buckets.size() - 1)


cdef int reserve(KeySet* table, Py_ssize_t count, Py_ssize_t words) except -1 nogil:
    """Make room for `count` keys, with half of the buckets empty."""
    cdef Py_ssize_t number
    cdef int bits = 4
    while (<Py_ssize_t>1 << bits) < 2 * count:
        bits += 1
    table.shift = 64 - bits
    table.buckets.assign(<size_t>1 << bits, -1)
    for number in range(table.count):
        table.buckets[bucket_of(table, &table.keys[number * words], words)] = number
    return 0


cdef int32_t insert(KeySet* table, Py_ssize_t bucket, const uint64_t* key, Py_ssize_t words) except -1 nogil:
    cdef Py_ssize_t w
    for w in range(words):
        table.keys.push_back(key[w])
    table.buckets[bucket] = table.count
    table.count += 1
    if 2 * table.count > <Py_ssize_t>table.buckets.size():
        reserve(table, 2 * table.count, words)
    return table.count - 1


cdef inline int32_t number_of(KeySet* table, const uint64_t* key, Py_ssize_t words) except -1 nogil:
    """The key's number. A new key gets the next one."""
    cdef Py_ssize_t bucket = bucket_of(table, key, words)
    if table.buckets[bucket] >= 0:
        return table.buckets[bucket]
    return insert(table, bucket, key, words)


cdef void find_simplices(
    Lattice lattice, Py_ssize_t first, Py_ssize_t count, int32_t* floors, int32_t* fractions
) noexcept nogil:
    """Write floor(y) and the sorted fractions for a block of points, both as (dimensions, BLOCK)."""
    cdef double[BLOCK] total, term
    cdef double y, scale, repeats
    cdef Py_ssize_t i, j, k, start
    cdef int32_t whole, above, below
    for i in range(BLOCK):
        total[i] = 0
    for j in range(lattice.dimensions):
        start, scale, repeats = j * lattice.points + first, lattice.scales[j], j + 1
        if lattice.wide_features:
            for i in range(count):
                term[i] = scale * lattice.wide_features[start + i]
        else:
            for i in range(count):
                term[i] = scale * lattice.narrow_features[start + i]
        for i in range(count):
            total[i] += term[i]
            y = lattice.offsets[j] + total[i] + repeats * term[i]
            whole = <int32_t>y  # the offsets make y positive
            floors[j * BLOCK + i] = whole
            fractions[j * BLOCK + i] = <int32_t>((y - whole) * <double>ONE) * MOST_DIMENSIONS + <int32_t>j
        for k in range(j, 0, -1):  # an insertion sort without branches
            for i in range(BLOCK):
                above, below = fractions[(k - 1) * BLOCK + i], fractions[k * BLOCK + i]
                fractions[(k - 1) * BLOCK + i] = max(above, below)
                fractions[k * BLOCK + i] = min(above, below)


cdef inline int find_corners(
    Lattice lattice, KeySet* table, Py_ssize_t first, Py_ssize_t count, const int32_t* floors, const int32_t* fractions,
    Py_ssize_t d, Py_ssize_t words,
) except -1 nogil:
    """Write the corners and weights of a block of points."""
    cdef uint64_t[MOST_DIMENSIONS] key
    cdef const uint64_t* steps = lattice.steps + words
    cdef int32_t* corners = lattice.corners + first * (d + 1)
    cdef float* weights = lattice.weights + first * (d + 1)
    cdef Py_ssize_t i, j, w, axis
    cdef int32_t fraction, previous
    for i in range(count):
        for w in range(words):
            key[w] = 0
            for j in range(d):
                key[w] += <uint64_t>floors[j * BLOCK + i] * steps[j * words + w]
        previous = ONE
        for j in range(d):
            fraction, axis = fractions[j * BLOCK + i] >> AXIS_BITS, fractions[j * BLOCK + i] & (MOST_DIMENSIONS - 1)
            corners[j] = number_of(table, key, words)
            weights[j] = <float>(previous - fraction) / <float>ONE
            previous = fraction
            for w in range(words):
                key[w] += steps[axis * words + w]
        corners[d] = number_of(table, key, words)
        weights[d] = <float>previous / <float>ONE
        corners += d + 1
        weights += d + 1
    return 0


def tile_count(Py_ssize_t points):
    """The number of tiles that so many points are cut into."""
    return tiles_of(points)


cdef class Lattice:
    """The vertices round some points, and each point's weights on them. `features` is (dimensions, points)."""

    def __init__(self, features, scales, offsets, steps):
        self.dimensions, self.points = features.shape
        self.words, self.tiles = steps.shape[1], tiles_of(self.points)
        cdef Py_ssize_t d = self.dimensions, corner_count = self.points * (d + 1)
        if not 1 <= self.words <= d <= MOST_DIMENSIONS or corner_count >= 1 << 30:
            raise ValueError("a lattice cannot have this size")
        if features.itemsize == 8:
            self.wide_features = doubles(features, d * self.points)
        else:
            self.narrow_features = floats(features, d * self.points)
        self.scales, self.offsets = doubles(scales, d), doubles(offsets, d)
        self.steps = <const uint64_t*>int64s(steps, (d + 1) * self.words)
        cdef cnp.npy_intp size = corner_count
        corners = cnp.PyArray_ZEROS(1, &size, cnp.NPY_INT32, 0)
        weights = cnp.PyArray_ZEROS(1, &size, cnp.NPY_FLOAT32, 0)
        self.corners, self.weights = int32s(corners, size), floats(weights, size)
        self.arrays = features, scales, offsets, steps, corners, weights
        self.tile_keys.resize(self.tiles)
        self.tile_masses.resize(self.tiles)

    def locate(self, Py_ssize_t tile):
        """Find the simplex of each point of a tile, and return the tile's number of slots."""
        check_index(tile, self.tile_keys.size())
        cdef Py_ssize_t start = first_point(self.points, tile), stop = first_point(self.points, tile + 1)
        cdef Py_ssize_t i, count, first = start, d = self.dimensions
        cdef vector[int32_t] block = vector[int32_t](2 * d * BLOCK)
        cdef int32_t* floors = block.data()
        cdef int32_t* fractions = floors + d * BLOCK
        cdef float* masses
        cdef KeySet table
        table.count = 0
        with nogil:
            reserve(&table, min(<Py_ssize_t>2 * LEAST_TILE, 2 * (stop - start)), self.words)
            while first < stop:
                count = min(<Py_ssize_t>BLOCK, stop - first)
                poll(count * (d + 1) * (d + 16))
                find_simplices(self, first, count, floors, fractions)
                if self.words == 1 and d == 2:  # an image's two kernels have their loops unrolled
                    find_corners(self, &table, first, count, floors, fractions, 2, 1)
                elif self.words == 1 and d == 5:
                    find_corners(self, &table, first, count, floors, fractions, 5, 1)
                elif self.words == 1:
                    find_corners(self, &table, first, count, floors, fractions, d, 1)
                else:
                    find_corners(self, &table, first, count, floors, fractions, d, self.words)
                first += count
            self.tile_keys[tile].swap(table.keys)
            self.tile_masses[tile].assign(table.count, 0)
            masses = self.tile_masses[tile].data()
            for i in range(start * (d + 1), stop * (d + 1)):
                masses[self.corners[i]] += self.weights[i]
        return table.count

    def join(self):
        """Number the vertices of all tiles, and add up the weights on each."""
        cdef Py_ssize_t tile, slot, vertex, words = self.words
        if self.tile_keys.empty():
            raise ValueError("the tiles are joined already")
        with nogil:
            self.first_slots.assign(1, 0)
            for tile in range(self.tiles):
                self.slots += self.tile_masses[tile].size()
                self.first_slots.push_back(self.slots)
            reserve(&self.vertex_keys, self.slots, words)
            self.vertex_of.reserve(self.slots)
            self.masses.assign(self.slots + 1, 0)
            for tile in range(self.tiles):
                for slot in range(<Py_ssize_t>self.tile_masses[tile].size()):
                    poll(32 * words)
                    vertex = number_of(&self.vertex_keys, &self.tile_keys[tile][slot * words], words)
                    self.vertex_of.push_back(vertex)
                    self.masses[vertex] += self.tile_masses[tile][slot]
            self.tile_keys.clear()
            self.tile_masses.clear()
            self.vertices = self.vertex_keys.count
            self.neighbours.assign((self.dimensions + 1) * self.vertices * 2, self.vertices)

    def link(self, Py_ssize_t axis):
        """Find each vertex's neighbours along an axis."""
        check_index(axis, self.dimensions + 1)
        cdef vector[uint64_t] keys = vector[uint64_t](BLOCK * self.words)
        cdef int32_t[BLOCK] numbers
        cdef Py_ssize_t i, w, count, following, first = 0, words = self.words
        cdef const KeySet* table = &self.vertex_keys
        cdef int32_t* neighbours = self.neighbours.data() + axis * self.vertices * 2
        with nogil:
            while first < self.vertices:
                count = min(<Py_ssize_t>BLOCK, self.vertices - first)
                poll(32 * count * words)
                for w in range(words):
                    for i in range(count):
                        keys[i * words + w] = table.keys[(first + i) * words + w] + self.steps[axis * words + w]
                for i in range(count):  # a loop without branches, so that the cache misses overlap
                    numbers[i] = table.buckets[home_of(table, &keys[i * words], words)]
                for i in range(count):
                    if numbers[i] < 0:
                        continue
                    following = table.buckets[bucket_of(table, &keys[i * words], words)]
                    if following >= 0:
                        neighbours[2 * (first + i) + 1] = following
                        neighbours[2 * following] = first + i
                first += count

    def blur_masses(self):
        """Blur the vertices' sums of weights."""
        cdef vector[float] blurred = vector[float](self.vertices + 1)
        cdef const int32_t* neighbours = self.neighbours.data()
        cdef Py_ssize_t _axis, v
        with nogil:
            for _axis in range(self.dimensions + 1):
                poll(4 * self.vertices)
                for v in range(self.vertices):
                    blurred[v] = self.masses[v] + (self.masses[neighbours[0]] + self.masses[neighbours[1]]) / 2
                    neighbours += 2
                self.masses.swap(blurred)

    def normalise(self, Py_ssize_t tile):
        """Divide the weights of each point of a tile by the root of its row's sum in the filter."""
        check_index(tile, <Py_ssize_t>self.first_slots.size() - 1)
        cdef const int32_t* vertex_of = self.vertex_of.data() + self.first_slots[tile]
        cdef Py_ssize_t i, j, size = self.dimensions + 1
        cdef float total
        with nogil:
            for i in range(first_point(self.points, tile), first_point(self.points, tile + 1)):
                total = 0
                for j in range(i * size, (i + 1) * size):
                    total += self.weights[j] * self.masses[vertex_of[self.corners[j]]]
                total = 1 / sqrtf(total)
                for j in range(i * size, (i + 1) * size):
                    self.weights[j] *= total
