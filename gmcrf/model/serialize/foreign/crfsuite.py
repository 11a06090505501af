"""CRFsuite's binary models, read and written. All integers are little-endian uint32.

A header gives the offsets of five chunks: features, labels, attributes, and the features of each label and of
each attribute. CRFsuite ignores what follows them, so the files that we write end in a checksum.
"""

import hashlib
import struct
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gmcrf._kernels import cqdb
from gmcrf._kernels.strings import Strings, unpack
from gmcrf.data.arrays import Array, offsets_from
from gmcrf.data.scopes import Runs
from gmcrf.errors import DataError, ModelFileError
from gmcrf.features.fields import Pattern, given
from gmcrf.model.serialize.foreign.assembly import Weights, chain_model, require, strings_at
from gmcrf.model.serialize.state import ModelState
from gmcrf.potentials.shared import SharedWeights
from gmcrf.potentials.sparse import SparseWeights
from gmcrf.structures.cliques import Chain, Nodes

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF

MAGIC = b"lCRF"
STATE, TRANSITION = 0, 1
FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
_HEADER = struct.Struct("<4sI4s9I")
_CHUNK = struct.Struct("<4sII")  # name, size, count
_SEAL = b"gmcrf sha256"
_SEAL_SIZE = len(_SEAL) + 32


class Header(NamedTuple):
    """With CRFsuite's names."""

    magic: bytes
    size: int
    type: bytes
    version: int
    num_features: int  # always written as 0
    num_labels: int
    num_attrs: int
    off_features: int
    off_labels: int
    off_attrs: int
    off_labelrefs: int
    off_attrrefs: int


class Contents(NamedTuple):
    """A feature's source is an attribute if its kind is STATE, and otherwise the previous label."""

    labels: list[Any]
    attributes: Strings
    features: Array


def loads(data: bytes, encoding: str) -> ModelState:
    labels, attributes, features = contents_in(data, encoding)
    states, pairs = (features[features["kind"] == kind] for kind in (STATE, TRANSITION))
    nodes = Weights(attributes, states["source"].astype(np.int64), states["label"], states["weight"])
    cells = pairs["source"].astype(np.int64) * len(labels) + pairs["label"]
    links = Weights(_table([b"bias"]), np.zeros(len(pairs), np.int64), cells, pairs["weight"])
    return chain_model("CRFsuite", [Nodes(given), Chain()], labels, [nodes, links], len(features))


def header_in(data: bytes) -> Header:
    require(len(data) >= _HEADER.size, "it ends within its header")
    return Header(*_HEADER.unpack_from(data))


def contents_in(data: bytes, encoding: str = "utf-8") -> Contents:
    header = header_in(data)
    require(header.size == len(data), f"it has {len(data):,} bytes, but should have {header.size:,}")
    if (header.type, header.version) != (b"FOMC", 100):
        raise ModelFileError("the model is damaged, or not one of CRFsuite's first-order chains of version 100")
    _chunk(data, header.off_labelrefs, b"LFRF")
    end = header.off_attrrefs + _chunk(data, header.off_attrrefs, b"AFRF")[0]
    require(end == len(data) or data[end:] == _seal(memoryview(data)[:end]), "its checksum does not match")

    size, count = _chunk(data, header.off_features, b"FEAT")
    require(size == _CHUNK.size + count * FEATURE.itemsize, "the count of its features is wrong")
    features = np.frombuffer(data, FEATURE, count, header.off_features + _CHUNK.size)
    sources = np.where(features["kind"] == STATE, header.num_attrs, header.num_labels)
    fits = (features["kind"] <= TRANSITION) & (features["source"] < sources) & (features["label"] < header.num_labels)
    require(fits.all(), "a feature names a label or an attribute that does not exist")
    labels = _strings(data, header.off_labels, header.num_labels, "labels", encoding)
    attributes = _strings(data, header.off_attrs, header.num_attrs, "attributes", encoding)
    return Contents([label.decode() for label in labels], attributes, features)


def _chunk(data: bytes, offset: int, name: bytes, least: int = _CHUNK.size) -> tuple[int, int]:
    """Its size, and the number after that."""
    fault = f"the chunk {name.decode()} is not where it should be"
    require(offset + least <= len(data), fault)
    magic, size, count = _CHUNK.unpack_from(data, offset)
    require(magic == name and least <= size <= len(data) - offset, fault)
    return size, count


def _strings(data: bytes, offset: int, count: int, what: str, encoding: str) -> Strings:
    """By number, through the offsets of the records; cqdb.pyx gives the layout."""
    size, _ = _chunk(data, offset, b"CQDB", least=24)
    stated, index = struct.unpack_from("<II", data, offset + 16)
    require(stated == count and index + 4 * count <= size, f"the count of its {what} is wrong")
    records = np.frombuffer(data, "<u4", count, offset + index).astype(np.int64)
    require((records + 8 <= size).all(), f"one of its {what} lies outside its table")
    words = np.ndarray((size - 3,), "<u4", data, offset, (1,))  # the number that starts at each byte
    ends = records + 7 + words[records + 4]
    require((words[records] == np.arange(count)).all() and (ends < size).all(), f"its {what} are misnumbered")
    require(not np.frombuffer(data, np.uint8)[offset + ends].any(), f"one of its {what} has the wrong length")
    return strings_at(data, offset + records + 8, offset + ends, what, encoding)


