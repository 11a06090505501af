"""A pretrained encoder whose vectors are features like any other, so that training stays convex."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch

from gmcrf.checks import check_value, one_of, optional
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.data.trees import STEPS, as_trees
from gmcrf.errors import DataError
from gmcrf.features.matrices import Dense
from gmcrf.nn.emitters.network import torch_threads, usable_device
from gmcrf.nn.pretrained import checkpoint
from gmcrf.nn.pretrained.checkpoint import Architecture, Tensors
from gmcrf.nn.pretrained.encoding import Predictor, mean_rows
from gmcrf.nn.pretrained.linear import PRECISIONS, at_precision, default_precision
from gmcrf.nn.pretrained.windows import Window, read
from gmcrf.potentials.base import Cached
from gmcrf.structures.components import from_state

DEPTHS = (1 / 2, 5 / 6)  # of the layers that are read; the top ones are specialised to predicting masked words
LENGTH = 10.0  # of a word's vector, which weighs it against the other features under one penalty
PROBES, PROBE_PIECES = 8, 64
REMEMBERED = 1 << 28  # bytes of the latest windows' vectors


@dataclass(eq=False, repr=False)
class FrozenNetwork(Cached):
    """Gives each word of a window a vector: the mean of its pieces in some layers, less `centre`, at a fixed length.

    An encoder's states share a large mean, which says nothing about any word. It is measured on random pieces, so
    nothing here depends on the training data.
    """

    architecture: Architecture
    tensors: Tensors
    layers: tuple[int, ...]
    centre: Array
    length: float
    # Where it runs. A model file has neither.
    device: str = field(default="cpu", compare=False)
    precision: str | None = field(default=None, compare=False)

    @classmethod
    def load(
        cls, name: str | os.PathLike[str], layers: Iterable[int] | None, device: str, precision: str | None
    ) -> Self:
        architecture, whole = checkpoint.load(name)
        depth = architecture.depth
        chosen = sorted({max(round(depth * share), 1) for share in DEPTHS} if layers is None else set(layers))
        if not chosen or not all(layer in range(depth + 1) for layer in chosen):
            raise ValueError(f"layers must be some of 0 to {depth}, of which 0 is the embeddings, not {chosen}")
        network = checkpoint.fill(architecture.build(max(chosen)), checkpoint.tensors_of(whole))
        pieces = np.random.default_rng(0).integers(architecture.settings.vocab_size, size=(PROBES, PROBE_PIECES))
        probes = [Window(ids, np.arange(len(ids) + 1)) for ids in pieces[:, : architecture.positions]]
        centre = torch.cat(Predictor(network.eval(), chosen).encode(probes)).mean(dim=0).numpy()
        return cls(architecture, checkpoint.tensors_of(network), tuple(chosen), centre, LENGTH, device, precision)

    def build(self) -> torch.nn.Module:
        """Make the network in float32, without the layers that are not read."""
        return checkpoint.fill(self.architecture.build(max(self.layers)), self.tensors).eval()

    def normalise(self, states: torch.Tensor) -> torch.Tensor:
        """Turn the layers' states, end to end in the last axis, into vectors."""
        return self.length * torch.nn.functional.normalize(states - torch.tensor(self.centre), dim=-1)

    @cached_property
    def _predictor(self) -> Predictor:
        precision = self.precision or (default_precision() if self.device == "cpu" else "float32")
        return Predictor(at_precision(self.build(), precision).to(self.device), self.layers)

    @cached_property
    def _memory(self) -> "Memory":
        return Memory()

    def encode(self, windows: Sequence[Window]) -> list[torch.Tensor]:
        """The float16 vectors of each window's words."""
        keys = [(window.ids.tobytes(), window.bounds.tobytes()) for window in windows]
        known = self._memory.recall(keys)
        new = {key: window for key, window in zip(keys, windows) if key not in known}
        for key, states in zip(new, self._predictor.encode(list(new.values()))):
            known[key] = self.normalise(states).half()
            if not known[key].isfinite().all():
                raise DataError(f"{self.architecture.name}: the encoder's vectors are not finite")
        self._memory.keep(known)
        return [known[key] for key in keys]

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Memory:
    """The latest windows' vectors. A window recurs in neighbouring blocks, in other templates, and in folds."""

    def __init__(self) -> None:
        self._vectors: OrderedDict[object, torch.Tensor] = OrderedDict()
        self._size, self._lock = 0, threading.Lock()

    def recall(self, keys: Iterable[Any]) -> dict[Any, torch.Tensor]:
        with self._lock:
            return {key: self._vectors[key] for key in keys if key in self._vectors}

    def keep(self, vectors: dict[Any, torch.Tensor]) -> None:
        with self._lock:
            for key, matrix in vectors.items():
                self._size += matrix.nbytes * (key not in self._vectors)
                self._vectors[key] = matrix
                self._vectors.move_to_end(key)
            while self._size > REMEMBERED:
                self._size -= self._vectors.popitem(last=False)[1].nbytes


@dataclass(frozen=True, init=False, repr=False)
class FrozenEncoder(Dense):
    """A feature of any template: the vector that a Hugging Face encoder gives a word in its document.

    In a tree, a node without a word has the mean of the words below it.

    Args:
        name: The encoder's name on the hub, or its folder.
        layers: Those whose states make the vector. By default they lie half and five sixths of the way up.
        device: Where the encoder runs, such as "cuda". A model that is opened from a file runs it on the CPU.
        precision: "float32", "bfloat16" or "int8". By default it is the fastest that the processor has.
    """

    network: FrozenNetwork
    member: int
    steps: tuple[str, ...]

    reads_context = True

    def __init__(
        self,
        name: str | os.PathLike[str],
        layers: Iterable[int] | None = None,
        *,
        device: str = "cpu",
        precision: str | None = None,
    ) -> None:
        check_value("precision", precision, optional(one_of(PRECISIONS)))
        usable_device(device)
        with torch_threads(1):
            vars(self).update(network=FrozenNetwork.load(name, layers, device, precision), member=-1, steps=())

    def of(self, member: int) -> Self:
        """The same vector, read at another member of the clique than its last."""
        return from_state(type(self), vars(self) | {"member": member})

    def at(self, *steps: str) -> Self:
        """In a tree: the vector of the node that these steps lead to, such as "head", "parent" or "focus"."""
        for step in steps:
            check_value("a step", step, one_of(STEPS))
        return from_state(type(self), vars(self) | {"steps": (*self.steps, *steps)})

    def vectors(self, batch: Sequences, scopes: Array, for_training: bool = False) -> tuple[Array, Array]:
        none = torch.zeros(1, len(self.network.centre), dtype=torch.float16)
        if not len(scopes):
            return none.float().numpy(), np.empty(0, np.int32)
        batch = as_trees(batch, repr(self)) if self.steps else batch
        reading = read(self.network.architecture, batch, self.steps, some_alone=for_training)
        with torch_threads(1):
            words = torch.cat([*self.network.encode(reading.windows), none]).float()
            rows = mean_rows(words, reading.words, reading.shares)
        return rows.numpy(), reading.row_of[scopes[:, self.member]].astype(np.int32)

    def __repr__(self) -> str:
        member = f".of({self.member})" * (self.member != -1)
        steps = f".at({', '.join(map(repr, self.steps))})" * bool(self.steps)
        return f"FrozenEncoder({self.network.architecture.name}){member}{steps}"
