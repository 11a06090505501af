"""Running an encoder over windows, to a vector for each word."""

from collections.abc import Callable, Sequence
from threading import get_ident

import numpy as np
import torch
from torch.nn import functional

from gmcrf.data.arrays import Array, offsets_from, ranges
from gmcrf.nn.emitters.network import torch_threads
from gmcrf.nn.pretrained.windows import Window, by_length
from gmcrf.threads import allowance, each

PADDED_TO = 8  # the libraries compile a kernel for each shape


class Predictor:
    """A network that only predicts. Threads may share it, and each call takes its share of the threads that it may."""

    def __init__(self, network: torch.nn.Module, layers: Sequence[int]) -> None:
        self._network, self._layers = network, layers
        self._callers: set[int] = set()

    def encode(self, windows: Sequence[Window]) -> list[torch.Tensor]:
        """Each window's words as a matrix on the CPU."""

        # torch's own threads would hang in a process that is forked later, so each batch takes one of ours.
        def work(batch: list[Window]) -> torch.Tensor:
            with torch_threads(1), torch.inference_mode():
                return encode(self._network, batch, self._layers).cpu()

        self._callers.add(get_ident())
        try:
            return _in_batches(work, windows, max(allowance() // len(self._callers), 1))
        finally:
            self._callers.discard(get_ident())


def encode_by_length(network: torch.nn.Module, windows: Sequence[Window], layers: Sequence[int]) -> list[torch.Tensor]:
    """Each window's words as a matrix, through which gradients flow."""
    return _in_batches(lambda batch: encode(network, batch, layers), windows, 1)


def _in_batches(
    work: Callable[[list[Window]], torch.Tensor], windows: Sequence[Window], threads: int
) -> list[torch.Tensor]:
    batches = list(by_length(windows))
    by_number = {}
    for numbers, matrix in zip(batches, each(work, ([windows[n] for n in numbers] for numbers in batches), threads)):
        by_number.update(zip(numbers, matrix.split([len(windows[n].bounds) - 1 for n in numbers])))
    return [by_number[number] for number in range(len(windows))]


def encode(network: torch.nn.Module, windows: Sequence[Window], layers: Sequence[int]) -> torch.Tensor:
    """The (words, layers × width) means of each word's pieces, for one batch of windows. Layer 0 is the embeddings."""
    lengths, device = np.array([len(window.ids) for window in windows]), next(network.parameters()).device
    longest = min(-(-lengths.max() // PADDED_TO) * PADDED_TO, max(lengths.max(), _positions(network)))
    mask = np.arange(longest) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = np.concatenate([window.ids for window in windows])
    states = network(
        input_ids=torch.as_tensor(ids, device=device),
        attention_mask=torch.as_tensor(mask, device=device),
        output_hidden_states=True,
    ).hidden_states
    counts = np.concatenate([np.diff(window.bounds) for window in windows])
    firsts = np.concatenate([row * longest + window.bounds[:-1] for row, window in enumerate(windows)])
    pieces, shares = ranges(firsts, counts), offsets_from(counts)
    return torch.cat([mean_rows(states[layer].flatten(0, 1).float(), pieces, shares) for layer in layers], dim=1)


def _positions(network: torch.nn.Module) -> int:
    return getattr(network.config, "max_position_embeddings", 514) - 2


def mean_rows(matrix: torch.Tensor, rows: Array, shares: Array) -> torch.Tensor:
    """Row i of the result is the mean of `matrix[rows[shares[i]:shares[i + 1]]]`, or zeros if there are none."""
    indices, offsets = (torch.as_tensor(array, dtype=torch.int64, device=matrix.device) for array in (rows, shares))
    return functional.embedding_bag(indices, matrix, offsets, mode="mean", include_last_offset=True)
