"""The Python spelling of features, against slow twins."""

import itertools
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from gmcrf import CRF, Chain, DataError, End, Nodes, Start
from gmcrf.features import extraction
from gmcrf.templates import bias, column, given, word
from tests.features.twins import assert_matches_twin, assert_same_model, corpus, features_of, held_out, marginals

tag = column(1)


def at(x, t, function=str, index=0):
    return function(x[t][index]) if 0 <= t < len(x) else "<start>" if t < 0 else "<end>"


def shape(text, longest=1):
    classes = (
        "X" if c.isupper() else "x" if c.islower() else "d" if c.isdigit() else "c" if c.isalpha() else c for c in text
    )
    return "".join(symbol * min(len(list(run)), longest) for symbol, run in itertools.groupby(classes))


def listed(values):
    return [f"{number}={value!r}" for number, value in enumerate(values) if value is not None]


def initial(text):
    return text[0] if text[0].isupper() else None


def describe(token):
    return {"length": len(token[0]) / 4, "tag": token[1], "letters": sorted(set(token[0]))}


SPELLINGS = {
    "word": (word, lambda x, t: [x[t][0]]),
    "bias": ([bias, tag], lambda x, t: listed([1, x[t][1]])),
    "offsets": (
        [word[-1], word[2], tag[-9], tag[1][1][-1]],
        lambda x, t: listed([at(x, t - 1), at(x, t + 2), "<start>", at(x, t + 1, index=1)]),
    ),
    "last column": (column(-1), lambda x, t: [x[t][2]]),
    "window": (word.lower().window(-2, 1), lambda x, t: listed(at(x, t + d, str.lower) for d in (-2, -1, 0, 1))),
    "n-grams": (
        tag.window(-2, 1, n=3),
        lambda x, t: listed([at(x, t + d + i, index=1) for i in range(3)] for d in (-2, -1)),
    ),
    "conjunction": (
        [word[-1] & tag, (tag & tag[1]) & (word.lower() & tag[-1])],
        lambda x, t: listed(
            [(at(x, t - 1), x[t][1]), (x[t][1], at(x, t + 1, index=1), x[t][0].lower(), at(x, t - 1, index=1))]
        ),
    ),
    "affixes": (
        [word.prefix(2), word.suffix(2), word.lower().suffix(4).prefix(1)[-1]],
        lambda x, t: listed([x[t][0][:2], x[t][0][-2:], at(x, t - 1, lambda w: w.lower()[-4:][:1])]),
    ),
    "shapes": (
        [word.shape(), word.shape(2)[1]],
        lambda x, t: listed([shape(x[t][0]), at(x, t + 1, lambda w: shape(w, 2))]),
    ),
    "matches": (
        [word.matches(r"\d"), word.matches("^[A-Z]")[-1]],
        lambda x, t: listed([any(map(str.isdigit, x[t][0])), at(x, t - 1, lambda w: "A" <= w[0] <= "Z")]),
    ),
    "map": (
        [word.map(len), word.map(str.istitle)[1], word.map(initial), word.map(re.compile("[aeiou]").search)],
        lambda x, t: listed(
            [
                len(x[t][0]),
                at(x, t + 1, str.istitle),
                initial(x[t][0]),
                next((c for c in x[t][0] if c in "aeiou"), None),
            ]
        ),
    ),
    "None silences a conjunction": (
        [word.map(initial).lower() & tag, tag & word.map(initial)],
        lambda x, t: listed([(first.lower(), x[t][1]), (x[t][1], first)] if (first := initial(x[t][0])) else []),
    ),
    "lambdas stay apart": (
        [word.map(lambda w: w[0]), word.map(lambda w: w[-1]), lambda token: token[0][0], lambda token: token[0][-1]],
        lambda x, t: listed([x[t][0][0], x[t][0][-1]] * 2),
    ),
    "a repeated feature counts once": ([word, word, word[0], word.window(0, 0)], lambda x, t: [x[t][0]]),
    "plain function": (describe, lambda x, t: describe(x[t])),
    "fields beside functions": (
        [word[-1], describe, tag[1], given],
        lambda x, t: {"a": at(x, t - 1), "b": describe(x[t]), "c": at(x, t + 1, index=1), "d": list(x[t])},
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_spelling_matches_its_twin(name):
    features, twin = SPELLINGS[name]
    model, _ = assert_matches_twin([Nodes(features), Chain()], twin)
    assert features_of(model)


def test_numbers_match_their_twin():
    def twin(x, t):
        return {"a": float(x[t][2]), "b": float(x[t - 1][2]) if t else 0, "c": len(x[t][0]), "d": x[t][0].istitle()}

    fields = [column(2), column(2)[-1], word.map(len), word.map(str.istitle)]
    model, _ = assert_matches_twin([Nodes(field.number() for field in fields), Chain()], twin, pairs="all", c2=3)
    assert len(features_of(model)) == 4


@pytest.mark.parametrize("text", ["many", "nan", "inf", ""])
def test_a_bad_number_is_named(text):
    with pytest.raises(DataError, match=r"sequence 1, token 0: .*column\(1\).*finite"):
        CRF(Nodes(column(1).number())).fit([[("a", "1")], [("b", text)]], [["P"], ["Q"]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("McDonald's-24", "XxXx'x-d"),
        ("Ünïcödé", "Xx"),
        ("e\u0301t\u0301", "x"),
        ("東京のタワー", "chk"),
        ("한글", "g"),
        ("٣٤عرب", "dl"),
        ("", ""),
    ],
)
def test_shapes_of_other_scripts(text, expected):
    model = CRF(Nodes(word.shape())).fit([[text], ["?"]], [["P"], ["Q"]])
    assert {name.partition("=")[2] for name in features_of(model)} == {expected, "?"}


def test_no_word_passes_for_two_words_or_for_padding():
    X = [["a|b", "c"], ["a", "b|c"], ["<start>", "c"], ["c"]]
    y = [["O", "P"], ["O", "Q"], ["O", "R"], ["S"]]
    assert CRF(Nodes(word[-1] & word), c2=0.01).fit(X, y).predict(X) == y


def test_columns_of_dicts_and_of_tuples_agree():
    def as_dicts(X):
        return [[{"form": w, "pos": p, "size": float(n)} for w, p, n in x] for x in X]

    def chain(form, pos, size):
        return CRF([Nodes(form.lower()[-1], form & pos, size.number()), Chain(pos)])

    X, y = corpus(1)
    by_key = chain(column("form"), column("pos"), column("size")).fit(as_dicts(X), y)
    assert_same_model(by_key, as_dicts(held_out(2)), chain(word, tag, column(2)).fit(X, y), held_out(2))


def test_a_missing_value_gives_no_feature():
    model = CRF(Nodes(column("a").lower())).fit([[{"a": "X"}, {"a": None}]], [["P", "Q"]])
    assert model.report_["weights"] == 1


@pytest.mark.parametrize(
    ("key", "good", "bad"), [(1, ("a", "b"), ("a",)), ("k", {"k": "a"}, {}), (1, ("a", "b"), "word"), (0, "a", b"a")]
)
def test_a_column_that_a_token_lacks(key, good, bad):
    with pytest.raises(DataError, match=rf"sequence 1, token 1: .*column {key!r}"):
        CRF(Nodes(column(key))).fit([[good], [good, bad]], [["P"], ["P", "Q"]])


def test_of_reads_another_member():
    def chain(*features):
        return CRF([Nodes(word), Chain(*features)]).fit(*corpus(1))

    by_member = chain(tag.of(0), tag.of(0)[-1] & tag.of(1), column(2).of(0).number())
    by_offset = chain(tag[-1], tag[-2] & tag, column(2)[-1].number())
    assert_same_model(by_member, held_out(2), by_offset, held_out(2))


@pytest.mark.parametrize("feature", [tag.of(2), column(2).of(2).number()], ids=repr)
def test_a_member_that_the_clique_lacks(feature):
    with pytest.raises(ValueError, match="member 2"):
        CRF([Nodes(word), Chain(feature)]).fit(*corpus(1))


def test_features_at_the_boundaries():
    def twin(x, t):
        return listed([x[t][1], x[t][1] if t == 0 else None, at(x, t - 1) if t == len(x) - 1 else None])

    model, _ = assert_matches_twin([Nodes(tag), Chain(), Start(tag, bias=False), End(word[-1], bias=False)], twin)
    assert len(features_of(model, "start")) == 3


def test_edge_features_without_any_edge_in_training():
    model = CRF([Nodes(word), Chain(word, describe)]).fit([[("a", "D")], [("b", "N")]], [["P"], ["Q"]])
    assert model.predict([[("a", "D"), ("b", "N")]]) == [["P", "Q"]]


MIXED = [word[-1] & tag, word.suffix(2)[1], word.map(initial), word[-1] & word & word[1]]


def mixed_twin(x, t):
    trigram = [at(x, t + d) for d in (-1, 0, 1)]
    return listed([(at(x, t - 1), x[t][1]), at(x, t + 1, lambda w: w[-2:]), initial(x[t][0]), trigram])


@pytest.mark.parametrize("memo_limit", [0, extraction.MEMO_LIMIT])
def test_many_blocks_with_and_without_the_memo(monkeypatch, memo_limit):
    monkeypatch.setattr(extraction, "MEMO_LIMIT", memo_limit)
    model, _ = assert_matches_twin([Nodes(MIXED), Chain()], mixed_twin, count=2000, n_jobs=2, c2=10, tol=1e-6)
    X = held_out(3, count=2000)
    np.testing.assert_allclose(marginals(model, X)[-len(X[-2]) :], marginals(model, X[-2:]), atol=1e-6)


@pytest.mark.parametrize("memo_limit", [200, extraction.MEMO_LIMIT])
def test_threads_expand_side_by_side(monkeypatch, memo_limit):
    monkeypatch.setattr(extraction, "MEMO_LIMIT", memo_limit)
    alone, shared = (CRF([Nodes(MIXED), Chain(tag)]).fit(*corpus(1)) for _ in range(2))
    batches = [held_out(seed, count=20) for seed in range(60)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda X: marginals(shared, X), batches))
    for X, rows in zip(batches, found):
        np.testing.assert_array_equal(rows, marginals(alone, X))


def test_map_runs_once_per_word_type():
    calls = Counter()

    def counted(text):
        calls[text] += 1
        return text

    CRF(Nodes(word.map(counted).window(-2, 2))).fit(*corpus(1))
    assert set(calls.values()) == {1}


def test_a_function_that_raises_leaves_the_model_usable():
    def brittle(text):
        return {"boom": None}.get(text, text).lower()

    model, clean = (CRF([Nodes(word, word.map(brittle)[-1]), Chain()]).fit(*corpus(1)) for _ in range(2))
    with pytest.raises(AttributeError):
        model.predict([["Unseen", "THE", "boom"]])
    X = [["THE", "Unseen", "cat"]]
    np.testing.assert_array_equal(marginals(model, X), marginals(clean, X))


def test_map_refuses_several_values():
    with pytest.raises(DataError, match=r"split\('a'\)"):
        CRF(Nodes(word.map(str.split))).fit([["a", "b"]], [["P", "Q"]])


@pytest.mark.parametrize(
    ("spell", "error"),
    [
        (lambda: word[-1:1], TypeError),
        (lambda: word[10**6], ValueError),
        (lambda: word.prefix(0), ValueError),
        (lambda: word.suffix(-2), ValueError),
        (lambda: word.window(-1, 1, n=0), ValueError),
        (lambda: word.matches("("), re.error),
        (lambda: word.map("lower"), TypeError),
        (lambda: word.vector("vectors.txt"), TypeError),
        (lambda: word & "tag", TypeError),
        (lambda: word & column(2).number(), TypeError),
        (lambda: list(word), TypeError),
        (lambda: column(1.5), TypeError),
        (lambda: Nodes("word"), TypeError),
    ],
)
def test_misspellings_fail_at_once(spell, error):
    with pytest.raises(error):
        spell()
