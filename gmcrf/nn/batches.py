"""Padded batches: what the layers check first, and what they say when a batch has no finite result."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmcrf._kernels import padding
from gmcrf.data.arrays import Array
from gmcrf.errors import DataError
from gmcrf.labels.evidence import Evidence
from gmcrf.nn.tensors import index_of_first

SKIP: int = padding.SKIP
"""As a label: there is no token here."""
UNKNOWN: int = padding.UNKNOWN
"""As a label: this token may have any."""


class LabelError(DataError, IndexError):
    """A label out of range. It is an IndexError too, as in torch."""


class NotFinite(DataError):
    """A backend met bad input. Finding the place is left to `fault`, so that good batches pay nothing for it."""


class Chains(NamedTuple):
    """A batch of chains, as backends take it."""

    emissions: Tensor  # (rows, length, classes)
    transitions: Tensor  # [previous, current]
    start: Tensor
    end: Tensor
    forbidden: Tensor | None  # bool [previous, current], with one more row for the start and column for the end
    mask: Tensor | None  # bool (rows, length)
    labels: Tensor | None  # int64 (rows, length), or bool (rows, length, classes) for the allowed ones


def check_batch(
    emissions: Tensor, classes: int, mask: Tensor | None, labels: Tensor | None, batch_first: bool = True
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """(emissions, mask, labels) in the layout and types of `Chains`."""
    if not isinstance(emissions, Tensor) or not emissions.is_floating_point():
        raise DataError(f"emissions must be a floating-point tensor, not {_kind(emissions)}")
    shape = emissions.shape
    if len(shape) != 3 or shape[2] != classes:
        axes = "batch, length" if batch_first else "length, batch"
        raise DataError(f"emissions must have the shape ({axes}, {classes}), not {tuple(shape)}")
    if mask is not None:
        mask = _as_mask(per_position("mask", mask, emissions))
    if labels is not None:
        labels = as_labels(labels, emissions)
    if batch_first:
        return emissions, mask, labels
    return (
        emissions.transpose(0, 1),
        None if mask is None else mask.transpose(0, 1),
        None if labels is None else labels.transpose(0, 1),
    )


def per_position(name: str, values: Tensor, emissions: Tensor) -> Tensor:
    if not isinstance(values, Tensor):
        raise DataError(f"{name} must be a tensor, not {_kind(values)}")
    shape, wanted = values.shape, emissions.shape
    if len(shape) != 2 or shape[0] != wanted[0] or shape[1] != wanted[1]:
        raise DataError(
            f"{name} must have the shape {tuple(wanted)[:2]}, to go with emissions of {tuple(wanted)}, "
            f"not {tuple(shape)}"
        )
    return values if values.device == emissions.device else values.to(emissions.device)


def integers(name: str, values: Tensor) -> Tensor:
    """Booleans are refused, being most likely a mask in the wrong place."""
    if not isinstance(values, Tensor) or values.is_floating_point() or values.dtype is torch.bool:
        raise DataError(f"{name} must be a tensor of integers, not {_kind(values)}")
    return values if values.dtype is torch.int64 else values.long()


def as_labels(labels: Tensor, emissions: Tensor) -> Tensor:
    if isinstance(labels, Tensor) and labels.shape == emissions.shape:
        if labels.dtype is not torch.bool:
            raise DataError(f"labels in the shape of the emissions must be booleans, not {labels.dtype}")
        return labels.to(emissions.device)
    labels = per_position("labels", labels, emissions)
    return labels.long() if labels.dtype is torch.bool and emissions.shape[2] == 2 else integers("labels", labels)


def _as_mask(mask: Tensor) -> Tensor:
    """Other values are refused: an additive mask, of floats or of integers, would mean the opposite."""
    if mask.dtype is torch.bool:
        return mask
    is_set = mask.bool()
    if torch.compiler.is_compiling():
        torch._assert_async((mask == is_set).all(), "a mask holds only 0 and 1")
    elif not (mask.is_meta or mask.equal(is_set)):
        row, position = index_of_first(mask != is_set)
        raise DataError(f"mask[{row}, {position}] is {mask[row, position]:g}; a mask holds only 0 and 1")
    return is_set


def _kind(values: Any) -> str:
    return str(values.dtype) if isinstance(values, Tensor) else type(values).__name__


def kept(emissions: Tensor, mask: Tensor | None, labels: Tensor | None) -> Tensor:
    """Which positions hold a token."""
    mask = emissions.new_ones(emissions.shape[:2], dtype=torch.bool) if mask is None else mask
    return mask if labels is None or labels.dim() == 3 else mask & (labels != SKIP)


def allowed(labels: Tensor, classes: int) -> Tensor:
    """(rows, length, classes): the gold as a mask. A label out of range allows nothing."""
    if labels.dim() == 3:
        return labels
    return (labels[..., None] == torch.arange(classes, device=labels.device)) | (labels[..., None] == UNKNOWN)


def constrain(tables: Sequence[Tensor], forbidden: Tensor) -> list[Tensor]:
    """The transitions, start and end, with -inf where they are forbidden."""
    forbidden = forbidden.to(tables[0].device, non_blocking=True)
    parts = forbidden[:-1, :-1], forbidden[-1, :-1], forbidden[:-1, -1]
    return [table.masked_fill(part, -torch.inf) for table, part in zip(tables, parts)]


def tokens_of(shape: Sequence[int], mask: Array | None, labels: Array | None) -> tuple[padding.Padded, Evidence | None]:
    """A batch's tokens, and what their labels say."""
    rows, length, classes = shape
    if labels is not None and labels.ndim == 3:
        tokens = padding.Padded(rows, length, classes, mask, None)
        return tokens, Evidence(np.full(tokens.count, -1, np.int32), labels.reshape(-1, classes)[tokens.places])
    tokens = padding.Padded(rows, length, classes, mask, labels)
    if not tokens.in_range:
        raise NotFinite
    if (states := tokens.states) is None:
        return tokens, None
    open_ended = (states[:, None] == np.arange(classes)) | (states[:, None] < 0) if tokens.has_unknown else None
    return tokens, Evidence(states, open_ended)


