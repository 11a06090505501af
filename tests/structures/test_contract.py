"""Every verb on every structure, through numpy and torch, against enumeration."""

from functools import partial
from itertools import permutations, product

import numpy as np
import pytest
import torch

import gmcrf
from gmcrf import CRF, Between, Chain, Nodes, ParentChild, Siblings, Skip, Tree, nn
from gmcrf.engines.tables import cells, in_dense_form
from gmcrf.extend import Parts
from gmcrf.model.inputs import pack_inputs
from gmcrf.templates import given, word
from gmcrf.testing import check_distribution, check_structure
from tests.engines.charts import derivations, free_trees, segmentations
from tests.nn.conftest import one_thread  # noqa: F401
from tests.nn.padded import MASK, array, chain_factors, enumerated, randomised
from tests.oracle import Enumeration, enumerate_chain
from tests.structures import test_parsing, test_segments
from tests.structures.custom import Gaps, OneToken, Permutation

BIO = ["O", "B-X", "I-X"]
RULES = {("S", "S", "A"): 0.3, ("S", "A"): -0.4, ("S", "A", "S"): 0.1, ("A", "W"): 0.2, ("A", "S", "W"): -1.0}
GRAMMAR = gmcrf.Grammar(RULES, "S", ["W"])
LENGTHS = [3, 1, 0, 2]


def answers_of(twin):
    return list(zip(twin.labellings.tolist(), twin.scores))


def fits(evidence, answer):
    """Whether labels agree with a label, a set of labels or None for each token, in each layer."""
    if isinstance(answer, dict):
        return all(fits(labels, answer[name]) for name, labels in (evidence or {}).items())
    choices = [{label} if isinstance(label, str | int) else label for label in evidence or ()]
    return all(allowed is None or label in allowed for allowed, label in zip(choices, answer))


def has_spans(evidence, answer):
    return all(any(span[: len(wanted)] == wanted for span in answer) for wanted in evidence or ())


def tree_cells(classes):
    return lambda _, tree: [(start, end - 1, classes.index(label)) for start, end, label in tree]


def segment_cells(_, segments):
    return [(start, end - start - 1, label) for start, end, label in segments]


@pytest.fixture(params=["one block", "several blocks"])
def distribution_of(request, monkeypatch):
    def distribution(model, X):
        if request.param == "several blocks":
            monkeypatch.setitem(vars(model.fitted_.structure), "block_tokens", 2)
            if isinstance(vars(kind := type(model.fitted_.structure)).get("block_tokens"), property):
                monkeypatch.setattr(kind, "block_tokens", 2)
        result = model.set_params(n_jobs=2).distribution(X)
        assert (len(result.map(lambda block: None)) > 1) == (request.param == "several blocks")
        return result

    return distribution


def model_answers(model, x):
    """Every (labels, score) of a graph, read from its tables cell by cell."""
    layers, block = model.fitted_.structure.layers, model.fitted_.score(pack_inputs([x]))
    factors = [
        (scope + len(x) * np.array(group.layers), scores)
        for group, table in zip(block.graph.groups, block._tables)
        for scope, scores in zip(group.scopes, cells(in_dense_form(table)))
    ]
    twin = Enumeration([len(layer.by_state) for layer in layers for _ in x], factors)

    def labels(states):
        by_layer = {
            layer.name: [layer.by_state[state] for state in states[n * len(x) :][: len(x)]]
            for n, layer in enumerate(layers)
        }
        return by_layer if len(layers) > 1 else by_layer["label"]

    return [(labels(states), score) for states, score in answers_of(twin) if score > -np.inf]


