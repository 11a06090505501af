import gzip
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gmcrf import DataError, FactorGraph
from gmcrf._kernels import uai_models
from gmcrf.io import uai

MODEL = "BAYES\n2\n3 2\n2\n1 1\n2 1 0\n\n2\n0.25 0.75\n\n6\n0.5 0.5 0\n0.1 0.2 0.7\n"


@pytest.fixture
def file(tmp_path):
    def written(text):
        (tmp_path / "file").write_bytes(text.encode())
        return tmp_path / "file"

    return written


@pytest.mark.parametrize(
    "text",
    [
        MODEL,
        MODEL.replace("BAYES", "MARKOV"),
        "\ufeff" + MODEL.replace("\n", "\r\n"),
        "\t".join(MODEL.split()),
        "# made by a tool\n" + MODEL.replace("0.75", "7.5E-01 # the prior"),
    ],
)
def test_the_last_variable_changes_fastest(file, text):
    states, factors = uai.read_model(file(text))
    assert states == [3, 2] and [scope for scope, _ in factors] == [(1,), (1, 0)]
    assert_allclose(np.exp(factors[0][1]), [0.25, 0.75])
    assert_allclose(np.exp(factors[1][1]), [[0.5, 0.5, 0], [0.1, 0.2, 0.7]])


def check_readers_agree(path):
    """The quick reader against the one that goes word by word."""
    try:
        states, factors = uai.read_model(path)
    except DataError as error:
        with pytest.raises(DataError, match=re.escape(str(error))):
            FactorGraph.read_uai(path)
        return
    graph = FactorGraph.read_uai(path)
    assert graph.states.tolist() == states and graph.n_factors == len(factors)
    for (scope, table), expected in zip(graph.factors(), factors, strict=True):
        assert scope == expected[0]
        assert_array_equal(table, expected[1])


def test_numbers_are_rounded_as_python_rounds_them():
    random = np.random.default_rng(0)
    values = random.random(300) * 10.0 ** random.integers(-30, 30, 300)
    words = [f"{value:.{digits}{style}}" for value in values for digits in (0, 4, 14, 15, 16, 25) for style in "fgE"]
    words += ["5.", ".5", "00012", "1e-400", "5e-324", "9007199254740993", "18446744073709551617", "1e+22", "1e23"]
    model = uai_models.read_stacks(f"markov 1 {len(words)} 1 1 0 {len(words)} {' '.join(words)}".encode(), 30)
    assert model[1].tolist() == list(map(float, words))


def test_the_readers_agree_on_damaged_files(file):
    random = np.random.default_rng(0)
    pieces = [*"0123.e-+#_ \n\r\0\x1c\xa0\u0662", "", "e5", "e999", "inf", "0" * 12]
    for _ in range(400):
        at, piece = random.integers(len(MODEL) + 1), pieces[random.integers(len(pieces))]
        check_readers_agree(file(MODEL[:at] + piece + MODEL[at + random.integers(2) :]))


@pytest.mark.parametrize("one", ["1", "+1"])
def test_factors_of_mixed_shapes_keep_their_ids(file, one):
    path = file(f"MARKOV 3 2 3 2 5  2 0 1  1 0  0  2 2 1  1 2   6 1 2 3 4 5 6  2 {one} 2  1 7  6 0 0 0 1 2 3  2 3 4")
    check_readers_agree(path)
    graph = FactorGraph.read_uai(path)
    assert graph.add_factor(1, [0, 0, 1]) == 5
    posterior = graph.infer()
    assert [marginal.shape for marginal in posterior.factor_marginals] == [(2, 3), (2,), (), (2, 3), (2,), (3,)]
    assert_allclose(posterior.factor_marginals[3].sum(axis=1), [0, 1])
    with pytest.raises(DataError, match=re.escape("factor 3 over [2, 1] forbids")):
        graph.infer({2: 0}).best()


def test_files_are_unpacked_by_extension(tmp_path):
    path, packed = tmp_path / "model.uai.gz", gzip.compress(MODEL.encode())
    path.write_bytes(packed)
    assert FactorGraph.read_uai(path).n_factors == 2
    path.write_bytes(gzip.compress(b"1 4 2"))
    assert uai.read_evidence(path) == {4: 2}
    for content in (MODEL.encode(), packed[:-9], packed[:10] + bytes(20)):
        path.write_bytes(content)
        with pytest.raises(DataError, match=r"model\.uai\.gz: cannot unpack it"):
            FactorGraph.read_uai(path)


