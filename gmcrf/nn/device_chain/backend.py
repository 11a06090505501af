"""The backend for chains on any device, in torch's own operations.

Losses and marginals come from `Scaled` if it is sure of them. All else is in log space, where the forward pass keeps,
with each row of `upto` shifted by shift[t] so that its largest entry is 0,

    upto[t, j] = log sum_i exp(upto[t-1, i] + transitions[i, j]) + nodes[t, j] - shift[t]

Then log Z is the sum of the shifts and the last row's log-sum-exp. Every other question is a walk back along

    p(y[t-1] = i | y[t] = j) = softmax_i(upto[t-1, i] + transitions[i, j])

Only one step's (rows, classes, classes) exists at a time, unless autograd records the walk for a second derivative.
Any bad input, or a row with no allowed path, raises NotFinite.
"""

import numpy as np
import torch
from torch import Tensor

from gmcrf.data.arrays import Array, Offsets
from gmcrf.nn.autograd import Inputs
from gmcrf.nn.batches import SKIP, Chains, NotFinite
from gmcrf.nn.device_chain.lattice import NEVER, Lattice, are_possible
from gmcrf.nn.device_chain.scaled import DEVICES, Scaled


class Logs:
    """`upto` is (steps, rows, classes). `terms` is (steps + 1, rows), and sums to log Z less the lattice's peaks."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        first, *others = lattice.nodes.unbind()
        upto, shifts = [first], [torch.zeros_like(first[:, :1])]
        for nodes in others:
            scores = nodes + (upto[-1][:, :, None] + lattice.transitions).logsumexp(dim=1)
            shifts.append(scores.amax(dim=1, keepdim=True))
            upto.append(scores - shifts[-1])
        self.upto = torch.stack(upto)
        rest = lattice.at_end(self.upto).logsumexp(dim=1).where(lattice.live[0], 0)
        self.terms = torch.cat([_check_shifts(lattice, shifts), rest[None]])

    def earlier(self, upto: Tensor, mass: Tensor) -> Tensor:
        """p(y[t-1] = i | y[t] = j) * mass[j] as [row, i, j], from upto[t-1]."""
        return (upto[:, :, None] + self._lattice.transitions).softmax(dim=1) * mass[:, None]

    def marginals(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Times each row's weight: those of the tokens, and those of the transitions, summed."""
        ends = (self.upto.softmax(dim=2) * (self._lattice.last * weights)[..., None]).unbind()
        masses, totals = [ends[-1]], torch.zeros_like(self._lattice.transitions)
        for upto, end in zip(self.upto.unbind()[-2::-1], ends[-2::-1]):
            pairs = self.earlier(upto, masses[-1])
            totals = totals + pairs.sum(dim=0)
            masses.append(pairs.sum(dim=2) + end)
        return torch.stack(masses[::-1]), totals


def _check_shifts(lattice: Lattice, columns: list[Tensor]) -> Tensor:
    """The (steps, rows) shifts, which show any row that has no path."""
    shifts = torch.cat(columns, dim=1).T.where(lattice.live, 0)
    is_fine = lattice.is_sound & are_possible(shifts)
    if torch.compiler.is_compiling():
        torch._assert_async(is_fine, "a label is out of range, a score is NaN or +inf, or no path is allowed")
    elif not (is_fine.is_meta or is_fine):
        raise NotFinite
    return shifts


