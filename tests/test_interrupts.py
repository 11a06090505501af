"""Ctrl-C ends every engine, and leaves all else in working order."""

import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from io import BytesIO
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import gmcrf
from gmcrf._kernels.annealing import Annealer
from gmcrf._kernels.interrupts import stop_events
from gmcrf.engines.noise import NUMBERS_AT_ONCE, uniforms
from gmcrf.engines.options import SCHEDULES
from gmcrf.templates import word

PATIENCE = 120  # seconds after which a test that would hang fails instead


def normal(*shape, spread=1):
    return np.random.default_rng(0).normal(size=shape) * spread


def graph_of(pairs, states):
    graph = gmcrf.FactorGraph()
    graph.add_variables(np.max(pairs) + 1, states)
    graph.add_factors(pairs, normal(states, states))
    return graph


def grid(side, states=2):
    cells = np.arange(side * side).reshape(side, side)
    return graph_of(np.concatenate([np.c_[a[:-1].ravel(), a[1:].ravel()] for a in (cells, cells.T)]), states)


def image(side, states):
    graph = gmcrf.FactorGraph()
    y = graph.add_variables((side, side), states)
    graph.add_factors(y[..., None], normal(side, side, states, spread=0.2))
    graph.add_factors(np.array([np.stack([a[:-1], a[1:]], axis=-1) for a in (y, y.T)]), np.eye(states))
    return graph


