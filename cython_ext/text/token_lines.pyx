"""The scanner of column files and CoNLL-U: UTF-8 bytes to the spans of their cells.

A span is a pair (begin, end) of byte positions. A blank is a space or a tab, and nothing else.
"""

cimport cython
cimport gmcrf._kernels.numpy_api as cnp
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memchr, memcmp
from libcpp.vector cimport vector

from gmcrf._kernels.arrays cimport copied, indices_of, int32s, int64s, new_array, new_matrix
from gmcrf._kernels.strings cimport Keys, Strings, end_key, write

cnp.import_array()

cdef enum:
    BATCH = 1024  # cells interned at a time, so that their keys stay in the first-level cache

cdef enum Kind:
    TOKEN
    EMPTY
    DOCUMENT
    IGNORED
    BAD_WIDTH
    BAD_ID
    RESTARTED_ID

cdef struct Span:
    int64_t begin
    int64_t end


cdef inline bint is_blank(char byte) noexcept nogil:
    return byte == c" " or byte == c"\t"


cdef inline bint is_break(char byte) noexcept nogil:
    return byte == c"\n" or byte == c"\r"


cdef inline int break_size(const char* at) noexcept nogil:
    """A line ends in LF, CR, CR LF, or the CR CR LF that a second conversion for Windows leaves."""
    if at[0] == c"\r":  # looking ahead stops at the NUL after every bytes object
        if at[1] == c"\n":
            return 2
        if at[1] == c"\r" and at[2] == c"\n":
            return 3
    return 1


cdef inline bint starts(const char* text, Span span, const char* word, Py_ssize_t size) noexcept nogil:
    """Whether the first word of a span is `word`."""
    return (
        span.end - span.begin >= size
        and memcmp(text + span.begin, word, size) == 0
        and (span.end - span.begin == size or is_blank(text[span.begin + size]))
    )


cdef const char* whole_lines(bytes text) except NULL:
    """The loops below stop at a line break and need no other bound."""
    if not text or not is_break((<const char*>text)[len(text) - 1]):
        raise ValueError("the text must end with a line break")
    return text


cdef inline Py_ssize_t split(
    const char* text, Py_ssize_t at, bint tabs, Span* cells, Py_ssize_t width
) noexcept nogil:
    """Count the cells of the line at `at`. With `tabs`, only blanks that include a tab divide cells.

    The first `width` go to `cells`; `cells[width]` gets the blanks before the line break.
    """
    cdef Py_ssize_t count = 0, gap
    cdef bint divides = True
    while True:
        gap = at
        while is_blank(text[at]):
            divides |= text[at] == c"\t"
            at += 1
        if is_break(text[at]):
            cells[width].begin, cells[width].end = gap, at
            return count
        if divides:
            if count < width:
                cells[count].begin = at
            count += 1
        while <unsigned char>text[at] > 32 or not (is_blank(text[at]) or is_break(text[at])):
            at += 1
        if count <= width:
            cells[count - 1].end = at
        divides = not tabs


cdef inline bint joins_file(const char* at) noexcept nogil:
    """Whether a line opens with the byte-order mark of a joined file. Before a blank, the mark is a token."""
    return at[0] == <char>0xEF and at[1] == <char>0xBB and at[2] == <char>0xBF and not is_blank(at[3])


cdef inline Kind comment_kind(const char* text, Py_ssize_t at, Py_ssize_t end) noexcept nogil:
    at += 1
    while text[at] == c" ":
        at += 1
    return DOCUMENT if starts(text, Span(at, end), b"newdoc", 6) else IGNORED


cdef inline Kind conllu_kind(const char* text, Span cell, bint inside) noexcept nogil:
    """What a row is, by its ID. `inside`: whether its sentence has words already."""
    cdef Py_ssize_t at = cell.begin
    while c"0" <= text[at] <= c"9":
        at += 1
    if at == cell.begin:
        return IGNORED if not inside and starts(text, cell, b"ID", 2) else BAD_ID  # a header row
    if at == cell.end or is_blank(text[at]):
        return RESTARTED_ID if inside and starts(text, cell, b"1", 1) else TOKEN
    return IGNORED if text[at] in b"-." and c"0" <= text[at + 1] <= c"9" else BAD_ID


