"""A corpus compiled as `fit` does it, with its parts laid open."""

import math
from types import SimpleNamespace

from gmcrf.model.fit.compiling import CorpusCounter, Gold, even_share
from gmcrf.model.fit.shards import Packing, Shard


def compile_corpus(structure, batch, gold, weights, all_pairs, min_count, threads, objective="likelihood", tokens=None):
    counter, shard = CorpusCounter(structure), Shard(threads)
    packing = Packing(tokens or even_share(batch.size, structure.block_tokens, threads), math.inf)
    shard.count(counter, batch, Gold(gold, weights), packing)
    network, step_sizes = counter.model(batch, "all" if all_pairs else "seen", min_count)
    likelihood = shard.compile(network, counter.renumber, objective, packing)
    return SimpleNamespace(network=network, examples=likelihood.blocks, step_sizes=step_sizes)
