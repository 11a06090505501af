"""One instance for each predicate: its sentence's tree, pruned to the nodes that may be its arguments.

The spine is the predicate and its ancestors. As in Xue and Palmer (2004), the candidates are the spine's other
children, and the objects of a PP among those. We add the noun of a light verb, and in a dependency tree the
predicate's ancestors. Punctuation is left out.
"""

from typing import NamedTuple

import numpy as np

from gmcrf._kernels import packing, tree_arrays
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column
from gmcrf.data.trees import Trees, WholeTrees
from gmcrf.io.roles.propositions import Arguments, Syntax
from gmcrf.tasks.roles.columns import NOTHING, count_column, is_among, join_groups, size_column, values_at

NO_ROLE = "O"
PUNCTUATION = {",", ".", ":", "``", "''", "-LRB-", "-RRB-", "HYPH", "PUNCT"}
FRAMED = {"NP", "S", "SBAR", "ADJP", "VP", "PRT", "nsubj", "nsubj:pass", "obj", "iobj", "xcomp", "ccomp", "expl"}
LONGEST_ROUTE = 8


class Spine(NamedTuple):
    """The path from each predicate to its root. Each field has an entry for every node."""

    holds: Array
    heights: Array  # above the predicate
    routes: Column  # the kinds of the nodes below it on the spine, without repeats


class Instances(NamedTuple):
    """A tree for each predicate, whose tokens are its candidate arguments."""

    trees: Trees
    nodes: Array  # of each token, in the sentences' own trees
    spans: Array  # (tokens, 2)
    may_be_argument: Array  # of each token. Some, such as a constituency tree's root, are tokens only to join others.

    @property
    def owners(self) -> Array:
        """The predicate of each token."""
        return self.trees.nodes.tree_of[self.trees.kept]

    def labels(self, gold: Arguments) -> list[list[str]]:
        """Each token's role. An argument that is no candidate is lost."""
        roles = dict(zip(zip(gold.predicates.tolist(), *gold.spans.T.tolist()), gold.roles))
        labels = [roles.get(key, NO_ROLE) for key in zip(self.owners.tolist(), *self.spans.T.tolist())]
        return packing.take_nested(labels, np.arange(len(labels), dtype=np.int32), self.trees.offsets)


def instances(syntax: Syntax, sentences: WholeTrees, predicates: Array) -> Instances:
    """Make a pruned tree for each predicate. `sentences` are the syntax's trees, with the features' columns."""
    nodes, old = sentences.take(sentences.tree_of[syntax.words[predicates]], syntax.words[predicates])
    spine = _spine(nodes)
    places = _places(nodes, spine.holds, syntax.kind)
    if syntax.kind == "dependency":
        eligible, joints, own_height = (places > 0) | (spine.heights > 0), spine.holds, 0
    else:
        eligible, joints, own_height = places > 0, nodes.parents < 0, 1
    eligible &= ~is_among(nodes.column("tag"), PUNCTUATION)
    kept = eligible | joints

    tokens = np.flatnonzero(kept)
    spans = syntax.spans[old[tokens]]
    word = predicates[nodes.tree_of[tokens]]
    distances = np.where(spans[:, 0] > word, spans[:, 0] - word, np.minimum(spans[:, 1] - 1 - word, 0))
    junctions = np.where(spine.holds[tokens], tokens, tree_arrays.above(nodes.parents, spine.holds)[1][tokens])
    columns = _position_columns(nodes, tokens, places[tokens], distances, spine.heights[junctions] <= own_height)
    columns["route"] = values_at(spine.routes, junctions)
    for name, (types, codes) in columns.items():
        nodes.columns[name] = Column(types, np.zeros(nodes.size, np.int32))
        nodes.columns[name].codes[tokens] = codes
    return Instances(Trees(nodes, kept), old[tokens], spans, eligible[tokens])


