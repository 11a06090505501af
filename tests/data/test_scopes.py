import numpy as np
import pytest

from gmcrf import DataError
from gmcrf._kernels.scopes import is_chain, runs
from gmcrf.data.functions import Function
from gmcrf.data.graph import Group, cells_of
from gmcrf.data.scopes import Boundary, Listed, Runs
from gmcrf.data.sequences import TokenLists

BATCH = TokenLists([[], list("abc"), ["d"], [], list("ef")], first=10)


def ends(sequence):
    return [(len(sequence) - 1, 0)] if len(sequence) > 1 else []


@pytest.mark.parametrize(
    ("kind", "scopes", "offsets"),
    [
        (Runs(1), [[0], [1], [2], [3], [4], [5]], [0, 0, 3, 4, 4, 6]),
        (Runs(2), [[0, 1], [1, 2], [4, 5]], [0, 0, 2, 2, 2, 3]),
        (Runs(3), [[0, 1, 2]], [0, 0, 1, 1, 1, 1]),
        (Runs(4), [], [0] * 6),
        (Boundary(last=False), [[0], [3], [4]], [0, 0, 1, 2, 2, 3]),
        (Boundary(last=True), [[2], [3], [5]], [0, 0, 1, 2, 2, 3]),
        (Listed(Function.of(ends), 2), [[2, 0], [5, 4]], [0, 0, 1, 1, 1, 2]),
        (Listed(Function.of(lambda x: range(1, len(x))), 1), [[1], [2], [5]], [0, 0, 2, 2, 2, 3]),
        (Listed(Function.of(lambda x: np.array(ends(x), np.uint64)), 2), [[2, 0], [5, 4]], [0, 0, 1, 1, 1, 2]),
    ],
)
def test_scopes(kind, scopes, offsets):
    found, bounds = kind.of(BATCH)
    assert (found.tolist(), bounds.tolist()) == (scopes, offsets)
    assert (found.dtype, bounds.dtype, found.shape[1]) == (np.int32, np.int64, kind.arity)
    found, bounds = kind.of(TokenLists([]))
    assert (found.shape, bounds.tolist()) == ((0, kind.arity), [0])


@pytest.mark.parametrize("listed", [[(0, 3)], [(-1, 0)], [(0, 1, 2)], [(0, 1), (2,)], [(0.0, 1.0)], [0, 1], None, "ab"])
def test_a_users_bad_scopes_name_the_sequence_and_function(listed):
    with pytest.raises(DataError, match="sequence 11: mine"):
        Listed(Function.of(lambda x: listed if x else [], "mine"), 2).of(BATCH)


@pytest.mark.parametrize(
    ("scopes", "expected"),
    [
        ([[0, 1], [1, 2], [4, 5]], True),
        ([[0, 1], [1, 2]], False),
        ([[0, 1], [1, 2], [4, 5], [4, 5]], False),
        ([[0, 1], [0, 2], [4, 5]], False),
        ([[1, 0], [2, 1], [5, 4]], False),
    ],
)
def test_is_chain(scopes, expected):
    assert is_chain(np.array(scopes, np.int32), BATCH.offsets) is expected


@pytest.mark.parametrize(("offsets", "arity"), [([0, 2], 0), ([1, 2], 1), ([0, 2, 1], 1), ([0, 2**31], 1)])
def test_runs_checks_its_arguments(offsets, arity):
    with pytest.raises(ValueError, match=r"variable|offsets"):
        runs(np.array(offsets), arity)


def test_cells_are_row_major_across_layers():
    group = Group((1, 0, 1), np.array([[0, 1, 1], [1, 0, 0]], np.int32), np.array([0, 2]))
    labelling = [np.array([0, 1], np.int32), np.array([2, 3], np.int32)]
    expected = np.ravel_multi_index(([2, 3], [1, 0], [3, 2]), (4, 2, 16))
    assert cells_of(group, labelling, (4, 2, 16)).tolist() == expected.tolist()
