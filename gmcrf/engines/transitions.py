"""Whether a chain is cheaper through its listed transitions than through its whole table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gmcrf import _kernels
from gmcrf._kernels.tables import Table
from gmcrf.data.arrays import Array, Offsets

if TYPE_CHECKING:
    from gmcrf._kernels.transitions import Transitions

MANY_STATES = 48  # below this, a whole shared table is always the cheaper; below half of it, one for each link too
FULL_BLOCK = 1536  # tokens that hold enough sentences to fill every lane of a vector
MOST_BLOCK_CELLS = 1 << 26
SAMPLED_TOKENS = 32


def side_by_side(shapes: Sequence[tuple[int, ...]], cells: int) -> int:
    """The tokens that a block should have for the sake of large transitions, at up to `cells` scores a token."""
    is_large = any(len(shape) == 2 and shape[-1] >= MANY_STATES for shape in shapes)
    return min(FULL_BLOCK, MOST_BLOCK_CELLS // cells) if is_large else 0


def sparse_transitions(
    nodes: Table, links: Table, offsets: Offsets, for_max: bool = False, with_totals: bool = False
) -> "Transitions | None":
    """The links' `Transitions`, or None if the dense kernels would be quicker.

    A shared table with `places` stays as it is for as long as it lives, so it remembers what was made of it.
    """
    least = MANY_STATES if links.values is None else MANY_STATES // 2
    if links.states < least or links.dense is not None or links.scales is not None or not links.count:
        return None
    shared, places = links.shared, getattr(links.shared, "places", None)
    known = {} if places is None else vars(shared)
    if "finite" not in known:
        if places is not None:
            known["finite"] = np.count_nonzero(shared.take(places) > -np.inf)
        else:
            known["finite"] = 0 if shared is None else links.size if with_totals else np.count_nonzero(shared != 0)
    name = "for_max" if for_max else "for_sums"
    if not _is_cheaper(nodes, links, offsets, known["finite"], is_ready=name in known, for_max=for_max):
        return None
    if name not in known:
        from gmcrf._kernels.transitions import Transitions

        if places is None:
            places = np.empty(0) if shared is None else np.flatnonzero((shared != 0) | with_totals)
        known[name] = Transitions(links, places.astype(np.int32, copy=False), for_max)
    return known[name]


def in_float64(shared: Array) -> Array:
    """The same shared table, which keeps any `places` and is then made only once."""
    if (places := getattr(shared, "places", None)) is None:
        return shared.astype(np.float64)
    if "float64" not in vars(shared):
        wide = np.zeros(len(shared)).view(type(shared))
        wide[places], vars(wide)["places"] = shared[places], places
        vars(shared)["float64"] = wide
    return vars(shared)["float64"]


def _is_cheaper(nodes: Table, links: Table, offsets: Offsets, listed: int, is_ready: bool, for_max: bool) -> bool:
    """Costs are rough counts of processor cycles for one pass."""
    lanes = _kernels.padded(1) // (2 if links.is_double else 1)
    steps = max(int(np.diff(offsets).max()), links.count / lanes)
    fixed = (0 if is_ready else 20 * listed) + nodes.count * (100 + 4 * links.width / lanes)
    sparse = steps * (1.5 * listed + 12 * links.width)
    if links.values is not None:
        return bool(fixed + sparse + 7 * len(links.values) < links.count * 5 * links.size / lanes)
    dense = links.size + links.count * links.size / lanes * 0.7
    if fixed + sparse < dense or fixed > dense:
        return bool(fixed < dense)
    # Steps to or from a token with few allowed states are nearly free.
    sample = nodes.own()[:: max(1, nodes.count // SAMPLED_TOKENS), : nodes.states]
    wide = np.mean(np.count_nonzero(sample > -np.inf, axis=1) > nodes.states // lanes)
    return not for_max and bool(2 * fixed + 3 * wide**2 * sparse < dense)
