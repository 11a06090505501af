"""Whether gazetteers and word vectors say anything about the training data."""

import warnings
from collections.abc import Sequence

from gmcrf.errors import DataError, DataWarning
from gmcrf.graph.sequences import Sequences
from gmcrf.model.cliques import Cliques
from gmcrf.model.parts import parts_of
from gmcrf.potentials.features import Field
from gmcrf.potentials.gazetteers import Gazetteer
from gmcrf.potentials.vectors import WordVectors

BLOCK_TOKENS = 2000  # the search ends at the first block with a match


def check_coverage(templates: Sequence[Cliques], batch: Sequences) -> None:
    """Refuse vectors, or a model's gazetteers, that match no token. No weight could be learnt for them."""
    parts = parts_of(tuple(templates))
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

    gazetteers = [part for part in parts if isinstance(part, Gazetteer)]
    unmatched = [names for names in gazetteers if not any(any(names.matches(b)) for b in batch.blocks(BLOCK_TOKENS))]
    for names in unmatched:
        message = (
            f"the gazetteer {names.name!r} matches nothing in the training data: it has entries such as "
            f"{names.entries[:3]}, and the data has {_first_words(names.field, batch)}"
        )
        if len(unmatched) == len(gazetteers):
            raise DataError(message + "; if only their case differs, set ignore_case=True" * (not names.ignore_case))
        warnings.warn(message, DataWarning, stacklevel=2)


def _has_vector(vectors: WordVectors, field: Field, block: Sequences) -> bool:
    return len(vectors.look_up(field.distinct(block).types)[0]) > 0


def _first_words(field: Field, batch: Sequences) -> list[str]:
    return next(field.distinct(block).values()[:3] for block in batch.blocks(BLOCK_TOKENS) if block.size)
