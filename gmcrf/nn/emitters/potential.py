"""The potential of an emitter, which holds its network as a share of the model's weights."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import torch

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.errors import ModelFileError
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.model.crf import CRF
from gmcrf.nn.emitters.inputs import RESERVED, pack
from gmcrf.nn.emitters.network import Design, Scoring, add_to_table, seeded, torch_threads
from gmcrf.potentials.base import Potential
from gmcrf.potentials.matching import Match

if TYPE_CHECKING:
    from gmcrf.nn.emitters.encoder import Encoder


@dataclass(eq=False)
class EmitterWeights(Potential):
    """The potential of the emitter that is feature `number`. Its weights are the network's tensors, end to end."""

    number: int
    emitter: "Encoder"
    vocabularies: list[list[str] | int]  # per source; for vectors, their length
    cells: int  # of a clique's table
    width: int  # of a token's encoding
    layout: list[tuple[str, list[int]]]  # each tensor's name and shape
    zeros: Array  # places in those tensors that pruning has taken out of the weights
    arity: int
    hidden: int  # see Scoring

    scores_each_reading = False

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.layout) - len(self.zeros)

    @cached_property
    def _numbers(self) -> list[Any]:
        return [
            known if isinstance(known, int) else {value: number for number, value in enumerate(known, RESERVED)}
            for known in self.vocabularies
        ]

    def _has_weight(self) -> Array:
        mask = np.ones(self.size + len(self.zeros), bool)
        mask[self.zeros] = False
        return mask

    def _whole(self, weights: Array) -> Array:
        flat = np.zeros(self.size + len(self.zeros), np.float32)
        flat[self._has_weight()] = weights
        return flat

    def resize(self, number: int, cells: int) -> Self:
        """The same network unpruned, with a head for so many cells. The head's tensors come last."""
        layout = [*self.layout[:-2], ("head.weight", [cells, self.hidden or self.width]), ("head.bias", [cells])]
        return replace(self, number=number, cells=cells, layout=layout, zeros=self.zeros[:0])

    def carry(self, weights: Array, later: Potential, out: Array, match: Match) -> None:
        if not isinstance(later, EmitterWeights) or later.vocabularies is not self.vocabularies:
            return
        width = self.hidden or self.width
        below, matrix, bias = np.split(self._whole(weights), [-self.cells * (width + 1), -self.cells])
        head = np.zeros((later.cells + 1, width + 1), np.float32)  # the last row takes cells that are gone
        head[match.cells(np.arange(self.cells))] = np.column_stack([matrix.reshape(self.cells, -1), bias])
        out[:] = np.concatenate([below, head[:-1, :-1].ravel(), head[:-1, -1]])

    def scale(self, weights: Array, factor: float) -> Array:
        whole = self._whole(weights)
        whole[-self.cells * ((self.hidden or self.width) + 1) :] *= factor  # the head, which is linear
        return whole[self._has_weight()]

    def network(self, seed: int = 0) -> Scoring:
        """Make the network, without its weights."""
        sizes = [known if isinstance(known, int) else len(known) + RESERVED for known in self.vocabularies]
        with seeded(seed):
            return Scoring(self.emitter.build(sizes), self.width, self.cells, self.arity, self.hidden)

    def untrained(self, seed: int) -> Scoring:
        """Make the network that training starts from."""
        return self.network(seed)

    def trained(self, weights: Array) -> Scoring:
        """Make the network that has these weights."""
        network = self.network()
        for saved, now in zip_longest(self.layout, network.layout()):
            if saved != now:
                raise ModelFileError(f"{self.emitter!r} was trained with the tensor {saved} where it now has {now}")
        network.adopt(torch.from_numpy(self._whole(weights)))
        return network.eval()

    def design(self, batch: Sequences, scopes: Array) -> Design:
        inputs = [pack(source, batch, numbers) for source, numbers in zip(self.emitter.sources(), self._numbers)]
        return Design(inputs, batch.sentences, scopes, batch.place)

    def compile(self, observed: CliqueFeatures) -> Design | None:
        batch, scopes = observed.nested[self.number]
        return self.design(batch, scopes) if len(scopes) else None

    def prepare(self, weights: Array) -> Scoring | None:
        return self.trained(weights) if weights.any() else None  # before training, the head gives zeros

    def add_scores(self, design: Design | None, prepared: Scoring | None, table: Table) -> None:
        if design is None or prepared is None:
            return
        with torch_threads(1), torch.inference_mode():  # the model's own threads take a block each
            add_to_table(prepared(design), design, table)

    def start_gradient(self, *_: Any) -> NoReturn:
        raise NotImplementedError("an emitter's gradient comes from autograd, in a torch trainer")

    def kept(self, chosen: Array) -> Self:
        mask = self._has_weight()
        mask[mask] = chosen
        return replace(self, zeros=np.flatnonzero(~mask).astype(np.min_scalar_type(len(mask))))


def trained_modules(model: CRF) -> list[torch.nn.Module]:
    """Take the trained torch modules out of a model.

    Args:
        model: A fitted model with emitters.

    Returns:
        A copy of each emitter's module, in the order of the templates, with the weights that the model has learnt.
    """
    fitted = model.fitted_
    shares = (
        (potential, fitted.weights[share]) for (_, potential), share in zip(fitted.scorer.members, fitted.scorer.slices)
    )
    return [
        potential.trained(weights).encoder
        for potential, weights in shares
        if isinstance(potential, EmitterWeights) and weights.any()
    ]
