"""Clique templates and the features that score them. docs/features.md is the guide."""

from gmcrf.features.documents import in_document
from gmcrf.features.fields import bias, both_ends, column, edge_attributes, given, word
from gmcrf.features.gazetteers import gazetteer
from gmcrf.features.labels import computed, equal, forbid_if, label_parts, of_labels, same_type, span_margin
from gmcrf.features.matrices import similarity
from gmcrf.features.pattern_files import read_patterns
from gmcrf.features.spans import span_count, span_in, span_length, span_text
from gmcrf.features.trees import (
    ancestors,
    child_count,
    children,
    depth,
    descendants,
    first_child,
    focus,
    head,
    last_child,
    left,
    parent,
    path,
    position,
    right,
)
from gmcrf.features.vectors import WordVectors
from gmcrf.features.xpath import XPath
from gmcrf.io.files import Source
from gmcrf.model.defaults import BuiltIn, spacing, word_vectors
from gmcrf.potentials.candidates import candidates
from gmcrf.structures.cliques import Chain, Cliques, End, Nodes, Start
from gmcrf.structures.constituency.templates import Brackets, Rules
from gmcrf.structures.graph.templates import (
    Between,
    Edges,
    LabelPairs,
    ParentChild,
    Siblings,
    Skip,
    Triangles,
    capitalised,
    factorial,
    grid,
)
from gmcrf.structures.segments.templates import Segments

__all__ = [
    "Between",
    "Brackets",
    "BuiltIn",
    "Chain",
    "Cliques",
    "Edges",
    "End",
    "LabelPairs",
    "Nodes",
    "ParentChild",
    "Rules",
    "Segments",
    "Siblings",
    "Skip",
    "Start",
    "Triangles",
    "WordVectors",
    "XPath",
    "ancestors",
    "bias",
    "both_ends",
    "candidates",
    "capitalised",
    "child_count",
    "children",
    "column",
    "computed",
    "depth",
    "descendants",
    "edge_attributes",
    "equal",
    "factorial",
    "first_child",
    "focus",
    "forbid_if",
    "gazetteer",
    "given",
    "grid",
    "head",
    "in_document",
    "label_parts",
    "last_child",
    "left",
    "of_labels",
    "parent",
    "path",
    "position",
    "read",
    "right",
    "same_type",
    "similarity",
    "spacing",
    "span_count",
    "span_in",
    "span_length",
    "span_margin",
    "span_text",
    "word",
    "word_vectors",
]  # fmt: skip


def read(source: Source, encoding: str = "utf-8") -> list[Cliques]:
    """The templates of a CRF++ or Wapiti file: U lines score nodes, B lines the chain, and * lines both."""
    unigrams, bigrams = read_patterns(source, encoding)
    return [Nodes(unigrams), *([Chain(bigrams, bias=False)] if bigrams else [])]
