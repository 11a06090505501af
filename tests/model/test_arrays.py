"""Images, networks and multi-label matrices, each against the same problem spelt out token by token."""

import pickle
import subprocess
import sys
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score

import gmcrf
from gmcrf import CRF, Chain, Cliques, DataError, Document, Edges, LabelPairs, Network, Nodes
from gmcrf.data import array_inputs
from gmcrf.templates import bias, column, edge_attributes, equal, given, grid, similarity

RANDOM = np.random.default_rng(0)
MASKS = [np.tri(*shape, dtype=int) * 5 + 2 for shape in [(4, 3), (2, 5), (1, 2), (3, 1)]]
IMAGES = [mask[..., None] / 5 + RANDOM.normal(size=(*mask.shape, 2)) for mask in MASKS]
FEATURES = RANDOM.normal(size=(8, 3)) * (RANDOM.random((8, 3)) < 0.6)
EDGES = np.array([(0, 1), (2, 1), (2, 0), (3, 4), (5, 2), (6, 5), (6, 3)])
EDGE_FEATURES = RANDOM.random((7, 2))
LABELS = np.array(list("baabccab"))
ROWS = RANDOM.normal(size=(30, 4))
TARGETS = (ROWS[:, :3] + ROWS[:, 3:] + RANDOM.normal(size=(30, 3)) > 0).astype(int)
EXACT = {"pairs": "all", "tol": 1e-8}


def by_class(model, marginals):
    """With the classes in sorted order."""
    return np.asarray(marginals)[..., np.argsort(model.classes_)]


@pytest.fixture(scope="module")
def segmenter():
    return CRF(**EXACT).fit(IMAGES, MASKS)


@pytest.fixture(scope="module")
def classifier():
    return CRF(**EXACT).fit([Network(sparse.csr_array(FEATURES), EDGES)], [LABELS])


@pytest.fixture(scope="module")
def tagger():
    return CRF(**EXACT).fit(ROWS, TARGETS)


def test_images_give_the_model_of_documents_of_rows(segmenter):
    documents = [Document(image) for image in IMAGES]
    twin = CRF([Nodes(given, bias), grid()], **EXACT).fit(documents, [mask.ravel() for mask in MASKS])
    assert segmenter.classes_ == [2, 7]
    for image, document, mask in zip(IMAGES, documents, MASKS):
        wanted = by_class(twin, twin.predict_marginals([document], as_arrays=True)[0]).reshape(*mask.shape, 2)
        np.testing.assert_allclose(segmenter.predict_marginals_single(image), wanted, atol=2e-3)
        assert (
            segmenter.predict_single(image).tolist() == np.reshape(twin.predict_single(document), mask.shape).tolist()
        )
    gold, guess = (np.concatenate(list(labels), axis=None) for labels in (MASKS, segmenter.predict(IMAGES)))
    assert segmenter.score(IMAGES, MASKS) == pytest.approx(f1_score(gold, guess, average="macro"))


def test_every_answer_has_the_shape_of_its_image(segmenter):
    distribution = segmenter.distribution(IMAGES)
    for i, mask in enumerate(MASKS):
        answers = [distribution.best("hamming")[i], distribution.n_best(2)[i][1][0], distribution.sample(1, 0)[i][0]]
        assert {(answer.shape, answer.dtype) for answer in answers} == {(mask.shape, mask.dtype)}
    assert all(map(np.array_equal, segmenter.predict(IMAGES, allowed=MASKS), MASKS))
    wanted = np.log(segmenter.infer(IMAGES[0]).probability(MASKS[0].ravel()))
    assert segmenter.log_likelihood(IMAGES, MASKS)[0] == pytest.approx(wanted, abs=1e-4)
    assert segmenter.predict([]) == []


def test_each_way_to_leave_a_pixel_unlabelled_means_the_same():
    holes = [np.eye(*mask.shape, dtype=bool) for mask in MASKS]
    ways = [np.ma.array, lambda y, mask: np.where(mask, np.nan, y), lambda y, mask: np.where(mask, None, y)]
    ways.append(lambda y, mask: np.where(mask, None, y).tolist())
    models = [
        CRF([Nodes(given), grid()]).fit(IMAGES, [way(y, mask=hole) for y, hole in zip(MASKS, holes)]) for way in ways
    ]
    assert len({model.objective_ for model in models}) == 1
    assert all(model.classes_ == [2, 7] for model in models)


