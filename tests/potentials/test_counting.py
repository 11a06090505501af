"""Counting in shards, and the cells that partial labels bring about."""

import pickle
from itertools import product

import numpy as np
import pytest

from gmcrf import DataError
from gmcrf.data.graph import Group
from gmcrf.data.sequences import TokenLists
from gmcrf.labels.evidence import Evidence
from gmcrf.model.serialize.storage import dumps
from gmcrf.potentials.counting import FeatureCounter, gold_cells
from gmcrf.structures.base import Options
from gmcrf.structures.graph.structure import GraphStructure
from gmcrf.templates import Chain, Nodes, column, equal, given


def counted(structure, template, batch, gold, parts):
    layers = [structure.layers[layer] for layer in structure.members[template]]
    census = FeatureCounter(structure.templates[template].features, layers, template == 0, structure.shapes[template])
    extractor = structure.extractor(template, census.numbering, grow=True)
    for part in parts:
        group = structure.graph(part).groups[template]
        cells = gold_cells(group, [layer.part(batch.tokens_of(part)) for layer in gold], structure.shapes[template])
        census.count(extractor.observe(part, group), len(group.scopes), cells)
    return census


@pytest.mark.parametrize("template", [0, 1])
def test_shards_add_up_to_one_census(template):
    random = np.random.default_rng(0)
    X = [[{"w": str(random.integers(30)), "x": 0.5, "v": [1.0, i % 3]} for i in range(6)] for _ in range(20)]
    y = [[f"L{random.integers(4)}" if random.random() < 0.9 else None for _ in x] for x in X]
    batch = TokenLists(X)
    structure, gold = GraphStructure.build([Nodes(given), Chain(column("w"), equal(column("w")))], batch, y, Options())
    parts, forbidden = batch.blocks(30), np.zeros(structure.shapes[template], bool)
    merged = counted(structure, template, batch, gold, [])
    for part in parts:
        merged.add(pickle.loads(pickle.dumps(counted(structure, template, batch, gold, [part]).counts())))
    sizes = []
    found = merged.potentials(False, 2, forbidden, False, sizes.append)
    assert dumps(found) == dumps(
        counted(structure, template, batch, gold, parts).potentials(False, 2, forbidden, False)
    )
    assert sizes == [potential.size for potential, _ in found]


def test_shards_must_agree_on_the_length_of_a_vector():
    censuses = []
    for vector in ([1.0, 2.0], [1.0, 2.0, 3.0]):
        batch = TokenLists([[{"v": vector}]])
        structure, gold = GraphStructure.build([Nodes(given)], batch, [["A"]], Options())
        censuses.append(counted(structure, 0, batch, gold, [batch]))
    with pytest.raises(DataError, match="'v' has 2 numbers in some data and 3"):
        censuses[0].add(censuses[1].counts())


@pytest.mark.parametrize(("states", "arity"), [(1, 2), (4, 1), (4, 3), (150, 1), (150, 2)])
def test_gold_cells_are_the_products_of_the_allowed_labels(states, arity):
    random = np.random.default_rng(1)
    mask = random.random((30, states)) < random.choice([0, 2 / states, 0.5, 1], (30, 1))
    mask[np.arange(30), random.integers(states, size=30)] = True
    scopes = random.integers(30, size=(40, arity), dtype=np.int32)
    shape, is_large = (states,) * arity, states > 100 and arity > 1
    pairs, unseen = [], set()
    for clique, rows in enumerate(mask[scopes]):
        own = np.ravel_multi_index(np.array(list(product(*map(np.flatnonzero, rows)))).T, shape).tolist()
        if (states > 1 and rows.all(axis=1).any()) or (is_large and len(own) > 1024):
            unseen.update([] if is_large else own)
        else:
            pairs += [(clique, cell) for cell in own]
    found = gold_cells(Group((0,) * arity, scopes, np.array([0, 40])), [Evidence(np.full(30, -1), mask)], shape)
    assert list(zip(*found[:2])) == pairs
    assert found[2].tolist() == sorted(unseen)
