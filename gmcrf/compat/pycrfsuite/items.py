"""A sequence's features, converted once."""

from collections.abc import Iterator
from typing import Any

from gmcrf._kernels import feature_dicts, packing


def items_of(xseq: Any, number: int = 0) -> list[Any]:
    """A checked copy of the tokens of sequence `number`."""
    if isinstance(xseq, ItemSequence):
        return list(xseq)
    return feature_dicts.items(packing.flatten([xseq], number)[0], f"sequence {number}, token {{}}".format)


class ItemSequence:
    """Each token is a dict or a list of features, which later changes to it do not reach."""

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