def test_no_pixel_becomes_a_python_object(monkeypatch):
    monkeypatch.setattr(array_inputs, "as_tokens", None)
    model = CRF([Nodes(given, column(0).number()), grid(equal(similarity(1)))]).fit(IMAGES, MASKS, IMAGES, MASKS)
    assert model.score(IMAGES, MASKS) > 0.5


def test_grey_images_in_one_array_with_two_layers():
    X = RANDOM.normal(size=(3, 2, 4))
    y = [{"sign": image > 0, "size": np.where(abs(image) > 1, "far", "near")} for image in X]
    model = CRF([Nodes(given, layer="sign"), Nodes(bias, layer="size"), grid(layer="sign")], c2=0.01).fit(X, y)
    answer = model.predict(X)[1]
    assert np.array_equal(answer["sign"], y[1]["sign"]) and answer["size"].shape == (2, 4)


@pytest.mark.parametrize("scales", [(0.5,), (1, 2)])
def test_similarity_is_a_gaussian_of_the_distance(scales):
    squares = ((FEATURES[EDGES[:, 0], 1:] - FEATURES[EDGES[:, 1], 1:]) ** 2).sum(axis=1, keepdims=True)
    X = [Network(FEATURES, EDGES, np.exp(-squares / (2 * np.square(scales))))]
    features = similarity(*scales, channels=[1, 2]), edge_attributes
    one, other = (CRF([Nodes(given), Edges(feature)]).fit(X, [LABELS]) for feature in features)
    assert one.objective_ == pytest.approx(other.objective_, rel=1e-4)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.coo_matrix, sparse.lil_matrix])
@pytest.mark.parametrize("directed", [False, True])
def test_a_network_gives_the_model_of_its_networkx_graph(form, directed):
    graph = nx.DiGraph()
    graph.add_nodes_from((node, {f"f{k}": value for k, value in enumerate(row)}) for node, row in enumerate(FEATURES))
    graph.add_edges_from((*ends, {"a": a, "b": b}) for ends, (a, b) in zip(EDGES.tolist(), EDGE_FEATURES))
    network = Network(form(FEATURES), [*EDGES, (7, 7)], form(np.vstack([EDGE_FEATURES, [9, 9]])))
    templates = [Nodes(given, bias), Edges(edge_attributes, given, directed=directed)]
    model, twin = (CRF(templates, **EXACT).fit([x, x], [LABELS, LABELS]) for x in (network, graph))
    wanted = by_class(twin, twin.predict_marginals([graph], as_arrays=True)[0])
    np.testing.assert_allclose(model.predict_marginals_single(network), wanted, atol=2e-3)


def test_sparse_and_dense_features_serve_the_same_model(classifier):
    inputs = [Network(FEATURES, EDGES), Network(sparse.csc_array(FEATURES), EDGES)]
    for model in (classifier, CRF().fit(inputs[:1], [LABELS])):
        alone = [model.predict_marginals_single(x) for x in inputs]
        np.testing.assert_allclose([*alone, *model.predict_marginals(inputs)], [alone[0]] * 4, atol=1e-5)


def test_an_undirected_edge_counts_once_however_it_is_listed(classifier):
    adjacency = sparse.coo_array((np.ones(len(EDGES)), EDGES.T), shape=(8, 8))
    wanted = classifier.predict_marginals_single(Network(FEATURES, EDGES))
    for edges in (np.vstack([EDGES, EDGES[:, ::-1]]), adjacency, adjacency + adjacency.T):
        np.testing.assert_allclose(classifier.predict_marginals_single(Network(FEATURES, edges)), wanted, atol=1e-6)