def token_fault(
    emissions: Tensor, mask: Tensor | None, labels: Tensor | None, names: Sequence[Any]
) -> DataError | None:
    """The first token whose own scores or label are at fault."""
    here, classes = kept(emissions, mask, labels), len(names)
    if place := index_of_first(here[..., None] & ~(emissions < torch.inf)):
        row, t, label = place
        score = f"the emission of label {names[label]!r} is {emissions[row, t, label].item()}"
        return DataError(f"row {row}, position {t}: {score}; a score is a number or -inf")
    if place := index_of_first(here & emissions.isneginf().all(dim=2)):
        return DataError(f"row {place[0]}, position {place[1]}: every emission is -inf, so no label is possible")
    if labels is None:
        return None
    gold = allowed(labels, classes)
    if place := index_of_first(here & ~gold.any(dim=2)):
        row, t = place
        if labels.dim() == 3:
            return DataError(f"row {row}, position {t}: no label is allowed")
        return LabelError(
            f"row {row}, position {t}: label {labels[row, t].item()} is out of range for {classes} labels, which run "
            f"from 0 to {classes - 1}; {SKIP} skips a position, and gmcrf.nn.UNKNOWN leaves its label open"
        )
    if place := index_of_first(here & ~(gold & ~emissions.isneginf()).any(dim=2)):
        row, t = place
        choice = _choice(gold[row, t].numpy(force=True), names)
        return DataError(f"row {row}, position {t}: the gold is forbidden: the emission of {choice} is -inf")
    return None


def table_fault(**tables: Tensor) -> DataError | None:
    for name, table in tables.items():
        if place := index_of_first(~(table < torch.inf)):
            return DataError(f"{name}{place} is {table[tuple(place)].item()}; a score is a number or -inf")
    return None


def check_clique_scores(scores: Tensor, name_of: Callable[[int], str]) -> None:
    """Refuse NaN and +inf in (cliques, *shape) scores."""
    if place := index_of_first(~(scores < torch.inf)):
        score = f"the score at {place[1:]} is {scores[*place].item()}"
        raise DataError(f"{name_of(place[0])}: {score}; a score is a number or -inf")


def fault(chains: Chains, names: Sequence[Any] | None = None) -> DataError:
    """Why these chains have no finite result."""
    emissions, transitions, start, end, _, mask, labels = chains
    names = range(len(start)) if names is None else names
    return (
        table_fault(transitions=transitions, start_transitions=start, end_transitions=end)
        or token_fault(emissions, mask, labels, names)
        or path_fault(chains, names)
        or _overflow(emissions, mask, labels)
    )


def _overflow(emissions: Tensor, mask: Tensor | None, labels: Tensor | None) -> DataError:
    sizes = (emissions.detach().float().nan_to_num(0, neginf=0).abs().amax(dim=2)) * kept(emissions, mask, labels)
    row, t = divmod(int(sizes.argmax()), sizes.shape[1])
    return DataError(f"row {row}: the scores overflow; its largest emission is at position {t}")


def path_fault(chains: Chains, names: Sequence[Any]) -> DataError | None:
    """The first place that no allowed path gets past, following the labels that can be reached."""
    emissions, transitions, start, end, forbidden, mask, labels = chains
    classes = len(names)
    moves = np.ones((classes + 1, classes + 1), bool) if forbidden is None else ~forbidden.numpy(force=True)
    for part, scores in ((moves[:-1, :-1], transitions), (moves[-1, :-1], start), (moves[:-1, -1], end)):
        part &= ~scores.isneginf().numpy(force=True)
    possible = ~emissions.isneginf() if labels is None else ~emissions.isneginf() & allowed(labels, classes)
    subject = "no labelling obeys the constraints" if labels is None else "the gold is forbidden"
    for row, (choices, here) in enumerate(zip(possible.numpy(force=True), kept(emissions, mask, labels).tolist())):
        reached, positions = np.array([classes]), np.flatnonzero(here)
        for t in positions:
            before, reached = reached, np.flatnonzero(moves[reached, :-1].any(axis=0) & choices[t])
            if not len(reached):
                earlier = np.isin(np.arange(classes), before)
                move = "start a sequence" if t == positions[0] else f"follow {_choice(earlier, names)}"
                return DataError(f"row {row}, position {t}: {subject}: {_choice(choices[t], names)} cannot {move}")
        if len(positions) and not moves[reached, -1].any():
            last = _choice(np.isin(np.arange(classes), reached), names)
            return DataError(f"row {row}, position {positions[-1]}: {subject}: {last} cannot end a sequence")
    return None


def _choice(chosen: Array, names: Sequence[Any]) -> str:
    listed = [repr(names[label]) for label in np.flatnonzero(chosen).tolist()]
    return f"label {' or '.join(listed[:4])}{' or ...' * (len(listed) > 4)}"
