"""Emitters as potentials: what they read, what they score, and their place in the model file."""

import json
import pickle
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import gmcrf  # noqa: E402
from gmcrf import CRF, Chain, DataError, Document, Nodes, ParentChild, Skip, Tree, Triangles  # noqa: E402
from gmcrf.nn import Adam, BiLSTM, Emitter, trained_modules  # noqa: E402
from gmcrf.nn.emitters.network import torch_threads  # noqa: E402
from gmcrf.templates import WordVectors, column, equal, given, parent, word  # noqa: E402
from tests.model.corpora import marginals, words  # noqa: E402
from tests.model.fixtures.make_format_1_emitters import SENTENCES, embedding  # noqa: E402

nn = torch.nn
X, Y = words(0, count=12)


def small(**settings):
    return BiLSTM(
        **{"embedding": 6, "column_embedding": 3, "characters": 5, "hidden": 7, "dropout": 0.1, "input_dropout": 0}
        | settings
    )


def fitted(templates, X=X, y=Y, max_iter=2, **params):
    return CRF(templates, trainer=Adam(rate=0.05, bfloat16=False), max_iter=max_iter, n_jobs=1, **params).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fitted([Nodes(small(layers=2), word.suffix(1)), Chain()], *words(0, count=100), max_iter=4)


class Recorder(nn.Module):
    calls = []  # noqa: RUF012

    def forward(self, *inputs, lengths, mask):
        Recorder.calls.append((*inputs, lengths, mask))
        return nn.functional.one_hot(mask.long(), 2).float()


def test_a_chain_learns_its_tags(model):
    assert model.report_["stop"] == "finished"
    assert model.score(*words(1)) > 0.8


def test_the_bilstm_is_torchs_bidirectional_lstm_over_a_convolution_of_each_word(model):
    [ours] = trained_modules(model)
    [potential] = [p for p in model.fitted_.potentials[0] if hasattr(p, "vocabularies")]
    lower, letters, shapes = ({value: n for n, value in enumerate(own, 2)} for own in potential.vocabularies)
    embedded, spelt, shaped = ours.readers
    twin = nn.LSTM(6 + 5 + 3, 7, num_layers=2, bidirectional=True)
    twin.load_state_dict(
        {
            name.replace("l0", f"l{layer}") + suffix: tensor
            for suffix, lstms in (("", ours.forwards), ("_reverse", ours.backwards))
            for layer, lstm in enumerate(lstms)
            for name, tensor in lstm.state_dict().items()
        }
    )

    def vector(text, shape):
        spelling = spelt.embedding.weight[[0, *(letters.get(c, 1) for c in text), 0]]
        kernel = spelt.filters.weight.view(5, 3, -1).transpose(1, 2)
        filtered = nn.functional.conv1d(spelling.T, kernel, spelt.filters.bias).amax(1).tanh()
        return torch.cat([embedded.weight[lower.get(text.lower(), 1)], filtered, shaped.weight[shapes.get(shape, 1)]])

    sentence = ["Rome", "a", "zebra", "77"]
    with torch.no_grad():
        expected = twin(torch.stack(list(map(vector, sentence, ["Xx", "x", "x", "d"]))))[0]
        design = potential.design(gmcrf.data.sequences.TokenLists([sentence + sentence[:2]]), None)
        tokens, mask = np.array([range(6), [0, 1, 2, 3, 3, 3]]), np.arange(6) < np.array([[6], [4]])
        inputs = [source.padded(tokens, mask, False, "cpu") for source in design.inputs]
        np.testing.assert_allclose(ours(*inputs, lengths=torch.tensor([6, 4]))[1, :4], expected, atol=1e-5)


def test_a_sentences_result_does_not_depend_on_its_batch(model):
    odd = [[], [""], ["\ud800", "x" * 5000, "猫"], ["the"] * 300]
    sentences = [*words(2, count=15, longest=20)[0], *odd]
    alone = np.concatenate([marginals(model, [x]) for x in sentences])
    np.testing.assert_allclose(marginals(model, sentences), alone, atol=1e-5)
    np.testing.assert_allclose(marginals(model, [Document(sentences)]), alone, atol=1e-5)


def test_threads_change_neither_predictions_nor_torchs_settings(model):
    sentences, threads, state = X * 250, torch.get_num_threads(), torch.get_rng_state()
    twin = pickle.loads(pickle.dumps(model)).set_params(n_jobs=3)
    np.testing.assert_array_equal(marginals(twin, sentences), marginals(model, sentences))
    fitted([Nodes(small())], X[:2], Y[:2], max_iter=1)
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), state)


def test_a_thread_with_another_count_does_not_pass_it_to_the_caller():
    entered, done = threading.Event(), threading.Event()

    def work():
        torch.get_num_threads()  # a thread takes the process's count at its first call
        torch.set_num_threads(2)
        with torch_threads(1):
            entered.set()
            done.wait(10)

    threads, other = torch.get_num_threads(), threading.Thread(target=work)
    other.start()
    assert entered.wait(10)
    with torch_threads(1):
        pass
    done.set()
    other.join()
    assert torch.get_num_threads() == threads == 1


