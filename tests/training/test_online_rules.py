"""Each online update rule beside a slow twin that holds whole vectors and lists every labelling."""

from dataclasses import replace
from functools import cache
from itertools import islice

import numpy as np
import pytest

from gmcrf import AROW, SGD, AdaGrad, PassiveAggressive, Perceptron
from gmcrf.data.sequences import TokenLists
from gmcrf.structures.base import Options
from gmcrf.structures.graph.structure import GraphStructure
from gmcrf.training.objectives import blockwise
from gmcrf.training.objectives.likelihood import Likelihood
from gmcrf.training.optimizers import online
from gmcrf.training.trainers import Problem
from tests.oracle import Enumeration
from tests.training.compiled import compile_corpus
from tests.training.graph_problems import NAMES, problem_named
from tests.training.problems import Reference, random_problem
from tests.training.test_graphs import blurred

EPOCHS = 3
MARGIN_TRAINERS = [
    Perceptron(calibrate=False),
    Perceptron(averaging=False),
    PassiveAggressive(variant=0, averaging=False),
    PassiveAggressive(c=0.4),
    PassiveAggressive(variant=2, c=0.4, error_sensitive=False),
    AROW(variance=0.5, gamma=2),
]


def compiled(templates, X, y, amounts, block_tokens, objective="likelihood", all_pairs=True):
    """(a Problem that starts from random weights, those weights as the model lists them)"""
    batch = TokenLists(X)
    structure, gold = GraphStructure.build(templates, batch, y, Options())
    corpus = compile_corpus(structure, batch, gold, amounts, all_pairs, 1, 1, objective, block_tokens)
    scorer = corpus.network.scorer
    start = np.random.default_rng(4).normal(0, 0.5, scorer.size).astype(np.float32)
    network = replace(corpus.network, weights=start)
    listed = [weight for number in range(len(network.potentials)) for weight in network.listed(number)]
    likelihood = Likelihood(scorer, corpus.examples, 1)
    return Problem(likelihood, scorer, corpus.examples, corpus.step_sizes, 0, 0, 1, 1, 7, start), listed


def on_graphs(name, block_tokens, y=None, objective="likelihood"):
    graphs = problem_named(name)
    amounts = np.resize([1, 0.5, 2, 1, 0], len(graphs.X))
    return compiled(graphs.templates, graphs.X, y or graphs.y, amounts, block_tokens, objective)


def run(trainer, problem):
    """(the weights, the objective of each epoch, the order of blocks in each)"""
    optimiser = trainer.optimiser(problem)
    values = [iterate.objective for iterate in islice(optimiser.iterates(), EPOCHS + 1)]
    return optimiser.weights(), values[1:], [optimiser.order(epoch) for epoch in range(1, EPOCHS + 1)]


@cache
def labellings(name, keys):
    """Per input: its possible labellings, and the sums of their features."""
    graphs, columns, found = problem_named(name), {key: k for k, key in enumerate(keys)}, []
    for x, graph in zip(graphs.X, graphs.enumerations({})):
        states = graph.labellings[graph.possible]
        sums = np.zeros((len(states), len(keys)))
        for twin in graphs.twins:
            classes = [graphs.classes[layer] for layer in twin.layers]
            for scope in twin.scopes(x):
                members = states[:, [list(graphs.classes).index(k) * len(x) + t for k, t in zip(twin.layers, scope)]]
                for cell in np.unique(members, axis=0):
                    rows = (members == cell).all(axis=1)
                    for key, value in twin.terms(x, scope, tuple(own[k] for own, k in zip(classes, cell))):
                        if key in columns:
                            sums[rows, columns[key]] += value
        found.append((states, sums))
    return found


def step_of(trainer, wrong, variables, margin, norm, amount):
    """(loss, step)"""
    if isinstance(trainer, Perceptron):
        return wrong / variables, amount / (16 if trainer.calibrate else 1)
    if isinstance(trainer, AROW):
        loss = max(wrong - margin, 0)
        return loss, loss / (norm + trainer.gamma / amount)
    loss, c = max((wrong**0.5 if trainer.error_sensitive else 1) - margin, 0), trainer.c * amount
    return loss, [loss / norm, min(c, loss / norm), loss / (norm + 1 / (2 * c))][trainer.variant]


def check_margins(name, trainer, block_tokens, y=None, threads=1):
    graphs = problem_named(name)
    problem, listed = on_graphs(name, block_tokens, y)
    found, values, orders = run(trainer, replace(problem, threads=threads))
    every = labellings(name, tuple(map(graphs.key_of, listed)))
    bounds = np.cumsum([0, *(len(example.weights) for example in problem.examples)])
    amounts = np.concatenate([example.weights for example in problem.examples])
    weights, variances = (
        problem.start.astype(float),
        getattr(trainer, "variance", 1) * problem.step_sizes.astype(float) ** 2,
    )
    visited, losses = [weights], np.zeros(EPOCHS)
    for epoch, order in enumerate(orders):
        for first in range(0, len(order), threads):
            stale = weights
            for i in (i for block in order[first : first + threads] for i in range(*bounds[block : block + 2])):
                if not amounts[i]:
                    continue
                states, sums = every[i]
                faults = sum((mask[states[:, v]] < 0 for (v,), mask in graphs.masks((y or graphs.y)[i])), np.zeros(1))
                best, gold = np.argmax(sums @ stale), np.argmax(np.where(faults, -np.inf, sums @ stale))
                if faults[best]:
                    d = sums[gold] - sums[best]
                    loss, step = step_of(
                        trainer, faults[best], states.shape[1], d @ weights, variances @ d**2, amounts[i]
                    )
                    step *= d @ weights <= 0
                    weights = weights + step * variances * d
                    if isinstance(trainer, AROW) and step:
                        variances = 1 / (1 / variances + amounts[i] * d**2 / trainer.gamma)
                    losses[epoch] += amounts[i] * loss
                visited.append(weights)
    assert np.abs(weights - problem.start).max() > 0.01
    np.testing.assert_allclose(found, np.mean(visited, axis=0) if trainer.averaging else weights, atol=2e-4)
    np.testing.assert_allclose(values, losses, atol=1e-3)


