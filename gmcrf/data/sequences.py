"""Packed inputs: many sequences, with their tokens numbered end to end."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self, cast, overload

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array, Offsets, offsets_from, ranges
from gmcrf.errors import DataError


class Column(NamedTuple):
    """One string per token: token t holds `types[codes[t]]`. A type of None is a missing value."""

    types: list[Any]
    codes: Array  # int32

    def values(self) -> list[Any]:
        return packing.take(self.types, self.codes)


class Row(tuple[str, ...]):
    """A token's columns. A plain tuple, by contrast, lists the token's features."""

    __slots__ = ()


class Extents(Protocol):
    """Where each input of a batch lies among its tokens. `first` is the number of the first input, for messages."""

    offsets: Offsets
    sentences: Offsets
    documents: Offsets | None
    first: int

    def place(self, token: int) -> str: ...


class Lengths:
    """The `Extents` of inputs that are known only by their scores."""

    documents: Offsets | None = None

    def __init__(self, offsets: Offsets, first: int = 0) -> None:
        self.offsets, self.sentences, self.first = offsets, offsets, first

    def place(self, token: int) -> str:
        sequence = int(self.offsets.searchsorted(token, side="right")) - 1
        return f"sequence {sequence}, " * (len(self.offsets) > 2) + f"token {token - self.offsets[sequence]}"


class Token(NamedTuple):
    """A word of a text, which is `text[start:end]`. A model reads it as its word."""

    start: int
    end: int
    word: str


class Sentence(list[Any]):
    """A sequence from a file. It remembers the file's layout, and its place in any document, wherever it is taken."""

    layout: Any = None
    document: "Document | None" = None
    start: int = 0  # of its tokens in the document


class Document(Sentence):
    """One sequence made of sentences, or an image made of rows. It is the list of all their tokens.

    Chains, and features that look to the side, stop at the end of each sentence; other cliques may reach across.
    """

    def __init__(self, sentences: Iterable[Any] = ()) -> None:
        tokens, self.offsets = packing.flatten(sentences, 0)
        super().__init__(tokens)


class Context(NamedTuple):
    """The whole documents that a batch's sequences lie in. A sequence outside any document is one itself."""

    corpus: "Sequences"
    documents: Offsets  # over the tokens of the corpus
    tokens: Array  # where each token of the batch lies in the corpus


