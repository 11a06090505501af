"""Feature templates over columns, to attribute numbers.

An attribute is a string, such as `U05:the/cat`, but strings are built only for what is new:

    a view     is a function of a column, such as a suffix; it runs once per word type
    an atom    is a view at some position near a clique; its value is a small integer
    a pattern  is atoms between literal text; a memo maps its atoms' values to the attribute's number

Patterns that differ only by a shift, such as the bigrams of a window, number their tuples of values in one map, which
the first of them leaves in the cache for the others.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport indices_of, int32s, new_matrix, offsets_of
from gmcrf._kernels.int_maps cimport PairMap, home_of, number_of, reserve_pairs
from gmcrf._kernels.strings cimport Keys, Strings, end_key, key_count, write_key, write_text

cnp.import_array()

cdef extern from "simd.h" nogil:
    void prefetch(const void* address)

cdef enum:
    AHEAD = 16  # cliques between a prefetch and its use
    TILE = 64  # cliques whose rows of the result stay in the first cache
    ABSENT = -1  # a view gave None, or the attribute is not in the vocabulary
    UNSEEN = -2  # in a memo: not looked up yet
    ASKED = -3  # in a memo: waiting for this block's look-up

cdef struct Atom:
    Py_ssize_t view
    Py_ssize_t member  # of the clique's scope
    Py_ssize_t offset
    bint absolute  # the offset counts from the sequence's start or, if negative, from its end
    Py_ssize_t padding  # padding[this + d] is the value d > 0 places past the end, or -d before the start

cdef struct Step:  # one atom of one pattern
    Py_ssize_t atom
    Py_ssize_t literal  # the text after it
    Py_ssize_t tuples  # its map


@cython.final
cdef class Lexicon:
    """The word types of one column, with the value of each of its views."""

    cdef list functions, values  # per view: how it is made; the Strings of its values
    cdef dict rows_by_type
    cdef vector[vector[int32_t]] table  # [view][row]
    cdef list types  # of the last column, whose blocks often share one list
    cdef vector[int32_t] rows_by_code

    def __cinit__(self, list functions):
        if not all([-1 <= base < view for view, (base, _) in enumerate(functions)]):
            raise ValueError("a view starts from the types or from an earlier view")
        self.functions, self.values = functions, [Strings() for _ in functions]
        self.rows_by_type = {}
        self.table.resize(len(functions))

    cdef int intern(self, Py_ssize_t view, list texts, vector[int32_t]& numbers) except -1:
        cdef Keys keys = Keys()
        cdef Py_ssize_t i, done = numbers.size(), count = len(texts)
        for text in texts:
            write_text(keys, b"" if text is None else text)
            end_key(keys)
        numbers.resize(done + count)
        (<Strings>self.values[view]).number(keys, numbers.data() + done, True)
        for i in range(count):
            if texts[i] is None:
                numbers[done + i] = ABSENT
        return 0

    cdef int read(self, list types, codes, Py_ssize_t size, int32_t* out) except -1:
        """out (views, size): each view's value at each token."""
        cdef const int32_t* code = indices_of(codes, size, 0, len(types))
        cdef Py_ssize_t t, view
        cdef const int32_t* values
        cdef list new = []
        if types is not self.types or len(types) != <Py_ssize_t>self.rows_by_code.size():
            self.types = types
            self.rows_by_code.assign(len(types), UNSEEN)
        for t in range(size):
            if self.rows_by_code[code[t]] == UNSEEN:
                word = types[code[t]]
                row = self.rows_by_type.get(word)
                if row is None:
                    row = self.rows_by_type[word] = len(self.rows_by_type)
                    new.append(word)
                self.rows_by_code[code[t]] = row
        if new:
            made = [new]
            for view, (base, function) in enumerate(self.functions):
                made.append(function(made[base + 1]))
                if len(made[view + 1]) != len(new):
                    raise ValueError("a view must give one value per type")
                self.intern(view, made[view + 1], self.table[view])
        cdef const int32_t* rows = self.rows_by_code.data()
        for view in range(<Py_ssize_t>self.table.size()):
            values = self.table[view].data()
            for t in range(size):
                out[view * size + t] = values[rows[code[t]]]
        return 0


