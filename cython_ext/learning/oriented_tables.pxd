# A factor's exponentiated table, kept once for each member with that member's axis last and padded.
# Rows are padded to this build's vectors, which may be narrower than those of the Table that they come from.

from libc.math cimport INFINITY, log
from libc.string cimport memset
from libcpp.vector cimport vector

from gmcrf._kernels.simd cimport VECTOR_BYTES, Vec, exponentiate, load, splat, store, sum_of
from gmcrf._kernels.tables cimport Table, gather, scatter

cdef enum:
    LANES = VECTOR_BYTES // 4


cdef struct Member:
    Py_ssize_t states, width
    Py_ssize_t row  # where its row starts, among one for each member
    Py_ssize_t table, count  # where its copy of the table starts, and the rows of that
    Py_ssize_t inner  # the cells of the members after it


cdef struct Layout:  # of one group
    void* table
    Member* members
    Py_ssize_t arity, span, size  # the floats in a row for each member, and in all copies


cdef inline Layout lay_out(Table table, vector[Member]& members) except *:
    """Append a table's members to a vector that has room for them, and so does not move."""
    cdef Layout layout = Layout(<void*>table, members.data() + members.size(), len(table.shape), 0, 0)
    cdef Py_ssize_t states, width, cells = table.rows * table.states, inner = cells
    for states in table.shape:
        inner //= states
        width = (states + LANES - 1) // LANES * LANES
        members.push_back(Member(states, width, layout.span, layout.size, cells // states, inner))
        layout.span += width
        layout.size += cells // states * width
    if table.width % LANES:
        raise ValueError("the rows of a table must be padded to whole vectors")
    return layout


cdef inline void read_rows(const Layout* layout, Py_ssize_t c, float scale, float* wide, float* out) noexcept nogil:
    """Write scale * the scores of clique c. `wide` is room for them as the Table pads them."""
    cdef const Member* last = &layout.members[layout.arity - 1]
    cdef Py_ssize_t i, j, stride = (<Table>layout.table).width
    gather(<Table>layout.table, c, wide)
    for i in range(last.count):
        for j in range(last.width // LANES):
            store(out + i * last.width + j * LANES, splat(scale) * load(wide + i * stride + j * LANES))


cdef inline void write_rows(
    const Layout* layout, Py_ssize_t c, const float* rows, double weight, float* wide
) noexcept nogil:
    """Give weight * rows back to clique c."""
    cdef const Member* last = &layout.members[layout.arity - 1]
    cdef Py_ssize_t i, j, stride = (<Table>layout.table).width
    memset(wide, 0, last.count * stride * sizeof(float))
    for i in range(last.count):
        for j in range(last.width // LANES):
            store(wide + i * stride + j * LANES, load(rows + i * last.width + j * LANES))
    scatter(<Table>layout.table, c, wide, weight)


cdef inline void orient(const Layout* layout, Py_ssize_t c, float scale, float* wide, float* out) noexcept nogil:
    """Write all copies of exp(scale * clique c's scores), scaled to a largest entry of 1."""
    cdef const Member* last = &layout.members[layout.arity - 1]
    cdef const Member* member
    cdef const float* source
    cdef float* target
    cdef Py_ssize_t k, outer, state, middle, j, middles
    read_rows(layout, c, scale, wide, out + last.table)
    exponentiate(out + last.table, last.count * last.width)
    memset(out, 0, last.table * sizeof(float))
    for k in range(layout.arity - 1):
        member, source = &layout.members[k], out + last.table
        middles = member.inner // last.states
        for outer in range(member.count // member.inner):
            for state in range(member.states):
                target = out + member.table + outer * member.inner * member.width + state
                for middle in range(middles):
                    for j in range(last.states):
                        target[(middle * last.states + j) * member.width] = source[j]
                    source += last.width


cdef inline const float* other_cavities(
    const Layout* layout, Py_ssize_t target, const float* rows, float* products
) noexcept nogil:
    """The outer product of all members' rows but the target's: a number for each row of the target's copy."""
    cdef Py_ssize_t k, i, j, count = 1
    cdef const Member* member
    cdef float product
    if layout.arity == 2:
        return rows + layout.members[1 - target].row
    products[0] = 1
    for k in range(layout.arity):
        if k != target:
            member = &layout.members[k]
            for i in reversed(range(count)):
                product = products[i]
                for j in range(member.states):
                    products[i * member.states + j] = product * rows[member.row + j]
            count *= member.states
    return products


cdef inline void contract(
    const Layout* layout, const float* table, Py_ssize_t target, const float* rows, float* products, float* out
) noexcept nogil:
    """Sum the table times the other members' rows, for each state of the target."""
    cdef const Member* member = &layout.members[target]
    cdef const float* others = other_cavities(layout, target, rows, products)
    cdef const float* column
    cdef Py_ssize_t i, j, width = member.width, count = member.count
    cdef Vec[float] even, odd
    for j in range(width // LANES):
        column, odd = table + member.table + j * LANES, splat(<float>0)
        even = splat(others[count - 1]) * load(column + (count - 1) * width) if count & 1 else odd
        for i in range(count // 2):
            even = even + splat(others[2 * i]) * load(column + 2 * i * width)
            odd = odd + splat(others[2 * i + 1]) * load(column + (2 * i + 1) * width)
        store(out + j * LANES, even + odd)


cdef inline void add_row(float* target, const float* source, float times, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t j
    for j in range(width // LANES):
        store(target + j * LANES, load(target + j * LANES) + splat(times) * load(source + j * LANES))


cdef inline float row_sum(const float* row, Py_ssize_t width) noexcept nogil:
    cdef Vec[float] terms = load(row)
    cdef Py_ssize_t j
    for j in range(1, width // LANES):
        terms = terms + load(row + j * LANES)
    return sum_of(terms)


cdef inline double normalise(float* row, Py_ssize_t width) noexcept nogil:
    """Replace scores by their softmax, which is zeros if all are -inf, and return the log of the normaliser."""
    cdef double top = exponentiate(row, width)
    cdef Py_ssize_t j
    if top == -INFINITY:
        return top
    cdef float total = row_sum(row, width)
    for j in range(width // LANES):
        store(row + j * LANES, load(row + j * LANES) / splat(total))
    return top + log(total)
