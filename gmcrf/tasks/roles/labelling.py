"""A fitted model of roles at work on parsed sentences."""

import warnings
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array
from gmcrf.data.trees import Trees, WholeTrees
from gmcrf.errors import DataError, DataWarning
from gmcrf.io.roles.propositions import Arguments, Propositions, Syntax
from gmcrf.model.crf import CRF
from gmcrf.tasks.recipes import task_of
from gmcrf.tasks.roles.candidates import Instances, instances
from gmcrf.tasks.roles.columns import described, marked
from gmcrf.tasks.roles.decoding import Rules, constrained
from gmcrf.threads import each, thread_count

BLOCK_NODES = 1 << 15  # each predicate has a copy of its sentence's tree
MOST_UNKNOWN = 0.05  # more of an input's tags or relations than this suggest another scheme


class Found(NamedTuple):
    propositions: Propositions
    nodes: Array  # of each argument
    probabilities: Array


def schemes_of(syntax: Syntax) -> dict[str, Counter[str]]:
    """How often each tag and each relation occurs."""
    names = ["tag", "relation"] if syntax.kind == "dependency" else ["tag"]
    return {name: Counter(filter(None, syntax.nodes.column(name).values())) for name in names}


def word_trees(syntax: Syntax, sentences: WholeTrees, left_out: Any = ()) -> Trees:
    """The trees with their words as tokens, but for those of some sentences."""
    kept = np.zeros(sentences.size, bool)
    kept[syntax.words] = True
    return Trees(sentences, kept & ~np.isin(sentences.tree_of, left_out))


class Labeller:
    """A model and the sentences that it is to label."""

    def __init__(self, model: CRF, syntax: Syntax) -> None:
        self._task = task_of(model, "roles")
        self._fitted, self._threads = model.fitted_, thread_count(model.n_jobs)
        self._classes, self._syntax = model.classes_, syntax
        self._rules = Rules(self._classes)
        self._check_scheme()
        self._sentences = described(syntax, self._task["lexicon"])

    def _check_scheme(self) -> None:
        place, kind = self._syntax.nodes.places(0), self._syntax.kind
        if kind != self._task["trees"]:
            raise DataError(
                f"{place}: these are {kind} trees, but the model was trained on {self._task['trees']} trees"
            )
        for name, counts in schemes_of(self._syntax).items():
            unknown = Counter({value: n for value, n in counts.items() if value not in self._task["schemes"][name]})
            if unknown.total() > MOST_UNKNOWN * counts.total():
                message = (
                    f"{place}: {unknown.total() / counts.total():.0%} of the {name}s from here on are unknown to the "
                    f"model, such as {', '.join(value for value, _ in unknown.most_common(5))}; is it another scheme?"
                )
                warnings.warn(message, DataWarning, stacklevel=4)

    def predicates(self, left_out: Any = ()) -> Array:
        """The words that the classifier takes for predicates."""
        finder, trees = self._task["finder"], word_trees(self._syntax, self._sentences, left_out)
        is_predicate, _ = finder.distribution(trees, self._threads).packed_best()
        return self._syntax.words.searchsorted(trees.kept[np.array(is_predicate.types)[is_predicate.codes]])

    def roles(self, predicates: Array) -> Found:
        sentences = marked(self._syntax, self._sentences, predicates)

        def work(bounds: tuple[int, int]) -> tuple[Array, Array, Array, Array]:
            first, end = bounds
            return self._block(instances(self._syntax, sentences, predicates[first:end]), first)

        sizes = np.diff(sentences.offsets)[sentences.tree_of[self._syntax.words[predicates]]]
        firsts = np.flatnonzero(np.diff(np.cumsum(sizes) // BLOCK_NODES, prepend=-1)).tolist()
        blocks = each(work, pairwise([*firsts, len(predicates)]), self._threads)
        owners, nodes, labels, probabilities = map(np.concatenate, zip(*blocks, [np.empty(0, np.int32)] * 4))
        arguments = Arguments(owners, self._syntax.spans[nodes], packing.take(self._classes, labels))
        types, codes = self._sentences.column("lemma")
        lemmas = packing.take(types, codes[self._syntax.words[predicates]])
        return Found(Propositions(self._syntax, predicates, lemmas, arguments), nodes, probabilities)

    def _block(self, block: Instances, first: int) -> tuple[Array, Array, Array, Array]:
        """The predicate, node, label and probability of each argument."""
        trees = block.trees
        allowed = block.may_be_argument[:, None] | ~self._rules.is_role

        def solve(chosen: Array, mask: Array) -> tuple[Array, Array]:
            [labels], scores = self._fitted.score(trees.take(chosen), one_question=True).given([mask]).try_best()
            return labels, scores

        distribution = self._fitted.score(trees, one_question=True).given([allowed])
        [labels], _ = distribution.try_best(is_last=False)
        if self._syntax.kind == "constituency":
            labels = constrained(solve, self._rules, labels, block.spans, trees.offsets, allowed)
        tokens = np.flatnonzero(self._rules.is_role[labels])
        return (
            first + block.owners[tokens],
            block.nodes[tokens],
            labels[tokens],
            distribution.marginals()[tokens, labels[tokens]],
        )
