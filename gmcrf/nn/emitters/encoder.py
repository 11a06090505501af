"""Any torch module as a feature of a template."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from gmcrf.data.functions import Function
from gmcrf.data.sequences import Sequences
from gmcrf.features.emitters import Emitting
from gmcrf.features.fields import flatten_features, positive, word
from gmcrf.nn.emitters.inputs import RESERVED, Input, check_input, vocabulary_of
from gmcrf.nn.emitters.network import Scoring, seeded, torch_threads
from gmcrf.nn.emitters.potential import EmitterWeights
from gmcrf.potentials.base import Potential

CLIQUE_HIDDEN = 128  # units of the layer in which the encodings of a clique's tokens meet


class Encoder(Emitting):
    """Describes a network from padded inputs to (batch, length, width). A head then scores the cliques."""

    most_ids: int | None = None

    def suits_bfloat16(self, device: torch.device) -> bool:
        """Whether it trains faster in bfloat16 on this device, and as well."""
        return False

    @abstractmethod
    def sources(self) -> tuple[Input, ...]:
        """What the network reads, one argument each."""

    @abstractmethod
    def build(self, sizes: list[int]) -> torch.nn.Module:
        """A new network. `sizes` has each source's number of ids, or the length of its vectors."""

    def potential(
        self, number: int, batch: Sequences, arity: int, cells: int, earlier: Sequence[Potential]
    ) -> EmitterWeights:
        for old in earlier:
            if isinstance(old, EmitterWeights) and old.emitter == self:
                return old.resize(number, cells)
        return self.new_potential(number, batch, arity, cells)

    def new_potential(self, number: int, batch: Sequences, arity: int, cells: int) -> EmitterWeights:
        room = None if self.most_ids is None else self.most_ids - RESERVED
        vocabularies = [vocabulary_of(source, batch, room) for source in self.sources()]
        hidden = CLIQUE_HIDDEN if arity > 1 else 0
        draft = EmitterWeights(number, self, vocabularies, cells, 1, [], np.empty(0, np.int64), arity, hidden)
        longest, network = int(np.diff(batch.offsets).argmax()), draft.network().eval()
        with torch_threads(1), torch.no_grad(), seeded(0):
            width = network.probe(draft.design(batch.part(longest, longest + 1), np.empty((0, arity), int)))
            return replace(draft, width=width, layout=Scoring(network.encoder, width, cells, arity, hidden).layout())


@dataclass(frozen=True, init=False, repr=False)
class Emitter(Encoder):
    """A feature of any template: scores its cliques with a torch module of your own.

    Args:
        module: Maps one padded tensor per input to (batch, length, any width). It is also given `lengths` and `mask` if
            it has parameters of those names. Training works on a copy. In its place may stand a function from the
            inputs' sizes to a new module.
        inputs: Fields and their conjunctions come as ids, with 0 for padding and 1 for unknown values. Numbers, word
            vectors and `given`, the tokens' own vectors, come as floats. None gives lists of the tokens themselves.
        most_ids: Keeps ids below this, by making the rarest values unknown.
        name: Under which `gmcrf.load` wants the module back.
    """

    module: Function
    inputs: tuple[Input, ...]
    most_ids: int | None

    def __init__(
        self, module: Callable[..., Any], inputs: Any = word, *, most_ids: int | None = None, name: str | None = None
    ) -> None:
        if most_ids is not None and positive(most_ids, "most_ids") <= RESERVED:
            raise ValueError(f"most_ids must be above {RESERVED}, since 0 is padding and 1 is unknown")
        sources = (None,) if inputs is None else tuple(map(check_input, flatten_features(inputs)))
        if not sources:
            raise ValueError("an emitter needs an input")
        vars(self).update(module=Function.of(module, name), inputs=sources, most_ids=most_ids)

    def sources(self) -> tuple[Input, ...]:
        return self.inputs

    def build(self, sizes: list[int]) -> torch.nn.Module:
        given = self.module.call
        module = given if isinstance(given, torch.nn.Module) else given(*sizes)
        if not isinstance(module, torch.nn.Module):
            raise TypeError(f"{self.module.name} must be a torch.nn.Module or make one, but it gave {module!r:.40}")
        return copy.deepcopy(module).to("cpu", torch.float32)

    def __repr__(self) -> str:
        return f"Emitter({self.module.name}: {', '.join(map(repr, self.inputs))})"
