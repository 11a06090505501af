"""What `infer_chain` accepts, refuses and leaves alone."""

import sys

import numpy as np
import pytest

import gmcrf
from gmcrf import DataError
from tests.engines.chains import assert_close, random_scores

SCORES, TRANSITIONS = np.zeros((3, 2)), np.zeros((2, 2))
STAY = np.where(np.eye(2), 0, -np.inf)


def answers(posterior):
    return [
        posterior.marginals.tolist(),
        posterior.pair_marginals.tolist(),
        posterior.entropy,
        posterior.best(),
        posterior.n_best(3),
        posterior.sample(3, seed=0),
        posterior.probability([0, None, 1]),
        posterior.span_probability(1, [0]),
    ]


def arguments(dtype, scale=2):
    random = np.random.default_rng(0)
    return [random_scores(random, shape, scale).astype(dtype) for shape in [(3, 16), (2, 16, 16), 16, 16]]


@pytest.mark.parametrize("scale", [2, 1e3])
def test_the_callers_arrays_and_floating_point_mode_are_unchanged(dtype, scale):
    arrays = arguments(dtype, scale)
    answers(gmcrf.infer_chain(*arrays, allowed=[None, {0, 1}, None]))
    assert all(map(np.array_equal, arrays, arguments(dtype, scale)))
    assert sys.float_info.min / 4 * 4 == sys.float_info.min


def test_read_only_and_strided_arrays(dtype):
    arrays = [np.asfortranarray(np.repeat(array, 2, axis=-1))[..., ::2] for array in arguments(dtype)]
    for array in arrays:
        array.flags.writeable = False
    assert answers(gmcrf.infer_chain(*arrays)) == answers(gmcrf.infer_chain(*arguments(dtype)))


def test_answers_do_not_depend_on_earlier_questions_or_later_edits(dtype):
    arrays = arguments(dtype)
    posterior = gmcrf.infer_chain(*arrays)
    for array in arrays:
        array[:] = 0
    assert answers(posterior) == answers(posterior) == answers(gmcrf.infer_chain(*arguments(dtype)))


def test_lists_of_integers_are_float64():
    assert_close(gmcrf.infer_chain([[0, 1]], [[0, 0], [0, 0]]).log_partition, np.log(1 + np.e), np.float64)


@pytest.mark.parametrize(
    ("scores", "transitions", "more"),
    [
        ([[0, 0], [-np.inf, -np.inf], [0, 0]], TRANSITIONS, {}),
        (SCORES, np.full((2, 2), -np.inf), {}),
        (SCORES, [TRANSITIONS, np.full((2, 2), -np.inf)], {}),
        (SCORES, STAY, {"start": [0, -np.inf], "end": [-np.inf, 0]}),
        (SCORES, STAY, {"allowed": [0, None, 1]}),
        ([[0, -np.inf]], TRANSITIONS, {"allowed": [1]}),
    ],
)
def test_impossible_inputs(dtype, scores, transitions, more):
    with pytest.raises(DataError, match="no labelling"):
        gmcrf.infer_chain(np.array(scores, dtype), transitions, **more)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scores": np.zeros(3)}, "scores must have the shape"),
        ({"scores": np.zeros((3, 0))}, "scores must have the shape"),
        ({"scores": [[0, 0], [0]]}, "scores"),
        ({"scores": [["a", "b"]]}, "scores"),
        ({"scores": [[0, 0], [0, np.nan]]}, r"scores\[1, 1\] is nan"),
        ({"scores": np.full((3, 2), 1e308)}, "overflow"),
        ({"scores": np.full((3, 2), 1e308), "start": [1e308, 0]}, "overflow"),
        ({"transitions": np.zeros((2, 3))}, r"transitions must have the shape \(2, 2\)"),
        ({"transitions": np.zeros((3, 2, 2))}, r"transitions must have the shape \(2, 2, 2\)"),
        ({"transitions": [[0, np.inf], [0, 0]]}, r"transitions\[0, 1\] is inf"),
        ({"start": [0]}, "start must have the shape"),
        ({"end": [0, np.nan]}, r"end\[1\] is nan"),
        ({"allowed": [0, 1]}, "3 tokens but 2 labels"),
        ({"allowed": [0, 2, 0]}, "token 1: .*no label 2"),
        ({"allowed": [0, -1, 0]}, "token 1: .*no label -1"),
        ({"allowed": [0, 0, set()]}, "token 2: .*empty"),
    ],
)
def test_bad_arguments(changes, message):
    with pytest.raises(DataError, match=message):
        gmcrf.infer_chain(**{"scores": SCORES, "transitions": TRANSITIONS} | changes)


@pytest.mark.parametrize(
    ("method", "given", "error", "message"),
    [
        ("n_best", [0], ValueError, "at least 1"),
        ("n_best", [1.5], ValueError, "integer"),
        ("sample", [-1], ValueError, "at least 0"),
        ("probability", [[0, 1]], DataError, "3 tokens but 2 labels"),
        ("probability", [[0, 1, 5]], DataError, "token 2"),
        ("span_probability", [2, [0, 0]], DataError, "not within 3 tokens"),
        ("span_probability", [-1, [0]], DataError, "not within 3 tokens"),
        ("span_probability", [0, []], DataError, "not within 3 tokens"),
        ("span_probability", [1, [0, 7]], DataError, "token 2"),
        ("span_probability", [0, "01"], TypeError, "must be a list"),
        ("span_probability", [0, [0], "other"], ValueError, "layer must be"),
    ],
)
def test_bad_questions(method, given, error, message):
    with pytest.raises(error, match=message):
        getattr(gmcrf.infer_chain(SCORES, TRANSITIONS), method)(*given)