def test_every_truncation_is_refused(file):
    words = MODEL.split()
    for length in range(len(words)):
        with pytest.raises(DataError, match="file: the file ends too soon"):
            uai.read_model(file(" ".join(words[:length])))
        check_readers_agree(file(" ".join(words[:length])))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("net {}", "line 1: a UAI model starts with MARKOV or BAYES, not 'net'"),
        (MODEL.replace("3 2", "3 0"), "line 3: the numbers of states: expected an integer of at least 1, not '0'"),
        (MODEL.replace("2 1 0", "2 1 2"), "line 6: the scope of factor 1, [1, 2], is out of range"),
        (MODEL.replace("2 1 0", "2 1 1"), "line 6: the scope of factor 1, [1, 1], repeats a variable"),
        (MODEL.replace("\n6", "\n5"), "line 11: the table of factor 1 has 5 entries, but its variables need 6"),
        *((MODEL.replace("0.1", word), "line 13: the table of factor 1") for word in ("-1", "nan", "1e999", "0,1")),
        (MODEL + "0.3", "line 14: '0.3' follows the end"),
        ("MARKOV 99999999999999 2 2", "after 2 of 99,999,999,999,999 numbers"),
        ("MARKOV 1 2 99999999999999 1 0", "at the scope of factor 1"),
        ("MARKOV 1 2 1 99999999999999 0", "99,999,999,999,999 variables"),
        ("MARKOV 2 1000000 1000000 1 2 0 1 1000000000000 1", "after 1 of 1,000,000,000,000 numbers"),
        ("MARKOV 1 2000000000 0", "2,000,000,000 states"),
        ("MARKOV " + "9" * 5000, "expected an integer"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_models(file, text, message):
    with pytest.raises(DataError, match=re.escape(message)):
        uai.read_model(file(text))
    check_readers_agree(file(text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0", {}),
        ("1\n0\n", {}),
        ("1 4 2", {4: 2}),
        ("1\n4 2\n", {4: 2}),
        ("1\n1 4 2\n", {4: 2}),
        ("2 4 2 0 1", {4: 2, 0: 1}),
        ("2\n4 2\n0 1\n", {4: 2, 0: 1}),
        ("1\n2 4 2 0 1\n", {4: 2, 0: 1}),
    ],
)
def test_both_layouts_of_evidence(file, text, expected):
    assert uai.read_evidence(file(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "ends too soon"),
        ("2 4 2 0", "ends too soon"),
        ("1 4", "ends too soon"),
        ("2 4 2 0 1 3 3", "follows the end"),
        ("2\n1 0 1\n0\n", "2 samples"),
        ("2 4 2 4 1", "variable 4 has the states 2 and 1"),
        ("1 4 -2", "not '-2'"),
    ],
)
def test_bad_evidence(file, text, message):
    with pytest.raises(DataError, match=message):
        uai.read_evidence(file(text))


def test_a_round_trip(file):
    graph, path = FactorGraph.read_uai(file(MODEL)), file("")
    graph.add_variables(2, 2)
    graph.add_factors([[3, 1], [1, 2]], [[700, -700], [-np.inf, np.pi]])
    graph.add_factor([], 2)
    graph.write_uai(path)
    twin = FactorGraph.read_uai(path)
    assert twin.states.tolist() == [3, 2, 2, 2]
    for (scope, table), expected in zip(twin.factors(), graph.factors(), strict=True):
        assert scope == expected[0]
        assert_allclose(table, expected[1], rtol=1e-14)


@pytest.mark.parametrize("score", [1e4, -1e4])
def test_scores_that_a_file_cannot_hold(file, score):
    graph = FactorGraph.read_uai(path := file(MODEL))
    graph.add_factor(1, [0, score])
    with pytest.raises(DataError, match=r"factor 2: .* out of range"):
        graph.write_uai(path)
    assert path.read_text() == MODEL
