"""The scanner of Penn brackets: UTF-8 bytes to nodes in preorder, without recursion.

Only ASCII white space parts tokens, so a no-break space stays inside its word.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t
from libc.string cimport strncmp
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, int32s, new_array
from gmcrf._kernels.strings cimport Keys, Strings, end_key, key_count, write

cnp.import_array()


class Fault(Exception):
    """Its arguments are a byte position and a cause."""


cdef inline bint is_space(char byte) noexcept nogil:
    return byte == c" " or c"\t" <= byte <= c"\r"


cdef tuple interned(Keys keys):
    cdef Strings table = Strings()
    codes = new_array(cnp.NPY_INT32, key_count(keys))
    table.number(keys, int32s(codes, 0), True)
    return [table[i].decode("utf-8", "surrogatepass") for i in range(len(table))], codes


@cython.final
cdef class Scanner:
    cdef const char* text  # ends in a NUL, so text[size] may be read
    cdef Py_ssize_t at, size
    cdef vector[int32_t] parents, ends
    cdef vector[int64_t] label_starts, tree_starts
    cdef Keys labels, words

    cdef inline char peek(self) noexcept:
        """Pass over white space, and give the next byte."""
        while is_space(self.text[self.at]):
            self.at += 1
        return self.text[self.at]

    cdef inline Py_ssize_t token(self) noexcept:
        """Pass over a label or a word, and give its size."""
        cdef Py_ssize_t begin = self.at, end = self.at
        while end < self.size and not (is_space(self.text[end]) or c"(" <= self.text[end] <= c")"):
            end += 1
        self.at = end
        return end - begin

    cdef str shown(self):
        cdef Py_ssize_t begin = self.at
        return repr(PyUnicode_DecodeUTF8(self.text + begin, min(self.token(), 40), "ignore"))

    cdef int trees(self) except -1:
        while self.peek() or self.at < self.size:
            if self.text[self.at] == c"(":
                self.tree()
            elif strncmp(self.text + self.at, b"\xef\xbb\xbf", 3) == 0:  # left by joining files
                self.at += 3
            elif self.text[self.at] == c")":
                raise Fault(self.at, "unbalanced brackets: a ')' closes nothing")
            else:
                raise Fault(self.at, f"{self.shown()} is outside any bracket; a tree starts with '('")
        return 0

    cdef int tree(self) except -1:
        self.tree_starts.push_back(self.at)
        self.at += 1
        if self.peek() != c"(":
            return self.nodes(self.node(-1))
        if self.has_sibling():  # the outer bracket has no label, but is needed as the root
            return self.nodes(self.add(-1, -1, b"TOP", 3))
        self.at += 1
        self.nodes(self.node(-1))
        if self.peek() != c")":
            self.unclosed()
        self.at += 1
        return 0

    cdef bint has_sibling(self) noexcept:
        """Whether another bracket follows the one that opens here."""
        cdef Py_ssize_t at = self.at + 1, depth = 1
        while depth and at < self.size:
            depth += (self.text[at] == c"(") - (self.text[at] == c")")
            at += 1
        while is_space(self.text[at]):
            at += 1
        return self.text[at] == c"("

    cdef int nodes(self, int32_t inside) except -1:
        """The rest of the open phrase `inside`, and of those above it."""
        while inside >= 0:
            if self.peek() == c"(":
                self.at += 1
                inside = self.node(inside)
            elif self.text[self.at] == c")":
                self.at += 1
                self.ends[inside] = self.parents.size()
                inside = self.parents[inside]
            elif self.at == self.size:
                self.unclosed()
            else:
                raise Fault(self.at, f"the word {self.shown()} needs a bracket and a tag of its own")
        return 0

    cdef inline int32_t add(self, int32_t parent, int64_t start, const char* label, Py_ssize_t size) except -1:
        """Add a node, and give its number."""
        self.parents.push_back(parent)
        self.ends.push_back(self.parents.size())
        self.label_starts.push_back(start)
        write(self.labels, label, size)
        end_key(self.labels)
        return self.parents.size() - 1

    cdef int32_t node(self, int32_t parent) except -2:
        """Add the node whose '(' was just passed. Gives the innermost phrase that is then open."""
        if self.peek() == c"(":  # only the next tree can start like this
            self.unclosed()
        cdef Py_ssize_t size = self.token()
        cdef int32_t number = self.add(parent, self.at - size, self.text + self.at - size, size)
        if self.peek() == c"(":
            return number
        if self.text[self.at] == c")":
            raise Fault(self.at, "a bracket needs a label and then a word or children")
        size = self.token()
        write(self.words, self.text + self.at - size, size)
        end_key(self.words)
        if self.peek() == c")":
            self.at += 1
            return parent
        if self.at == self.size:
            self.unclosed()
        if self.text[self.at] == c"(":
            raise Fault(self.at, "a '(' follows a word: a ')' is missing, or the word has no tag")
        raise Fault(self.at, f"{self.shown()} is a second word in one bracket")

    cdef int unclosed(self) except -1:
        raise Fault(self.tree_starts.back(), "unbalanced brackets: the tree that starts here lacks a ')'")


def scan(bytes text not None):
    """(parents, ends, labels, words, label starts, tree starts), or a Fault.

    Node v and those below it are v to ends[v] - 1. Labels and words are (types, codes), with a code for each
    node and for each leaf. Starts are byte positions, and -1 for a TOP that the text does not spell.
    """
    cdef Scanner scanner = Scanner()
    scanner.text, scanner.size, scanner.labels, scanner.words = text, len(text), Keys(), Keys()
    scanner.trees()
    cdef Py_ssize_t count = scanner.parents.size()
    return (
        copied(cnp.NPY_INT32, scanner.parents.data(), count),
        copied(cnp.NPY_INT32, scanner.ends.data(), count),
        interned(scanner.labels),
        interned(scanner.words),
        copied(cnp.NPY_INT64, scanner.label_starts.data(), count),
        copied(cnp.NPY_INT64, scanner.tree_starts.data(), scanner.tree_starts.size()),
    )
