"""Trees and segmentations over given scores."""

import math
from collections import Counter

import numpy as np
import pytest

import gmcrf
from gmcrf import DataError, Grammar, infer_segments, infer_tree
from tests.engines.charts import Enumerated, derivations, free_trees, segmentations

RULES = [
    ("S", "NP", "VP"), ("S", "S", "S"), ("S", "VP"), ("VP", "V", "NP"), ("VP", "V"), ("VP", "VP", "NP"),
    ("NP", "N"), ("NP", "N", "N"), ("NP", "NP", "S"), ("NP", "S"),
]  # fmt: skip
DTYPES = [(np.float32, 2e-5), (np.float64, 1e-11)]
SPREADS = [1, 300]  # the second is too wide for scaled numbers


def draw(random, shape, spread, dtype, forbidden=0.1):
    scores = random.normal(0, spread, shape)
    return np.where(random.random(shape) < forbidden, -np.inf, scores).astype(dtype)


def free_case(random, length, spread, dtype):
    scores = draw(random, (length, length, 2), spread, dtype)
    return (lambda **options: infer_tree(scores, **options)), free_trees(scores), lambda i, j, label: (i, j - 1, label)


def grammar_case(random, length, spread, dtype):
    rules = dict(zip(RULES, draw(random, len(RULES), spread, dtype, 0).tolist()))
    grammar = Grammar(rules, ["S", "NP"], ["N", "V"])
    symbols = grammar.symbols
    scores = draw(random, (length, length, len(symbols)), spread, dtype)
    trees = [t for root in ("S", "NP") for t in derivations(scores, symbols, rules, "NV", root, 0, length, 9, 9)]
    return (
        lambda **options: infer_tree(scores, grammar, **options),
        trees,
        lambda i, j, label: (i, j - 1, symbols.index(label)),
    )


def segment_case(random, length, spread, dtype):
    scores = draw(random, (length + 1, 3, 3), spread, dtype)
    start, end = draw(random, (2, 3), 1, dtype, 0)
    transitions = draw(random, (length, 3, 3) if length % 2 else (3, 3), spread, dtype)
    found = segmentations(scores, np.broadcast_to(transitions, (length, 3, 3)), start, end)
    return (
        lambda **options: infer_segments(scores, transitions, start, end, **options),
        found,
        lambda i, j, label: (i, j - i - 1, label),
    )


CASES = [(free_case, n) for n in (1, 2, 3, 4)] + [(grammar_case, n) for n in (1, 2, 3)]
CASES += [(segment_case, n) for n in (0, 1, 3, 4)]


def check(posterior, truth, place, tolerance):
    assert posterior.exact
    assert posterior.log_partition == pytest.approx(truth.log_z, abs=tolerance)
    marginals = posterior.marginals
    np.testing.assert_allclose(marginals, truth.marginals(marginals.shape, place), atol=tolerance)
    assert posterior.entropy == pytest.approx(truth.entropy, abs=10 * tolerance)
    ranked = sorted(truth.scores.values(), reverse=True)[:30]
    assert truth.scores[tuple(posterior.best())] == pytest.approx(ranked[0], abs=tolerance)
    found = posterior.n_best(30)
    assert len({tuple(structure) for structure, _ in found}) == len(ranked)
    assert [truth.scores[tuple(structure)] for structure, _ in found] == pytest.approx(ranked, abs=tolerance)
    for structure, probability in found[:3]:
        assert probability == pytest.approx(truth.probabilities[tuple(structure)], abs=tolerance)
        assert posterior.probability(structure) == pytest.approx(probability, abs=2 * tolerance)


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize(("dtype", "tolerance"), DTYPES)
def test_agrees_with_enumeration(level, dtype, tolerance, spread):
    random, solved = np.random.default_rng(spread), 0
    for case, length in CASES:
        infer, structures, place = case(random, length, spread, dtype)
        if not any(score > -math.inf for _, score in structures):
            with pytest.raises(DataError, match="no labelling"):
                infer()
            continue
        check(infer(), Enumerated(structures), place, tolerance * spread)
        solved += 1
    assert solved >= 8


@pytest.mark.parametrize(("case", "length"), [(free_case, 4), (grammar_case, 3), (segment_case, 4)])
def test_partial_structures_constrain(case, length):
    infer, structures, place = case(np.random.default_rng(5), length, 1, np.float64)
    truth = Enumerated(structures)
    spans = sorted({span for structure in truth.scores for span in structure if span[1] - span[0] == 2})
    for wanted in ({spans[0]}, {spans[-1][:2]}, {spans[0][:2], (length - 1, length)}):
        narrowed = truth.having(wanted)
        check(infer(allowed=wanted), narrowed, place, 1e-11)
        assert infer().log_probability(wanted) == pytest.approx(narrowed.log_z - truth.log_z)
    with pytest.raises(DataError, match="no labelling"):
        infer(allowed={(0, 2), (1, 3)})


@pytest.mark.parametrize(("case", "length"), [(free_case, 3), (grammar_case, 2), (segment_case, 3)])
def test_samples_follow_the_distribution(case, length):
    infer, structures, _ = case(np.random.default_rng(5), length, 1, np.float32)
    truth, posterior, n = Enumerated(structures), infer(), 4000
    counts = Counter(map(tuple, posterior.sample(n, seed=0)))
    assert counts.keys() <= truth.scores.keys()
    for structure, p in truth.probabilities.items():
        assert abs(counts[structure] - n * p) < 4.5 * math.sqrt(n * p) + 2
    assert posterior.sample(5, seed=1) == posterior.sample(5, seed=1) != posterior.sample(5, seed=2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [1, 2, 5, 9, 17, 200])
