"""An emitter's network: the user's encoder, and the layers that turn its encodings into the scores of cliques."""

import inspect
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, Offsets
from gmcrf.engines.tables import cells
from gmcrf.errors import DataError
from gmcrf.nn.emitters.inputs import Packed, buckets

PROBE_TOKENS = 8
LEAK = 0.1  # the hidden units' slope below 0; without one, a high rate can silence them all
EXACT_INTEGERS = 1 << 24  # in float32


class Design(NamedTuple):
    """One block as a network reads it."""

    inputs: list[Packed]
    sentences: Offsets
    scopes: Array  # (cliques, arity) tokens
    place: Callable[[int], str]


class Scoring(torch.nn.Module):
    """An encoder, and a linear head over a token's encoding. Tensors are made on the head's device.

    A clique of several tokens first has `hidden` units, leaky_relu(sum over k of W_k encoding[member k] + b). A
    linear function alone would score each member apart from the others.
    """

    def __init__(self, encoder: torch.nn.Module, width: int, cells: int, arity: int, hidden: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.members = torch.nn.Linear(width, arity * hidden) if hidden else None
        self.head = torch.nn.Linear(hidden or width, cells)
        for tensor in self.head.parameters():
            torch.nn.init.zeros_(tensor)
        self._wanted = inspect.signature(encoder.forward).parameters.keys() & {"lengths", "mask"}

    def tensors(self) -> dict[str, torch.Tensor]:
        """Parameters and buffers. One with several names goes by its first."""
        state = self.state_dict(keep_vars=True)
        if others := [name for name, tensor in state.items() if not isinstance(tensor, torch.Tensor)]:
            raise TypeError(f"a model cannot keep {others[0]}, which is not a tensor")
        names = {id(tensor): name for name, tensor in reversed(state.items())}
        return {name: tensor for name, tensor in state.items() if names[id(tensor)] == name}

    def layout(self) -> list[tuple[str, list[int]]]:
        return [(name, list(tensor.shape)) for name, tensor in self.tensors().items()]

    def flatten(self) -> torch.Tensor:
        """All the tensors, end to end, as float32."""
        for name, tensor in self.tensors().items():
            if not tensor.is_floating_point() and (tensor.long().abs() > EXACT_INTEGERS).any():
                raise ValueError(f"a model cannot keep {name}, which has integers past {EXACT_INTEGERS:,}")
        return torch.cat([tensor.detach().float().ravel() for tensor in self.tensors().values()])

    def views(self, flat: torch.Tensor) -> list[torch.Tensor]:
        """Each tensor's share of a vector in the order of `flatten`."""
        tensors = self.tensors().values()
        return [share.view(t.shape) for t, share in zip(tensors, torch.split(flat, [t.numel() for t in tensors]))]

    def adopt(self, flat: torch.Tensor) -> None:
        """Take these values. Floats go on sharing the vector's memory."""
        for tensor, view in zip(self.tensors().values(), self.views(flat)):
            tensor.data = view.to(tensor.dtype)

    def encode(self, design: Design, tokens: Array, mask: Array) -> torch.Tensor:
        device = self.head.weight.device
        extras = {"lengths": torch.as_tensor(mask.sum(axis=1)), "mask": torch.as_tensor(mask, device=device)}
        inputs = (source.padded(tokens, mask, self.training, device) for source in design.inputs)
        output = self.encoder(*inputs, **{name: extras[name] for name in self._wanted})
        output = output[0] if isinstance(output, tuple) else output  # as torch's recurrent layers give
        if not isinstance(output, torch.Tensor) or output.ndim != 3 or output.shape[:2] != mask.shape:
            gave = tuple(output.shape) if isinstance(output, torch.Tensor) else type(output).__name__
            raise DataError(f"the module must give a tensor of the shape {(*mask.shape, 'width')}, not {gave}")
        return output

    def probe(self, design: Design) -> int:
        """Find the encoder's width. One that lets a sentence's batch or padding change its result is refused."""
        longest = int(np.diff(design.sentences).argmax())
        first, end = design.sentences[longest : longest + 2]
        tokens = np.arange(first, end)[:PROBE_TOKENS]
        short = tokens[len(tokens) > 1 :][None]
        alone = self.encode(design, short, np.ones(short.shape, bool))
        if len(tokens) > 1:
            pair = np.stack([tokens, np.append(short, short[0, -1])])[:, : short.size + bool(self._wanted)]
            lengths = np.array([[pair.shape[1]], [short.size]])
            batched = self.encode(design, pair, np.arange(pair.shape[1]) < lengths)[1:, : short.size]
            if (batched - alone).abs().max() > 1e-3 * alone.abs().max():
                raise DataError(
                    "the module's result for a sentence depends on the other sentences of its batch, or on padding; "
                    "its first axis must be the batch (batch_first=True), and it must heed the `lengths` or `mask` "
                    "that it asks for"
                )
        return alone.shape[-1]

    def encodings(self, design: Design, bfloat16: bool) -> tuple[torch.Tensor, Array]:
        """A matrix of encodings, and each token's row in it."""
        padded, row_of = list[torch.Tensor](), np.empty(design.sentences[-1], np.int64)
        rows_before = 0
        # A module that cannot tell padding from tokens is shown none.
        for tokens, mask in buckets(design.sentences, may_pad=bool(self._wanted)):
            row_of[tokens[mask]] = rows_before + np.flatnonzero(mask)
            rows_before += mask.size
            with torch.autocast(self.head.weight.device.type, torch.bfloat16, enabled=bfloat16):
                padded.append(self.encode(design, tokens, mask).flatten(0, 1))
        return torch.cat(padded), row_of

    def forward(self, design: Design, bfloat16: bool = False) -> torch.Tensor:
        """The (cliques, cells) scores of a block."""
        device, arity = self.head.weight.device, design.scopes.shape[1]
        matrix, row_of = self.encodings(design, bfloat16)
        rows = torch.as_tensor(row_of[design.scopes[:, 0]] if self.members is None else row_of, device=device)
        encodings = matrix.index_select(0, rows).float()
        if self.members is None:
            return self.head(encodings)
        terms = self.members(encodings).view(len(encodings) * arity, -1)  # of each token, as each member
        chosen = torch.as_tensor(design.scopes.astype(np.int64) * arity + np.arange(arity), device=device)
        return self.head(functional.leaky_relu(functional.embedding_bag(chosen, terms, mode="sum"), LEAK))


def add_to_table(scores: torch.Tensor, design: Design, table: Table) -> None:
    """Check a network's scores, and add them to its cliques' table."""
    values = scores.detach().cpu().numpy()
    if not np.isfinite(values).all():
        token = design.scopes[~np.isfinite(values).all(axis=1)].min()
        raise DataError(f"{design.place(token)}: the emitter's scores are not finite")
    cells(table)[...] += values.reshape(table.count, *table.shape)


def usable_device(name: str | torch.device) -> torch.device:
    """The device of this name, if this machine has it."""
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:  # torch has no one kind for this
        raise DataError(f"the device {str(name)!r} cannot be used: {str(error).splitlines()[0]:.120}") from None


def has_bfloat16() -> bool:
    """Whether the processor has instructions for it. Without them it is slower than float32."""
    capabilities: dict[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's random numbers for a while, on the CPU and on any such device."""
    if device is None or device.type == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    else:
        with torch.random.fork_rng(device_type=device.type):
            torch.manual_seed(seed)
            yield


class _Threads:
    """Sets torch's thread count for a while. Each thread has its own count, but a new one inherits the last one set."""

    def __init__(self) -> None:
        self._lock, self._inside, self._before = threading.Lock(), 0, 1

    @contextmanager
    def __call__(self, count: int) -> Iterator[None]:
        with self._lock:
            now = torch.get_num_threads()
            self._before = self._before if self._inside else now
            may_be_inherited = now == count and threading.current_thread() is not threading.main_thread()
            before = self._before if may_be_inherited else now
            self._inside += 1
            if count != now:
                torch.set_num_threads(count)
        try:
            yield
        finally:
            with self._lock:
                self._inside -= 1
                if count != before:
                    torch.set_num_threads(before)


torch_threads = _Threads()
