"""The best labellings of chains.

    best[t, j] = node[t, j] + max_i (best[t-1, i] + link[i, j])

Each row is shifted so that its largest entry is 0, which keeps float32 precise on long chains. No back
pointers are kept: finding the one that is needed again costs K a token, where keeping all costs K^2.
Ties go to the lowest state.

If i* leads at a token, a state i with best[i] + max_j link[i, j] < min_j link[i*, j] is on no best path to the
next. With a large shared table, a step reads only the rows of the others.
"""

cimport gmcrf._kernels.numpy_api as cnp
from cython cimport floating
from cython.operator cimport dereference, predecrement
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libcpp.set cimport set
from libcpp.utility cimport pair
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, doubles, int32s, new_array
from gmcrf._kernels.chains cimport Chain, fill_padding, first_of, gather_line, list_chains
from gmcrf._kernels.interrupts cimport poll
from gmcrf._kernels.products cimport MAX, strips
from gmcrf._kernels.simd cimport lanes_of, largest, load, maximum, scratch, splat, store
from gmcrf._kernels.tables cimport Table, gather, is_shared

cnp.import_array()

cdef enum:
    MANY_STATES = 48  # from which it pays to look for the rows that matter

# How much worse than the best a labelling is, and where it branches off: see `rank`.
ctypedef pair[double, int64_t] Branch


cdef floating* load_links(vector[floating]& memory, Table nodes, Table links) except NULL nogil:
    """The shared table, if any; then a row of padding, and each row's highest and lowest score."""
    cdef Py_ssize_t i, j, width = nodes.width
    cdef floating* link = scratch(memory, links.size + 3 * width)
    cdef floating* highs = link + links.size + width
    cdef floating* negated = link + links.size
    if is_shared(links):
        gather(links, 0, link)
        for i in range(nodes.states if nodes.states >= MANY_STATES else 0):
            for j in range(width):
                negated[j] = -link[i * width + j] if j < nodes.states else -INFINITY
            highs[i], highs[width + i] = largest(link + i * width, width), -largest(negated, width)
    fill_padding(link + links.size, nodes)
    return link


