"""The chain layer beside pytorch-crf and torch-struct: python benchmarks/layer.py [THREADS]"""

import statistics
import sys
import time
import warnings

import torch
import torch_struct
import torchcrf
from common import duration, header, row

from gmcrf.compat.torchcrf import CRF
from gmcrf.nn import SkipChainCRF, TreeCRF

SHAPES = [(1, 25, 9), (32, 40, 17), (32, 128, 9), (16, 512, 37), (32, 40, 321)]
MOST_STRUCT_LABELS = 20  # its scan is cubic in memory


def fastest(work, seconds=0.3):
    """The least time of at least three calls."""
    times = []
    while len(times) < 3 or sum(times) < seconds:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)


def batch(rows, length, labels):
    """Rows are from half to all of the length."""
    lengths = torch.randint(length // 2, length + 1, (rows,))
    lengths[0] = length
    emissions = torch.randn(rows, length, labels, requires_grad=True)
    return emissions, torch.randint(labels, (rows, length)), torch.arange(length) < lengths[:, None]


def struct_of(layer, emissions, mask):
    links = emissions[:, 1:, :, None] + layer.transitions.T
    links[:, 0] += emissions[:, 0, None, :]
    return torch_struct.LinearChainCRF(links, mask.sum(dim=1)), links


def struct_loss(layer, emissions, labels, mask):
    chain, links = struct_of(layer, emissions, mask)
    gold = links.flatten(2).gather(2, (labels[:, 1:] * links.shape[2] + labels[:, :-1])[..., None])[..., 0]
    return chain.partition.sum() - (gold * mask[:, 1:]).sum()


def compare(shape, backend="auto"):
    """For the loss and for decoding: (our seconds, the faster peer's)."""
    emissions, labels, mask = batch(*shape)
    ours, theirs = CRF(shape[2], batch_first=True), torchcrf.CRF(shape[2], batch_first=True)
    ours.load_state_dict(theirs.state_dict())
    ours.backend = backend

    def step(layer, loss):
        emissions.grad = None
        layer.zero_grad()
        loss().backward()

    def decode(layer):
        with torch.no_grad():
            return layer.decode(emissions, mask)

    assert decode(ours) == decode(theirs)
    assert torch.allclose(ours(emissions, labels, mask), theirs(emissions, labels, mask), rtol=1e-4)
    losses = [fastest(lambda m=m: step(m, lambda: -m(emissions, labels, mask))) for m in (ours, theirs)]
    decodes = [fastest(lambda m=m: decode(m)) for m in (ours, theirs)]
    if shape[2] <= MOST_STRUCT_LABELS:
        losses.append(fastest(lambda: step(theirs, lambda: struct_loss(theirs, emissions, labels, mask))))
        decodes.append(fastest(lambda: struct_of(theirs, emissions, mask)[0].argmax))
    return [(times[0], min(times[1:])) for times in (losses, decodes)]


def share_of_a_step(rows=32, length=40, labels=17):
    """The layer's time over that of a whole training step of a BiLSTM with 100 units each way, on words alone."""
    emissions, gold, mask = batch(rows, length, labels)
    words, crf = torch.randint(20_000, (rows, length)), CRF(labels, batch_first=True)
    embed, project = torch.nn.Embedding(20_000, 100, sparse=True), torch.nn.Linear(200, labels)
    lstm = torch.nn.LSTM(100, 100, batch_first=True, bidirectional=True)
    network = torch.nn.ModuleList([embed, lstm, project, crf])
    optimiser = torch.optim.SGD(network.parameters(), 1e-4)

    def step():
        optimiser.zero_grad()
        (-crf(project(lstm(embed(words))[0]), gold, mask)).backward()
        optimiser.step()

    return fastest(lambda: (-crf(emissions, gold, mask)).backward()) / fastest(step)


def other_layers(rows=32, length=40, labels=17):
    """Seconds for the loss and backward of what has no peer."""
    emissions, gold, mask = batch(rows, length, labels)
    parents = (torch.rand(rows, length) * torch.arange(length)).long() - (torch.arange(length) == 0).long()
    keys = torch.randint(8, (rows, length)).where(torch.rand(rows, length) < 0.2, -1)
    layers = {
        "TreeCRF": (TreeCRF(labels), parents),
        "TreeCRF(triangles=True)": (TreeCRF(labels, triangles=True), parents),
        "SkipChainCRF, with keys on a fifth of the tokens": (SkipChainCRF(labels), keys),
    }
    for name, (layer, *structure) in layers.items():
        for parameter in layer.parameters():
            torch.nn.init.normal_(parameter)
        yield name, fastest(lambda m=layer, s=structure: m(emissions, *s, gold, mask).backward())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="torch_struct")
    torch.manual_seed(0)
    if len(sys.argv) > 1:
        torch.set_num_threads(int(sys.argv[1]))
    header(f"The faster peer, {torch.get_num_threads()} threads")
    results = [compare(shape) for shape in SHAPES]
    for number, work in enumerate(["Loss and backward", "Decode"]):
        for shape, result in zip(SHAPES, results):
            row(f"{work}, {'×'.join(map(str, shape))}", *result[number])
        ratios = (theirs / ours for ours, theirs in (result[number] for result in results))
        print(f"| {work}, geometric mean | | | {statistics.geometric_mean(ratios):.1f}× |")
    for work, result in zip(["Loss and backward", "Decode"], compare(SHAPES[1], "torch")):
        row(f'{work}, {"×".join(map(str, SHAPES[1]))}, backend="torch"', *result)
    print(f"\nThe layer is {share_of_a_step():.1%} of a BiLSTM's training step.")
    for name, seconds in other_layers():
        print(f"{name}: {duration(seconds)}")
