"""Log Z and marginals of trees and segments, beside torch-struct on the CPU. An argument sets both sides' threads."""

import sys
import warnings

import torch
import torch_struct
from common import header, row, timed

from gmcrf.nn import SemiMarkovCRF, SpanCRF

TREES = [(1, 10, 10), (32, 10, 30), (32, 40, 30), (16, 40, 128), (8, 100, 30), (2, 200, 30)]  # batch, words, labels
SEGMENTS = [(1, 10, 4, 5), (32, 20, 4, 9), (8, 40, 8, 9), (2, 500, 6, 9)]  # batch, tokens, longest, labels


def with_gradient(log_partition, scores):
    """Marginals are the gradient of log Z. It is also torch-struct's fastest way to get both."""

    def work():
        log_z = log_partition(scores)
        return log_z, torch.autograd.grad(log_z.sum(), scores)[0]

    return work


def steady(work, seconds=0.1):
    """(the mean seconds of a call, in the best of three runs; a result). Runs drop their results, as training does."""
    once, result = timed(work)
    calls = max(1, int(seconds / once))

    def run():
        for _ in range(calls):
            work()

    return timed(run, 3 if once < 10 * seconds else 1)[0] / calls, result


def compare(name, ours, theirs, pooled=lambda marginals: marginals):
    (our_time, found), (their_time, expected) = steady(ours), steady(theirs)
    torch.testing.assert_close(found[0], expected[0], rtol=1e-5, atol=1e-4)
    torch.testing.assert_close(found[1], pooled(expected[1]), rtol=0, atol=1e-3)
    row(name, our_time, their_time)


def trees():
    for batch, words, labels in TREES:
        scores = torch.randn(batch, words, words, labels, requires_grad=True)
        compare(
            f"Trees: {batch} × {words} words, {labels} labels",
            with_gradient(SpanCRF(labels).log_partition, scores),
            with_gradient(lambda scores: torch_struct.TreeCRF(scores).partition, scores),
        )


def segments():
    for batch, tokens, longest, labels in SEGMENTS:
        scores, layer = torch.randn(batch, tokens, longest, labels, requires_grad=True), SemiMarkovCRF(labels)
        transitions = torch.nn.init.normal_(layer.transitions).detach()
        layer.start_transitions.data = transitions.logsumexp(0)  # torch-struct sums over a label before the start
        edges = torch.nn.functional.pad(scores.detach(), (0, 0, 1, 0))[..., None] + transitions.T
        compare(
            f"Segments: {batch} × {tokens} tokens, up to {longest} long, {labels} labels",
            with_gradient(layer.log_partition, scores),
            with_gradient(lambda edges: torch_struct.SemiMarkovCRF(edges).partition, edges.requires_grad_()),
            lambda marginals: marginals[:, :, 1:].sum(-1),
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_num_threads(int(sys.argv[1]) if sys.argv[1:] else torch.get_num_threads())
    header("torch-struct")
    trees()
    segments()
