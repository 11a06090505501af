"""A graph's connected parts, against labels that spread until nothing changes."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gmcrf._kernels.topology import Topology
from gmcrf.data.graph import Group

STATES, COUNTS = (2, 3), (7, 5)


def group(layers, scopes):
    return Group(layers, np.array(scopes, np.int32).reshape(-1, len(layers)), np.array([0, len(scopes)]))


NODES = [group((layer,), range(count)) for layer, count in enumerate(COUNTS)]


@pytest.mark.parametrize("kinds", [[(0, 0), (0, 1)], [(1, 0), (0,), (0, 1, 0)]], ids=["pairs", "mixed"])
@pytest.mark.parametrize("most", [1, 4, 9, 30])
def test_parts(kinds, most):
    random = np.random.default_rng(most)
    for _ in range(10):
        groups, factors = list(NODES), []
        for layers in kinds:
            orders = [[random.permutation(count) for count in COUNTS] for _ in range(random.integers(most))]
            scopes = [[order[layer][k] for k, layer in enumerate(layers)] for order in orders]
            groups.append(group(layers, scopes))
            factors += [scope + COUNTS[0] * np.array(layers) for scope in scopes if len(scope) > 1]
        labels, states = np.arange(sum(COUNTS)), np.repeat(STATES, COUNTS)
        for scope in factors * len(labels):
            labels[scope] = labels[scope].min()
        part_of = np.unique(labels, return_inverse=True)[1]
        cells, joins = np.zeros((2, part_of.max() + 1))
        for scope in factors:
            cells[part_of[scope[0]]] += states[scope].prod()
            joins[part_of[scope[0]]] += len(scope) - 1
        topology, sizes = Topology(STATES, groups), np.bincount(part_of)
        assert_array_equal(topology.variable_parts(), part_of)
        assert_array_equal(topology.parts(), [0 * sizes, sizes, cells, joins == sizes - 1])


@pytest.mark.parametrize(
    ("layers", "scope", "message"),
    [((0, 1), (0, 5), "out of range"), ((0, 0), (-1, 0), "out of range"), ((1, 1), (2, 2), "repeats a variable")],
)
def test_bad_cliques(layers, scope, message):
    with pytest.raises(ValueError, match=message):
        Topology(STATES, [*NODES, group(layers, [scope])])
