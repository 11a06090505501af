"""Evidence from the rest of a document: how a capitalised word is written elsewhere, and what stands beside it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gmcrf._kernels import name_mentions
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.sequences import Column, Context, Document, Sentence, Sequences, TokenLists
from gmcrf.features.attributes import Attributes
from gmcrf.features.fields import Feature, Field, Pattern, word

# The members of the kernel's scopes. Saved models depend on these, and on the two lists of values.
PREVIOUS, NEXT, RUN_FIRST, RUN_LAST, OPENING, ITSELF = MEMBERS = range(6)
_CASE_BITS = ("lower", "doubtful", "capital", "here_first", "here_headline")
_CASES = [None, *(",".join(name for n, name in enumerate(_CASE_BITS) if code >> n & 1) or "none" for code in range(32))]
_RUNS = [None, *(f"{code // 12}+{code // 4 % 3},here_{code // 2 % 2}+{code % 2}" for code in range(36))]

LONE_EVERY = 2  # one training sentence in so many goes without its document, so that the model can do without one

Expand = Callable[[Sequences, Array, dict[Any, Column]], Attributes]  # of (corpus, scopes, columns by source)


@dataclass(frozen=True)
class MentionTrait:
    """A column that says, of each capitalised word, its "case" elsewhere or its place in its longest "run"."""

    name: str

    def column(self, batch: Sequences) -> Column:
        corpus, documents, tokens = batch.context()
        types, codes = _describe(corpus, documents)[1][self]
        return Column(types, codes[tokens])


CASE, RUN = MentionTrait("case"), MentionTrait("run")


def _describe(corpus: Sequences, documents: Array) -> tuple[Array, dict[Any, Column]]:
    """Each token's scope, and the columns that patterns read, by source."""
    words = corpus.column(0)
    scopes, cases, runs = name_mentions.describe(*words, corpus.sentences, documents)
    return scopes, {0: words, CASE: Column(_CASES, cases), RUN: Column(_RUNS, runs)}


@dataclass(frozen=True, repr=False)
class InDocument(Feature):
    """Patterns whose fields are read at other places of a token's document: the `MEMBERS`."""

    patterns: tuple[Pattern, ...]

    reads_context: ClassVar[bool] = True

    def __repr__(self) -> str:
        return "in_document"


class DocumentReader:
    """Finds the attributes of `InDocument`. In training it withholds them from some sentences."""

    def __init__(self, expand: Expand, is_training: bool) -> None:
        self._expand, self._is_training = expand, is_training
        self._latest: tuple[Document | None, Attributes] = None, Attributes.empty(0)

    def attributes(self, batch: Sequences) -> Attributes | None:
        """Those of each token, or None if the batch has no documents."""
        if (sentence := batch.only_sentence()) is not None and not self._is_training:
            return self._of_sentence(sentence)
        return self._read(batch.context()) if batch.has_context() else None

    def _read(self, context: Context) -> Attributes:
        corpus, documents, tokens = context
        scopes, columns = _describe(corpus, documents)
        is_told = scopes[:, ITSELF] >= 0
        if self._is_training:
            is_told &= ~_is_withheld(corpus.sentences, documents)
        is_told = is_told[tokens]
        starts, ids, _ = self._expand(corpus, scopes.take(tokens[is_told], axis=0), columns)
        return Attributes(starts[offsets_from(is_told)], ids, None)

    def _of_sentence(self, sentence: Sentence) -> Attributes:
        """A loop that tags a sentence at a time reads each document only once."""
        document, attributes = self._latest
        if document is not sentence.document:
            attributes = self._read(TokenLists([sentence.document]).context())
            self._latest = sentence.document, attributes
        starts = attributes.starts[sentence.start : sentence.start + len(sentence) + 1]
        first = starts.item(0)
        return Attributes(starts - first, attributes.ids[first : starts.item(-1)], None)


def _is_withheld(sentences: Array, documents: Array) -> Array:
    """A mask of tokens. It depends on a sentence's document alone, and not on how the corpus is cut or ordered."""
    lengths = np.diff(sentences)
    starts, lengths = sentences[:-1][lengths > 0], lengths[lengths > 0]
    ends = documents[documents.searchsorted(starts, side="right")]
    still_to_come = starts.searchsorted(ends) - np.arange(len(starts))
    return (still_to_come % LONE_EVERY == 0).repeat(lengths)


def _pattern(name: str, *fields: Field) -> Pattern:
    return Pattern((f"document.{name}=", *["|"] * (len(fields) - 1), ""), fields)


def _patterns() -> tuple[Pattern, ...]:
    lower, shape, case, run = word.lower(), word.shape(), Field(CASE), Field(RUN)
    opening = lower.of(OPENING)
    return (
        # The previous and the next mention share their weights.
        *(_pattern(f"mention.lower[{d}]", lower[d].of(side)) for d in (-2, -1, 1, 2) for side in (PREVIOUS, NEXT)),
        *(_pattern(f"mention.shape[{d}]", shape[d].of(side)) for d in (-1, 1) for side in (PREVIOUS, NEXT)),
        _pattern("case & shape", case, shape),
        *(_pattern(f"case[{d}]", case[d]) for d in (-1, 1)),
        _pattern("run", run),
        *(_pattern(f"run[{d}]", run[d]) for d in (-1, 1)),
        _pattern("run.first", lower.of(RUN_FIRST)),
        _pattern("run.last", lower.of(RUN_LAST)),
        _pattern("run.before", lower[-1].of(RUN_FIRST)),
        _pattern("run.after", lower[1].of(RUN_LAST)),
        _pattern("opening", opening),
        _pattern("opening & shape[-1] & shape[1]", opening, shape[-1], shape[1]),
        _pattern("opening & lower[-1]", opening, lower[-1]),
    )


in_document = InDocument(_patterns())
"""What the rest of its document says of a capitalised word. A sentence without a document gets nothing from it."""
