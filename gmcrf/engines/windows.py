"""The probability that a run of neighbouring variables obeys some masks, on any graph."""

import numpy as np

from gmcrf.data.arrays import Array, Offsets
from gmcrf.data.graph import Graph
from gmcrf.engines.plan import Plan
from gmcrf.engines.tables import Tables, copies


def _variables(starts: Array, bounds: Offsets) -> Array:
    """The variable of each row of the masks."""
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], np.diff(bounds))


def by_clamping(plan: Plan, tables: Tables, layer: int, starts: Array, bounds: Offsets, allowed: Array) -> Array:
    """The masked Z over Z. Each pass serves one window of every instance."""
    instances = np.searchsorted(plan.graph.groups[layer].offsets, starts, side="right") - 1
    turns = np.arange(len(starts)) - np.searchsorted(instances, instances)
    variables, row_turns = _variables(starts, bounds), np.repeat(turns, np.diff(bounds))
    log_z, probabilities = plan.log_partition(copies(tables)), np.zeros(len(starts))
    for turn in range(turns.max(initial=-1) + 1):
        masked, rows, in_turn = copies(tables), row_turns == turn, turns == turn
        masked[layer].own()[variables[rows], : allowed.shape[1]] += np.where(allowed[rows], 0, -np.inf)
        probabilities[in_turn] = np.exp((plan.log_partition(masked) - log_z)[instances[in_turn]])
    return probabilities


def links_within(graph: Graph, layer: int, starts: Array, bounds: Offsets) -> tuple[int, Array] | None:
    """A group that joins all neighbours within the windows, and its clique that ends at each variable."""
    inner = np.delete(_variables(starts, bounds), bounds[:-1])
    for number, group in enumerate(graph.groups):
        if group.layers == (layer, layer):
            cliques = np.flatnonzero(group.scopes[:, 0] + 1 == group.scopes[:, 1])
            ending_at = np.full(len(graph.groups[layer].scopes), -1)
            ending_at[group.scopes[cliques, 1]] = cliques
            if (ending_at[inner] >= 0).all():
                return number, ending_at
    return None


def along_links(
    plan: Plan, tables: Tables, layer: int, links: int, ending_at: Array, starts: Array, bounds: Offsets, allowed: Array
) -> Array:
    """Takes each window for a Markov chain with the pair marginals of its links: true in a tree."""
    states, lengths = allowed.shape[1], np.diff(bounds)
    pairs = tables[links].own().reshape(-1, states, tables[links].width)
    plan.marginals(tables)
    mass = tables[layer].dense[starts, :states].astype(np.float64) * allowed[bounds[:-1]]
    for step in range(1, lengths.max(initial=0)):
        going = np.flatnonzero(lengths > step)
        joint = pairs[ending_at[starts[going] + step], :, :states].astype(np.float64)
        given = mass[going] / np.maximum(joint.sum(axis=2), 1e-300)
        mass[going] = np.einsum("wi,wij->wj", given, joint) * allowed[bounds[going] + step]
    return mass.sum(axis=1)