class Sequences(Sequence[Any]):
    """A list of sequences, packed. Sequence i holds tokens `offsets[i]` up to `offsets[i + 1]`."""

    offsets: Offsets
    sentences: Offsets  # the same object, unless the sequences are documents
    documents: Offsets | None = None  # if they are: each one's share of the sentences
    size: int  # tokens in all
    tokens: list[Any]
    first: int  # the number of sequence 0 in the caller's list, for messages
    layout: Any = None  # which of a file's columns these are; a model keeps it
    runs: Offsets | None = None  # if its sequences are the sentences of documents: each one's share of them
    _whole: "Sequences | None" = None  # the batch with `runs` that this is a part of
    _skipped = 0  # sequences of that batch before this one's; `first` may be renumbered

    @abstractmethod
    def column(self, key: int | str) -> Column:
        """One field of every token."""

    @abstractmethod
    def part(self, begin: int, end: int) -> Self:
        """Sequences `begin` up to `end`."""

    def take(self, sequences: Array) -> "Sequences":
        """These sequences."""
        return TokenLists([self[i] for i in sequences.tolist()])

    def place(self, token: int) -> str:
        """Where a token is, in words for an error message."""
        sequence = int(np.searchsorted(self.offsets, token, side="right")) - 1
        return f"sequence {self.first + sequence}, token {token - self.offsets[sequence]}"

    def blocks(self, tokens: int) -> list[Self]:
        """Consecutive parts of about `tokens` tokens each. No sequence is cut."""
        if self.size <= tokens:
            return [self]
        marks = np.linspace(0, self.size, -(-self.size // tokens) + 1)[1:-1]
        cuts = sorted({0, *np.searchsorted(self.offsets, marks).tolist(), len(self)})
        return [self.part(begin, end) for begin, end in pairwise(cuts)]

    def has_context(self) -> bool:
        """Whether any sentence may lie in a document with others. It is quick, and reads no token."""
        return self.documents is not None or self.runs is not None or self._whole is not None

    def only_sentence(self) -> Sentence | None:
        """The batch's one sequence, if it has no other and this is a sentence that was taken out of a document."""
        return None

    def context(self) -> Context:
        """What a feature may read beyond the batch's own sentences. It does not depend on how a corpus is cut."""
        whole = self if self._whole is None else self._whole
        if whole.runs is None or not len(self):
            return Context(self, self.offsets, np.arange(self.size))
        first = self._skipped
        runs = whole.runs[whole.runs.searchsorted(first, side="right") - 1 :]
        runs = runs[: runs.searchsorted(first + len(self)) + 1]
        corpus, start = whole.part(runs[0], runs[-1]), whole.offsets[runs[0]]
        corpus._whole, corpus._skipped, corpus.runs = None, 0, runs - runs[0]
        return Context(corpus, whole.offsets[runs] - start, np.arange(self.size) + (whole.offsets[first] - start))

    def __getstate__(self) -> dict[str, Any]:
        """A part takes along only the documents that it lies in."""
        if self._whole is None or not len(self):
            return vars(self) | {"_whole": None}
        runs = cast(Offsets, self._whole.runs)
        skipped = self._skipped - int(runs[runs.searchsorted(self._skipped, side="right") - 1])
        return vars(self) | {"_whole": self.context().corpus, "_skipped": skipped}

    def by_sequence(self, scopes: Array, by_sentence: Offsets) -> tuple[Array, Offsets]:
        """Scopes with each sentence's share of them, to the same with each sequence's."""
        return scopes, by_sentence if self.documents is None else by_sentence[self.documents]

    def _narrow(self, begin: int, end: int) -> tuple[Self, slice]:
        """A copy with the offsets of these sequences alone, and where their tokens lie."""
        part, tokens = object.__new__(type(self)), slice(self.offsets[begin], self.offsets[end])
        vars(part).update(vars(self))
        part.offsets = part.sentences = self.offsets[begin : end + 1] - tokens.start
        part.size, part.first = int(part.offsets[-1]), self.first + begin
        if self.runs is not None:
            part._whole, part.runs = self, None
        if part._whole is not None:
            part._skipped = self._skipped + begin
        if self.documents is not None:
            part.sentences = self.sentences[self.documents[begin] : self.documents[end] + 1] - tokens.start
            part.documents = self.documents[begin : end + 1] - self.documents[begin]
        return part, tokens

    def first_token(self) -> Any:
        sequence = int(np.flatnonzero(np.diff(self.offsets))[0])
        return self.part(sequence, sequence + 1).tokens[0]

    def tokens_of(self, part: "Sequences") -> slice:
        """Where the tokens of one of its parts lie."""
        begin = self.offsets[part.first - self.first]
        return slice(begin, begin + part.size)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Any]: ...
    def __getitem__(self, index: int | slice) -> Any:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self._sequence(chosen)
        if chosen.step == 1 and chosen:
            return self.part(chosen.start, chosen.stop)
        return [self[i] for i in chosen]

    def _sequence(self, i: int) -> Any:
        if self.documents is None:
            sequence = Sentence(self.tokens[self.offsets[i] : self.offsets[i + 1]])
        else:
            bounds = self.sentences[self.documents[i] : self.documents[i + 1] + 1].tolist()
            sequence = Document(self.tokens[begin:end] for begin, end in pairwise(bounds))
        sequence.layout = self.layout
        return sequence

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __repr__(self) -> str:
        return f"<{len(self):,} sequences, {self.size:,} tokens>"


class TokenLists(Sequences):
    """Sequences of Python objects: words, tuples of columns, feature dicts, feature lists or vectors.

    A networkx graph is the sequence of its nodes' attribute dicts.
    """

    def __init__(self, sequences: Iterable[Any], first: int = 0) -> None:
        self._given = listed = sequences if type(sequences) is list else list(sequences)
        kinds = set(map(type, listed))
        kinds.discard(list)
        self._are_plain = not kinds
        if kinds:
            listed = [_nodes(sequence) if hasattr(sequence, "adj") else sequence for sequence in listed]
        self.tokens, self.offsets = packing.flatten(listed, first)
        self.sentences, self.size, self.first = self.offsets, len(self.tokens), first
        if self.size and type(self.tokens[0]) is Token:
            self.tokens = [token.word if type(token) is Token else token for token in self.tokens]
        if Document in kinds:
            lengths = [_sentence_lengths(*pair) for pair in zip(listed, np.diff(self.offsets).tolist())]
            self.sentences, self.documents = offsets_from(np.concatenate(lengths)), offsets_from(map(len, lengths))

    def column(self, key: int | str) -> Column:
        return Column(*packing.field(self.tokens, key, self.place))

    def part(self, begin: int, end: int) -> Self:
        part, tokens = self._narrow(begin, end)
        part.tokens, part._given = self.tokens[tokens], self._given[begin:end]
        return part

    def has_context(self) -> bool:
        return super().has_context() or (not self._are_plain and any(map(_is_in_document, self._given)))

    def only_sentence(self) -> Sentence | None:
        return self._given[0] if len(self._given) == 1 and _is_in_document(self._given[0]) else None

    def context(self) -> Context:
        documents: list[Any] = []
        numbers: dict[int, int] = {}  # of the documents, by identity
        owners, starts = np.zeros((2, len(self)), np.int64)
        for i, given in enumerate(self._given):
            if _is_in_document(given):
                owners[i], starts[i] = numbers.setdefault(id(given.document), len(documents)), given.start
                if owners[i] == len(documents):
                    documents.append(given.document)
            else:
                owners[i] = len(documents)
                documents.append(self._sequence(i))
        if not numbers:
            return super().context()
        corpus = TokenLists(documents)
        return Context(corpus, corpus.offsets, ranges(corpus.offsets[owners] + starts, np.diff(self.offsets)))

    def _sequence(self, i: int) -> Any:
        """As the user gave it, unless reading has used that up."""
        return self._given[i] if hasattr(self._given[i], "__len__") else super()._sequence(i)


def _is_in_document(sequence: Any) -> bool:
    """Whether this is a sentence of a document, and has not been changed since it was read."""
    if not isinstance(sequence, Sentence) or sequence.document is None:
        return False
    return sequence.document[sequence.start : sequence.start + len(sequence)] == sequence


def _nodes(graph: Any) -> list[Any]:
    return [attributes for _, attributes in graph.nodes(data=True)]


def _sentence_lengths(sequence: Any, length: int) -> Array:
    if not isinstance(sequence, Document):
        return np.array([length])
    if sequence.offsets[-1] != length:
        raise DataError("a Document's tokens have been changed since it was made; make a new one")
    return np.diff(sequence.offsets)


class Columns(Sequences):
    """Sequences held as interned columns, as a file reader gives them. Tokens are built only on demand.

    `lines[t]` is the line of the file `source` that token t came from.
    """

    document_lines: Array = np.empty(0, np.int64)  # the line of each document's first token, as the file marks them

    def __init__(self, columns: Sequence[Column], offsets: Offsets, source: str, lines: Array, first: int = 0) -> None:
        self.columns = columns
        self.offsets = self.sentences = offsets
        self.source = source
        self.lines = lines
        self.size = int(offsets[-1])
        self.first = first

    @cached_property
    def tokens(self) -> list[Any]:  # type: ignore[override]
        if len(self.columns) == 1:
            return self.columns[0].values()
        return list(map(Row, zip(*(column.values() for column in self.columns))))

    def column(self, key: int | str) -> Column:
        if isinstance(key, str) or not -len(self.columns) <= key < len(self.columns):
            raise DataError(
                f"{self.place(0)}: a feature reads column {key!r}, but the inputs are columns 0 to "
                f"{len(self.columns) - 1}, and the label cannot be read"
            )
        return self.columns[key]

    def part(self, begin: int, end: int) -> Self:
        part, tokens = self._narrow(begin, end)
        part.columns, part.lines = [Column(types, codes[tokens]) for types, codes in self.columns], self.lines[tokens]
        vars(part).pop("tokens", None)
        vars(part).pop("_documents", None)
        return part

    @cached_property
    def _documents(self) -> dict[int, Document]:
        """The documents of the sentences that have been taken out, by number."""
        return {}

    def _sequence(self, i: int) -> Any:
        sentence, whole = super()._sequence(i), self._whole or self
        if isinstance(whole, Columns) and whole.runs is not None:
            i += self._skipped
            number = int(whole.runs.searchsorted(i, side="right")) - 1
            bounds = whole.offsets[whole.runs[number] : whole.runs[number + 1] + 1].tolist()
            if len(bounds) > 2:
                if number not in whole._documents:
                    whole._documents[number] = Document(whole.tokens[begin:end] for begin, end in pairwise(bounds))
                sentence.document, sentence.start = whole._documents[number], int(whole.offsets[i]) - bounds[0]
        return sentence

    def in_documents(self, documents: Offsets) -> Self:
        """With these runs of sentences as its sequences."""
        self.documents, self.offsets = documents, self.sentences[documents]
        return self

    def place(self, token: int) -> str:
        return f"{self.source}, line {self.lines[token]}" if token < self.size else self.source