def test_the_model_file_holds_plain_arrays_and_gives_the_same_answers(model, tmp_path):
    model.save(tmp_path / "m")
    loaded = gmcrf.load(tmp_path / "m")
    np.testing.assert_array_equal(marginals(loaded, X), marginals(model, X))
    assert loaded.weights() == model.weights()
    assert {weight.feature.split("=")[0] for weight in loaded.weights()} == {"word.suffix1", "bias"}
    with zipfile.ZipFile(tmp_path / "m") as archive:
        assert json.loads(archive.read("model.json"))["functions"] == []
        assert all(name.endswith((".npy", ".json")) for name in archive.namelist())


def test_a_saved_model_keeps_its_answers():
    stem = Path(__file__).parents[1] / "model/fixtures/format_1_emitters"
    model = gmcrf.load(stem.with_suffix(".crf"), {"embedding": embedding})
    expected = json.loads(stem.with_suffix(".json").read_text())
    assert model.predict(SENTENCES) == expected["labels"]
    for found, wanted in zip(model.predict_marginals(SENTENCES, as_arrays=True), expected["marginals"], strict=True):
        for layer, rows in wanted.items():
            np.testing.assert_allclose(found[layer], rows, atol=1e-5)


def test_pretrained_words_that_training_never_saw_keep_their_vectors(tmp_path):
    vectors = WordVectors(["oslo", "paris", "cat", "dog"], np.array([[1, 0], [1, 0.1], [0, 1], [0.1, 1]], np.float32))
    emitter = small(vectors=vectors, embedding=0, characters=0)
    fitted([Nodes(emitter)], [["oslo"], ["cat"]] * 8, [["place"], ["pet"]] * 8).save(tmp_path / "m")
    assert gmcrf.load(tmp_path / "m").predict([["Paris"], ["dog"]]) == [["place"], ["pet"]]


def test_further_columns_are_read():
    rows = [[("w", tag, str(size))] for tag in "ab" for size in (-2, 2)] * 4
    y = [[tag + size] for [(_, tag, size)] in rows]
    assert fitted([Nodes(small(columns=[column(1), column(2).number()]))], rows, y, 6).predict(rows) == y


def test_a_skip_chain_carries_a_label_to_a_mention_that_has_no_cue():
    def document(cue, name):
        return Document([[(name, cue)], [(name, "-")]]), [cue.upper(), cue.upper()]

    documents, y = zip(*(document(cue, name) for cue in ("mr", "in") for name in ("Ab", "Cd", "Ef", "Gh")))
    model = fitted([Nodes(small(columns=column(1))), Chain(), Skip()], documents, y, 12, c2=0.01)
    assert model.predict([document("mr", "Xy")[0], document("in", "Xy")[0]]) == [y[0], y[-1]]


@pytest.mark.parametrize("edges", [ParentChild, Triangles])
def test_trees(edges):
    trees = [Tree([-1, 0, 0], {"word": [root, "x", "y"]}) for root in "ab" * 4]
    y = [[tree[0]["word"].upper(), tree[0]["word"], "y"] for tree in trees]
    assert fitted([Nodes(small(columns=parent(word))), edges()], trees, y, 12).predict(trees) == y


def test_raw_texts():
    texts, spans = ["Go to Oslo now", "Oslo is far"] * 6, [[(6, 10, "place")], [(0, 4, "place")]] * 6
    assert [span.text for span in fitted([Nodes(small()), Chain()], texts, spans, 4).spans("Go to Oslo")] == ["Oslo"]


def test_what_a_module_is_given():
    inputs = [word, word[1], word & word[-1], column(1).number()]
    train = [[("b", "1"), ("a", "2"), ("a", "3")], [("a", "4"), ("c", "5")]]
    model = fitted([Nodes(Emitter(Recorder(), inputs))], train, [list("ABB"), list("AB")], 1)
    model.predict([[("a", "7")], [("b", "8"), ("a", "9"), ("new", "6")]])
    ids, following, pairs, numbers, lengths, mask = Recorder.calls[-1]
    assert ids.tolist() == [[3, 2, 1], [2, 0, 0]]
    assert following[0, 1] == 1 < following[0, 0] != following[0, 2] == following[1, 0]
    assert (pairs > 1).tolist() == [[True, True, False], [True, False, False]]
    assert numbers[..., 0].tolist() == [[8, 9, 6], [7, 0, 0]]
    assert lengths.tolist() == mask.sum(1).tolist() == [3, 1]

    fitted([Nodes(Emitter(Recorder(), None))], max_iter=1).predict([["a"], [], ["b", "c"]])
    assert Recorder.calls[-1][0] == [["b", "c"], ["a"]]