@cython.final
cdef class Expander:
    """Expands patterns into numbers from one vocabulary. It remembers, so it serves one thread at a time.

    views     per column: (an earlier view of it or -1, a function of that view's strings or of the types)
    atoms     (view, member, offset, absolute, values before the start, values past the end), nearest first;
              views are here numbered through all columns
    patterns  (literals, atom numbers), with one literal more than atoms
    """

    cdef Strings vocabulary
    cdef bint grow
    cdef list lexicons, values
    cdef vector[void*] value_keys  # the Keys of each of `values`
    cdef Keys literals, keys
    cdef vector[Atom] atoms
    cdef vector[int32_t] padding
    cdef vector[Step] steps
    cdef vector[Py_ssize_t] first_steps, first_literals  # per pattern
    cdef vector[PairMap] tuples  # (the code of the steps before, a value) -> a code
    cdef vector[vector[int32_t]] memos  # per pattern: code -> attribute
    cdef vector[int32_t] viewed, found, codes  # (views, tokens), (atoms, cliques), (patterns, cliques)
    cdef vector[int32_t] begins, ends  # per token, of its sentence
    cdef vector[int32_t] asked  # cliques whose attributes are to be looked up, pattern after pattern
    cdef vector[Py_ssize_t] asked_ends  # per pattern

    def __cinit__(self, views, atoms, patterns, Strings vocabulary not None, bint grow):
        self.vocabulary, self.grow = vocabulary, grow
        self.lexicons = [Lexicon(list(functions)) for functions in views]
        self.values = [values for lexicon in self.lexicons for values in (<Lexicon>lexicon).values]
        for strings in self.values:
            self.value_keys.push_back(<void*>(<Strings>strings).keys)
        self.literals, self.keys = Keys(), Keys()
        owners = [(self.lexicons[c], view) for c, functions in enumerate(views) for view in range(len(functions))]
        for view, member, offset, absolute, before, after in atoms:
            if view < 0 or min(len(before), len(after)) < abs(offset) + absolute:
                raise ValueError("an atom needs a view, and padding as far as it reaches")
            lexicon, own_view = owners[view]
            self.atoms.push_back(Atom(view, member, offset, absolute, self.padding.size() + len(before)))
            (<Lexicon>lexicon).intern(own_view, [*reversed(before), None, *after], self.padding)
        maps = {}
        for literals, numbers in patterns:
            if len(literals) != len(numbers) + 1 or not all([0 <= n < len(atoms) for n in numbers]):
                raise ValueError("a pattern is atoms between literals")
            self.first_steps.push_back(self.steps.size())
            self.first_literals.push_back(key_count(self.literals))
            for i, literal in enumerate(literals):
                if i:
                    shift = atoms[numbers[0]][2]
                    form = tuple([(atoms[n][0], atoms[n][1], atoms[n][2] - shift) for n in numbers[:i]])
                    number = maps.setdefault(form, len(maps))
                    self.steps.push_back(Step(numbers[i - 1], key_count(self.literals), number))
                write_text(self.literals, literal)
                end_key(self.literals)
        self.first_steps.push_back(self.steps.size())
        self.tuples.resize(len(maps))
        self.memos.resize(len(patterns))
        self.asked_ends.resize(len(patterns) + 1)

    def remembered(self):
        """Roughly how many entries the memos and lexicons hold."""
        cdef size_t p, total = 0
        for p in range(self.memos.size()):
            total += self.memos[p].size()
        for lexicon in self.lexicons:
            total += len((<Lexicon>lexicon).rows_by_type) * (4 + (<Lexicon>lexicon).table.size() // 2)
        return total

    cdef void locate(
        self, Atom atom, const int32_t* viewed, const int32_t* scopes, Py_ssize_t arity, Py_ssize_t count, int32_t* out
    ) noexcept nogil:
        """The atom's value at each clique."""
        cdef const int32_t* padding = &self.padding[atom.padding]
        cdef Py_ssize_t c, t, begin, end
        for c in range(count):
            t = scopes[c * arity + atom.member]
            if t < 0:
                out[c] = ABSENT
                continue
            begin, end = self.begins[t], self.ends[t]
            t = atom.offset + (t if not atom.absolute else end if atom.offset < 0 else begin)
            out[c] = padding[t - begin] if t < begin else padding[t - end + 1] if t >= end else viewed[t]

    cdef int encode(self, Py_ssize_t pattern, Py_ssize_t count) except -1 nogil:
        """One code per clique for the pattern's values. Codes that the memo lacks are noted in `asked`."""
        cdef int32_t* codes = self.codes.data() + pattern * count
        cdef const int32_t* values
        cdef Py_ssize_t step, c, first = self.first_steps[pattern], last = self.first_steps[pattern + 1]
        cdef Py_ssize_t kinds = 1  # of code
        cdef PairMap* tuples
        if first == last:
            for c in range(count):
                codes[c] = 0
        for step in range(first, last):
            values = self.found.data() + self.steps[step].atom * count
            if step == first:
                if count:  # or else the pointers may be null
                    memcpy(codes, values, count * sizeof(int32_t))
                kinds = key_count(<Keys>self.value_keys[self.atoms[self.steps[step].atom].view])
            else:
                tuples = &self.tuples[self.steps[step].tuples]
                reserve_pairs(tuples, count)
                for c in range(count):
                    if c + AHEAD < count:
                        prefetch(&tuples.entries[home_of(tuples, codes[c + AHEAD], values[c + AHEAD])])
                    codes[c] = ABSENT if codes[c] | values[c] < 0 else number_of(tuples, codes[c], values[c])
                kinds = tuples.count
        if <Py_ssize_t>self.memos[pattern].size() < kinds + 1:
            self.memos[pattern].resize(kinds + 1, UNSEEN)
            self.memos[pattern][0] = ABSENT
        cdef int32_t* memo = self.memos[pattern].data() + 1  # so that the code ABSENT has an entry
        cdef Py_ssize_t asks = self.asked_ends[pattern]
        if <Py_ssize_t>self.asked.size() <= asks + count:
            self.asked.resize(asks + count + 1)
        cdef int32_t* asked = self.asked.data()
        cdef Py_ssize_t unseen = asks
        cdef bint is_new
        for c in range(count):  # too many are unseen for a branch, and a write to the memo would hold up its reads
            asked[unseen] = c
            unseen += memo[codes[c]] == UNSEEN
        for step in range(asks, unseen):
            c = asked[step]
            is_new, memo[codes[c]] = memo[codes[c]] == UNSEEN, ASKED
            asked[asks] = c
            asks += is_new
        self.asked_ends[pattern + 1] = asks
        return 0

    cdef int look_up(self, Py_ssize_t count) except -1:
        """Spell out the attributes in `asked` and put their numbers in the memos."""
        cdef vector[int32_t] numbers = vector[int32_t](self.asked_ends.back())
        cdef Py_ssize_t i, pattern, step, atom
        with nogil:
            self.keys.clear()
            for pattern in range(<Py_ssize_t>self.memos.size()):
                for i in range(self.asked_ends[pattern], self.asked_ends[pattern + 1]):
                    write_key(self.keys, self.literals, self.first_literals[pattern])
                    for step in range(self.first_steps[pattern], self.first_steps[pattern + 1]):
                        atom = self.steps[step].atom
                        write_key(
                            self.keys, <Keys>self.value_keys[self.atoms[atom].view],
                            self.found[atom * count + self.asked[i]],
                        )
                        write_key(self.keys, self.literals, self.steps[step].literal)
                    end_key(self.keys)
            self.vocabulary.number(self.keys, numbers.data(), self.grow)
            for pattern in range(<Py_ssize_t>self.memos.size()):
                for i in range(self.asked_ends[pattern], self.asked_ends[pattern + 1]):
                    self.memos[pattern][self.codes[pattern * count + self.asked[i]] + 1] = numbers[i]
        return 0

    def expand(self, list columns not None, offsets, scopes):
        """The attribute of each pattern at each clique, as (cliques, patterns); -1 where there is none.

        A member of a scope may be -1, for none. After an exception the memos are incomplete, and the expander must
        be dropped.
        """
        cdef const int64_t* tokens = offsets_of(offsets, 2147483647)
        cdef Py_ssize_t sequences = len(offsets) - 1, size = tokens[sequences], view = 0
        cdef Py_ssize_t a, p, c, count = len(scopes), arity = scopes.shape[1], patterns = self.memos.size()
        cdef const int32_t* members = indices_of(scopes, count * arity, -1, size)
        cdef const int32_t* memo
        cdef const int32_t* own
        cdef Lexicon lexicon
        cdef Atom atom
        for atom in self.atoms:
            if not -arity <= atom.member < arity:
                raise ValueError(f"a feature reads member {atom.member} of cliques of {arity}")
        self.viewed.resize(len(self.values) * size)
        for lexicon, (types, codes) in zip(self.lexicons, columns, strict=True):
            lexicon.read(types, codes, size, self.viewed.data() + view * size)
            view += lexicon.table.size()
        ids = new_matrix(cnp.NPY_INT32, count, patterns)
        cdef int32_t* out = int32s(ids, 0)
        with nogil:
            self.found.resize(self.atoms.size() * count)
            self.codes.resize(patterns * count)
            self.begins.clear()
            self.ends.clear()
            for c in range(sequences):
                self.begins.resize(tokens[c + 1], tokens[c])
                self.ends.resize(tokens[c + 1], tokens[c + 1])
            for a in range(<Py_ssize_t>self.atoms.size()):
                atom = self.atoms[a]
                atom.member += arity if atom.member < 0 else 0
                self.locate(
                    atom, self.viewed.data() + atom.view * size, members, arity, count, self.found.data() + a * count
                )
            for p in range(patterns):
                self.encode(p, count)
        if self.asked_ends.back():
            self.look_up(count)
        with nogil:
            for a in range((count + TILE - 1) // TILE):
                for p in range(patterns):
                    memo, own = self.memos[p].data() + 1, self.codes.data() + p * count
                    for c in range(a * TILE, min((a + 1) * TILE, count)):
                        out[c * patterns + p] = memo[own[c]]
        return ids
