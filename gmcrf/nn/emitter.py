"""Any torch module as a potential of the nodes."""

import copy
import inspect
import math
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import torch

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.functions import Function
from gmcrf.data.sequences import Sequences
from gmcrf.errors import DataError, ModelFileError
from gmcrf.features.emitters import Emitting
from gmcrf.features.extraction import CliqueFeatures
from gmcrf.features.fields import Feature, flattened, positive, word
from gmcrf.model.crf import CRF
from gmcrf.nn.inputs import RESERVED, Input, Packed, buckets, checked, packed, vocabulary_of
from gmcrf.potentials.base import Cached, Potential

PROBE_TOKENS = 8
EXACT_INTEGERS = 1 << 24  # in float32


class Encoder(Emitting):
    """Describes a network from padded inputs to (batch, length, width). A linear layer then scores the states."""

    most_ids: int | None = None
    suits_bfloat16 = False

    @abstractmethod
    def sources(self) -> tuple[Input, ...]:
        """What the network reads, one argument each."""

    @abstractmethod
    def build(self, sizes: list[int]) -> torch.nn.Module:
        """A new network. `sizes` has each source's number of ids, or the length of its vectors."""

    def potential(self, number: int, batch: Sequences, states: int, earlier: Sequence[Potential]) -> "EmitterWeights":
        for old in earlier:
            if isinstance(old, EmitterWeights) and old.emitter == self:
                return old.resized(number, states, old.width)
        found = [vocabulary_of(source, batch) for source in self.sources()]
        room = None if self.most_ids is None else self.most_ids - RESERVED
        found = [own if isinstance(own, int) else own[:room] for own in found]
        draft = EmitterWeights(number, self, found, states, 1, [], np.empty(0, np.int64))
        longest, network = int(np.diff(batch.offsets).argmax()), draft.network().eval()
        with torch_threads(1), torch.no_grad():
            width = network.probed(draft.design(batch.part(longest, longest + 1)))
        return replace(draft, layout=network.layout()).resized(number, states, width)

    def trainer(self, chosen: Any) -> Any:
        from gmcrf.nn.adam import Adam

        if not isinstance(chosen, Adam | None) and chosen != "adam":
            raise ValueError(f"an emitter is trained by gmcrf.nn.Adam, which is its default, and not by {chosen!r}")
        return chosen if isinstance(chosen, Adam) else Adam()