@pytest.mark.parametrize(("trainer", "block_tokens"), list(zip(MARGIN_TRAINERS, [12, 1, 1, 12, 1, 12])), ids=repr)
@pytest.mark.parametrize("name", NAMES)
def test_margin_rules_on_every_structure(name, trainer, block_tokens):
    check_margins(name, trainer, block_tokens)


@pytest.mark.parametrize("name", NAMES)
def test_margin_rules_on_partial_labels(name):
    check_margins(name, PassiveAggressive(), 8, blurred(problem_named(name)))


def test_margin_rules_at_every_level(level):
    check_margins("features of labels", AROW(), 8)


def test_blocks_side_by_side_are_decoded_with_the_same_weights(monkeypatch):
    monkeypatch.setattr(online, "THREADED_CELLS", 0)
    monkeypatch.setattr(online, "FEWEST_BLOCKS", 1)
    check_margins("ring", PassiveAggressive(), 1, threads=2)


def descend(trainer, problem, orders, gradient_of):
    """Exact with penalties only if there is one block, since the library shares them among blocks."""
    anchor = problem.start * problem.anchored
    weights, scales = problem.start.astype(float) - anchor, problem.step_sizes.astype(float) ** 2
    squares, due, paid = np.zeros((3, len(weights)))
    for number, block in enumerate(np.concatenate(orders)):
        gradient = gradient_of(block, weights + anchor)
        squares += scales * gradient**2 * isinstance(trainer, AdaGrad)
        slowing = max(trainer.rate * problem.c2 / 2, 0.05) * number / len(problem.examples)
        steps = trainer.rate / (1 + slowing) * scales / np.sqrt(1 + squares)
        free = (weights - steps * gradient) / (1 + 2 * problem.c2 * steps)
        due += steps * problem.c1
        weights = np.sign(free) * np.maximum(np.abs(free) - due - np.sign(free) * paid, 0)
        paid += weights - free
    return weights + anchor


@pytest.mark.parametrize("objective", ["likelihood", "piecewise"])
@pytest.mark.parametrize("trainer", [SGD(rate=0.3), AdaGrad(rate=0.3)], ids=["sgd", "adagrad"])
@pytest.mark.parametrize("name", NAMES)
def test_gradient_rules_on_every_structure(name, trainer, objective, monkeypatch):
    monkeypatch.setattr(blockwise, "LINES_BYTES", 40)  # some blocks' lines are remembered, and some not
    problem, _ = on_graphs(name, 6, objective=objective)

    def gradient_of(block, weights):
        return Likelihood(problem.scorer, [problem.examples[block]], 1).evaluate(weights.astype(np.float32))[1][0]

    found, _, orders = run(trainer, problem)
    np.testing.assert_allclose(found, descend(trainer, problem, orders, gradient_of), atol=1e-4)


@pytest.mark.parametrize("trainer", [SGD(rate=0.1), AdaGrad(rate=0.3)], ids=["sgd", "adagrad"])
@pytest.mark.parametrize(("c1", "c2", "anchored"), [(0, 2, False), (1.5, 0, False), (1, 1, True)])
@pytest.mark.parametrize("kind", [{"edges": True, "constrained": True}, {"vectors": True, "partial": True}], ids=str)
def test_penalties_against_enumeration(level, trainer, c1, c2, anchored, kind):
    chains = random_problem(real=True, weighted=True, **kind)
    problem, listed = compiled(chains.templates(), chains.X, chains.y, chains.amounts(), 999, all_pairs=False)
    problem, reference = (
        replace(problem, c1=c1, c2=c2, anchored=anchored),
        Reference(replace(chains, pairs="all") if "partial" in kind else chains),
    )
    columns = [reference.keys.index(weight[:3]) for weight in listed]

    def gradient_of(block, weights):
        whole = np.zeros(len(reference.keys))
        whole[columns] = weights
        return reference.gradient(whole)[columns]

    found, _, orders = run(trainer, problem)
    wanted = descend(trainer, problem, orders, gradient_of)
    np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert np.any(found == problem.start * anchored) == bool(c1)


def test_vectors_in_the_max_form(level):
    """Against the oracle's best labelling, with tokens that have no vector."""
    chains = random_problem(real=True, vectors=True, sequences=12)
    problem, listed = compiled(chains.templates(), chains.X, chains.y, chains.amounts(), 999, all_pairs=False)
    keys = [weight[:3] for weight in listed]

    def sums(x, labels):
        found = dict.fromkeys(keys, 0.0)
        for template, scope, features in chains.cliques(x):
            for name, value in features.items():
                if (key := (template, name, tuple(labels[t] for t in scope))) in found:
                    found[key] += value
        return np.array(list(found.values()))

    weights = problem.start.astype(float)
    for _ in range(EPOCHS):
        stale = weights
        for x, y in zip(chains.X, chains.y):
            rivals = [sums(x, labels) for labels in Enumeration([3] * len(x), []).labellings.tolist()]
            d = sums(x, y) - max(rivals, key=lambda own, stale=stale: own @ stale)
            weights = weights + (d @ weights <= 0) * problem.step_sizes**2 * d
    np.testing.assert_allclose(run(Perceptron(averaging=False, calibrate=False), problem)[0], weights, atol=1e-4)