def solve(chains: Inputs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    lattice = Lattice(Chains(*chains))
    if lattice.nodes.device.type in DEVICES and not torch.compiler.is_compiling():
        scaled = Scaled(lattice)
        results = _results(lattice, scaled, weights)  # queued before the wait for the device
        if scaled.is_sure.is_meta or scaled.is_sure:
            return results
    return _results(lattice, Logs(lattice), weights)


def solve_in_logs(chains: Inputs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    """A `solve` that autograd can record."""
    lattice = Lattice(Chains(*chains))
    return _results(lattice, Logs(lattice), weights)


def _results(lattice: Lattice, sums: Scaled | Logs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    terms, dtype = torch.cat([sums.terms, lattice.peaks]), lattice.nodes.dtype
    # Subtracting step by step keeps a small loss precise beside a large log Z.
    values = (torch.sub(*terms.tensor_split(2, dim=1)) if lattice.has_gold else terms).sum(dim=0).to(dtype)
    if weights is None:
        return values, []
    weights = weights.to(values).expand_as(values)
    nodes, transitions = sums.marginals(torch.cat([weights, -weights]) if lattice.has_gold else weights)
    start, end = nodes[0].sum(dim=0), lattice.at_end(nodes).sum(dim=0)
    nodes = torch.add(*nodes.tensor_split(2, dim=1)) if lattice.has_gold else nodes
    return values, [lattice.unpack(nodes.to(dtype), 0), *(part.to(dtype) for part in (transitions, start, end))]


def _rank(lattice: Lattice, n: int) -> tuple[Tensor, Tensor, Tensor]:
    """The forward pass with the n largest in place of the sum: a row holds n scores for each label.

    Returns (n, rows, length) paths, their (n, rows) scores, and the (steps, rows) shifts taken from those.
    """
    classes = lattice.nodes.shape[2]
    slots = torch.arange(n * classes, device=lattice.nodes.device)  # slot = rank * classes + label
    transitions, (first, *others) = lattice.transitions.repeat(n, 1), lattice.nodes.repeat(1, 1, n).unbind()
    upto, shifts = [first.where(slots < classes, NEVER)], [torch.zeros_like(first[:, :1])]
    sources = [slots.expand_as(first)]
    for nodes in others:
        ways, source = _largest(upto[-1].unsqueeze(2) + transitions, n)
        scores = ways + nodes
        shifts.append(scores.amax(dim=1, keepdim=True))
        upto.append(scores - shifts[-1])
        sources.append(source)
    scores, slot = lattice.at_end(torch.stack(upto)).sort(dim=1, descending=True, stable=True)
    scores, path = scores[:, :n].where(lattice.live[0, :, None] | (slots[:n] == 0), NEVER), [slot[:, :n]]
    for source in torch.stack(sources).where(lattice.live[..., None], slots).unbind()[:0:-1]:
        path.append(source.gather(1, path[-1]))
    exists = scores > NEVER / 2
    paths = _paths(lattice, (torch.stack(path[::-1]) % classes).where(exists, SKIP))
    return paths, scores.where(exists, -torch.inf).T, _check_shifts(lattice, shifts)


def _largest(ways: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """From [row, source, label] to [row, slot]. `max` is faster than `topk`, and gives ties to the lowest label."""
    if n == 1:
        return ways.max(dim=1)
    scores, sources = ways.topk(n, dim=1)
    return scores.flatten(1), sources.flatten(1)


def _paths(lattice: Lattice, labels: Tensor) -> Tensor:
    """(n, rows, length) from (steps, rows, n)."""
    return lattice.unpack(labels, SKIP).permute(2, 0, 1).contiguous()


def best(chains: Chains) -> Tensor:
    """(rows, length)."""
    return _rank(Lattice(chains), 1)[0][0]


def n_best(chains: Chains, n: int) -> tuple[Tensor, Tensor]:
    """(n, rows, length) paths and (n, rows) log-probabilities: SKIP and -inf once a row has no more."""
    lattice = Lattice(chains)
    (paths, scores, shifts), terms = _rank(lattice, n), Logs(lattice).terms
    return paths, (scores + (shifts - terms[:-1]).sum(dim=0) - terms[-1]).clamp(max=0)


def entropy(chains: Inputs) -> Tensor:
    """The entropy of the last label, plus that of each label given the next. Autograd can record it."""
    lattice = Lattice(Chains(*chains))
    logs = Logs(lattice)
    masses, last = logs.marginals(logs.terms.new_ones(()))[0], lattice.at_end(logs.upto).log_softmax(dim=1)
    total = -(last.exp() * last).sum(dim=1).where(lattice.live[0], 0)
    for upto, mass in zip(logs.upto, masses[1:]):
        earlier = (upto[:, :, None] + lattice.transitions).log_softmax(dim=1)
        total = total - (earlier.exp() * earlier * mass[:, None]).sum(dim=(1, 2))
    return total


def sample(chains: Chains, n: int, generator: torch.Generator | None) -> Tensor:
    def draw(scores: Tensor) -> Tensor:
        """The label whose exponential clock, at a rate of its probability, rings first."""
        waits = scores.new_empty(scores.shape).exponential_(generator=generator)
        return (scores.softmax(dim=2) / waits.clamp(min=1e-30)).argmax(dim=2)

    lattice = Lattice(chains)
    upto = Logs(lattice).upto[:, :, None]
    path = [draw(upto[-1].expand(-1, n, -1))]
    for t in range(len(upto) - 1, 0, -1):
        path.append(draw(upto[t - 1] + lattice.transitions.T[path[-1]].where(lattice.live[t, :, None, None], 0)))
    return _paths(lattice, torch.stack(path[::-1]))


def windows(chains: Chains, starts: Array, bounds: Offsets, allowed: Array) -> Array:
    """As `Plan.windows`, with the batch's tokens numbered in order."""
    lattice = Lattice(chains)
    logs, lengths = Logs(lattice), np.diff(bounds)
    marginals, filtered = (
        part.transpose(0, 1)[lattice.live.T] for part in (logs.marginals(logs.terms.new_ones(()))[0], logs.upto)
    )
    masks = torch.from_numpy(allowed).to(marginals.device)
    mass = marginals[starts + lengths - 1] * masks[bounds[1:] - 1]
    for back in range(2, lengths.max() + 1):
        going = np.flatnonzero(lengths >= back)
        for some in np.array_split(going, -(-len(going) // len(lattice.lengths))):  # no more at once than the rows
            pairs = logs.earlier(filtered[(starts + lengths - back)[some]], mass[some])
            mass[some] = pairs.sum(dim=2) * masks[bounds[1:][some] - back]
    return mass.sum(dim=1).numpy(force=True).astype(np.float64)
