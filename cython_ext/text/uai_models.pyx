"""UAI models that are spelt plainly, read straight into a stack of scopes and tables for each shape.

Plain means ASCII digits and spaces. Anything else, and anything wrong, is left to the reader in gmcrf/io/uai.py,
which goes word by word and can say what is at fault.
"""

cimport gmcrf._kernels.numpy_api as cnp
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint64_t
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, doubles, int32s, int64s, new_array, new_matrix
from gmcrf._kernels.interrupts cimport poll

cdef extern from "Python.h":
    double PyOS_string_to_double(const char* text, char** end, void* overflow_exception) except? -1

cnp.import_array()

cdef vector[double] POWERS_OF_TEN = [float(f"1e{power}") for power in range(23)]  # all those that are exact

cdef struct Stack:  # where the next factor of one shape goes
    int64_t* id
    int32_t* scope
    double* table
    Py_ssize_t count, arity, size


cdef inline bint is_space(char letter) noexcept nogil:
    return letter == c" " or c"\t" <= letter <= c"\r"


cdef inline bint is_digit(char letter) noexcept nogil:
    return c"0" <= letter <= c"9"


cdef inline bint ends_word(char letter) noexcept nogil:
    return is_space(letter) or letter == c"#" or not letter


cdef inline const char* next_word(const char* at) noexcept nogil:
    """Skip spaces and comments. The text ends with a zero."""
    while True:
        while is_space(at[0]):
            at += 1
        if at[0] != c"#":
            return at
        while at[0] and at[0] != c"\n" and at[0] != c"\r":
            at += 1


cdef inline const char* read_digits(const char* at, uint64_t* number) noexcept nogil:
    """Append the digits to the number, which may wrap round."""
    while is_digit(at[0]):
        number[0] = 10 * number[0] + (at[0] - c"0")
        at += 1
    return at


cdef int64_t take_integer(const char** at) noexcept nogil:
    """The next word's value, or -1 unless it is an integer of up to nine digits."""
    cdef const char* start = next_word(at[0])
    cdef uint64_t number = 0
    at[0] = read_digits(start, &number)
    return <int64_t>number if 0 < at[0] - start <= 9 and ends_word(at[0][0]) else -1


cdef double take_potential(const char** at) except? -2:
    """The next word's value, or -1 unless it is a finite number without a sign.

    If its digits and its power of ten are both exact in float64, one operation rounds correctly (Clinger, 1990).
    """
    cdef const char* start = next_word(at[0])
    cdef uint64_t number = 0, exponent = 0
    cdef const char* mark = read_digits(start, &number)
    cdef const char* end = read_digits(mark + 1, &number) if mark[0] == c"." else mark
    cdef Py_ssize_t power = mark + 1 - end if end > mark else 0, digits = mark - start - power
    cdef double value
    if end[0] == c"e" or end[0] == c"E":
        mark = end + 1 + (end[1] == c"-" or end[1] == c"+")
        end = read_digits(mark, &exponent)
        if not 0 < end - mark <= 9:
            return -1
        power += -<Py_ssize_t>exponent if (mark - 1)[0] == c"-" else <Py_ssize_t>exponent
    if not (digits and ends_word(end[0])):
        return -1
    at[0] = end
    if digits <= 19 and number <= 1ULL << 53 and -22 <= power <= 22:
        value = <int64_t>number
        return value / POWERS_OF_TEN[-power] if power < 0 else value * POWERS_OF_TEN[power]
    value = PyOS_string_to_double(start, <char**>&end, NULL)
    return value if value < INFINITY else -1


def read_stacks(bytes text not None, Py_ssize_t most_members):
    """Returns the variables' states, all potentials in one array, and each shape's (ids, scopes, view of that array).

    Returns None unless the text is a plain and valid model.
    """
    cdef const char* data = text
    cdef const char* at = next_word(data)
    cdef const char* start = at
    while not ends_word(at[0]):
        at += 1
    if start[:at - start].upper() not in (b"MARKOV", b"BAYES"):
        return None
    cdef vector[int32_t] states, members, stack_of, shape
    cdef vector[Stack] stacks
    cdef Py_ssize_t f, j, k, arity, member, cells = 0, count = take_integer(&at)
    cdef double size
    for _ in range(count):
        states.push_back(take_integer(&at))
        if states.back() < 1:
            return None
    cdef Py_ssize_t factors = take_integer(&at)
    if count < 0 or factors < 0:
        return None
    cdef dict numbers = {}  # of the stacks, by the bytes of their shapes
    shape.resize(most_members + 1)
    for _ in range(factors):
        arity, size = take_integer(&at), 1
        if not 0 <= arity <= most_members:
            return None
        for k in range(arity):
            member = take_integer(&at)
            if not 0 <= member < count:
                return None
            for j in range(<Py_ssize_t>members.size() - k, <Py_ssize_t>members.size()):
                if members[j] == member:
                    return None
            members.push_back(member)
            shape[k] = states[member]
            size *= shape[k]
        if cells + size > len(text):
            return None
        stack_of.push_back(numbers.setdefault((<char*>shape.data())[:arity * sizeof(int32_t)], len(numbers)))
        if stack_of.back() == <int32_t>stacks.size():
            stacks.push_back(Stack(NULL, NULL, NULL, 0, arity, <Py_ssize_t>size))
        stacks[stack_of.back()].count += 1
        cells += <Py_ssize_t>size
    potentials, arrays, cells = new_array(cnp.NPY_FLOAT64, cells), [], 0
    cdef Stack* stack
    for key, j in numbers.items():
        stack = &stacks[j]
        ids, scopes = new_array(cnp.NPY_INT64, stack.count), new_matrix(cnp.NPY_INT32, stack.count, stack.arity)
        tables = potentials[cells:cells + stack.count * stack.size]
        stack.id, stack.scope, stack.table = int64s(ids, 0), int32s(scopes, 0), doubles(tables, 0)
        arrays.append((ids, scopes, tables.reshape(stack.count, *memoryview(key).cast("i"))))
        cells += stack.count * stack.size
    member = 0
    for f in range(factors):
        stack = &stacks[stack_of[f]]
        poll(10 * stack.size)
        if take_integer(&at) != stack.size:
            return None
        for j in range(stack.size):
            stack.table[j] = take_potential(&at)
            if stack.table[j] < 0:
                return None
        for k in range(stack.arity):
            stack.scope[k] = members[member + k]
        stack.id[0] = f
        stack.id += 1
        stack.scope += stack.arity
        stack.table += stack.size
        member += stack.arity
    if next_word(at) != data + len(text):
        return None
    return copied(cnp.NPY_INT32, states.data(), count), potentials, arrays