class Normed(nn.Module):
    """With a frozen tensor, a tied one, zeros, and buffers of floats and of integers."""

    def __init__(self, ids):
        super().__init__()
        self.embedding, self.norm = nn.Embedding(ids, 4, padding_idx=0), nn.BatchNorm1d(4)
        self.again = self.embedding
        self.frozen = nn.Parameter(torch.randn(4), requires_grad=False)
        self.register_buffer("order", torch.randperm(4))

    def forward(self, ids):
        return self.norm(self.again(ids).transpose(1, 2)).transpose(1, 2)[..., self.order] + self.frozen


@pytest.mark.parametrize("is_instance", [True, False])
def test_a_module_of_the_users_own_trains_and_comes_back_by_name(is_instance, tmp_path):
    torch.manual_seed(0)
    module = Normed(6) if is_instance else Normed
    before = pickle.dumps({name: t.tolist() for name, t in module.state_dict().items()}) if is_instance else None
    X_long, y_long = zip(*((x, y) for x, y in zip(*words(0)) if len(x) > 1))
    model = fitted([Nodes(Emitter(module, most_ids=6)), Chain()], X_long, y_long)
    [trained] = trained_modules(model)
    assert model.score(X, Y) > 0.55  # with four words known; the commonest tag scores 0.4
    assert trained.norm.running_mean.any() and trained.norm.num_batches_tracked > 0
    if is_instance:
        assert pickle.dumps({name: t.tolist() for name, t in module.state_dict().items()}) == before
        assert torch.equal(trained.frozen, module.frozen) and torch.equal(trained.order, module.order)

    model.save(path := tmp_path / "m")
    loaded = gmcrf.load(path, functions={"Normed": Normed(6) if is_instance else Normed})
    np.testing.assert_array_equal(marginals(loaded, X), marginals(model, X))
    with pytest.raises(gmcrf.ModelFileError, match=r"functions=\{'Normed'"):
        gmcrf.load(path)
    with pytest.raises(gmcrf.ModelFileError, match=r"embedding.weight', \[6, 4\].*\[9, 4\]"):
        gmcrf.load(path, functions={"Normed": Normed(9)})


def test_a_module_that_knows_nothing_of_padding_sees_none():
    random = np.random.default_rng(0)
    vectors = [random.normal(size=(n, 2)) for n in random.integers(1, 6, 20)]
    y = [(x[:, 0] > 0).tolist() for x in vectors]
    model = fitted([Nodes(Emitter(nn.GRU(2, 4, batch_first=True, bidirectional=True), given))], vectors, y, 3)
    assert model.score(vectors, y) > 0.9
    alone = np.concatenate([marginals(model, [x]) for x in vectors])
    np.testing.assert_allclose(marginals(model, vectors), alone, atol=1e-5)
    with pytest.raises(DataError, match="sequence 1, token 0: the token must be a vector of 2"):
        model.predict([[[0, 0]], [[0, 0, 0]]])
    with pytest.raises(DataError, match=r"sequence 0, token 1: .* finite"):
        model.predict([[[0, 0], [np.nan, 0]]])


class Careless(nn.Module):
    def forward(self, ids, mask):
        return ids.float().mean(1, keepdim=True).expand_as(ids)[..., None]


class Logarithm(nn.Module):
    def forward(self, ids):
        return (ids - 3.0).log()[..., None]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Chain(equal(small())), ValueError, "among a template's features"),
        (lambda: Nodes(nn.Embedding(9, 2)), TypeError, "Embedding in gmcrf.nn.Emitter"),
        (lambda: Nodes(Emitter(nn.Identity())), DataError, r"shape \(1, \d, 'width'\), not \(1, \d\)"),
        (lambda: Nodes(Emitter(lambda ids: ids)), TypeError, "must be a torch.nn.Module or make one"),
        (lambda: Nodes(Emitter(nn.Sequential(nn.Embedding(20, 2), nn.LSTM(2, 2)))), DataError, "batch_first"),
        (lambda: Nodes(Emitter(Careless())), DataError, "or on padding"),
        (lambda: Nodes(Emitter(Logarithm())), DataError, r"sequence \d+, token \d+: .* not finite"),
        (lambda: Emitter(Careless(), word.at_mention(1)), ValueError, "cannot read"),
        (lambda: Emitter(Careless(), most_ids=2), ValueError, "most_ids"),
        (lambda: BiLSTM(hidden=0), ValueError, "hidden must be"),
        (lambda: BiLSTM(dropout=1), ValueError, "dropout must be"),
        (lambda: BiLSTM("vectors.txt"), TypeError, "go by name"),
        (lambda: BiLSTM(embedding=0, characters=0), ValueError, "needs embeddings"),
        (lambda: Adam(rate=0), ValueError, "rate must be"),
    ],
)
def test_mistakes_are_named(make, error, message):
    with pytest.raises(error, match=message):
        fitted([make()])


def test_other_trainers_are_refused():
    with pytest.raises(ValueError, match=r"trained by gmcrf\.nn\.Adam"):
        CRF([Nodes(small())], trainer="lbfgs").fit(X, Y)
