"""From another tool's labels, templates and weights to a model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import feature_dicts, token_lines
from gmcrf._kernels.strings import Strings
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import TokenLists
from gmcrf.errors import ModelFileError
from gmcrf.features.fields import Feature, constants
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import FittedModel
from gmcrf.model.serialize.saving import holding
from gmcrf.potentials.base import Potential, Shape
from gmcrf.potentials.counting import vectors_in
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.structures.base import Options
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.graph.structure import GraphStructure

HOT_CELLS = 1 << 18  # room for dense rows; a file does not say which attributes are frequent


class Weights(NamedTuple):
    """Weight k scores `cells[k]` where the attribute `names[owners[k]]` occurs."""

    names: Strings
    owners: Array
    cells: Array
    values: Array

    def where(self, chosen: Array) -> "Weights":
        return Weights(self.names, self.owners[chosen], self.cells[chosen], self.values[chosen])


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ModelFileError(f"the model is truncated or damaged: {fault}")


def strings_at(data: bytes, begins: Array, ends: Array, what: str, encoding: str = "utf-8") -> Strings:
    """A table of these stretches of a file, as UTF-8. They must all differ."""
    require((begins <= ends).all() and (ends <= len(data)).all(), f"one of its {what} lies outside the file")
    require((ends - begins).sum() <= len(data), f"its {what} overlap")
    if encoding != "utf-8":
        texts = [data[begin:end].decode(encoding).encode() for begin, end in zip(begins.tolist(), ends.tolist())]
        lengths = np.fromiter(map(len, texts), np.int64, len(texts))
        data, begins, ends = b"".join(texts), lengths.cumsum() - lengths, lengths.cumsum()
    table = Strings()
    token_lines.intern(data, np.stack([begins, ends], axis=1).astype(np.int64), table)
    require(len(table) == len(begins), f"two of its {what} are the same")
    return table


def chain_model(tool: str, templates: list[Cliques], labels: list[str], weights: Sequence[Weights], size: int) -> CRF:
    """`weights` go with the templates, which are the nodes and perhaps a chain. The tool's model had `size`."""
    require(labels and all(labels) and len(set(labels)) == len(labels), "a label is missing or repeated")
    structure, _ = GraphStructure.build(templates, TokenLists([[{}] * len(labels)]), [labels], Options())
    found = []
    for template, shape, own in zip(structure.templates, structure.shapes, weights):
        require((np.abs(own.values) <= feature_dicts.LARGEST_VALUE).all(), "a weight is not finite, or too large")
        values = own.values.astype(np.float32)
        found.append(_potentials(template.features, shape, own._replace(values=values).where(values != 0)))
    vector = np.concatenate([np.empty(0, np.float32), *(values for own in found for _, values in own)])
    model = CRF(templates, pairs="seen" if tool == "CRFsuite" else "all")
    fitted = FittedModel(structure, [[potential for potential, _ in own] for own in found], vector)
    return holding(model, fitted, f"imported from {tool}", size)


def _potentials(features: Sequence[Feature], shape: Shape, weights: Weights) -> list[tuple[Potential, Array]]:
    """Constants of pairs make the shared table, and all else is sparse."""
    fixed = [repr(features[n]) for n in constants(features)] if len(shape) > 1 else []
    names = list(dict.fromkeys(fixed))
    numbers = np.full(len(weights.names), -1, np.int32)
    for number, owner in enumerate(feature_dicts.read([names], weights.names, False, str)[1].tolist()):
        if owner >= 0:
            numbers[owner] = number
    found = []
    if len(fixed) < len(features):
        found.append(_sparse(shape, weights.where(numbers[weights.owners] < 0)))
    if fixed:
        _, owners, cells, values = weights.where(numbers[weights.owners] >= 0)
        repeats, forbidden = np.array(list(map(fixed.count, names)), np.float32), np.empty(0, np.int32)
        shared = SharedWeights(shape, names, repeats, numbers[owners], cells.astype(np.int32), forbidden, False, False)
        found.append((shared, values))
    return found


def _sparse(shape: Shape, weights: Weights) -> tuple[Potential, Array]:
    """Attributes with many weights are taken for the frequent ones, and come first."""
    table_size = int(np.prod(shape))
    lengths = np.bincount(weights.owners, minlength=len(weights.names))
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)].astype(np.int32)
    ranks = np.zeros(len(lengths), np.int64)
    ranks[order] = np.arange(len(order))
    places = ranks[weights.owners] * table_size + weights.cells
    by_place = np.argsort(places, kind="stable")
    require(np.diff(places[by_place]).all(), "a weight is given twice")
    vectors = vectors_in(shape)
    hot = min(int(np.count_nonzero(lengths > vectors)), HOT_CELLS // (16 * vectors))
    compact = np.min_scalar_type(table_size)
    lengths, cells = lengths[order].astype(compact), weights.cells[by_place].astype(compact)
    return SparseWeights(shape, weights.names.take(order), lengths, cells, hot), weights.values[by_place]