WORDS = [["A", "b", "A", "c"], ["c"], [], ["b", "A", "c"], []]
TAGS = [["B-X", "O", "B-X", "I-X"], ["O"], [], ["B-X", "I-X", "O"], []]
SOME_TAGS = [[None, {"O", "I-X"}, "B-X", None], None, [], [None, None, "O"], None]
TWO_LAYERS = [{"p": tags, "q": list(map(str.isupper, words))} for words, tags in zip(WORDS, TAGS)]
TREES = [Tree([-1, 0, 0, 2][: len(words)], {"word": words}) for words in WORDS]
GRAPHS = {
    "chain": lambda: (CRF([Nodes(word), Chain()], scheme="plain"), WORDS, TAGS, SOME_TAGS),
    "chain of spans": lambda: (CRF([Nodes(word), Chain()], scheme="auto", boundaries=True), WORDS, TAGS, SOME_TAGS),
    "cycle": lambda: (CRF([Nodes(word), Chain(), Skip()], scheme="plain"), WORDS, TAGS, SOME_TAGS),
    "trees": lambda: (CRF([Nodes(word), ParentChild(), Siblings()], scheme="plain"), TREES, TAGS, SOME_TAGS),
    "two layers": lambda: (
        CRF([Nodes(word, layer="p"), Nodes(word, layer="q"), Chain(layer="p"), Between(["p", "q"])], scheme="plain"),
        WORDS,
        TWO_LAYERS,
        [tags and {"p": tags} for tags in SOME_TAGS[:2]] + [None, {"q": [True, None, None]}, None],
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_models_of_graphs(name, distribution_of):
    model, X, y, evidence = GRAPHS[name]()
    model.fit(X, y)
    answers = [model_answers(model, x) for x in X]
    check_distribution(distribution_of(model, X), answers, evidence=evidence, agrees=fits)
    check_distribution(model.distribution([]), [], evidence=[], agrees=fits)


def test_a_model_of_segments(distribution_of):
    model = test_segments.segmenter(c2=3).fit(test_segments.X, test_segments.Y)
    X, evidence = (
        [list("xx.x"), [], ["x"], list(".xx")],
        [[None, {"I-A", "I-B"}, None, None], [], None, ["O", None, None]],
    )
    scores = [test_segments.labellings(model, x) if x else {(): 0.0} for x in X]
    answers = [[(list(labels), score) for labels, score in one.items()] for one in scores]
    check_distribution(distribution_of(model, X), answers, evidence=evidence, agrees=fits)
    check_distribution(model.distribution([]), [])


def test_a_parser(distribution_of):
    model = test_parsing.parser(c2=3, tol=1e-2).fit(test_parsing.X, test_parsing.Y)
    X = [test_parsing.X[0][:4], [], test_parsing.X[1][:1], test_parsing.X[2][:3]]
    answers = [
        [(list(tree), score) for tree, score in test_parsing.derivations(model, x)] if x else [([], 0)] for x in X
    ]
    places, evidence = tree_cells(list(model.classes_)), [{(0, 2, "NP")}, None, None, {(1, 3)}]
    check_distribution(distribution_of(model, X), answers, cells=places, evidence=evidence, agrees=has_spans)
    check_distribution(model.distribution([]), [])


@pytest.mark.parametrize("scheme", ["auto", "plain"])
def test_raw_texts(scheme, distribution_of):
    """The model is of sentences, so the first text is two independent sequences."""
    model = CRF([Nodes(word), Chain(forbid=[("O", "I-X")]), gmcrf.Start(forbid=["I-X"])], scheme=scheme).fit(
        WORDS, TAGS
    )
    texts, sentences = ["A b\n\nA c", "", "b A c", " "], [[["A", "b"], ["A", "c"]], [], [["b", "A", "c"]], []]
    tags_of, answers = {}, []
    for number, text in enumerate(texts):
        starts, answers = [i for i, letter in enumerate(text) if letter.isalpha()], [*answers, []]
        for parts in product(*(model_answers(model, x) for x in sentences[number])):
            tags, spans = [tag for labels, _ in parts for tag in labels], []
            for start, tag in zip(starts, tags):
                if tag != "O":
                    spans.append((start if tag == "B-X" else spans.pop()[0], start + 1, "X"))
            tags_of[number, tuple(spans)] = tags
            answers[-1].append((spans, sum(score for _, score in parts)))

    def places(number, spans):
        return enumerate(map(list(model.classes_).index, tags_of[number, tuple(spans)]))

    check = partial(check_distribution, agrees=has_spans, key=lambda spans: tuple(span[:3] for span in spans))
    check(distribution_of(model, texts), answers, cells=places, evidence=[{(0, 1, "X")}, None, {(2, 5, "X")}, set()])


def test_a_model_of_a_custom_structure(distribution_of):
    structure, X = Permutation(), [list("abc"), [], list("ba"), list("c"), list("cab")]
    model = CRF([Parts(structure, word.of(0) & word)]).fit(X, [np.argsort(x).tolist() for x in X])
    answers = []
    for x in X:
        scores, orders = model.fitted_.score(pack_inputs([x])).node_scores(), map(list, permutations(range(len(x))))
        answers.append(
            [(y, scores[np.arange(len(scores)), structure.encode(y, len(x))].sum() if x else 0) for y in orders]
        )
    evidence = [[None, 0, None], None, None, [0], [2, None, None]]

    def places(_, answer):
        return enumerate(structure.encode(answer, len(answer)))

    check_distribution(distribution_of(model, X), answers, cells=places, evidence=evidence, agrees=fits)
    check_distribution(model.distribution([]), [])


@pytest.mark.parametrize("structure", [OneToken(), Permutation(), Gaps()], ids=lambda structure: structure.name)
def test_custom_structures(structure):
    check_structure(structure, lengths=(3, 0, 1, 2))


class AsBatch:
    """A `Posterior`, with the lists of a `Distribution` around its arguments and results."""

    def __init__(self, posterior):
        self._posterior, self.classes = posterior, posterior.classes

    def __len__(self):
        return 1

    def __getattr__(self, name):
        value = getattr(self._posterior, name)
        return (lambda *arguments, **named: [value(*arguments, **named)]) if callable(value) else [value]

    def log_probability(self, y):
        return [self._posterior.log_probability(*y)]

    def given(self, allowed):
        return AsBatch(self._posterior.given(*allowed))


def chart_answers(kind, scores, transitions=None, start=None, end=None):
    if not len(scores):
        return [([], 0.0)]
    if kind == "segments":
        answers = segmentations(scores, np.stack([transitions] * len(scores)), start, end)
    elif kind == "spans":
        answers = free_trees(scores)
    else:
        answers = derivations(scores, GRAMMAR.symbols, RULES, "W", "S", 0, len(scores), 9, 9)
    return [(list(answer), score) for answer, score in answers]


CHART_CELLS = {"spans": tree_cells([0, 1, 2]), "grammar": tree_cells(GRAMMAR.symbols), "segments": segment_cells}


@pytest.mark.parametrize("length", [0, 1, 3])
@pytest.mark.parametrize("kind", ["chain", *CHART_CELLS])
def test_scores_of_ones_own(kind, length):
    random = np.random.default_rng(0)
    scores = random.normal(size=(length, 2 if kind == "segments" else length, 3))
    tables, evidence = [random.normal(size=shape) for shape in ((3, 3), 3, 3)], [{(0, 2)} if length == 3 else None]
    if kind == "chain":
        nodes, tables[0][0, 1] = scores.sum(axis=1), -np.inf
        answers, evidence = answers_of(enumerate_chain(nodes, tables[0])), [[{0, 2}, None, 1][:length]]
        check_distribution(AsBatch(gmcrf.infer_chain(nodes, tables[0])), [answers], evidence=evidence, agrees=fits)
        return
    grammar = GRAMMAR if kind == "grammar" else None
    posterior = gmcrf.infer_segments(scores, *tables) if kind == "segments" else gmcrf.infer_tree(scores, grammar)
    answers = [chart_answers(kind, scores, *tables)]
    check_distribution(AsBatch(posterior), answers, cells=CHART_CELLS[kind], evidence=evidence, agrees=has_spans)


def check_gradients(layer, distribution_of, scores, *ys):
    def results(scores, *_):
        distribution = distribution_of(scores)
        return (
            distribution.log_partition,
            *map(distribution.log_probability, ys),
            distribution.given(ys[-1]).log_partition,
        )

    assert torch.autograd.gradcheck(results, (scores, *layer.parameters()), fast_mode=True)


def token_layer(name):
    """The layer, its structure, and the factors of a row of so many tokens."""
    ranks = MASK.cumsum(dim=1) - 1
    if name in ("auto", "torch"):
        layer = randomised(nn.ChainCRF(BIO, "BIO", backend=name))
        return layer, (), partial(chain_factors, layer)
    if name == "skip-chain":
        layer, skips = randomised(nn.SkipChainCRF(BIO, "BIO")), lambda n: range(2, n)
        return (
            layer,
            (ranks % 2,),
            lambda n: chain_factors(layer.chain, n) + [((t - 2, t), array(layer.skips)) for t in skips(n)],
        )
    if name == "tree":
        layer, parents = randomised(nn.TreeCRF(3)), MASK.int().argmax(dim=1, keepdim=True).where(ranks > 0, -1)
        return layer, (parents,), lambda n: [((0, t), array(layer.edges)) for t in range(1, n)]
    layer, pairs = randomised(nn.GraphCRF(3, {"pairs": 2})), lambda n: [(s, t) for t in range(n) for s in range(t)]
    lines = [(row, *pair) for row in range(len(MASK)) for pair in pairs(4)]
    return layer, ({"pairs": lines},), lambda n: [(pair, array(layer.tables["pairs"])) for pair in pairs(n)]


@pytest.mark.parametrize("name", ["auto", "torch", "skip-chain", "tree", "graph"])
def test_layers_of_tokens(name):
    torch.manual_seed(0)
    layer, structure, factors = token_layer(name)
    emissions = torch.randn(*MASK.shape, 3, dtype=torch.float64)
    emissions[0, 1, 0] = -torch.inf
    answers = [
        [
            (torch.full((4,), nn.SKIP).masked_scatter(here, torch.tensor(labels, dtype=torch.int64)).tolist(), score)
            for labels, score in answers_of(enumerated(row[here], factors(int(here.sum()))))
        ]
        for row, here in zip(emissions, MASK)
    ]
    distribution = layer.distribution(emissions.masked_fill(~MASK[..., None], torch.nan), *structure, MASK)
    evidence = torch.tensor([[nn.UNKNOWN, nn.UNKNOWN, 1, nn.UNKNOWN]] * len(MASK))
    check_distribution(
        distribution,
        answers,
        cells=lambda _, labels: [(t, label) for t, label in enumerate(labels) if label != nn.SKIP],
        evidence=evidence,
        agrees=lambda _, labels: labels[2] in (1, nn.SKIP),
        tolerance=1e-9,
    )
    assert isinstance(distribution, nn.Distribution)
    scores = emissions.nan_to_num(neginf=0).requires_grad_()
    check_gradients(layer, lambda x: layer.distribution(x, *structure, MASK), scores, distribution.best(), evidence)


@pytest.mark.parametrize("kind", CHART_CELLS)
def test_layers_of_charts(kind):
    torch.manual_seed(0)
    scores, tables = torch.randn(4, 3, 2 if kind == "segments" else 3, 3, dtype=torch.float64), []
    if kind == "segments":
        layer = randomised(nn.SemiMarkovCRF(3))
        tables = list(map(array, (layer.transitions, layer.start_transitions, layer.end_transitions)))
    else:
        layer = nn.SpanCRF(3) if kind == "spans" else nn.GrammarCRF(GRAMMAR).double()
        layer.reset_parameters()
    rows = [array(row[:n] if kind == "segments" else row[:n, :n]) for row, n in zip(scores, LENGTHS)]
    answers, evidence = [chart_answers(kind, row, *tables) for row in rows], [{(0, 2)}, None, None, {(0, 1)}]
    distribution, places = layer.distribution(scores, LENGTHS), CHART_CELLS[kind]
    check_distribution(distribution, answers, cells=places, evidence=evidence, agrees=has_spans, tolerance=1e-9)
    check_distribution(layer.distribution(scores[:0]), [], cells=places)
    check_gradients(
        layer, lambda x: layer.distribution(x, LENGTHS), scores.requires_grad_(), distribution.best(), evidence
    )


def test_the_layer_of_a_factor_graph():
    """Two state counts, a cycle, a constraint and a constant."""
    torch.manual_seed(0)
    graph, scores = gmcrf.FactorGraph(), torch.randn(3, 3, dtype=torch.float64, requires_grad=True)
    graph.add_variables(4, [3, 2, 3, 3])
    ring = graph.add_factors([[0, 2], [2, 3], [3, 0]], np.zeros((3, 3)))
    graph.add_factor([1, 2], [[0, 1, -np.inf], [0.5, 0, 0]])
    graph.add_factor([], 0.25)
    twin = Enumeration(graph.states, [*graph.factors(), *((s, array(scores)) for s in ([0, 2], [2, 3], [3, 0]))])
    layer, evidence = nn.FactorCRF(graph), [[{0, 1}, 0, None, None]]
    distribution = layer.distribution([(ring, scores)])
    check_distribution(
        distribution, [answers_of(twin)], cells=lambda _, y: enumerate(y), evidence=evidence, agrees=fits
    )
    check_gradients(layer, lambda x: layer.distribution([(ring, x)]), scores, distribution.best(), evidence)


def test_gold_that_a_custom_structure_lacks_is_refused():
    with pytest.raises(gmcrf.DataError, match="sequence 2: the gold is not a possible answer of Permutation"):
        CRF([Parts(Permutation(), word)]).fit([["a", "b"], [], ["b", "a"]], [[None, 0], [], [1, 1]])


def test_parts_read_the_features_given_for_their_last_token():
    X = [[{"first": t == 0, "last": t == 2} for t in range(3)]]
    model = CRF([Parts(Gaps(), given)], c2=0.01).fit(X, ["aabb"])
    assert model.predict(X) == ["aabb"]