@dataclass(frozen=True, init=False, repr=False)
class Emitter(Encoder):
    """Among the features of Nodes: scores each token's labels with a torch module of your own.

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
        sources = (None,) if inputs is None else tuple(map(checked, flattened(inputs)))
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


class Design(NamedTuple):
    inputs: list[Packed]
    sentences: Offsets
    place: Callable[[int], str]


class Scoring(torch.nn.Module):
    """An encoder and its linear layer. Tensors are made on that layer's device."""

    def __init__(self, encoder: torch.nn.Module, width: int, states: int) -> None:
        super().__init__()
        self.encoder, self.head = encoder, torch.nn.Linear(width, states)
        for tensor in self.head.parameters():
            torch.nn.init.zeros_(tensor)
        self._wanted = inspect.signature(encoder.forward).parameters.keys() & {"lengths", "mask"}

    def tensors(self) -> dict[str, torch.Tensor]:
        """Parameters and buffers. One with several names goes by its first."""
        state = self.state_dict(keep_vars=True)
        for name in (name for name, tensor in state.items() if not isinstance(tensor, torch.Tensor)):
            raise TypeError(f"a model cannot keep {name}, which is not a tensor")
        names = {id(tensor): name for name, tensor in reversed(state.items())}
        return {name: tensor for name, tensor in state.items() if names[id(tensor)] == name}

    def layout(self) -> list[tuple[str, list[int]]]:
        return [(name, list(tensor.shape)) for name, tensor in self.tensors().items()]

    def flattened(self) -> torch.Tensor:
        for name, tensor in self.tensors().items():
            if not tensor.is_floating_point() and (tensor.long().abs() > EXACT_INTEGERS).any():
                raise ValueError(f"a model cannot keep {name}, which has integers past {EXACT_INTEGERS:,}")
        return torch.cat([tensor.detach().float().ravel() for tensor in self.tensors().values()])

    def views(self, flat: torch.Tensor) -> list[torch.Tensor]:
        """Each tensor's share of a vector in the order of `flattened`."""
        tensors = self.tensors().values()
        return [share.view(t.shape) for t, share in zip(tensors, torch.split(flat, [t.numel() for t in tensors]))]

    def adopt(self, flat: torch.Tensor) -> None:
        """Take these values. Floats go on sharing the vector's memory."""
        for tensor, view in zip(self.tensors().values(), self.views(flat)):
            tensor.data = view.to(tensor.dtype)

    def write_back(self, flat: torch.Tensor) -> None:
        """Bring the adopted vector up to date with buffers that do not share its memory."""
        for tensor, view in zip(self.tensors().values(), self.views(flat)):
            if tensor.data_ptr() != view.data_ptr():
                view.copy_(tensor.detach())

    def encoded(self, design: Design, tokens: Array, mask: Array) -> torch.Tensor:
        device = self.head.weight.device
        extras = {"lengths": torch.as_tensor(mask.sum(axis=1)), "mask": torch.as_tensor(mask, device=device)}
        inputs = (source.padded(tokens, mask, self.training, device) for source in design.inputs)
        found = self.encoder(*inputs, **{name: extras[name] for name in self._wanted})
        found = found[0] if isinstance(found, tuple) else found  # as torch's recurrent layers give
        if not isinstance(found, torch.Tensor) or found.ndim != 3 or found.shape[:2] != mask.shape:
            gave = tuple(found.shape) if isinstance(found, torch.Tensor) else type(found).__name__
            raise DataError(f"the module must give a tensor of the shape {(*mask.shape, 'width')}, not {gave}")
        return found

    def probed(self, design: Design) -> int:
        """The encoder's width. One that lets a sentence's batch or padding change its result is refused."""
        longest = int(np.diff(design.sentences).argmax())
        first, end = design.sentences[longest : longest + 2]
        tokens = np.arange(first, end)[:PROBE_TOKENS]
        own = tokens[len(tokens) > 1 :][None]
        alone = self.encoded(design, own, np.ones(own.shape, bool))
        if len(tokens) > 1:
            pair = np.stack([tokens, np.append(own, own[0, -1])])[:, : own.size + bool(self._wanted)]
            lengths = np.array([[pair.shape[1]], [own.size]])
            batched = self.encoded(design, pair, np.arange(pair.shape[1]) < lengths)[1:, : own.size]
            if (batched - alone).abs().max() > 1e-3 * alone.abs().max():
                raise DataError(
                    "the module's result for a sentence depends on the other sentences of its batch, or on padding; "
                    "its first axis must be the batch (batch_first=True), and it must heed the `lengths` or `mask` "
                    "that it asks for"
                )
        return alone.shape[-1]

    def forward(self, design: Design, sentences: Array, bfloat16: bool = False) -> tuple[torch.Tensor, Array]:
        """The (tokens, states) scores of these sentences, and which token each row is."""
        scores, rows = [], []
        # A module that cannot tell padding from tokens is shown none.
        for tokens, mask in buckets(design.sentences, sentences, may_pad=bool(self._wanted)):
            with torch.autocast(self.head.weight.device.type, torch.bfloat16, enabled=bfloat16):
                encoded = self.encoded(design, tokens, mask)
            real = torch.as_tensor(np.flatnonzero(mask), device=encoded.device)
            scores.append(self.head(encoded.flatten(0, 1).index_select(0, real).float()))
            rows.append(tokens[mask])
        return torch.cat(scores), np.concatenate(rows)