def _places(nodes: WholeTrees, on_spine: Array, trees: str) -> Array:
    """Class each node: 0 on the spine, 1 for its children, 2 for the candidates among theirs, and otherwise -1."""

    def below(chosen: Array) -> Array:
        return np.append(chosen, False)[nodes.parents]

    places = np.select([on_spine, below(on_spine)], [0, 1], -1).astype(np.int8)
    if trees == "constituency":
        tag = nodes.column("tag")
        places[below((places == 1) & is_among(tag, {"PP"})) & (nodes.links["left"][:-1] >= 0)] = 2
        # The noun of a light verb, as in "take a look", is a predicate that heads the verb's object.
        beside = np.zeros(nodes.size + 1, bool)
        beside[nodes.parents[nodes.focus]] = True
        objects = np.flatnonzero(beside[nodes.parents] & (places == 1) & is_among(tag, {"NP"}))
        nouns = nodes.links["head"][objects]
        is_part = (nodes.links["left"][nouns] >= 0) | (nodes.parents[nouns] != objects)
        places[nouns[is_part & is_among(values_at(nodes.column("marked"), nouns), {"1"})]] = 2
    return places


def _position_columns(
    nodes: WholeTrees, tokens: Array, places: Array, distances: Array, is_near: Array
) -> dict[str, Column]:
    """Where each token lies among its predicate's others. Near ones join the spine at the predicate's phrase."""
    owners, sides, count = nodes.tree_of[tokens], np.sign(distances), len(nodes.offsets) - 1
    kinds, markers = (values_at(nodes.column(name), tokens) for name in ("kind", "marker"))
    groups = owners * 3 + places

    def frame(column: Column, chosen: Array, most: int) -> Column:
        members = np.flatnonzero(chosen & (places == 1))
        members = members[np.abs(_ranks(owners[members], sides[members])) <= most]
        return values_at(join_groups(column, members, owners[members], count), owners)

    is_framed, is_complement = is_among(kinds, FRAMED), is_near & (sides > 0)
    return {
        "place": count_column(places, 2),
        "side": count_column(sides, 1),
        "distance": size_column(distances),
        "rank": count_column(_ranks(groups, sides), 5),
        "nth": count_column(_ranks(groups * len(kinds.types) + kinds.codes, sides), 3),
        "left frame": frame(kinds, is_framed & (sides < 0), 2),
        "right frame": frame(kinds, is_framed & is_complement, 2),
        "own marker": frame(markers, is_complement & ~is_among(markers, {NOTHING, ""}), 1),
        "own object": frame(values_at(nodes.column("content"), tokens), is_framed & is_complement, 1),
        "previous": values_at(kinds, np.where(np.diff(owners, prepend=-1), -1, np.arange(len(tokens)) - 1)),
    }


def _spine(nodes: WholeTrees) -> Spine:
    kinds = nodes.column("kind")
    names = [name[:2] if name.startswith(("VB", "NN", "JJ")) else name for name in kinds.types]
    heights, codes = np.full(nodes.size, -1, np.int32), np.zeros(nodes.size, np.int32)
    routes: list[tuple[str, ...]] = [()]
    level, height = np.asarray(nodes.focus), 0
    while len(level):
        heights[level], height = height, height + 1
        level = level[nodes.parents[level] >= 0]
        keys, route_of = np.unique(codes[level].astype(np.int64) * len(names) + kinds.codes[level], return_inverse=True)
        level = nodes.parents[level]
        codes[level] = len(routes) + route_of
        for key in keys.tolist():
            route, name = routes[key // len(names)], names[key % len(names)]
            routes.append(route if route[:1] == (name,) else (name, *route)[:LONGEST_ROUTE])
    return Spine(heights >= 0, heights, Column(["_".join(route) for route in routes], codes))


def _ranks(groups: Array, sides: Array) -> Array:
    """Number the tokens of each group: ..., -2, -1 up to the predicate and 1, 2, ... after it."""
    keys = groups * 3 + sides
    order = np.argsort(keys, kind="stable")
    begins, ends = (keys[order].searchsorted(keys[order], side) for side in ("left", "right"))
    ranks = np.empty(len(keys), np.int64)
    ranks[order] = np.arange(len(keys)) - np.where(sides[order] < 0, ends, begins - 1)
    return ranks * np.abs(sides)