cdef bint split_at_each_tab(const char* text, Py_ssize_t at, Span* cells, Py_ssize_t width) noexcept nogil:
    """Whether the line has `width` cells if some may be empty."""
    cdef Py_ssize_t k
    for k in range(width):
        if k:
            if text[at] != c"\t":
                return False
            at += 1
        cells[k].begin = at
        while text[at] != c"\t" and not is_break(text[at]):
            at += 1
        cells[k].end = at
    cells[width].begin = at
    while is_blank(text[at]):
        at += 1
    cells[width].end = at
    return is_break(text[at])


cdef inline bint split_again(
    const char* text, Py_ssize_t at, bint tabs, Span* cells, Py_ssize_t width, Py_ssize_t count
) noexcept nogil:
    """Whether a row of `count` cells has `width` when read in another way that its file allows."""
    cdef Py_ssize_t end = at
    if not tabs:
        return width > 1 and split(text, at, True, cells, width) == width
    while text[end] == c" ":
        end += 1
    if end > at and text[end] == c"\t" and count == width - 1:  # the token is itself a space
        split(text, end, True, cells + 1, width - 1)
        cells[0] = Span(at, end)
        return True
    if count == 1 and split(text, at, False, cells, width) == width:
        return True
    return count < width and split_at_each_tab(text, at, cells, width)


