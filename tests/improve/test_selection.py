"""Choosing what to label next."""

import math
import tracemalloc
from collections import defaultdict

import numpy as np
import pytest

import gmcrf
from gmcrf import CRF, DataError
from gmcrf.improve import select
from gmcrf.improve.selection import choice, shortlist
from tests.improve.names import FORMS, examples, overconfident, sentences
from tests.nn.conftest import one_thread  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")

POOL = sentences(5, 300)[0]


def select_slowly(model, pool, n, tokens):
    """The rule of the manual, with every gain computed afresh at each step."""
    doubts, by_word = {}, defaultdict(list)
    for number, (words, tags, rows) in enumerate(zip(pool, model.predict(pool), model.predict_marginals(pool))):
        if words not in pool[:number]:
            doubts[number] = defaultdict(float)
            for word, tag, row in zip(map(str, words), tags, rows):
                if 1 - row[tag] >= 0.001:
                    by_word[word].append(1 - row[tag])
                    doubts[number][word] = max(doubts[number][word], 1 - row[tag])
    worth, chosen = {word: math.sqrt(sum(values) / max(values)) for word, values in by_word.items()}, []
    while len(chosen) < n and (fitting := [i for i in doubts if len(pool[i]) <= tokens]):
        best = max(fitting, key=lambda i: sum(d * worth[word] for word, d in doubts[i].items()) / (len(pool[i]) + 5))
        worth |= {word: worth[word] / 10 for word in doubts.pop(best)}
        chosen.append(best)
        tokens -= len(pool[best])
    return chosen


@pytest.mark.parametrize(("n", "tokens"), [(20, None), (None, 75), (5, 75)])
@pytest.mark.parametrize("form", ["tokens", "plain"])
def test_the_choice_is_the_plain_greedy_one(form, n, tokens, monkeypatch):
    monkeypatch.setattr(choice, "PIECE", 70)
    model = overconfident(form).set_params(n_jobs=2)
    expected = select_slowly(model, POOL, n or math.inf, tokens or math.inf)
    assert select(model, POOL, n, tokens=tokens) == select(model, iter(POOL), n, tokens=tokens) == expected


def test_a_text_is_worth_what_its_tokens_are_even_if_it_is_cut_into_sentences():
    model, pairs = overconfident(), list(zip(POOL, POOL[::-1]))
    texts = [f"{' '.join(first)}\n\n{' '.join(second)}" for first, second in pairs]
    assert select(model, ["", *texts], 10) == [1 + i for i in select(model, list(map(gmcrf.Document, pairs)), 10)]


@pytest.mark.parametrize("form", FORMS)
def test_duplicates_excluded_and_empty_inputs_are_never_chosen(form):
    pool = examples(form, 5, 60)[0]
    pool = [pool[0][:0], *pool, *pool]
    labelled = ["  ".join(words) for words in POOL[:20]]
    expected = {i for i, x in enumerate(pool) if pool.index(x) == i > 20}
    assert set(select(overconfident(form), pool, 1000, exclude=labelled)) == expected


@pytest.mark.parametrize("params", [{"structure": "skip"}, {"structure": "segments"}, {"emitter": "bilstm"}], ids=str)
def test_any_tagger_selects(params):
    if "emitter" in params:
        pytest.importorskip("torch")
        params = params | {"max_iter": 2}
    model = overconfident(**params)
    assert select(model, POOL[:50], 3) == select_slowly(model, POOL[:50], 3, math.inf)


@pytest.mark.parametrize("token", [lambda word: {"w": word}, lambda word: ("bias", word)], ids=["dict", "tuple"])
def test_tokens_may_be_features(token):
    X, y = sentences(0, 80)
    model = CRF().fit([list(map(token, words)) for words in X], y)
    pool = [list(map(token, words)) for words in POOL]
    assert select(model, pool, 10) == select_slowly(model, pool, 10, math.inf)


def test_pruning_bounds_memory_and_keeps_the_best(monkeypatch):
    def run(pieces):
        random, kept = np.random.default_rng(0), shortlist.Shortlist(shortlist.Budget(5, math.inf), np.empty(0, int))
        for _ in range(pieces):
            arrays = np.arange(0, 10_001, 50), random.integers(500, size=10_000), random.random(10_000)
            kept.add(random.integers(2**62, size=200), np.ones(200, bool), *arrays)
        return kept

    expected = run(12).batch().doubts.sum()
    monkeypatch.setattr(shortlist, "MOST_HELD", 20_000)
    tracemalloc.start()
    kept = run(12)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held - 16 * shortlist.WORDS < 1e6  # all the candidates take 2 MB
    assert kept.batch().doubts.sum() == pytest.approx(expected, rel=0.01)


def test_bad_arguments_are_refused():
    model = overconfident()
    assert select(model, []) == []
    with pytest.raises(ValueError, match="n must be"):
        select(model, POOL, 0)
    with pytest.raises(DataError, match="one string"):
        select(model, "a text")


def test_selection_halves_the_tokens_that_conll2003_needs(data):
    X, y = gmcrf.read(data / "sequences/conll2003/eng.train", inputs=0)
    dev, lengths = gmcrf.read(data / "sequences/conll2003/eng.testa", inputs=0), np.diff(X.offsets)

    def fit(numbers):
        return gmcrf.tagger().fit([X[i] for i in numbers], [y[i] for i in numbers])

    order = np.random.default_rng(0).permutation(len(X))
    random, chosen = (order[: lengths[order].cumsum().searchsorted(size)].tolist() for size in (20_000, 2_000))
    for _ in range(2):
        chosen += select(fit(chosen), X, tokens=4_000, exclude=[X[i] for i in chosen])
    assert fit(chosen).score(*dev) > fit(random).score(*dev)
