"""Numbers for byte strings. Keys are compared whole, so two strings never share a number."""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcmp, memcpy, memset

from gmcrf._kernels.arrays cimport copied, data_of, indices_of, int32s, new_array, offsets_of

cnp.import_array()

cdef extern from "simd.h" nogil:
    void prefetch(const void* address)

cdef enum:
    BURST = 1024  # keys between checks that the table has room
    LAG = 16  # keys between a prefetch and its use

# The 16 bytes from KEEP + 16 - n keep the first n bytes of two words.
cdef unsigned char[32] KEEP
memset(KEEP, 255, 16)


cdef inline uint64_t word_at(const void* address) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, address, 8)
    return word


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept nogil:
    state = (state ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 32)


cdef inline uint32_t hash_of(const char* key, Py_ssize_t size) noexcept nogil:
    cdef uint64_t state = mix(0, size)
    while size > 16:
        state = mix(mix(state, word_at(key)), word_at(key + 8))
        key += 16
        size -= 16
    state = mix(state, word_at(key) & word_at(&KEEP[16 - size]))
    return mix(mix(state, word_at(key + 8) & word_at(&KEEP[24 - size])), 0)


cdef inline bint same(const char* a, const char* b, Py_ssize_t size) noexcept nogil:
    if size > 16:
        return memcmp(a, b, size) == 0
    return not (
        (word_at(a) ^ word_at(b)) & word_at(&KEEP[16 - size])
        | (word_at(a + 8) ^ word_at(b + 8)) & word_at(&KEEP[24 - size])
    )


@cython.final
cdef class Keys:
    """A list of byte strings in one buffer, written piece by piece."""

    def __cinit__(self):
        self.make_room(4096)
        self.bounds.reserve(512)
        self.bounds.push_back(0)

    def __dealloc__(self):
        free(self.text)

    cdef int make_room(self, Py_ssize_t size) except -1 nogil:
        # Unlike a vector, realloc neither copies large buffers nor touches their spare room.
        cdef Py_ssize_t room = max(self.used + size + SLACK, 2 * self.room)
        cdef char* text = <char*>realloc(self.text, room)
        if not text:
            raise MemoryError()
        self.text, self.room = text, room
        return 0

    cdef void clear(self) noexcept nogil:
        self.used = 0
        self.bounds.erase(self.bounds.begin() + 1, self.bounds.end())


@cython.final
cdef class Strings:
    """Distinct byte strings, numbered in order of arrival. Threads may share one that no longer grows."""

    def __cinit__(self):
        self.keys = Keys()
        self.reserve(8)

    cdef int reserve(self, Py_ssize_t count) except -1 with gil:
        """Grow the open-addressed table, to be at most half full with `count` strings."""
        cdef size_t i, at, size = 16
        if count > 1 << 30:
            raise MemoryError("more than 2^30 distinct strings")
        while size < 2 * <size_t>count:
            size *= 2
        memory = new_array(cnp.NPY_INT64, size)
        cdef Slot* slots = <Slot*>cnp.PyArray_DATA(memory)
        memset(slots, 255, size * sizeof(Slot))
        for i in range(self.mask + 1 if self.slots else 0):
            if self.slots[i].number >= 0:
                at = self.slots[i].hash & (size - 1)
                while slots[at].number >= 0:
                    at = (at + 1) & (size - 1)
                slots[at] = self.slots[i]
        self.memory, self.slots, self.mask = memory, slots, size - 1
        return 0

    cdef int number(self, Keys keys, int32_t* numbers, bint grow) except -1 nogil:
        """The number of each key. A new key is added if `grow`, and otherwise gets -1."""
        cdef Py_ssize_t first = 0, count, total = key_count(keys)
        while first < total:
            count = min(<Py_ssize_t>BURST, total - first)
            if grow and 2 * <size_t>(key_count(self.keys) + count) > self.mask + 1:
                self.reserve(key_count(self.keys) + count)
            look_up(self, keys.text, &keys.bounds[first], count, numbers + first, grow)
            first += count
        return 0

    def __len__(self):
        return key_count(self.keys)

    def __getitem__(self, Py_ssize_t i):
        if not 0 <= i < key_count(self.keys):
            raise IndexError(i)
        return self.keys.text[self.keys.bounds[i]:self.keys.bounds[i + 1]]

    def take(self, numbers):
        """A new table of the strings with these numbers, in this order."""
        cdef const int32_t* chosen = indices_of(numbers, len(numbers), 0, len(self))
        cdef Keys keys = Keys()
        cdef Py_ssize_t i
        for i in range(len(numbers)):
            write_key(keys, self.keys, chosen[i])
            end_key(keys)
        return table_of(keys)

    def numbers(self, Strings other not None, bint grow):
        """The number here of each of the other's strings. A new one is added if `grow`, and otherwise gets -1."""
        numbers = new_array(cnp.NPY_INT32, len(other))
        self.number(other.keys, int32s(numbers, len(other)), grow and other is not self)
        return numbers

    def packed(self):
        """All strings as (uint8 text, int64 bounds); `unpack` is the inverse."""
        return (
            copied(cnp.NPY_UINT8, self.keys.text, self.keys.used),
            copied(cnp.NPY_INT64, self.keys.bounds.data(), self.keys.bounds.size()),
        )

    def __reduce__(self):
        return unpack, self.packed()


