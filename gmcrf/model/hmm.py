"""A hidden Markov model as a CRF."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gmcrf.data.sequences import TokenLists
from gmcrf.errors import DataError
from gmcrf.features.fields import Pattern, word
from gmcrf.model.crf import CRF
from gmcrf.model.fit.compiling import CorpusCounter, Gold
from gmcrf.model.serialize.saving import holding
from gmcrf.structures.base import Options
from gmcrf.structures.cliques import Chain, Nodes, Start
from gmcrf.structures.factor_graph.graph import hmm_logs
from gmcrf.structures.graph.structure import GraphStructure


def from_hmm(
    start: Any,
    transitions: Any,
    emissions: Any,
    states: Sequence[Any] | None = None,
    symbols: Sequence[Any] | None = None,
) -> CRF:
    """The chain CRF with an HMM's posteriors: its weights are the logs of these probabilities.

    They are start[state], transitions[previous, current] and emissions[state, symbol]. States and symbols are
    numbered from 0 unless they are named. A token that is no symbol counts as not observed, and log Z is the
    log-probability of the tokens.
    """
    start, transitions, emissions = hmm_logs(start, transitions, emissions)
    labels = list(range(len(start)) if states is None else states)
    words = [str(symbol) for symbol in (range(emissions.shape[1]) if symbols is None else symbols)]
    if (len(set(labels)), len(set(words))) != (len(labels), len(words)) or (len(labels), len(words)) != emissions.shape:
        raise DataError(f"the tables need {len(start)} distinct states and {emissions.shape[1]} distinct symbols")

    # A corpus with every state and symbol lays the weights out.
    length = max(emissions.shape)
    X, y = ([[items[t % len(items)] for t in range(length)]] for items in (words, labels))
    model = CRF([Nodes(Pattern(("", ""), (word,))), Chain(), Start()], pairs="all")
    batch = TokenLists(X)
    structure, gold = GraphStructure.build(model.templates, batch, y, Options())
    counter = CorpusCounter(structure)
    list(counter.count(batch, Gold(gold, np.ones(1)), length, np.asarray))
    fitted, _ = counter.network(batch, "all", min_count=1)
    names, owners, cells = fitted.potentials[0][0].described(())
    number = {text: i for i, text in enumerate(words)}
    emitted = emissions[cells, np.array([number[name] for name in names])[owners]]
    weights = np.concatenate([emitted, transitions.ravel(), start]).astype(np.float32)
    return holding(model, replace(fitted, weights=weights).without_zeros(), "untrained", len(weights))
