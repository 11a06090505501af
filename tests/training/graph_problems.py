"""Small problems on general graphs. Each has the library's templates, and twins that spell them out by hand."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import combinations, product

import networkx as nx
import numpy as np

from gmcrf import Between, Chain, Cliques, Document, Edges, Nodes, Skip, Start
from gmcrf.templates import bias, column, computed, edge_attributes, equal, factorial, given, grid, of_labels
from tests.oracle import Enumeration, log_sum_exp

ONE, TWO = {"label": [0, 1, 2]}, {"tag": ["N", "V", "X"], "odd": [False, True]}
PAIR, TRIPLE = ("label",) * 2, ("label",) * 3


def tokens(x):
    return [attributes for _, attributes in x.nodes(data=True)] if isinstance(x, nx.Graph) else x


def constant(x, scope):
    return {"bias": 1.0}


def last_token(x, scope):
    return tokens(x)[scope[-1]]


def both(x, scope):
    return constant(x, scope) | last_token(x, scope)


@dataclass
class Twin:
    """One template. A weight's key is (template, layers, feature, labels), with no labels if it is tied."""

    name: str
    layers: tuple
    scopes: Callable
    features: Callable = constant  # of (x, scope): values that have a weight for each tuple of labels
    tied: Callable = lambda x, scope, labels: {}  # values that have one weight
    bans: Callable = lambda x, scope, labels: False
    symmetric: bool = False

    def terms(self, x, scope, labels):
        readings = [(scope, labels), (scope[::-1], labels[::-1])][: 1 + self.symmetric]
        for scope, labels in readings:
            for name, value in self.features(x, scope).items():
                cell = tuple(sorted(labels)) if self.symmetric and name == "bias" else labels
                yield (self.name, self.layers, name, cell), value / len(readings)
            for name, value in self.tied(x, scope, labels).items():
                yield (self.name, self.layers, name, ()), value / len(readings)


