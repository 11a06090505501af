"""A corpus compiled as `fit` does it, with its parts laid open."""

import math
from types import SimpleNamespace

from gmcrf.model.learning.compiling import Gold, Survey, even_share
from gmcrf.model.learning.shards import Packing, Shard


def compile_corpus(structure, batch, gold, weights, all_pairs, min_count, threads, objective="likelihood", tokens=None):
    survey, shard = Survey(structure), Shard(threads)
    packing = Packing(tokens or even_share(batch.size, structure.block_tokens, threads), math.inf, False)
    shard.count(survey, batch, Gold(gold, weights), packing)
    network, step_sizes = survey.network(batch, "all" if all_pairs else "seen", min_count)
    shard.compile(network, survey.renumbered, objective, packing)
    return SimpleNamespace(network=network, examples=shard.examples, step_sizes=step_sizes)
