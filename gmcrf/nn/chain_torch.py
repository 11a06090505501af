"""The backend for chains on any device, in torch's own operations and in log space.

The forward pass keeps, with each row of `upto` shifted by shift[t] so that its largest entry is 0,

    upto[t, j] = log sum_i exp(upto[t-1, i] + transitions[i, j]) + nodes[t, j] - shift[t]

Then log Z is the sum of the shifts and the last row's log-sum-exp. Every other question is a walk back along

    p(y[t-1] = i | y[t] = j) = softmax_i(upto[t-1, i] + transitions[i, j])

A masked position copies the row before it. Only one step's (rows, classes, classes) exists at a time, unless
autograd records the walk for a second derivative. A call waits for the device once, to check its input.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gmcrf.graph.arrays import Array, Offsets
from gmcrf.nn import batches
from gmcrf.nn.autograd import Inputs
from gmcrf.nn.batches import SKIP, Chains, NotFinite
from gmcrf.nn.engines import precision_of

NEVER = -1e30  # stands in for -inf, whose differences and derivatives are NaN


class Lattice:
    """With labels, the rows are followed by a copy of each in which only the gold is allowed."""

    def __init__(self, chains: Chains) -> None:
        dtype, labels = precision_of(chains[:4]), chains.labels
        emissions, transitions, start, end = (scores.to(dtype) for scores in chains[:4])
        here = batches.kept(emissions, chains.mask, labels)
        self.length = here.shape[1]
        if not self.length:  # one masked position spares every walk a special case
            emissions, here, labels = _lengthened(emissions), _lengthened(here), None
        counts = here.cumsum(dim=1)
        first, last = here & (counts == 1), here & (counts == counts[:, -1:])
        nodes = emissions.where(here[..., None], 0) + start.where(first[..., None], 0) + end.where(last[..., None], 0)
        self._are_numbers = (nodes < torch.inf).all() & (transitions < torch.inf).all()
        if chains.forbidden is not None:
            forbidden = chains.forbidden.to(nodes.device)
            transitions = transitions.masked_fill(forbidden[:-1, :-1], NEVER)
            at_ends = (first[..., None] & forbidden[-1, :-1]) | (last[..., None] & forbidden[:-1, -1])
            nodes = nodes.masked_fill(at_ends, NEVER)
        self.has_gold = labels is not None
        if labels is not None:
            nodes = torch.cat([nodes, nodes.masked_fill(~batches.allowed(labels, len(start)), NEVER)])
            here, first, last = (part.repeat(2, 1) for part in (here, first, last))
        self.nodes, self.transitions = nodes.clamp(min=NEVER), transitions.clamp(min=NEVER)
        self.here, self.first, self.last, self.linked = here, first, last, here & ~first

    def steps(self) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Per position: (rows, classes) scores, and (rows, 1) whether it holds a token, and one after the first."""
        return zip(self.nodes.unbind(1), self.here[..., None].unbind(1), self.linked[..., None].unbind(1))

    def forward(self) -> tuple[list[Tensor], Tensor]:
        """`upto` at each position, and (rows, length + 1) terms that sum to log Z."""
        upto, shifts, row = [], [], torch.zeros_like(self.nodes[:, 0])
        for nodes, here, linked in self.steps():
            scores = nodes + (row[:, :, None] + self.transitions).logsumexp(dim=1).where(linked, 0)
            shifts.append(scores.amax(dim=1, keepdim=True))
            row = (scores - shifts[-1]).where(here, row)
            upto.append(row)
        rest = row.logsumexp(dim=1, keepdim=True).where(self.here.any(dim=1, keepdim=True), 0)
        return upto, torch.cat([self.checked(shifts), rest], dim=1)

    def checked(self, columns: list[Tensor]) -> Tensor:
        """The (rows, length) shifts, which show any fault in the input."""
        shifts = torch.cat(columns, dim=1).where(self.here, 0)
        is_fine = self._are_numbers & (shifts > NEVER / 2).all() & (shifts < torch.inf).all()
        if torch.compiler.is_compiling():
            torch._assert_async(is_fine, "a label is out of range, a score is NaN or +inf, or no path is allowed")
        elif not (is_fine.is_meta or is_fine):
            raise NotFinite
        return shifts

    def earlier(self, upto: Tensor) -> Tensor:
        """p(y[t-1] = i | y[t] = j) as [row, i, j], from upto[t-1]."""
        return (upto[:, :, None] + self.transitions).softmax(dim=1)

    def marginals(self, upto: list[Tensor], weights: Tensor) -> tuple[Tensor, Tensor]:
        """Times each row's weight: those of the tokens, and those of the transitions, summed."""
        mass = upto[-1].softmax(dim=1) * weights[..., None]  # of the last token up to t
        masses, totals = [mass], torch.zeros_like(self.transitions)
        for t in range(len(upto) - 1, 0, -1):
            linked = self.linked[:, t, None]
            pairs = self.earlier(upto[t - 1]) * mass.where(linked, 0)[:, None]
            totals, mass = totals + pairs.sum(dim=0), pairs.sum(dim=2).where(linked, mass)
            masses.append(mass)
        return torch.stack(masses[::-1], dim=1).where(self.here[..., None], 0), totals

    def ranked(self, n: int) -> tuple[Tensor, Tensor, Tensor]:
        """The same recursion with the n largest in place of the sum: a row holds n scores for each label.

        Returns (n, rows, length) paths, their (n, rows) scores, and the (rows, length) shifts taken from those.
        """
        rows, _, classes = self.nodes.shape
        slots = torch.arange(n * classes, device=self.nodes.device)  # slot = rank * classes + label
        transitions = self.transitions.repeat(n, 1)
        fresh = torch.where(slots < classes, 0, NEVER).to(self.nodes.dtype)
        row = torch.where(slots == 0, 0, NEVER).to(self.nodes.dtype).expand(rows, -1)  # the one empty path
        sources, shifts = [], []
        for nodes, here, linked in self.steps():
            ways, source = _largest(row[:, :, None] + transitions, n)
            scores = ways.flatten(1).where(linked, fresh) + nodes.repeat(1, n)
            shifts.append(scores.amax(dim=1, keepdim=True))
            row = (scores - shifts[-1]).clamp(min=NEVER).where(here, row)
            sources.append(source.flatten(1).where(linked, slots).int())
        scores, slot = _largest(row, n)
        path = []
        for source in reversed(sources):
            path.append(slot % classes)
            slot = source.gather(1, slot).long()
        exists = scores.T > NEVER / 2
        paths = self.paths(path).where(exists[..., None], SKIP)
        return paths, scores.T.where(exists, -torch.inf), self.checked(shifts)

    def paths(self, backwards: list[Tensor]) -> Tensor:
        """(n, rows, length), from (rows, n) labels for each position from the last to the first."""
        return torch.stack(backwards[::-1], dim=2).transpose(0, 1).where(self.here, SKIP)[..., : self.length]