def forest(size, states):
    return graph_of(np.c_[np.arange(size) // 3, np.arange(1, size + 1)], states)


def grammar(symbols=6):
    return gmcrf.Grammar(list(product(range(symbols), repeat=3)), 0, range(symbols))


def banded(labels):
    return np.where(np.abs(np.subtract.outer(range(labels), range(labels))) < 2, normal(labels, labels), 0)


def lazy(answer, posterior):
    return partial(getattr, posterior, answer)


def training(*templates, labels=40, inputs=None, **options):
    X = inputs or [[str(t % 7) for t in range(2000)]]
    y = [[t % labels for t in range(len(x))] for x in X]
    model = gmcrf.CRF([gmcrf.Nodes(word), *templates], max_iter=1, n_jobs=1, **options)
    return partial(model.fit, X, y)


def wide_tree(size=2000):
    return gmcrf.Tree([-1, *(n // 50 for n in range(size))], {"word": ["a"] * (size + 1)})


def dense_crf(points, features, labels):
    kernel = gmcrf.GaussianKernel(normal(points, features))
    return partial(gmcrf.dense_marginals, normal(points, labels), [kernel], n_jobs=1)


def annealing():
    block = grid(20, 30).infer()._block
    graph, parts = block.graph, np.zeros(1, np.int32)
    annealer = Annealer(graph.topology, parts, block._tables, [np.ones((400, 30), bool)])
    return partial(annealer.run, parts, np.zeros(400, np.int32), 5000, 1.0, True, 0)


# Each gives a call that does a few million operations in the kernel that is named.
JOBS = {
    "gibbs sums": lambda: lazy("marginals", grid(20).infer(engine="gibbs")),
    "gibbs best": lambda: grid(20).infer(engine="gibbs").best,
    "gibbs samples": lambda: grid(20).infer(engine="gibbs").sample,
    **{
        f"propagation {name}": lambda name=name: grid(20, 30).infer(engine="loopy", schedule=name, tol=0).best
        for name in SCHEDULES
    },
    "binary_propagation": lambda: grid(50).infer(engine="loopy", schedule="parallel", tol=0).best,
    "max_flow": lambda: image(150, 2).infer(engine="min_cut").best,
    "expansion_moves": lambda: image(50, 30).infer(engine="expansion").best,
    "reweighting best": lambda: grid(40, 30).infer(engine="trw", tol=0).best,
    "reweighting sums": lambda: lazy("marginals", grid(40, 30).infer(engine="trw")),
    "annealing": annealing,
    "unrolled_passes": lambda: lazy("marginals", grid(20, 30).infer(engine="unrolled")),
    "mean_field": lambda: lazy("marginals", grid(20, 30).infer(engine="mean_field", tol=0)),
    "forests": lambda: lazy("marginals", forest(1000, 50).infer()),
    "elimination": lambda: partial(grid(80).infer, engine="junction_tree"),
    "junction_passes": lambda: lazy("marginals", grid(15).infer(engine="junction_tree")),
    "junction_walks n-best": lambda: partial(grid(6).infer().n_best, 20_000),
    "junction_walks samples": lambda: partial(grid(6).infer().sample, 20_000),
    "forward_backward": lambda: partial(gmcrf.infer_chain, normal(2000, 40), normal(40, 40)),
    "viterbi": lambda: gmcrf.infer_chain(normal(2000, 40), normal(40, 40)).best,
    "viterbi n-best": lambda: partial(gmcrf.infer_chain(normal(100, 9), normal(9, 9)).n_best, 20_000),
    "log_chain entropy": lambda: lazy("entropy", gmcrf.infer_chain(normal(2000, 40), normal(40, 40))),
    "log_chain samples": lambda: partial(gmcrf.infer_chain(normal(100, 9), normal(9, 9)).sample, 5000),
    "sparse_sums": lambda: partial(gmcrf.infer_chain, normal(500, 1000), banded(1000)),
    "sparse_viterbi": lambda: gmcrf.infer_chain(normal(500, 1000), banded(1000)).best,
    "semi_markov": lambda: partial(gmcrf.infer_segments, normal(2000, 20, 30)),
    "semi_markov samples": lambda: partial(gmcrf.infer_segments(normal(50, 4, 5)).sample, 10_000),
    "span_trees": lambda: partial(gmcrf.infer_tree, normal(250, 250, 2)),
    "inside_outside": lambda: partial(gmcrf.infer_tree, normal(70, 70, 6), grammar()),
    "log_charts": lambda: gmcrf.infer_tree(normal(70, 70, 6), grammar()).best,
    "permutohedral": lambda: dense_crf(20_000, 4, 2),
    "lattice_filter": lambda: dense_crf(1000, 1, 200),
    "triangles": lambda: training(gmcrf.Triangles(), inputs=[wide_tree()]),
    "uai_models": lambda: partial(
        gmcrf.FactorGraph.read_uai, BytesIO(b"MARKOV 1 200000 1 1 0 200000" + b" 1" * 200_000)
    ),
    "piecewise": lambda: training(gmcrf.Chain(), objective="piecewise"),
    "pseudolikelihood": lambda: training(gmcrf.Chain(), labels=400, objective="pseudolikelihood"),
}


def when_stopped(call):
    """Where the call raises, in a new thread that has been told to stop; and whether tiny numbers still work there."""

    def run():
        stop = threading.Event()
        stop.set()
        stop_events.set((stop,))
        with pytest.raises(KeyboardInterrupt) as caught:
            call()
        return {Path(frame.filename).stem for frame in traceback.extract_tb(caught.tb)}, np.float64(1e-300) / 1e10 > 0

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(run).result()


@pytest.mark.parametrize("job", JOBS)
def test_every_kernel_stops_and_restores_the_floating_point_mode(job):
    files, has_denormals = when_stopped(JOBS[job]())
    assert job.split()[0] in files
    assert has_denormals


@pytest.mark.filterwarnings("ignore::gmcrf.ConvergenceWarning")
@pytest.mark.parametrize("engine", ["junction_tree", "loopy", "gibbs"])
def test_a_stopped_question_can_be_asked_again(engine):
    stopped, untouched = (grid(6, 6).infer(engine=engine, max_iter=300, tol=0) for _ in range(2))
    when_stopped(lazy("marginals", stopped))
    assert np.array_equal(stopped.marginals, untouched.marginals)


# The jobs below would run for weeks. The signal comes after some CPU time, which is the same on a busy machine.
CHILD = """
import signal, sys, threading, time
import numpy as np, pytest, gmcrf
from gmcrf import threads
from tests.test_interrupts import grid, normal

FOR_EVER = gmcrf.Inference("gibbs", max_iter=2**30)
graph = grid(20)

def endless(*_):
    return graph.infer(engine="gibbs", max_iter=FOR_EVER.max_iter).sample()

def ctrl_c():
    def press(due):
        while time.process_time() < due:
            time.sleep(0.01)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press, args=[time.process_time() + 0.5], daemon=True).start()

def interrupt(call, *arguments):
    ctrl_c()
    with pytest.raises(KeyboardInterrupt):
        call(*arguments)
"""
CASES = {
    "the main thread": "interrupt(endless)",
    "together": "interrupt(threads.together, endless, 3)",
    "a caller that only waits": "interrupt(threads.together, lambda i: i and endless(), 3)",
    "each": "interrupt(threads.each, endless, range(100), 3)",
    "nested calls": "interrupt(threads.together, lambda _: threads.together(lambda i: i and endless(), 2), 2)",
    "a stream that is being read": "interrupt(threads.stream, endless, range(100), print, 3)",
    "a stream that has been read": "interrupt(threads.stream, endless, range(2), print, 3)",
    "a command": """
from gmcrf.cli import commands
graph.write_uai(sys.argv[1])
ctrl_c()
with pytest.raises(SystemExit):
    commands(["infer", sys.argv[1], "--engine", "gibbs", "--max-iter", str(2**30)])
""",
    "a torch layer": """
import torch
from gmcrf.nn import GraphCRF
layer = GraphCRF(3, {"edges": 2}, inference=FOR_EVER)
edges = {"edges": torch.tensor([[0, 0, 1], [0, 1, 2], [0, 2, 0]])}
interrupt(layer.decode, torch.zeros(1, 3, 3), edges)
""",
    "training keeps its weights": """
from gmcrf.training.objectives.likelihood import Likelihood
X, y = [["a", "b", "c"], ["b", "a"]] * 5, [["x", "y", "z"], ["y", "x"]] * 5
evaluate, losses = Likelihood.evaluate, []

def stuck_at_the_fifth(self, weights):
    if len(losses) == 4:
        ctrl_c()
        threads.together(endless, 2)
    losses.append(evaluate(self, weights))
    return losses[-1]

Likelihood.evaluate = stuck_at_the_fifth
model = gmcrf.tagger()
with pytest.raises(KeyboardInterrupt):
    model.fit(X, y)
assert list(model.predict(X)) == y
""",
    "other threads carry on": """
done, rounds = threading.Event(), []

def work(_):
    return graph.infer(engine="gibbs", max_iter=300).log_partition

def user():
    while not done.is_set():
        rounds.append(threads.each(work, range(2), 2))
    rounds.append("finished")

expected = [work(0)] * 2
other = threading.Thread(target=user)
other.start()
interrupt(threads.together, endless, 2)
done.set()
other.join()
assert rounds.pop() == "finished" and all(answers == expected for answers in rounds)
assert threads.each(work, range(2), 2) == expected
""",
}


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@pytest.mark.parametrize("case", CASES)
def test_ctrl_c(case, tmp_path):
    """Python waits for the pool's threads as it exits, so the child ends only if they all stop."""
    command = [sys.executable, "-c", CHILD + CASES[case], tmp_path / "grid.uai"]
    child = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, cwd=Path(__file__).parents[1])
    assert child.returncode == 0, child.stderr


def test_numbers_drawn_in_pieces_are_those_of_one_draw():
    shape = 3, NUMBERS_AT_ONCE // 2 + 1
    assert np.array_equal(uniforms(np.random.default_rng(0), *shape), np.random.default_rng(0).random(shape))


def test_labellings_named_in_pieces_are_the_same(monkeypatch):
    posteriors = gmcrf.infer_chain(normal(5, 3), normal(3, 3)), gmcrf.infer_tree(normal(5, 5, 2))
    at_once = [posterior.n_best(20) for posterior in posteriors]
    monkeypatch.setattr("gmcrf.labels.layer.LABELS_AT_ONCE", 30)
    assert [posterior.n_best(20) for posterior in posteriors] == at_once