def test_zero_scores_count_catalan_numbers(level, length, dtype):
    catalan = math.log(math.comb(2 * length - 2, length - 1) // length)
    zeros = np.zeros((length, length, 1), dtype)
    for grammar in (None, Grammar([("X", "X", "X")], "X", ["X"])):
        assert infer_tree(zeros, grammar).log_partition == pytest.approx(
            catalan, abs=2e-4 if dtype == np.float32 else 1e-9
        )


def test_zero_scores_count_compositions():
    fibonacci = [1, 1]
    while len(fibonacci) <= 3000:
        fibonacci.append(fibonacci[-1] + fibonacci[-2])
    posterior = infer_segments(np.zeros((3000, 2, 1), np.float32))
    assert posterior.log_partition == pytest.approx(math.log(fibonacci[3000]), rel=1e-6)


@pytest.mark.parametrize(("mean", "spread"), [(0, 1), (500, 3), (-500, 30)])
def test_200_words_do_not_overflow(mean, spread):
    """The three kernels of trees agree, since a grammar of all rules scores as no grammar does."""
    scores = np.random.default_rng(0).normal(mean, spread, (200, 200, 2)).astype(np.float32)
    every = Grammar([(a, b, c) for a in (0, 1) for b in (0, 1) for c in (0, 1)], [0, 1], [0, 1])
    single, double, ruled = infer_tree(scores), infer_tree(scores.astype(np.float64)), infer_tree(scores, every)
    for other in (single, ruled):
        assert other.log_partition == pytest.approx(double.log_partition, abs=2e-3)
        np.testing.assert_allclose(other.marginals, double.marginals, atol=2e-4)
    assert double.marginals.sum() == pytest.approx(399)
    assert single.best() == ruled.best()


def test_a_path_that_is_poor_at_first_is_not_lost():
    grammar = Grammar([("S", "A", "A"), ("S", "B", "C")], "S", ["A", "B", "C"])
    scores = np.zeros((2, 2, 4), np.float32)
    scores[0, 0], scores[1, 1] = [0, 0, -200, 0], [0, -300, 0, 0]
    posterior = infer_tree(scores, grammar)
    assert posterior.log_partition == pytest.approx(-200)
    assert posterior.marginals[0, 0, 2] == pytest.approx(1)


def test_unary_cycles_need_a_bound():
    rules = {("A", "B"): 0.3, ("B", "A"): -0.2, ("A", "A", "B"): 0.1}
    with pytest.raises(DataError, match="A -> B -> A form a cycle"):
        Grammar(rules, "A", ["B"])
    scores = np.random.default_rng(0).normal(size=(2, 2, 2))
    truth = Enumerated(derivations(scores, ["A", "B"], rules, "B", "A", 0, 2, 3, 3))
    posterior = infer_tree(scores, Grammar(rules, "A", ["B"], most_unary=3))
    check(posterior, truth, lambda i, j, label: (i, j - 1, "AB".index(label)), 1e-11)


def test_ignored_entries_may_hold_anything():
    scores = np.random.default_rng(0).normal(size=(3, 3, 2))
    trees, segments = scores.copy(), scores.copy()
    trees[2, 0], segments[2, 1:] = np.nan, np.nan
    assert infer_tree(trees).log_partition == infer_tree(scores).log_partition
    assert infer_segments(segments).log_partition == infer_segments(scores).log_partition


def test_empty_inputs_have_one_empty_structure():
    for posterior in (infer_tree(np.zeros((0, 0, 2))), infer_segments(np.zeros((0, 3, 2)))):
        assert (posterior.log_partition, posterior.best(), posterior.sample(2)) == (0, [], [[], []])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: infer_tree(np.zeros((3, 4, 2))), "shape"),
        (lambda: infer_tree(np.full((2, 2, 1), np.nan)), r"scores\[0, 0, 0\] is nan"),
        (lambda: infer_tree(np.zeros((2, 2, 3)), Grammar([("X", "X", "X")], "X", ["X"])), "1 symbols"),
        (lambda: infer_tree(np.broadcast_to(0.0, (2001, 2001, 1))), "2,001 words, past the chart's limit of 2,000"),
        (lambda: infer_tree(np.zeros((3, 3, 1)), allowed=[(0, 3, 0)]), "give a set"),
        (lambda: infer_tree(np.zeros((3, 3, 1)), allowed={(0, 4)}), "not within"),
        (lambda: infer_tree(np.zeros((3, 3, 1)), allowed={(0, 2, 7)}), "no label 7"),
        (lambda: infer_tree(np.zeros((3, 3, 1))).pair_marginals, "on spans"),
        (
            lambda: infer_segments(np.zeros((5, 2, 1)), allowed={(1, 4, 0)}),
            r"\(1, 4, 0\) is longer than the maximum of 2",
        ),
        (lambda: infer_segments(np.zeros((5, 2, 2)), np.zeros((3, 3))), "transitions must have the shape"),
        (lambda: Grammar([("A",)], "A", ["A"]), "a rule is"),
        (lambda: Grammar([("A", "B")], "S", ["B"]), "'S' is not among"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gmcrf.DataError, match=message):
        call()