def _seal(body: bytes | memoryview) -> bytes:
    return _SEAL + hashlib.sha256(body).digest()


def _table(texts: list[bytes]) -> Strings:
    return unpack(np.frombuffer(b"".join(texts), np.uint8), offsets_from(map(len, texts)))


def obstacle(model: "CRF") -> str | None:
    """What the model has that CRFsuite's cannot hold, if anything."""
    structure, potentials = model.fitted_.structure, model.fitted_.potentials
    (layer, *other_layers), (nodes, *others) = structure.layers, structure.templates
    if other_layers:
        return "several layers of labels"
    if layer.source:
        return "a layer with tokens of its own"
    if nodes.features != (given,) and not all(isinstance(feature, Pattern) for feature in nodes.features):
        return "features that are computed inside the model; only feature dicts and template files give attributes"
    if layer.scheme:  # it adds cliques without features at both ends
        others = [template for template in others if template.features]
    if any(template.scopes != Runs(2) for template in others):
        return "cliques other than nodes and neighbours, such as start and end weights"
    if any(template.forbid for template in structure.templates):
        return "forbidden labels"
    if not all(isinstance(potential, SharedWeights) for group in potentials[1:] for potential in group):
        return "transitions that depend on the input"
    if not all(isinstance(potential, SparseWeights) for potential in potentials[0]):
        return "vectors as features"
    if not all(isinstance(label, str) and label for label in layer.classes):
        return "labels that are not strings, or are empty"
    if "\0" in "".join(layer.classes) or not _attributes(model).packed()[0].all():
        return "a NUL character in a label or an attribute"
    if layer.scheme:  # last, since its advice must be enough
        return 'a span scheme (train with scheme="plain")'
    return None


def _attributes(model: "CRF") -> Any:
    return next((p.vocabulary for p in model.fitted_.potentials[0] if isinstance(p, SparseWeights)), _table([]))


def contents_of(model: "CRF") -> Contents:
    """Of a model without an `obstacle`."""
    fitted, labels = model.fitted_, model.classes_
    weights, parts, transitions = fitted.tempered_weights(), [], np.zeros(len(labels) ** 2)
    for potential, share in zip((p for group in fitted.potentials for p in group), fitted.scorer.slices):
        values = weights[share]
        if isinstance(potential, SparseWeights):
            owners = np.repeat(np.arange(len(potential.lengths)), potential.lengths)
            parts.append(_features(STATE, owners, potential.cells, values))
        elif isinstance(potential, SharedWeights):
            np.add.at(transitions, potential.cells, values * potential.repeats[potential.owners])
    cells = np.flatnonzero(transitions)
    parts.append(_features(TRANSITION, *np.divmod(cells, len(labels)), transitions[cells]))
    return Contents(labels, _attributes(model), np.concatenate(parts, dtype=FEATURE))


def _features(kind: int, sources: Array, labels: Array, weights: Array) -> Array:
    features = np.empty(len(weights), FEATURE)
    features["kind"], features["source"], features["label"], features["weight"] = kind, sources, labels, weights
    return features


def dumps(model: "CRF") -> bytes:
    if cause := obstacle(model):
        raise DataError(f"a CRFsuite file holds a plain chain over attributes, but this model has {cause}")
    labels, attributes, features = contents_of(model)
    text_size = len(attributes.packed()[0]) + 4 * len("".join(labels))
    if 24 * len(features) + 37 * (len(attributes) + len(labels)) + text_size + 8192 >= 1 << 32:
        raise DataError("a CRFsuite file holds at most 4 GB")
    chunks = [
        _CHUNK.pack(b"FEAT", _CHUNK.size + features.nbytes, len(features)) + features.tobytes(),
        cqdb.table(_table([label.encode() for label in labels])),
        cqdb.table(attributes),
    ]
    chunks[-1] += bytes(-sum(map(len, chunks)) % 4)
    for name, kind, count, spare in ((b"LFRF", TRANSITION, len(labels), 2), (b"AFRF", STATE, len(attributes), 0)):
        chosen = np.flatnonzero(features["kind"] == kind)
        offset = _HEADER.size + sum(map(len, chunks))
        chunks.append(_references(name, offset, chosen, features["source"][chosen], count, spare))
    *offsets, end = (_HEADER.size + offsets_from(map(len, chunks))).tolist()
    header = Header(MAGIC, end + _SEAL_SIZE, b"FOMC", 100, 0, len(labels), len(attributes), *offsets)
    body = b"".join([_HEADER.pack(*header), *chunks])
    return body + _seal(body)


def _references(name: bytes, offset: int, numbers: Array, sources: Array, count: int, spare: int) -> bytes:
    """An offset per source, then each source's count of features and their numbers. The sources are in order."""
    lengths = np.bincount(sources, minlength=count)
    lists = np.insert(numbers, offsets_from(lengths)[:-1], lengths)
    places = offset + _CHUNK.size + 4 * (count + spare + offsets_from(lengths + 1)[:-1])
    words = np.concatenate([places, np.zeros(spare, np.int64), lists]).astype("<u4")
    return _CHUNK.pack(name, _CHUNK.size + words.nbytes, count + spare) + words.tobytes()