cdef inline int look_up(
    Strings table, const char* text, const int64_t* bounds, Py_ssize_t count, int32_t* numbers, bint grow
) except -1 nogil:
    """A look-up reads a slot, then bounds, then text. Later keys take the early stages ahead of time."""
    cdef uint32_t[BURST] hashes
    cdef const int64_t* known = table.keys.bounds.data()
    cdef Slot* slots = table.slots
    cdef size_t at, mask = table.mask
    cdef Py_ssize_t step, i, size
    cdef int32_t found
    for step in range(count + 3 * LAG):
        if step < count:
            hashes[step] = hash_of(text + bounds[step], bounds[step + 1] - bounds[step])
            prefetch(slots + (hashes[step] & mask))
        if 0 <= step - LAG < count:
            prefetch(known + max(slots[hashes[step - LAG] & mask].number, 0))
        if 0 <= step - 2 * LAG < count:
            prefetch(table.keys.text + known[max(slots[hashes[step - 2 * LAG] & mask].number, 0)])
        i = step - 3 * LAG
        if i < 0:
            continue
        size, at = bounds[i + 1] - bounds[i], hashes[i] & mask
        while True:
            found = slots[at].number
            if found < 0 or (
                slots[at].hash == hashes[i]
                and known[found + 1] - known[found] == size
                and same(table.keys.text + known[found], text + bounds[i], size)
            ):
                break
            at = (at + 1) & mask
        if found < 0 and grow:
            found = key_count(table.keys)
            write(table.keys, text + bounds[i], size)
            end_key(table.keys)
            slots[at].hash, slots[at].number, known = hashes[i], found, table.keys.bounds.data()
        numbers[i] = found
    return 0


cdef Strings table_of(Keys keys):
    cdef Strings table = Strings()
    cdef Py_ssize_t count = key_count(keys)
    table.reserve(count)
    table.keys.make_room(keys.used)
    table.keys.bounds.reserve(count + 1)
    numbers = new_array(cnp.NPY_INT32, count)
    table.number(keys, int32s(numbers, count), True)
    if len(table) != count:
        raise ValueError("a table of strings holds one twice")
    return table


def unpack(text, bounds):
    cdef const int64_t* ends = offsets_of(bounds, len(text))
    cdef Py_ssize_t count = len(bounds)
    cdef Keys keys = Keys()
    write(keys, <const char*>data_of(text, cnp.NPY_UINT8, len(text)), len(text))
    keys.bounds.assign(ends, ends + count)
    return table_of(keys)
