"""What the tasks on trees share. An empty file is an error to learn from or to score, and is passed on when tagged."""

from collections.abc import Iterable

from gmcrf.errors import DataError
from gmcrf.io.files import Source, Write, name_of
from gmcrf.io.streams import BLANK, is_folder, peek
from gmcrf.model.crf import CRF
from gmcrf.model.inputs import Inputs, pack_inputs
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.distribution import Answer, Distribution
from gmcrf.structures.graph.templates import ParentChild, Siblings, Triangles
from gmcrf.threads import thread_count


def edges(structure: str) -> list[Cliques]:
    """Return the templates that join a tree's nodes."""
    choices: dict[str, list[Cliques]] = {
        "independent": [],
        "parent-child": [ParentChild()],
        "siblings": [Siblings()],
        "triangles": [ParentChild(), Triangles()],
    }
    if structure not in choices:
        raise ValueError(f"the structure of a tree model is one of {', '.join(choices)}, not {structure!r}")
    return choices[structure]


def distribution_of(model: CRF, X: Inputs, allowed: Iterable[Answer] | None = None) -> Distribution:
    """Return a distribution for one question. Unlike `model.distribution`, it holds no block's scores for the next."""
    distribution = model.fitted_.distribution(pack_inputs(X), thread_count(model.n_jobs))
    return distribution if allowed is None else distribution.given(allowed)


def require_trees(source: Source) -> Source:
    """Refuse an empty file, and return the source to read from now."""
    head, source = peek(source)
    if not head.lstrip(BLANK) and not is_folder(source):
        raise DataError(f"{name_of(source)}: the file has no trees")
    return source


def pass_on_if_empty(source: Source, write: Write) -> Source | None:
    """Write an empty file back as it is. For any other, return the source to read from now."""
    head, source = peek(source)
    if head.lstrip(BLANK) or is_folder(source):
        return source
    write(head)
    return None