def test_nodes_may_be_feature_dicts_and_a_sparse_matrix_a_sequence():
    tokens, known = [dict(enumerate(row)) for row in FEATURES.tolist()], np.ma.masked_equal(LABELS, "c")
    for x, twin in [
        (Network(tokens, EDGES), Network(sparse.csr_array(FEATURES), EDGES)),
        (tokens, sparse.csr_array(FEATURES)),
    ]:
        assert CRF(**EXACT).fit([x], [known]).objective_ == pytest.approx(CRF(**EXACT).fit([twin], [known]).objective_)


def test_a_matrix_of_labels_gives_the_model_of_a_layer_for_each(tagger):
    names = list("abc")
    templates = [Nodes(given, bias, layer=name) for name in names] + list(map(gmcrf.Between, combinations(names, 2)))
    twin = CRF(templates, **EXACT).fit(ROWS[:, None], [dict(zip(names, row[:, None])) for row in TARGETS])
    wanted = [[row[name][0][1] for name in names] for row in twin.predict_marginals(ROWS[:, None])]
    for X in (ROWS, ROWS.tolist(), sparse.csr_array(ROWS)):
        np.testing.assert_allclose(tagger.predict_marginals(X), wanted, atol=2e-3)
    assert tagger.predict(ROWS).tolist() == [[row[name][0] for name in names] for row in twin.predict(ROWS[:, None])]
    assert tagger.score(sparse.csr_array(ROWS), TARGETS) == pytest.approx(
        f1_score(TARGETS.ravel(), tagger.predict(ROWS).ravel(), average="macro")
    )
    assert tagger.predict(ROWS[:0]).shape == (0, 3)


def test_multi_label_data_in_scikit_learn_and_with_unknown_labels(tagger):
    X = sparse.csr_array(ROWS)
    assert cross_val_score(CRF(), X, TARGETS, cv=2, scoring="f1_micro", error_score="raise").min() > 0.6
    assert CRF(**EXACT).fit(X, sparse.csr_array(TARGETS)).objective_ == pytest.approx(tagger.objective_)
    known = np.where([True, False, False], 1 - TARGETS, np.nan)
    assert (tagger.predict(X, allowed=known)[:, 0] != TARGETS[:, 0]).all()
    assert tagger.predict_single(ROWS[0], allowed=[None, 1, 0])[1:].tolist() == [1, 0]
    model = CRF([Nodes(given), LabelPairs([(2, 0)])]).fit(ROWS[:, :3], TARGETS)
    assert {w.feature for w in model.weights() if w.template == "label_pairs"} == {"label.of(0) & label=0|2"}


def test_arrays_that_were_sequences_stay_sequences():
    numbers = RANDOM.integers(2, size=(5, 3))
    assert CRF([Nodes(column(0))]).fit(numbers, numbers).predict(numbers) == numbers.tolist()
    pictures = RANDOM.normal(size=(2, 6, 3, 3))
    y = (pictures.sum(axis=(2, 3)) > 0).tolist()
    assert CRF([Nodes(lambda token: token.sum()), Chain()], c2=0.001).fit(pictures, y).predict(pictures) == y


CASES = {
    "images": (IMAGES * 3, MASKS * 3),
    "networks": ([Network(sparse.csr_array(FEATURES), EDGES)] * 10, [LABELS] * 10),
    "rows": (sparse.csr_array(ROWS), TARGETS),
}


@pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")
@pytest.mark.parametrize("case", CASES)
def test_a_model_of_arrays_is_saved_cloned_continued_and_tuned(case, tmp_path):
    X, y = CASES[case]
    model = CRF(checkpoint=tmp_path / "run").fit(X, y, X, y)
    for twin in (gmcrf.loads(model.to_bytes()), pickle.loads(pickle.dumps(model))):
        assert all(map(np.array_equal, twin.predict_marginals(X), model.predict_marginals(X)))
    blank = clone(model).set_params(checkpoint=None)
    others = [clone(blank).set_params(trainer=name, max_iter=5).fit(X, y) for name in ("sgd", "perceptron")]
    others += [gmcrf.loads(model.to_bytes()).partial_fit(X, y), blank.tune(X, y, c1=[0], c2=[1, 0.1])]
    for other in others:
        assert [answer.shape for answer in other.predict(X)] == [answer.shape for answer in y]
    assert model.explain({"rows": ROWS}.get(case, X)[0], 1).contributions