@dataclass(eq=False)
class EmitterWeights(Cached):
    """The potential of the emitter that is feature `number`. Its weights are the network's tensors, end to end."""

    number: int
    emitter: Encoder
    vocabularies: list[list[str] | int]  # per source; for vectors, their length
    states: int
    width: int
    layout: list[tuple[str, list[int]]]  # each tensor's name and shape
    zeros: Array  # places in those tensors that pruning has taken out of the weights

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for _, shape in self.layout) - len(self.zeros)

    @cached_property
    def _numbers(self) -> list[Any]:
        return [
            own if isinstance(own, int) else {value: number for number, value in enumerate(own, RESERVED)}
            for own in self.vocabularies
        ]

    def _has_weight(self) -> Array:
        mask = np.ones(self.size + len(self.zeros), bool)
        mask[self.zeros] = False
        return mask

    def _whole(self, weights: Array) -> Array:
        flat = np.zeros(self.size + len(self.zeros), np.float32)
        flat[self._has_weight()] = weights
        return flat

    def resized(self, number: int, states: int, width: int) -> Self:
        """Unpruned, and with another linear layer, whose tensors come last."""
        layout = [*self.layout[:-2], ("head.weight", [states, width]), ("head.bias", [states])]
        return replace(self, number=number, states=states, width=width, layout=layout, zeros=self.zeros[:0])

    def carried(self, weights: Array, later: Potential, states: Array) -> Array | None:
        """These weights as those of a later potential, if it goes on from this one. `states` renumbers, or is -1."""
        if not isinstance(later, EmitterWeights) or later.vocabularies is not self.vocabularies:
            return None
        encoder, matrix, bias = np.split(self._whole(weights), [-self.states * (self.width + 1), -self.states])
        head = np.zeros((later.states + 1, self.width + 1), np.float32)  # the last row takes states that are gone
        head[states] = np.column_stack([matrix.reshape(self.states, -1), bias])
        return np.concatenate([encoder, head[:-1, :-1].ravel(), head[:-1, -1]])

    def network(self, seed: int = 0) -> Scoring:
        """An untrained one."""
        sizes = [own if isinstance(own, int) else len(own) + RESERVED for own in self.vocabularies]
        with seeded(seed):
            return Scoring(self.emitter.build(sizes), self.width, self.states)

    def design(self, batch: Sequences) -> Design:
        inputs = [packed(source, batch, numbers) for source, numbers in zip(self.emitter.sources(), self._numbers)]
        return Design(inputs, batch.sentences, batch.place)

    def compile(self, observed: CliqueFeatures) -> Design | None:
        batch = observed.nested[self.number]
        return self.design(batch) if batch.size else None

    def prepare(self, weights: Array) -> Scoring | None:
        if not weights.any():  # before training; the linear layer then gives zeros
            return None
        network = self.network()
        for saved, found in zip_longest(self.layout, network.layout()):
            if saved != found:
                raise ModelFileError(f"{self.emitter!r} was trained with the tensor {saved} where it now has {found}")
        network.adopt(torch.from_numpy(self._whole(weights)))
        return network.eval()

    def add_scores(self, design: Design | None, prepared: Scoring | None, table: Any) -> None:
        if design is None or prepared is None:
            return
        with torch_threads(1), torch.inference_mode():  # the model's own threads take a block each
            scores, tokens = prepared(design, np.arange(len(design.sentences) - 1))
        table.own()[tokens, : self.states] += finite(scores, tokens, design)

    def start_gradient(self, *_: Any) -> NoReturn:
        raise NotImplementedError("an emitter's gradient comes from autograd, in gmcrf.nn.Adam")

    add_gradient = finish_gradient = start_gradient

    def kept(self, chosen: Array) -> Self:
        mask = self._has_weight()
        mask[mask] = chosen
        return replace(self, zeros=np.flatnonzero(~mask).astype(np.min_scalar_type(len(mask))))

    def described(self, features: Sequence[Feature]) -> tuple[list[str], Array, None]:
        """A network's weights mean nothing one by one, so none is listed."""
        return [], np.empty(0, int), None


def finite(scores: torch.Tensor, tokens: Array, design: Design) -> Array:
    """The scores as the engines take them: in numpy, and checked."""
    found = scores.detach().cpu().numpy()
    if not np.isfinite(found).all():
        token = tokens[~np.isfinite(found).all(axis=1)].min()
        raise DataError(f"{design.place(token)}: the emitter's scores are not finite")
    return found


def trained_modules(model: CRF) -> list[torch.nn.Module]:
    """A copy of each emitter's module, with the weights that the model has learnt."""
    network = model.fitted_
    potentials = [potential for own in network.potentials for potential in own]
    found = (
        potential.prepare(network.weights[share])
        for potential, share in zip(potentials, network.scorer.slices)
        if isinstance(potential, EmitterWeights)
    )
    return [scoring.encoder for scoring in found if scoring is not None]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Leaves torch's random numbers as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


class _Threads:
    """Sets torch's thread count for a while. New threads inherit it, so only the first to enter reads the old one."""

    def __init__(self) -> None:
        self._lock, self._inside, self._before = threading.Lock(), 0, 1

    @contextmanager
    def __call__(self, count: int) -> Iterator[None]:
        with self._lock:
            now = torch.get_num_threads()
            self._before = self._before if self._inside else now
            self._inside += 1
            if count != now:
                torch.set_num_threads(count)
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if count != self._before:
                    torch.set_num_threads(self._before)


torch_threads = _Threads()
