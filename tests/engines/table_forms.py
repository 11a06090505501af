"""Tables in each of their forms, beside the same scores written out, for tests below `FactorGraph`."""

import numpy as np

from gmcrf._kernels.tables import aligned_zeros
from gmcrf.data.graph import Graph, Group
from gmcrf.engines.tables import blank_tables, cells, padded_table


def one_instance(states, counts, groups):
    """A graph with these states and variables per layer, and (layers, scopes) per group."""
    nodes = [((layer,), np.arange(count)[:, None]) for layer, count in enumerate(counts)]
    every = [(layers, np.array(scopes, np.int32)) for layers, scopes in [*nodes, *groups]]
    return Graph(tuple(states), [Group(layers, scopes, np.array([0, len(scopes)])) for layers, scopes in every])


def tables_of(graph, scores, is_double):
    """Each group's scores are a dict of forms: shared, dense, scaled (pattern, scales), sparse (a value per clique)."""
    tables, dtype = blank_tables(graph, is_double), np.float64 if is_double else np.float32
    for table, forms in zip(tables, scores, strict=True):
        if "shared" in forms:
            table.set_shared(padded_table(table, forms["shared"]))
        if "dense" in forms:
            cells(table)[:] = forms["dense"]
        if "scaled" in forms:
            pattern, scales = forms["scaled"]
            aligned = aligned_zeros(1, table.count, is_double)[0]
            aligned[:] = scales
            table.set_scaled(padded_table(table, pattern), aligned)
        if "sparse" in forms:  # on each clique's first cell
            table.set_sparse(np.arange(table.count + 1), np.zeros(table.count, np.int32), forms["sparse"].astype(dtype))
    return tables


def written_out(graph, scores):
    """Per group, a (cliques, *shape) array."""
    arrays = []
    for group, shape, forms in zip(graph.groups, graph.shapes, scores, strict=True):
        array = np.zeros((len(group.scopes), *shape)) + forms.get("shared", 0) + forms.get("dense", 0)
        if "scaled" in forms:
            array += np.multiply.outer(forms["scaled"][1], forms["scaled"][0])
        array.reshape(len(array), -1)[:, 0] += forms.get("sparse", 0)
        arrays.append(array)
    return arrays