cdef inline bint step_from_leaders(Table links, const floating* link, floating* best) noexcept nogil:
    """Fills the row `best` from the one before, unless too many states matter."""
    cdef Py_ssize_t i, v, count = 0, states = links.states, width = links.width, lanes = lanes_of(best)
    cdef const floating* before = best - width
    cdef const floating* highs = link + links.size + width
    cdef floating least = highs[width + first_of(before, <floating>0, states)]
    for i in range(states):
        count += not before[i] + highs[i] < least
    if 2 * count > states:
        return False
    for v in range(width // lanes):
        store(best + v * lanes, splat(<floating>-INFINITY))
    for i in range(states):
        if not before[i] + highs[i] < least:
            for v in range(width // lanes):
                store(
                    best + v * lanes,
                    maximum(load(best + v * lanes), splat(before[i]) + load(link + i * width + v * lanes)),
                )
    return True


cdef double forward(Table nodes, Table links, Chain chain, floating* best, floating* link) except? -1 nogil:
    """Fills `best` (length, width) and returns the best score. `link` is from `load_links`."""
    cdef Py_ssize_t t, v, j, width = nodes.width, lanes = lanes_of(best)
    cdef const floating* scores = <const floating*>nodes.dense_data + chain.node * width
    cdef const floating* incoming = link + links.size
    cdef floating top
    cdef double total = 0
    for t in range(chain.length):
        poll(links.size)
        if t:
            if not is_shared(links):
                gather(links, chain.link + t - 1, link)
            if not (nodes.states >= MANY_STATES and is_shared(links) and step_from_leaders(links, link, best)):
                strips(MAX, best, 1, best - width, 0, 1, link, nodes.states, width)
            incoming = best
        for v in range(width // lanes):
            j = v * lanes
            store(best + j, load(incoming + j) + load(scores + j))
        top = largest(best, width)
        total += top
        if top == -INFINITY:
            return total
        for v in range(width // lanes):
            store(best + v * lanes, load(best + v * lanes) - splat(top))
        best += width
        scores += width
    return total


cdef inline const floating* ways_into(
    Table links, Chain chain, Py_ssize_t t, const int32_t* path, const floating* best, floating* ways
) noexcept nogil:
    """The best score through each state at t, given the path after t. The padding of `ways` is -inf."""
    cdef Py_ssize_t i, width = links.width
    if t == chain.length - 1:
        return best + t * width
    if links.shared_data and is_shared(links):
        for i in range(links.states):
            ways[i] = best[t * width + i] + (<const floating*>links.shared_data)[i * width + path[t + 1]]
        return ways
    gather_line(links, chain.link + t, False, path[t + 1], ways)
    for i in range(links.states):
        ways[i] += best[t * width + i]
    return ways


cdef inline int32_t argmax(const floating* row, Py_ssize_t states, Py_ssize_t width) noexcept nogil:
    if states >= MANY_STATES:
        return first_of(row, largest(row, width), states)
    cdef floating top = row[0]
    cdef int32_t i, chosen = 0
    for i in range(1, states):
        chosen = i if row[i] > top else chosen
        top = row[i] if row[i] > top else top
    return chosen


cdef int decode(
    Table nodes, Table links, vector[Chain]& chains, int32_t* paths, double* scores, const floating* _precision
) except -1 nogil:
    cdef vector[floating] fixed, growing
    cdef floating* link = load_links(fixed, nodes, links)
    cdef floating* ways
    cdef floating* best
    cdef int32_t* path
    cdef Py_ssize_t t, width = nodes.width
    cdef Chain chain
    for chain in chains:
        best, path = scratch(growing, (chain.length + 1) * width), paths + chain.node
        ways = best + chain.length * width
        fill_padding(ways, nodes)
        scores[chain.number] = forward(nodes, links, chain, best, link)
        for t in range(chain.length - 1, -1, -1):
            path[t] = argmax(ways_into(links, chain, t, path, best, ways), nodes.states, width)
    return 0


def best(Table nodes not None, Table links not None, offsets):
    """(the state of each token, the score of each chain). A chain with no possible labelling has -inf."""
    cdef vector[Chain] chains
    list_chains(chains, nodes, links, offsets)
    cdef cnp.npy_intp count = len(offsets) - 1
    paths, scores = new_array(cnp.NPY_INT32, nodes.count), cnp.PyArray_ZEROS(1, &count, cnp.NPY_FLOAT64, 0)
    cdef int32_t* path = int32s(paths, 0)
    cdef double* score = doubles(scores, 0)
    with nogil:
        if nodes.is_double:
            decode(nodes, links, chains, path, score, <const double*>NULL)
        else:
            decode(nodes, links, chains, path, score, <const float*>NULL)
    return paths, scores


cdef int rank(
    Table nodes, Table links, Chain chain, size_t wanted, vector[int32_t]& paths, vector[double]& scores,
    floating* best, double top,
) except -1 nogil:
    """Every labelling but the best copies an earlier one after some t, takes another state at t, and is
    the best from there back. So each one found offers its branches, and the best offers are kept.

    `best` and `top` are the results of the forward pass, unless `best` is NULL.
    """
    cdef vector[floating] fixed, memory
    cdef floating* ways = scratch(memory, (1 + chain.length) * nodes.width)
    cdef const floating* through
    cdef int32_t* path
    cdef Py_ssize_t t, i, found, fork = chain.length, length = chain.length, states = nodes.states
    cdef set[Branch] offers
    cdef Branch offer, taken = Branch(0, 0)
    fill_padding(ways, nodes)
    if best == NULL:
        best = ways + nodes.width
        top = forward(nodes, links, chain, best, load_links(fixed, nodes, links))
    while top > -INFINITY:
        poll(length)
        found = scores.size()
        scores.push_back(top - taken.first)
        paths.resize((found + 1) * length)
        path = &paths[found * length]
        if found:
            fork = taken.second // states % length
            path[fork] = taken.second % states
            for t in range(fork + 1, length):
                path[t] = paths[taken.second // states // length * length + t]
        for t in range(fork - 1, -1, -1):
            poll(states)
            through = ways_into(links, chain, t, path, best, ways)
            path[t] = argmax(through, states, nodes.width)
            for i in range(states):
                offer.first = taken.first + through[path[t]] - through[i]
                offer.second = (found * length + t) * states + i
                if i != path[t] and offer.first < INFINITY:
                    if offers.size() < wanted or offer < dereference(offers.rbegin()):
                        offers.insert(offer)
                    if offers.size() > wanted:
                        offers.erase(predecrement(offers.end()))
        if scores.size() >= wanted or offers.empty():
            break
        taken = dereference(offers.begin())
        offers.erase(offers.begin())
    return 0


def n_best(Table nodes not None, Table links not None, offsets, size_t wanted, tops=None, rows=None):
    """For each chain, (labellings (n, length), scores (n,)), best first. Only possible ones are listed.

    `tops` and `rows`, from sparse_viterbi.best, save the forward pass.
    """
    cdef vector[Chain] chains
    cdef vector[int32_t] paths
    cdef vector[double] scores = [0]
    cdef Chain chain
    list_chains(chains, nodes, links, offsets)
    cdef void* known = NULL if rows is None else nodes.numbers(rows, nodes.count * nodes.width)
    cdef const double* known_tops = <const double*>NULL if rows is None else doubles(tops, len(offsets) - 1)
    cdef Py_ssize_t at
    cdef double top
    empty = new_array(cnp.NPY_INT32, 0).reshape(1, 0), copied(cnp.NPY_FLOAT64, scores.data(), 1)
    ranked = [empty] * (len(offsets) - 1)
    for chain in chains:
        with nogil:
            paths.clear()
            scores.clear()
            at, top = chain.node * nodes.width if known else 0, known_tops[chain.number] if known else 0
            if nodes.is_double:
                rank(nodes, links, chain, wanted, paths, scores, <double*>known + at, top)
            else:
                rank(nodes, links, chain, wanted, paths, scores, <float*>known + at, top)
        ranked[chain.number] = (
            copied(cnp.NPY_INT32, paths.data(), paths.size()).reshape(-1, chain.length),
            copied(cnp.NPY_FLOAT64, scores.data(), scores.size()),
        )
    return ranked
