"""Whether gazetteers and word vectors say anything about the training data."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError, DataWarning
from gmcrf.features.fields import Field
from gmcrf.features.gazetteers import Gazetteer
from gmcrf.features.vectors import WordVectors
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.components import components_of

BLOCK_TOKENS = 2000  # the search ends at the first block with a match


def check_coverage(templates: Sequence[Cliques], batch: Sequences) -> None:
    """Refuse vectors that match no token, and gazetteers that would match only if they were spelt otherwise."""
    parts = components_of(tuple(templates))
    readers: dict[WordVectors, list[Field]] = {}
    for part in parts:
        if isinstance(vectors := getattr(part, "vectors", None), WordVectors):  # a feature, or a network
            readers.setdefault(vectors, []).append(getattr(part, "field", None) or part.word)
    for vectors, fields in readers.items():
        if not any(_has_vector(vectors, field, block) for field in fields for block in batch.blocks(BLOCK_TOKENS)):
            raise DataError(
                f"no training word has a vector: the vectors are of words such as {vectors.words[:3]}, "
                f"and the data has {_first_words(fields[0], batch)}"
            )

    for names in (part for part in parts if isinstance(part, Gazetteer) and not _has_match(part, batch)):
        message = (
            f"the gazetteer {names.name!r} matches nothing in the training data: it has entries such as "
            f"{names.entries[:3]}, and the data has {_first_words(names.field, batch)}"
        )
        if _has_match(replace(names, ignore_case=True), batch):
            raise DataError(f"{message}; only their case differs, so set ignore_case=True")
        first_cells = {re.split("[,;|]", entry)[0].replace("_", " ") for entry in names.entries}
        if _has_match(replace(names, entries=sorted(first_cells), ignore_case=True), batch):
            raise DataError(f"{message}; an entry must be a name alone, with spaces between its words")
        warnings.warn(message, DataWarning, stacklevel=2)  # a small corpus may well have none of the names


def _has_match(names: Gazetteer, batch: Sequences) -> bool:
    return any(any(names.matches(block)) for block in batch.blocks(BLOCK_TOKENS))


def _has_vector(vectors: WordVectors, field: Field, block: Sequences) -> bool:
    return len(vectors.look_up(field.distinct(block).types)[0]) > 0


def _first_words(field: Field, batch: Sequences) -> list[str]:
    return next(field.distinct(block).values()[:3] for block in batch.blocks(BLOCK_TOKENS) if block.size)