@dataclass
class GraphProblem:
    templates: list
    twins: list
    engine: str  # that "auto" picks for its largest inputs
    classes: dict = field(default_factory=lambda: ONE)
    lengths: tuple = (5, 0, 4, 1, 5, 2, 3, 5)
    shaped: Callable = lambda tokens, random: tokens

    @cached_property
    def X(self):
        random = np.random.default_rng(0)

        def token():
            return {f"f{random.integers(3)}": 1.0, "size": float(random.integers(-4, 9) / 4)}

        return [self.shaped([token() for _ in range(length)], random) for length in self.lengths]

    @cached_property
    def gold(self):
        """Each input's states, layer after layer, drawn from those that the constraints allow."""
        random = np.random.default_rng(1)
        return [random.choice(graph.labellings[graph.possible]) for graph in self.enumerations({})]

    @cached_property
    def y(self):
        return [self.named(states) for states in self.gold]

    def states(self, x):
        return [len(own) for own in self.classes.values() for _ in range(len(x))]

    def named(self, states):
        rows = np.reshape(states, (len(self.classes), len(states) // len(self.classes)))
        found = {layer: [own[state] for state in row] for (layer, own), row in zip(self.classes.items(), rows)}
        return found if len(found) > 1 else found["label"]

    def by_layer(self, value):
        return value if len(self.classes) > 1 else {"label": value}

    def masks(self, y):
        """Factors that allow only these labels, which may be partial."""
        cells = [(label, own) for layer, own in self.classes.items() for label in self.by_layer(y)[layer]]
        sets = [(own if label is None else label if isinstance(label, set) else [label], own) for label, own in cells]
        return [((v,), np.where([k in chosen for k in own], 0, -np.inf)) for v, (chosen, own) in enumerate(sets)]

    def factors(self, x, weights):
        found = []
        for twin in self.twins:
            classes = [self.classes[layer] for layer in twin.layers]
            for scope in twin.scopes(x):
                scores = [
                    -np.inf
                    if twin.bans(x, scope, labels)
                    else sum(value * weights.get(key, 0.0) for key, value in twin.terms(x, scope, labels))
                    for labels in product(*classes)
                ]
                variables = [list(self.classes).index(layer) * len(x) + t for layer, t in zip(twin.layers, scope)]
                found.append((variables, np.reshape(scores, list(map(len, classes)))))
        return found

    def enumerations(self, weights):
        return [Enumeration(self.states(x), self.factors(x, weights)) for x in self.X]

    def keys(self):
        """Of every weight that can matter."""
        return {
            key
            for x, twin in product(self.X, self.twins)
            for scope, labels in product(twin.scopes(x), product(*(self.classes[layer] for layer in twin.layers)))
            for key, value in twin.terms(x, scope, labels)
            if value and not twin.bans(x, scope, labels)
        }

    def likelihood(self, weights, y=None):
        """Each input's loss, as in the two methods below."""
        losses = []
        for x, labels in zip(self.X, y or self.y):
            factors, states = self.factors(x, weights), self.states(x)
            free, gold = Enumeration(states, factors), Enumeration(states, factors + self.masks(labels))
            losses.append(free.log_partition - gold.log_partition)
        return np.array(losses)

    def pseudolikelihood(self, weights):
        losses = np.zeros(len(self.X))
        for i, (graph, gold) in enumerate(zip(self.enumerations(weights), self.gold)):
            for v, count in enumerate(graph.states):
                rivals = [graph.score([*gold[:v], state, *gold[v + 1 :]]) for state in range(count)]
                losses[i] += log_sum_exp(rivals) - graph.score(gold)
        return losses

    def piecewise(self, weights):
        losses = np.zeros(len(self.X))
        for i, (x, gold) in enumerate(zip(self.X, self.gold)):
            factors = self.factors(x, weights)
            nodes = [sum(table for scope, table in factors if scope == [v]) for v in range(len(gold))]
            pieces = [(scope, table) for scope, table in factors if len(scope) > 1]
            pieces += [([v], 0) for v in range(len(gold)) if not any(v in scope for scope, _ in pieces)]
            degrees = np.bincount([v for scope, _ in pieces for v in scope])
            for scope, table in pieces:
                scores = table + sum(np.meshgrid(*(nodes[v] / degrees[v] for v in scope), indexing="ij"))
                losses[i] += log_sum_exp(scores) - scores[tuple(gold[scope])]
        return losses

    def key_of(self, weight):
        is_symmetric = weight.feature == "bias" and any(t.symmetric and t.name == weight.template for t in self.twins)
        labels = tuple(sorted(weight.labels)) if is_symmetric else weight.labels
        return weight.template, weight.layers, weight.feature, labels

    def weights_of(self, model):
        return {self.key_of(weight): weight.value for weight in model.weights()}


def in_a_row(size):
    return lambda x: [tuple(range(t, t + size)) for t in range(len(x) - size + 1)]


def nodes(layer="label", **settings):
    return Twin("nodes", (layer,), in_a_row(1), last_token, **settings)


def chain(layer="label", **settings):
    return Twin("chain", (layer, layer), in_a_row(2), **settings)


def heap(x):
    """A binary tree, with each child before its parent."""
    return [(t, (t - 1) // 2) for t in range(1, len(x))]


def ends(x):
    return [(len(x) - 1, 0)] * (len(x) > 2)


def fans(x):
    return [(t, t + 1, t + 1) for t in range(len(x) - 1)]


def triples(x):
    return [(t + 2, t, t + 1) for t in range(0, len(x) - 2, 2)]


def gap(first, second):
    return (second - first) / 2 + (first == 0)


def is_last(label):
    return label == 2


def large(size):
    return "large" if float(size) > 0 else None


def pull(x, scopes, firsts, seconds):
    """Forbids (1, 1) where the second token is small."""
    x = tokens(x)
    return [
        [[-np.inf if a == b == 1 and x[t]["size"] < 1 else x[s]["size"] * a - b for b in seconds] for a in firsts]
        for s, t in scopes
    ]


def near(x, scopes, labels):
    return [[-np.inf if label == t else abs(label - t) for label in labels] for (t,) in scopes]


FUNCTIONS = {function.__name__: function for function in (heap, ends, fans, triples, gap, is_last, large, pull, near)}


def _network(tokens, random):
    graph = nx.Graph()
    graph.add_nodes_from((f"n{-t}", token) for t, token in enumerate(tokens))
    pairs = [pair for pair in combinations(graph, 2) if random.random() < 0.6]
    graph.add_edges_from((*pair, {"length": float(random.integers(1, 4) / 2)}) for pair in pairs)
    graph.add_edges_from((node, node, {"loop": 1.0}) for node in list(graph)[:1])
    return graph


def _edges(x):
    return [(s, t) for (s, one), (t, other) in combinations(enumerate(x), 2) if x.has_edge(one, other)]


def _edge_features(x, scope):
    return constant(x, scope) | x.edges[tuple(list(x)[t] for t in scope)]


def _in_sentences(x):
    return [(t, t + 1) for t in range(len(x) - 1) if t != 1]


def _repeats(x):
    marked = [t for t, token in enumerate(x) if token["size"] > 0]
    return [pair for pair in combinations(marked, 2) if pair not in _in_sentences(x)]


def _document(tokens, random):
    return Document([tokens[:2], tokens[2:]])


def _times(name, strength, values):
    return {name if key == "bias" else f"{name} * {key}": strength * value for key, value in values.items()}


def _problems():
    words, ring = Nodes(given), Cliques("ends", ends)
    size = column("size").number()
    layered = [nodes("tag"), nodes("odd"), chain("tag"), chain("odd")]
    yield "tree", [words, Cliques("heap", heap, given)], [nodes(), Twin("heap", PAIR, heap, both)], "forest"
    yield "ring", [words, Chain(), ring], [nodes(), chain(), Twin("ends", PAIR, ends)], "junction_tree"
    yield (
        "second order",
        [words, Chain(), Chain(given, order=2, forbid=[(0, 1, 2)]), Start()],
        [
            *(nodes(), chain(), Twin("start", ("label",), lambda x: [(0,)][: len(x)])),
            Twin("chain", TRIPLE, in_a_row(3), both, bans=lambda x, scope, labels: labels == (0, 1, 2)),
        ],
        "junction_tree",
    )
    yield (
        "tree of triples",
        [words, Cliques("triples", triples, arity=3, forbid=lambda a, b, c: a == b != c)],
        [nodes(), Twin("triples", TRIPLE, triples, bans=lambda x, scope, y: y[0] == y[1] != y[2])],
        "triangles",
    )
    yield (
        "factorial",
        factorial(["tag", "odd"], given),
        [*layered, Twin("between", ("tag", "odd"), lambda x: [(t, t) for t in range(len(x))])],
        *("junction_tree", TWO, (3, 0, 2, 1, 3, 3)),
    )
    yield (
        "comb",
        [Nodes(given, layer="tag"), Nodes(given, layer="odd"), Chain(layer="tag"), Between(["odd", "tag"], given)],
        [*layered[:3], Twin("between", ("odd", "tag"), lambda x: [(t, t) for t in range(len(x))], both)],
        *("forest", TWO, (3, 0, 2, 1, 3, 3)),
    )
    yield (
        "triples across layers",
        [
            *(Nodes(given, layer="tag"), Nodes(given, layer="odd"), Chain(layer="tag"), Chain(layer="odd")),
            Cliques("fans", fans, given, layers=["tag", "tag", "odd"], forbid=[("N", "V", True)]),
        ],
        [*layered, Twin("fans", ("tag", "tag", "odd"), fans, both, bans=lambda x, scope, y: y == ("N", "V", True))],
        *("junction_tree", TWO, (3, 0, 2, 1, 3, 3)),
    )
    yield (
        "features of labels",
        [
            Nodes(given, of_labels(is_last, [bias, given])),
            Chain(equal(), of_labels(gap, given)),
            Cliques("ends", ends, [given, of_labels(gap), equal([bias, size])], bias=False),
        ],
        [
            nodes(tied=lambda x, scope, y: _times("is_last", y == (2,), both(x, scope))),
            chain(tied=lambda x, scope, y: {"equal": y[0] == y[1]} | _times("gap", gap(*y), x[scope[1]])),
            Twin(
                *("ends", PAIR, ends, last_token),
                lambda x, scope, y: (
                    {"gap": gap(*y)} | _times("equal", y[0] == y[1], {"bias": 1, repr(size): x[0]["size"]})
                ),
            ),
        ],
        "junction_tree",
    )
    yield (
        "a chain with features of labels",
        [words, Chain(equal([bias, given]), of_labels(gap), bias=False, forbid=[(2, 0)])],
        [
            nodes(),
            chain(
                features=lambda x, scope: {},
                tied=lambda x, scope, y: {"gap": gap(*y)} | _times("equal", y[0] == y[1], both(x, scope)),
                bans=lambda x, scope, y: y == (2, 0),
            ),
        ],
        "chain",
    )
    yield (
        "computed",
        [Nodes(given, computed(near)), Chain(given, computed(pull), equal()), ring],
        [
            nodes(tied=lambda x, t, y: {"near": abs(y[0] - t[0])}, bans=lambda x, t, y: y == t),
            chain(
                features=both,
                tied=lambda x, scope, y: {"pull": x[scope[0]]["size"] * y[0] - y[1], "equal": y[0] == y[1]},
                bans=lambda x, scope, y: y == (1, 1) and x[scope[1]]["size"] < 1,
            ),
            Twin("ends", PAIR, ends),
        ],
        "junction_tree",
    )
    yield (
        "undirected edges",
        [words, Edges(edge_attributes, forbid=[(2, 1)])],
        [nodes(), Twin("edges", PAIR, _edges, _edge_features, bans=lambda x, s, y: set(y) == {1, 2}, symmetric=True)],
        *("junction_tree", ONE, (5, 0, 4, 1, 5, 3), _network),
    )
    yield (
        "undirected edges with features of their ends",
        [words, Edges(given, of_labels(gap), equal([edge_attributes, given]), computed(pull))],
        [
            nodes(),
            Twin(
                *("edges", PAIR, _edges, both),
                tied=lambda x, s, y: (
                    {"gap": gap(*y), "pull": tokens(x)[s[0]]["size"] * y[0] - y[1]}
                    | _times("equal", y[0] == y[1], last_token(x, s) | x.edges[tuple(list(x)[t] for t in s)])
                ),
                bans=lambda x, s, y: y == (1, 1) and min(tokens(x)[t]["size"] for t in s) < 1,
                symmetric=True,
            ),
        ],
        *("junction_tree", ONE, (5, 0, 4, 1, 5, 3), _network),
    )
    yield (
        "grid",
        [words, *grid(width=2)],
        [
            nodes(),
            Twin("across", PAIR, lambda x: [(t, t + 1) for t in range(0, len(x), 2)]),
            Twin("down", PAIR, lambda x: [(t, t + 2) for t in range(len(x) - 2)]),
        ],
        *("junction_tree", ONE, (4, 0, 6, 2, 4)),
    )
    yield (
        "skip",
        [words, Chain(), Skip(key=column("size").map(large), reach=9)],
        [nodes(), Twin("chain", PAIR, _in_sentences), Twin("skip", PAIR, _repeats)],
        *("junction_tree", ONE, (5, 0, 6, 5, 1, 5, 5, 3), _document),
    )


NAMES = [name for name, *_ in _problems()]


@cache
def problem_named(wanted):
    return next(GraphProblem(*settings) for name, *settings in _problems() if name == wanted)