def test_scipy_is_not_imported():
    code = "import gmcrf, sys; gmcrf.CRF().fit([gmcrf.Network([[1.], [0.]], [(0, 1)])], [[0, 1]]); print(*sys.modules)"
    assert "scipy" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: CRF().fit(IMAGES, [mask.T for mask in MASKS]), r"image 0: .* shape \(4, 3\), not \(3, 4\)"),
        (lambda: CRF().fit(IMAGES, MASKS[:2]), "4 images but 2"),
        (lambda: CRF().fit([IMAGES[0], IMAGES[1][..., :1]], MASKS[:2]), "image 1 has 1 features, but image 0 has 2"),
        (lambda: CRF().fit([IMAGES[0] * np.inf], MASKS[:1]), r"image 0: the value at \[0, 0, 0\] is -?inf"),
        (lambda: CRF([Nodes(column(2))]).fit(IMAGES, MASKS), "columns 0 to 1"),
        (lambda: CRF(grid(similarity(1, channels=[2]))).fit(IMAGES, MASKS), "reads channel 2"),
        (lambda: Network(FEATURES, EDGES.T), "transpose it"),
        (lambda: Network(FEATURES, np.eye(8, dtype=int)), "argwhere"),
        (lambda: Network(FEATURES, EDGES * 1.0), "integers"),
        (lambda: Network(FEATURES, EDGES - 1), r"edge 0 is \[-1, 0\], but the nodes run from 0 to 7"),
        (lambda: Network(FEATURES, sparse.eye(3)), "adjacency"),
        (lambda: Network(FEATURES, EDGES, EDGE_FEATURES[1:]), "7 edges but 6 rows"),
        (lambda: Network(FEATURES[0], []), "must be a matrix"),
        (lambda: Network(sparse.csr_array([[0, 0], [0, np.nan]]), []), r"at \[1, 1\] is nan"),
        (lambda: CRF().fit(Network(FEATURES, EDGES), LABELS), "one Network"),
        (lambda: CRF([Edges(edge_attributes)]).fit([Network(FEATURES, EDGES)], [LABELS]), "no edge_features"),
        (lambda: CRF([Edges()]).fit([FEATURES], [LABELS]), "gmcrf.Network"),
        (lambda: CRF().fit(sparse.csr_array(FEATURES), np.arange(8)), "gmcrf.Network"),
        (lambda: CRF().fit(ROWS, TARGETS * 2), "labels 0 and 1, not 2"),
        (lambda: CRF().fit(ROWS, TARGETS[1:]), r"shape \(30, 3\), not \(29, 3\)"),
        (lambda: CRF([LabelPairs([(0, 3)])]).fit(ROWS, TARGETS), "names label 3"),
    ],
)
def test_mistakes_in_the_data_are_named(mistake, message):
    with pytest.raises(DataError, match=message):
        mistake()


def test_mistakes_in_prediction_are_named(segmenter, classifier, tagger):
    for model, X in [(segmenter, IMAGES[0]), (classifier, [Network(FEATURES[:, :2], EDGES)]), (tagger, ROWS[:, :3])]:
        with pytest.raises(DataError, match="features, but the model was fitted on"):
            model.predict(X)
    with pytest.raises(DataError, match="image 1, row 0, column 0: the model has no label 3"):
        segmenter.predict(IMAGES[:2], allowed=[None, MASKS[1] - 4])


@pytest.mark.parametrize(
    "mistake",
    [
        similarity,
        lambda: similarity(0),
        lambda: similarity(1, channels=[-1]),
        lambda: Nodes(similarity(1)),
        lambda: Cliques("c", list, equal(similarity(1)), arity=3),
        lambda: LabelPairs([(1, 1)]),
    ],
)
def test_mistakes_in_templates_are_refused(mistake):
    with pytest.raises(ValueError, match=r"similarity|channels|LabelPairs"):
        mistake()
