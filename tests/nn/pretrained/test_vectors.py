"""An encoder's vectors, against the plain use of transformers."""

import io

import numpy as np
import pytest
import torch
import transformers

import gmcrf
from gmcrf.data.sequences import TokenLists
from gmcrf.data.trees import Trees
from gmcrf.nn import FrozenEncoder
from gmcrf.nn.pretrained import frozen, windows
from gmcrf.nn.pretrained.static import piece_vectors
from gmcrf.threads import Allowing
from tests.encoders import save_encoder

SENTENCES = [["the", "abab", "Japan", "."], ["Zoe"], [], ["beat", "the", "x1"]]


def vectors(encoder, batch):
    rows, row_of = encoder.vectors(batch, np.arange(batch.size)[:, None])
    return rows[row_of]


def plain_vectors(folder, encoder, words):
    """One text, with no window, batch or padding."""
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(words, is_split_into_words=True, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(folder)
    model = model.encoder if model.config.is_encoder_decoder else model
    with torch.no_grad():
        states = model(input_ids=inputs["input_ids"], output_hidden_states=True).hidden_states
    joined = np.concatenate([states[layer][0].numpy() for layer in encoder.network.layers], axis=1)
    owners = np.array(inputs.word_ids())
    centred = np.stack([joined[owners == word].mean(axis=0) for word in range(len(words))]) - encoder.network.centre
    return frozen.LENGTH * centred / np.linalg.norm(centred, axis=1, keepdims=True)


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta", "modernbert", "t5", "gpt2"])
def test_vectors_are_the_means_of_pieces(kind, tmp_path):
    encoder = FrozenEncoder(save_encoder(tmp_path, kind), [1, 3], precision="float32")
    expected = np.concatenate([plain_vectors(tmp_path, encoder, words) for words in SENTENCES if words])
    assert vectors(encoder, TokenLists(SENTENCES)) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_lower_precision_is_close(tiny, precision):
    exact, rough = (vectors(FrozenEncoder(tiny, precision=p), TokenLists(SENTENCES)) for p in ("float32", precision))
    assert 0 < np.linalg.norm(rough - exact) < 0.1 * np.linalg.norm(exact)


def test_a_sentence_is_read_in_its_document_however_the_corpus_is_cut(tiny, monkeypatch):
    monkeypatch.setattr(frozen, "REMEMBERED", 0)
    encoder = FrozenEncoder(tiny, precision="float32")
    document = "-DOCSTART- O\n\n" + "".join(f"{word} A\n{word}x B\n\n" for word in "abcdefghijklmnopqrstuvwxyz" * 2)
    X, _ = gmcrf.read(io.BytesIO(f"-DOCSTART- O\n\nthe A\n\nbeat B\n\n{document}".encode()))
    whole = vectors(encoder, X)
    assert whole[:2] == pytest.approx(plain_vectors(tiny, encoder, ["the", "beat"]), abs=0.03)
    with Allowing(3):
        assert np.concatenate([vectors(encoder, part) for part in X.blocks(9)]) == pytest.approx(whole, abs=0.01)
    assert vectors(encoder, TokenLists([X[30], X[1]])) == pytest.approx(whole[[58, 59, 1]], abs=0.01)


@pytest.mark.parametrize("positions", [8, 30, 62])
def test_windows_answer_for_every_word_once(tiny, positions):
    architecture = FrozenEncoder(tiny).network.architecture
    architecture.positions, random = positions, np.random.default_rng(positions)
    for count in (1, 2, 7, 20, 300):
        words = ["x" * length + "y" for length in random.choice([0, 0, 1, 3, 40], count)]
        ids, bounds = architecture.pieces.split(words)
        reading = windows.read(architecture, TokenLists([words]))
        assert max(len(window.ids) for window in reading.windows) <= positions
        seen = [w.ids[begin:end] for w in reading.windows for begin, end in zip(w.bounds, w.bounds[1:])]
        assert reading.words.tolist() == list(range(count)) and len(seen) == count
        for pieces, begin, end in zip(seen, bounds, bounds[1:]):
            assert pieces.tolist() == ids[begin:end][: len(pieces)].tolist()
            assert len(pieces) >= min(end - begin, positions // 2)


def test_odd_words_have_pieces(tiny):
    pieces = FrozenEncoder(tiny).network.architecture.pieces
    spelt = {word: pieces.spell(pieces.split([word])[0]) for word in ("", "\u200b", "\ud800", "[SEP]", "JAPAN", "US")}
    assert spelt[""] == spelt["\u200b"] == ["[UNK]"] and spelt["\ud800"] and "[SEP]" not in spelt["[SEP]"]
    assert (spelt["JAPAN"], spelt["US"]) == (["Japan"], ["US"])


def test_a_node_has_the_mean_of_its_words(tiny):
    encoder = FrozenEncoder(tiny, precision="float32")
    tree = gmcrf.Tree([-1, 0, 1, 1, 0, 0], {"word": [None, None, "the", "ab", "beat", None]}, heads=[4, 3, 2, 3, 4, 5])
    words, trees = plain_vectors(tiny, encoder, ["the", "ab", "beat"]), Trees.of([tree, tree])
    expected = np.stack([words.mean(axis=0), words[:2].mean(axis=0), *words, 0 * words[0]])
    assert vectors(encoder, trees)[6:] == pytest.approx(expected, abs=0.03)
    assert vectors(encoder.at("head"), trees)[:2] == pytest.approx(words[[2, 1]], abs=0.03)
    assert not vectors(encoder.at("parent"), trees)[6].any()


def test_static_vectors_add_their_pieces(tiny):
    static = piece_vectors(tiny)
    matrix, rows = static.look_up(["abab", None, "the"])
    row = {piece: static.matrix[n].astype(float) * static.scale for n, piece in enumerate(static.words)}
    assert rows.tolist() == [0, -1, 1]
    assert matrix == pytest.approx(np.stack([(row["ab"] + row["##ab"]) / 2**0.5, row["the"]]), abs=1e-4)
    assert static.look_up([None])[0].shape == (0, 32)