@cython.final
cdef class Rows:
    """The token rows of a text, whose first line has the number `line`.

    In CoNLL-U, `id_column` is that of the IDs, or -1. In a column file, `is_comment(line, inside)` is asked about
    each line that starts with #; `inside` is whether its sequence has a token already.

    spans      for each of the columns `wanted`, int64 (tokens, 2); column `width` is the trailing blanks
    lines      the line number of each token
    offsets    of the sequences, over tokens
    documents  the sequences that follow the start of a document
    markers    int64 (n, 3): the trailing blanks and the number of cells of each -DOCSTART- line
    fault      None, or (line, cause, cells) for the row at which scanning stopped
    """

    cdef readonly object spans, lines, offsets, documents, markers, fault

    def __init__(
        self, bytes text not None, int64_t line, Py_ssize_t width, bint tabs, bint conllu, wanted,
        Py_ssize_t id_column=0, is_comment=None,
    ):
        cdef const char* data = whole_lines(text)
        cdef Py_ssize_t size = len(text), kept = len(wanted), at = 0, tokens = 0, count = 0, k
        if not 0 < width < 1 << 30:
            raise ValueError("a row needs at least one column")
        if id_column >= width:
            raise ValueError("the IDs must be in one of the columns")
        cdef const int32_t* columns = indices_of(wanted, kept, 0, width + 1)
        cdef Py_ssize_t room = min(line_count(text), size // width)
        spans, lines = new_matrix(cnp.NPY_INT64, kept, 2 * room), new_array(cnp.NPY_INT64, room)
        cdef Span* span_of = <Span*>int64s(spans, 2 * kept * room)
        cdef int64_t* line_of = int64s(lines, room)
        cdef vector[int64_t] offsets = [0], documents, markers
        cdef vector[Span] row = vector[Span](width + 1)
        cdef Span* cells = row.data()
        cdef Kind kind = EMPTY
        cdef bint inside, is_marker, asks = is_comment is not None
        with nogil:
            while at < size:
                if joins_file(data + at):
                    at += 3
                    if tokens > offsets.back():
                        offsets.push_back(tokens)
                count = split(data, at, tabs, cells, width)
                kind, inside, is_marker = TOKEN, tokens > offsets.back(), False
                if count == 0:
                    kind = EMPTY
                elif conllu:
                    if data[cells[0].begin] == c"#" and (id_column == 0 or count != width):
                        kind = comment_kind(data, cells[0].begin, cells[width].begin)
                    elif 0 <= id_column < count:
                        kind = conllu_kind(data, cells[id_column], inside)
                elif data[cells[0].begin] == c"#" and asks:
                    with gil:
                        if is_comment(data[cells[0].begin:cells[width].begin].decode(), inside):
                            kind = comment_kind(data, cells[0].begin, cells[width].begin)
                elif starts(data, cells[0], b"-DOCSTART-", 10):
                    kind, is_marker = DOCUMENT, True
                if kind == TOKEN and count != width and not split_again(data, at, tabs, cells, width, count):
                    kind = BAD_WIDTH
                if kind == TOKEN:
                    for k in range(kept):
                        span_of[k * room + tokens] = cells[columns[k]]
                    line_of[tokens] = line
                    tokens += 1
                elif kind >= BAD_WIDTH:
                    break
                elif kind != IGNORED and tokens > offsets.back():
                    offsets.push_back(tokens)
                if kind == DOCUMENT:
                    documents.push_back(offsets.size() - 1)
                    if is_marker:
                        markers.push_back(cells[width].begin)
                        markers.push_back(cells[width].end)
                        markers.push_back(split(data, at, False, cells, width))
                at = cells[width].end + break_size(data + cells[width].end)
                line += 1
            if tokens > offsets.back():
                offsets.push_back(tokens)
        self.spans = list(spans.reshape(kept, room, 2)[:, :tokens])
        self.lines = lines[:tokens]
        self.offsets = copied(cnp.NPY_INT64, offsets.data(), offsets.size())
        self.documents = copied(cnp.NPY_INT64, documents.data(), documents.size())
        self.markers = copied(cnp.NPY_INT64, markers.data(), markers.size()).reshape(-1, 3)
        if kind >= BAD_WIDTH:
            self.fault = line, {BAD_WIDTH: "width", BAD_ID: "id", RESTARTED_ID: "restart"}[kind], count


def intern(bytes text not None, spans, Strings table not None):
    """The int32 number of each span's bytes in `table`, which grows."""
    cdef const char* data = text
    cdef Py_ssize_t size = len(text), count = len(spans), first = 0, t
    cdef const Span* span = <const Span*>int64s(spans, 2 * count)
    codes = new_array(cnp.NPY_INT32, count)
    cdef int32_t* code = int32s(codes, count)
    cdef Keys keys = Keys()
    with nogil:
        while first < count:
            keys.clear()
            for t in range(first, min(first + BATCH, count)):
                if not 0 <= span[t].begin <= span[t].end <= size:
                    raise ValueError("a span lies outside the text")
                write(keys, data + span[t].begin, span[t].end - span[t].begin)
                end_key(keys)
            table.number(keys, code + first, True)
            first += BATCH
    return codes


def decoded(Strings table not None):
    """The strings of a table, as a list of str."""
    cdef const char* text = table.keys.text
    cdef const int64_t* bounds = table.keys.bounds.data()
    cdef Py_ssize_t i
    return [
        PyUnicode_DecodeUTF8(text + bounds[i], bounds[i + 1] - bounds[i], NULL) for i in range(len(table))
    ]


def each_line(bytes text not None):
    """Yield (content, line break) for each line. The last may have no break."""
    cdef const char* data = text
    cdef Py_ssize_t at = 0, end, after, size = len(text)
    while at < size:
        end = at
        while end < size and not is_break(data[end]):
            end += 1
        after = end + break_size(data + end)
        yield text[at:end], text[end:after]
        at = after


def cell_count(bytes content not None, bint tabs):
    cdef bytes line = content + b"\n"
    cdef Span[1] trailing
    return split(line, 0, tabs, trailing, 0)


cpdef Py_ssize_t line_count(bytes text) except -1:
    """The number of line breaks."""
    cdef const char* data = text
    cdef Py_ssize_t at, count = 0, size = len(text)
    with nogil:
        for at in range(size):
            count += data[at] == c"\n"
        if memchr(data, c"\r", size):
            for at in range(size):
                count += data[at] == c"\r" and break_size(data + at) == 1
    return count


def last_sequence_end(bytearray text not None, Py_ssize_t seen):
    """The position after the last empty line, or 0. The first `seen` bytes are known to hold none."""
    cdef const char* data = text
    cdef Py_ssize_t at, end, size = len(text), settled = size
    while settled > max(size - 2, 0) and data[settled - 1] == c"\r":  # more of this break may follow
        settled -= 1
    for end in range(settled, max(seen, 2) - 2, -1):
        at = end - 1
        if not is_break(data[at]) or break_size(data + at) > 1:
            continue
        while at > 0 and break_size(data + at - 1) == end - at + 1:
            at -= 1
        while at > 0 and is_blank(data[at - 1]):
            at -= 1
        if at == 0 or is_break(data[at - 1]):
            return end
    return 0
