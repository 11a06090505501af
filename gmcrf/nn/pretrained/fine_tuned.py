"""A pretrained encoder that is trained with the CRF."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
import torch

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError
from gmcrf.nn.emitters.encoder import CLIQUE_HIDDEN, Encoder
from gmcrf.nn.emitters.inputs import Input
from gmcrf.nn.emitters.network import Design, Scoring, has_bfloat16, seeded
from gmcrf.nn.emitters.potential import EmitterWeights
from gmcrf.nn.pretrained import checkpoint
from gmcrf.nn.pretrained.checkpoint import Architecture, Tensors
from gmcrf.nn.pretrained.encoding import Predictor, encode_by_length, mean_rows
from gmcrf.nn.pretrained.linear import at_precision, default_precision
from gmcrf.nn.pretrained.windows import Reading, read

LAST = [-1]  # the layers that the head reads


@dataclass(frozen=True, init=False, repr=False)
class FineTunedEncoder(Encoder):
    """A feature of any template: scores its cliques with a Hugging Face encoder, which training changes.

    Args:
        name: The encoder's name on the hub, or its folder.
    """

    architecture: Architecture

    trainer = "fine-tuning"
    reads_context = True

    def __init__(self, name: str | os.PathLike[str]) -> None:
        architecture, network = checkpoint.load(name)
        vars(self).update(architecture=architecture, _pretrained=checkpoint.tensors_of(network))

    @cached_property
    def _pretrained(self) -> Tensors:
        """A model file has only the trained weights, so training afresh from one fetches these again."""
        name = self.architecture.name
        if name.startswith("./") and not os.path.isdir(name):
            raise DataError(
                "training afresh needs the encoder as it was before fine-tuning, which the model does not hold; "
                f"put its folder, or a link to it, at {name}"
            )
        architecture, network = checkpoint.load(name)
        if architecture.pieces.description != self.architecture.pieces.description:
            raise DataError(f"{architecture.name}: this is no longer the encoder that the model was trained from")
        return checkpoint.tensors_of(network)

    def suits_bfloat16(self, device: torch.device) -> bool:
        return has_bfloat16() if device.type == "cpu" else device.type == "cuda" and torch.cuda.is_bf16_supported(False)

    def sources(self) -> tuple[Input, ...]:
        return ()

    def build(self, sizes: list[int]) -> torch.nn.Module:
        network: Any = self.architecture.build()
        # Most pieces never occur in training, and those that do must stay like them.
        network.get_input_embeddings().requires_grad_(False)
        return network

    def new_potential(self, number: int, batch: Sequences, arity: int, cells: int) -> EmitterWeights:
        width, hidden = self.architecture.settings.hidden_size, CLIQUE_HIDDEN if arity > 1 else 0
        layout = Scoring(self.build([]), width, cells, arity, hidden).layout()
        return FineTunedWeights(number, self, [], cells, width, layout, np.empty(0, np.int64), arity, hidden)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"FineTunedEncoder({self.architecture.name})"


class Passages:
    """A block as the encoder reads it. In training it reads only the block's own sentences."""

    def __init__(self, architecture: Architecture, batch: Sequences) -> None:
        self._architecture, self._batch = architecture, batch

    @cached_property
    def for_training(self) -> Reading:
        return read(self._architecture, self._batch, snug=True)

    @cached_property
    def for_prediction(self) -> Reading:
        return read(self._architecture, self._batch)

    def padded(self, tokens: Array, mask: Array, training: bool, device: torch.device) -> NoReturn:
        raise NotImplementedError("an encoder reads windows, and not sentences")

    def arrays(self) -> tuple[Array, ...]:
        return tuple(window.ids for window in self.for_training.windows)


class WindowScoring(Scoring):
    """Scoring with an encoder that reads windows of pieces. Once it has a `predictor`, it no longer learns."""

    predictor: Predictor | None = None

    def encodings(self, design: Design, bfloat16: bool) -> tuple[torch.Tensor, Array]:
        [passages] = design.inputs
        assert isinstance(passages, Passages)
        reading = passages.for_training if self.predictor is None else passages.for_prediction
        if self.predictor is not None:
            matrices = self.predictor.encode(reading.windows)
        else:
            with torch.autocast(self.head.weight.device.type, torch.bfloat16, enabled=bfloat16):
                matrices = encode_by_length(self.encoder, reading.windows, LAST)
        matrices.append(self.head.weight.new_zeros(1, (self.members or self.head).in_features))  # there may be no word
        return mean_rows(torch.cat(matrices), reading.words, reading.shares), reading.row_of


@dataclass(eq=False)
class FineTunedWeights(EmitterWeights):
    emitter: FineTunedEncoder

    def design(self, batch: Sequences, scopes: Array) -> Design:
        return Design([Passages(self.emitter.architecture, batch)], batch.sentences, scopes, batch.place)

    def network(self, seed: int = 0) -> WindowScoring:
        with seeded(seed):
            return WindowScoring(self.emitter.build([]), self.width, self.cells, self.arity, self.hidden)

    def untrained(self, seed: int) -> Scoring:
        network = self.network(seed)
        checkpoint.fill(network.encoder, self.emitter._pretrained)
        return network

    def prepare(self, weights: Array) -> Scoring | None:
        network = super().prepare(weights)
        if isinstance(network, WindowScoring):
            network.predictor = Predictor(at_precision(network.encoder, default_precision()), LAST)
        return network
