"""A sequence's features, converted once."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, TypeVar

from gmcrf._kernels import feature_dicts
from gmcrf.data.sequences import TokenLists
from gmcrf.data.weights import weight_of, with_weight
from gmcrf.errors import DataError

Result = TypeVar("Result")


def with_tokens(batch: TokenLists, tokens: list[Any]) -> TokenLists:
    """The batch's sequences and their weights, with these tokens in place of its own."""
    bounds = pairwise(batch.offsets.tolist())
    sequences = [with_weight(tokens[begin:end], weight_of(old)) for old, (begin, end) in zip(batch, bounds)]
    return TokenLists(sequences, batch.first)


def list_tokens(batch: TokenLists) -> TokenLists:
    """Make a list of each token that can only be iterated over, such as a generator or `dict.keys()`."""
    kinds = {kind for kind in set(map(type, batch.tokens)) if _is_only_iterable(kind)}
    if not kinds:
        return batch
    return with_tokens(batch, [list(token) if type(token) in kinds else token for token in batch.tokens])


def _is_only_iterable(kind: type) -> bool:
    return issubclass(kind, Iterable) and not issubclass(kind, set | frozenset) and not hasattr(kind, "__getitem__")


def on_any_tokens(work: Callable[[TokenLists], Result], batch: TokenLists) -> Result:
    """`work(list_tokens(batch))`, at no cost for the dicts and lists that the kernel reads."""
    try:
        return work(batch)
    except DataError:
        if (listed := list_tokens(batch)) is batch:
            raise
    return work(listed)


def items_of(xseq: Any, number: int = 0) -> list[Any]:
    """A checked copy of the tokens of sequence `number`."""
    if isinstance(xseq, ItemSequence):
        return list(xseq)
    return on_any_tokens(lambda batch: feature_dicts.items(batch.tokens, batch.place), TokenLists([xseq], number))


class ItemSequence:
    """A copy of one sequence's features. `pyseq` has a dict or a list of them for each token."""

    def __init__(self, pyseq: Any) -> None:
        self._items = items_of(pyseq)

    def items(self) -> list[dict[str, Any]]:
        """Each token's values by attribute."""
        return [item.as_dict() for item in self._items]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"
