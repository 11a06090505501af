"""Writes the string tables of CRFsuite's model files.

    header   "CQDB", size, flags, byte-order mark, count, offset of the records' offsets
    256 x    (offset, slots) of a hash table
    records  number, size of the string with its NUL, the string
    tables   slots of (hash, record's offset), at most half full; a string is in table hash % 256
    offsets  of the records, by number

All numbers are little-endian uint32, and offsets count from the header.
"""

from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from gmcrf._kernels.strings cimport Keys, Strings, key_count

cdef enum:
    TABLES = 256
    FIRST_RECORD = 24 + 8 * TABLES

cdef int[6] MIX_TURNS = [4, 6, 8, 16, 19, 4]
cdef int[7] FINAL_TURNS = [14, 11, 25, 16, 4, 14, 24]


cdef inline uint32_t turned(uint32_t word, int bits) noexcept nogil:
    return word << bits | word >> (32 - bits)


cdef uint32_t hash_of(const uint8_t* text, Py_ssize_t size) noexcept nogil:
    """Jenkins's lookup3 (hashlittle, seed 0) of the text and a NUL: three words take in 12 bytes a round."""
    cdef uint32_t[3] state
    cdef Py_ssize_t done = 0, i
    state[0] = state[1] = state[2] = 0xDEADBEEFU + size + 1
    while True:
        for i in range(min(12, size - done)):
            state[i // 4] += <uint32_t>text[done + i] << 8 * (i % 4)
        done += 12
        if done > size:
            break
        for i in range(6):
            state[i % 3] = (state[i % 3] - state[(i + 2) % 3]) ^ turned(state[(i + 2) % 3], MIX_TURNS[i])
            state[(i + 2) % 3] += state[(i + 1) % 3]
    for i in range(7):
        state[(i + 2) % 3] = (state[(i + 2) % 3] ^ state[(i + 1) % 3]) - turned(state[(i + 1) % 3], FINAL_TURNS[i])
    return state[2]


cdef inline void put(uint8_t* out, uint32_t number) noexcept nogil:
    cdef int i
    for i in range(4):
        out[i] = number >> 8 * i & 255


def table(Strings strings not None):
    """The bytes of a table of these strings, of which none may hold a NUL."""
    cdef Keys keys = strings.keys
    cdef Py_ssize_t i, k, length, slot, count = key_count(keys), at = FIRST_RECORD
    cdef Py_ssize_t first_table = at + keys.used + 9 * count, first_offset = first_table + 16 * count
    cdef Py_ssize_t size = first_offset + 4 * count
    if size >= 1LL << 32:
        raise OverflowError("the strings take more than 4 GB")
    cdef bytearray found = bytearray(size)
    cdef uint8_t* out = found
    cdef vector[uint32_t] hashes = vector[uint32_t](count), starts = vector[uint32_t](TABLES + 1)
    cdef vector[bint] taken = vector[bint](2 * count)
    memcpy(out, b"CQDB", 4)
    put(out + 4, size)
    put(out + 12, 0x62445371)
    put(out + 16, count)
    put(out + 20, first_offset if count else 0)
    for i in range(count):
        hashes[i] = hash_of(<const uint8_t*>keys.text + keys.bounds[i], keys.bounds[i + 1] - keys.bounds[i])
        starts[hashes[i] % TABLES + 1] += 2
    for k in range(TABLES):
        put(out + 24 + 8 * k, first_table + 8 * starts[k] if starts[k + 1] else 0)
        put(out + 28 + 8 * k, starts[k + 1])
        starts[k + 1] += starts[k]
    for i in range(count):
        length, k = keys.bounds[i + 1] - keys.bounds[i], hashes[i] % TABLES
        put(out + at, i)
        put(out + at + 4, length + 1)
        memcpy(out + at + 8, keys.text + keys.bounds[i], length)
        put(out + first_offset + 4 * i, at)
        slot = starts[k] + (hashes[i] >> 8) % (starts[k + 1] - starts[k])
        while taken[slot]:
            slot = slot + 1 if slot + 1 < starts[k + 1] else starts[k]
        taken[slot] = True
        put(out + first_table + 8 * slot, hashes[i])
        put(out + first_table + 8 * slot + 4, at)
        at += length + 9
    return bytes(found)
