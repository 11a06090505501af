"""Iterators, files and mapped corpora train the model that lists do."""

import errno
import itertools
import tempfile
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf import Chain, DataError, Nodes, Skip
from gmcrf.data import store
from gmcrf.display.sizes import bytes_of
from gmcrf.model.fit import memory, streams
from gmcrf.templates import word
from tests.model.corpora import dicts, marginals, words

SAMPLE = Path(__file__).parents[2] / "examples/sample"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(streams, "LISTED_TOKENS", 20)
    monkeypatch.setattr(streams, "PIECE_TOKENS", 15)


def assert_same(model, wanted, X):
    assert model.classes_ == wanted.classes_
    assert model.report_["weights"] == wanted.report_["weights"]
    assert model.objective_ == pytest.approx(wanted.objective_, rel=1e-5)
    np.testing.assert_allclose(marginals(model, X), marginals(wanted, X), atol=2e-3)


@pytest.mark.parametrize("corpus", [dicts, words])
@pytest.mark.parametrize("form", ["two iterators", "pairs", "nested iterators"])
def test_an_iterator_trains_the_same_model(corpus, form):
    X, y = corpus(0)
    X[7], y[7], y[9][0], y[11] = [], [], None, None
    weights = np.arange(len(X)) % 3 + 0.5
    given = {
        "two iterators": (iter(X), iter(y)),
        "pairs": (zip(X, y),),
        "nested iterators": (map(iter, X), (own and iter(own) for own in y)),
    }[form]
    model = gmcrf.CRF().fit(*given, sample_weight=weights)
    assert_same(model, gmcrf.CRF().fit(X, y, sample_weight=weights), X)


def test_streamed_documents_keep_their_sentences():
    X, y = words(1, 40)
    X, y = [gmcrf.Document(X[i : i + 2]) for i in range(0, 40, 2)], [y[i] + y[i + 1] for i in range(0, 40, 2)]
    templates = [Nodes(word), Chain(), Skip()]
    assert_same(gmcrf.CRF(templates).fit(iter(X), iter(y)), gmcrf.CRF(templates).fit(X, y), X)


class Token(dict):
    __hash__ = object.__hash__


def test_an_iterators_tokens_are_not_held():
    alive, most = weakref.WeakSet(), []

    def pairs():
        for x, labels in zip(*dicts(0, 300)):
            alive.update(tokens := list(map(Token, x)))
            most.append(len(alive))
            yield tokens, labels

    inputs, labels = itertools.tee(pairs())
    gmcrf.CRF().fit((x for x, _ in inputs), (y for _, y in labels))
    assert max(most) < 300 < sum(map(len, dicts(0, 300)[0])) / 3  # tee itself holds some


def test_tokens_that_cannot_be_pickled_still_train():
    X, y = words(0)
    wrapped = [[lambda word=word: word for word in x] for x in X]
    templates = [Nodes(lambda token: token()), Chain()]
    assert_same(gmcrf.CRF(templates).fit(iter(wrapped), y), gmcrf.CRF(templates).fit(wrapped, y), wrapped)


def test_errors_in_a_stream_name_their_place():
    X, y = dicts(0)
    with pytest.raises(DataError, match="29 sequences but more than 29 lists"):
        gmcrf.CRF().fit(iter(X[:-1]), iter(y))
    with pytest.raises(DataError, match="more than 29 sequences but 29 lists"):
        gmcrf.CRF().fit(iter(X), y[:-1])
    with pytest.raises(DataError, match="pairs, but item 0"):
        gmcrf.CRF().fit(X)
    X[25][0]["length"] = float("nan")
    with pytest.raises(DataError, match="sequence 25, token 0"):
        gmcrf.CRF().fit(iter(X), iter(y))


@pytest.fixture
def halves(tmp_path):
    sentences = (SAMPLE / "train.txt").read_text().split("\n\n")
    paths = [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path, own in zip(paths, (sentences[:20], sentences[20:])):
        path.write_text("\n\n".join(own))
    return paths


def test_files_make_one_corpus(halves):
    X, y = gmcrf.read(SAMPLE / "train.txt")
    wanted = gmcrf.tagger(tol=1e-6).fit(X, y)
    for given in (iter(halves), gmcrf.Files(halves), str(SAMPLE / "train.txt")):
        model = gmcrf.tagger(tol=1e-6).fit(given, X_dev=SAMPLE / "test.txt")
        assert_same(model, wanted, X)
        assert replace(model.layout_, common_values=()) == replace(wanted.layout_, common_values=())
        assert model.history_[-1]["dev"] == wanted.evaluate(*gmcrf.read(SAMPLE / "test.txt"))["f1"]
    assert "DT" in gmcrf.CRF().fit(gmcrf.Files(halves, inputs=0, label=1)).classes_


def test_files_must_agree_and_errors_name_the_file(halves):
    with pytest.raises(DataError, match=r"[ab]\.txt, line \d+: chain forbids"):
        gmcrf.CRF([Nodes(word), Chain(forbid=[("B-NP", "I-NP")])]).fit(halves)
    halves[1].write_text("He B-NP\n")
    with pytest.raises(DataError, match=r"b\.txt, line 1: 2 columns, but the training file had 3"):
        gmcrf.CRF().fit(halves)


def test_a_mapped_corpus_gives_the_same_weights(monkeypatch):
    X, y = dicts(0, 300)
    wanted = gmcrf.CRF().fit(X, y)
    written = []
    original = store.Store._write
    monkeypatch.setattr(memory, "CORPUS_MOST", 100)
    monkeypatch.setattr(store, "SHORTEST", 1)
    monkeypatch.setattr(store, "SEGMENT", 1 << 12)
    monkeypatch.setattr(store.Store, "_write", lambda self, array: written.append(1) or original(self, array))
    assert gmcrf.CRF().fit(X, y).weights() == wanted.weights()
    assert len(written) > 4


def test_a_full_temporary_disk_is_named(monkeypatch):
    def full(**_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    with pytest.raises(OSError, match="No space left on device; set TMPDIR"):
        store.Store(0).keep(np.zeros(10_000))


def test_a_model_that_cannot_fit_is_refused_with_its_size():
    X, y = [[{"w": str(i)}] for i in range(2000)], [[i % 500] for i in range(2000)]
    with pytest.raises(DataError, match=r"1,000,000 weights or more, .* takes 76 MB, .* in 50 MB .*min_count"):
        gmcrf.CRF(pairs="all", memory="50MB", n_jobs=1).fit(X, y)
    assert gmcrf.CRF(memory="50MB").fit(X, y).converged_


@pytest.mark.parametrize(("size", "wanted"), [("4GB", 4e9), ("1.5 GiB", 3 << 29), ("300m", 3e8), (2e9, 2e9), (7, 7)])
def test_sizes_are_read(size, wanted):
    assert bytes_of(size) == wanted


@pytest.mark.parametrize("size", ["much", 0, -1, "1.2.3G", float("nan")])
def test_other_sizes_are_refused(size):
    with pytest.raises(ValueError, match="memory must be"):
        gmcrf.CRF(memory=size).fit(*dicts(0))