def _lengthened(values: Tensor) -> Tensor:
    return torch.cat([values, values.new_zeros(len(values), 1, *values.shape[2:])], dim=1)


def _largest(scores: Tensor, n: int) -> tuple[Tensor, Tensor]:
    """Along the second axis. `max` is faster than `topk`, and gives ties to the lowest label as the kernels do."""
    return scores.max(dim=1, keepdim=True) if n == 1 else scores.topk(n, dim=1)


def solve(chains: Inputs, weights: Tensor | None) -> tuple[Tensor, list[Tensor]]:
    lattice, rows = Lattice(Chains(*chains)), len(chains[0])
    upto, shifts = lattice.forward()
    # Subtracting step by step keeps a small loss precise beside a large log Z.
    values = (shifts[:rows] - shifts[rows:] if lattice.has_gold else shifts).sum(dim=1)
    if weights is None:
        return values, []
    weights = weights.to(values).expand(rows)
    nodes, transitions = lattice.marginals(upto, torch.cat([weights, -weights]) if lattice.has_gold else weights)
    nodes = nodes[:rows] + nodes[rows:] if lattice.has_gold else nodes
    start, end = (nodes.where(at[:rows, :, None], 0).sum(dim=(0, 1)) for at in (lattice.first, lattice.last))
    return values, [nodes[:, : lattice.length], transitions, start, end]


def best(chains: Chains) -> Tensor:
    return Lattice(chains).ranked(1)[0][0]


def n_best(chains: Chains, n: int) -> tuple[Tensor, Tensor]:
    lattice = Lattice(chains)
    paths, scores, shifts = lattice.ranked(n)
    _, terms = lattice.forward()
    return paths, (scores + (shifts - terms[:, :-1]).sum(dim=1) - terms[:, -1]).clamp(max=0)


def sample(chains: Chains, n: int, generator: torch.Generator | None) -> Tensor:
    def draw(scores: Tensor) -> Tensor:
        """The label whose exponential clock, at a rate of its probability, rings first."""
        waits = scores.new_empty(scores.shape).exponential_(generator=generator)
        return (scores.softmax(dim=2) / waits.clamp(min=1e-30)).argmax(dim=2)

    lattice = Lattice(chains)
    upto, _ = lattice.forward()
    path = [draw(upto[-1][:, None].expand(-1, n, -1))]
    for t in range(len(upto) - 1, 0, -1):
        path.append(
            draw(upto[t - 1][:, None] + lattice.transitions.T[path[-1]]).where(lattice.linked[:, t, None], path[-1])
        )
    return lattice.paths(path)


def windows(chains: Chains, starts: Array, bounds: Offsets, allowed: Array) -> Array:
    lattice = Lattice(chains)
    upto, shifts = lattice.forward()
    marginals = lattice.marginals(upto, shifts.new_ones(()))[0][lattice.here]
    filtered, lengths = torch.stack(upto, dim=1)[lattice.here], np.diff(bounds)
    masks = torch.from_numpy(allowed).to(shifts.device)
    mass = marginals[starts + lengths - 1] * masks[bounds[1:] - 1]
    for back in range(2, lengths.max() + 1):
        going = np.flatnonzero(lengths >= back)
        for some in np.array_split(going, -(-len(going) // len(shifts))):  # no more at once than there are rows
            pairs = lattice.earlier(filtered[(starts + lengths - back)[some]]) * mass[some][:, None]
            mass[some] = pairs.sum(dim=2) * masks[bounds[1:][some] - back]
    return mass.sum(dim=1).numpy(force=True).astype(np.float64)
