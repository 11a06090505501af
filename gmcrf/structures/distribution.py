"""The one object that answers every question about a batch of inputs, in users' own labels."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.frames import answers_of
from gmcrf.data.sequences import Column, Extents
from gmcrf.engines.plan import Query
from gmcrf.errors import DataError
from gmcrf.labels.layer import Labels, Loss, by_layer, by_sequence, decode_rows
from gmcrf.structures.packed import PackedDistribution
from gmcrf.threads import each

if TYPE_CHECKING:
    from numpy.random import Generator

Result = TypeVar("Result")
Answer: TypeAlias = Any  # in the form of an item of `y`: labels, a dict of them by layer, or (start, end, label) spans
Seed: TypeAlias = "int | Generator | None"
Masks: TypeAlias = Callable[[PackedDistribution], list[Array]]
ScoreBlock: TypeAlias = Callable[[], PackedDistribution]


class Distribution:
    """The probability distributions over the answers for a list of inputs. Every result has an entry for each input.

    Nothing is computed until it is asked for, and no question changes the answer to another. An answer has the form
    of an item of `y`. Evidence has that form too, and may be partial: None leaves a token or a whole input open, and
    a set gives a token's possible labels, or some of the spans that a tree must have.

    Example:
        ```python
        d = model.distribution([["Ada", "left", "Oslo"]])
        d.best(), d.n_best(3), d.entropy
        d.given([[None, None, "B-ORG"]]).marginals
        ```
    """

    def __init__(self, layers: list[Labels], blocks: Sequence[ScoreBlock], inputs: Extents, threads: int = 1) -> None:
        self._layers, self._blocks, self._threads = layers, blocks, threads
        self._first, self._size = inputs.first, len(inputs.offsets) - 1

    @staticmethod
    def of(block: PackedDistribution) -> "Distribution":
        return Distribution(block.layers, [lambda: block], block.inputs)

    def __len__(self) -> int:
        return self._size

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} inputs>"

    def map(self, ask: Callable[[PackedDistribution], Result]) -> list[Result]:
        """Put one question to each block of the inputs, on several threads."""
        if len(self._blocks) == 1:
            return [ask(self._blocks[0]())]
        return each(lambda score: ask(score()), self._blocks, self._threads)

    def _gather(self, ask: Callable[[PackedDistribution], Iterable[Result]]) -> list[Result]:
        return [result for results in self.map(ask) for result in results]

    @property
    def classes(self) -> Any:
        """The labels, in the order of the marginals' last axis; with several layers, a dict of them."""
        return by_layer(self._layers, [list(layer.classes) for layer in self._layers])

    @cached_property
    def _engines(self) -> list[tuple[str, bool]]:
        return self.map(lambda block: (block.engine, block.exact))

    @property
    def engine(self) -> str:
        """The names of the engines that answer, joined by `+`."""
        return "+".join(dict.fromkeys(name for names, _ in self._engines for name in names.split("+")))

    @property
    def exact(self) -> bool:
        """Whether all those engines are exact."""
        return all(exact for _, exact in self._engines)

    @cached_property
    def log_partition(self) -> Array:
        """Each input's log Z, over the answers that any evidence allows."""
        return np.concatenate(self.map(PackedDistribution.log_partition))

    @cached_property
    def gap(self) -> Array:
        """For each input, how far the score of `best()` can lie below the highest. It is 0 where that is exact."""
        return np.concatenate(self.map(lambda block: block.gap(Query.MAX)))

    @cached_property
    def log_partition_bound(self) -> Array:
        """For each input, a number that the true log Z does not exceed."""
        return np.concatenate(self.map(lambda block: block.gap(Query.SUM) + block.log_partition()))

    @cached_property
    def entropy(self) -> Array:
        """Each input's entropy, in nats."""
        return np.concatenate(self.map(PackedDistribution.entropy))

    @cached_property
    def marginals(self) -> list[Any]:
        """For each input a (tokens, classes) array of probabilities, or a dict of those by layer.

        A tree's is (first word, last word, classes), and a segmentation's (first token, length - 1, classes).
        """
        return self.probabilities(as_arrays=True)

    def probabilities(self, as_arrays: bool = False) -> list[Any]:
        """The `marginals` with a dict for each token; for a tree, one dict by (start, end, label)."""

        def ask(block: PackedDistribution) -> list[Any]:
            layers = enumerate(self._layers)
            columns = [layer.probabilities(block.marginals(n), block.offsets(n), as_arrays) for n, layer in layers]
            return by_sequence(self._layers, columns)

        return self._gather(ask)

    def best(self, loss: Loss | None = None) -> list[Answer]:
        """Each input's most probable answer, or the possible answer with the least expected `loss`.

        Args:
            loss: "hamming" counts the wrong labels, or the missing and the spurious spans of a tree. A function of a
                true and a predicted label gives the cost of a token.
        """
        return self._gather(lambda block: decode(block, block.best() if loss is None else block.least_loss(loss)))

    def packed_best(self, confidence: bool = False) -> tuple[Column, Array | None]:
        """The `best` labels of one layer's tokens, end to end; and with `confidence`, each one's probability."""
        [layer] = self._layers

        def ask(block: PackedDistribution) -> tuple[Array, Array]:
            labelling = block.best(is_last=not confidence)
            return layer.label_of[labelling[0]], block.confidence(labelling) if confidence else np.empty(0)

        labels, probabilities = map(np.concatenate, zip(*self.map(ask)))
        return Column(layer.classes, labels), probabilities if confidence else None

    def n_best(self, n: int) -> list[list[tuple[Answer, float]]]:
        """For each input its n most probable (answer, probability), or all that are possible if those are fewer."""

        def ask(block: PackedDistribution) -> list[list[tuple[Answer, float]]]:
            return [
                list(zip(decode_rows(self._layers, states, tokens), probabilities.tolist()))
                for (states, probabilities), tokens in zip(block.n_best(n), np.diff(block.inputs.offsets))
            ]

        return self._gather(ask)

    def sample(self, n: int = 1, seed: Seed = None) -> list[list[Answer]]:
        """For each input, n answers drawn from its distribution. The same seed gives the same draws."""
        return self._gather_at_random(lambda block, random: _decode_samples(block, block.sample(n, random)), seed)

    def _gather_at_random(
        self, ask: Callable[[PackedDistribution, "Generator"], Iterable[Result]], seed: Seed
    ) -> list[Result]:
        """`_gather` with a generator for each block, so that the draws do not depend on the threads."""
        random, several = np.random.default_rng(seed), len(self._blocks) > 1
        seeded = [
            (score, np.random.default_rng(random.integers(2**63)) if several else random) for score in self._blocks
        ]
        blocks = each(lambda pair: ask(pair[0](), pair[1]), seeded, self._threads)
        return [result for results in blocks for result in results]

    def log_probability(self, y: Iterable[Answer]) -> Array:
        """The log-probability of each input's answer. That of a partial one sums over its completions."""
        masks = self._masks(self._with_names(y))
        return np.concatenate(self.map(lambda block: block.log_probability(masks(block))))

    def given(self, allowed: Iterable[Answer]) -> Self:
        """The distribution over the answers that agree with the evidence, which has an item for each input."""
        masks = self._masks(list(map(_snapshot, self._with_names(allowed))))

        def restricted(score: ScoreBlock) -> PackedDistribution:
            block = score()
            return block.given(masks(block))

        return self._with_blocks([partial(restricted, score) for score in self._blocks])

    def _with_blocks(self, blocks: Sequence[ScoreBlock]) -> Self:
        twin = copy.copy(self)
        for cached in filter(partial(hasattr, type(self)), vars(self)):
            delattr(twin, cached)
        twin._blocks = blocks
        return twin

    def _with_names(self, y: Iterable[Any]) -> Iterable[Any]:
        """A Dataset's column with the names of its classes, unless the model knows them by number."""
        if type(y) is list:
            return y
        return answers_of(y, isinstance(next(iter(self._layers[0].classes), None), Integral))

    def _masks(self, y: Iterable[Answer]) -> Masks:
        """A function from a block to the masks of its share of `y`."""
        answers = one_each(y, self._size)

        def masks(block: PackedDistribution) -> list[Array]:
            first = block.inputs.first - self._first
            return block.masks(answers[first : first + block.graph.instances()])

        return masks


def _snapshot(evidence: Answer) -> Answer:
    """A copy that later changes to the user's containers do not reach. The labels themselves are shared."""
    if isinstance(evidence, dict):
        return {key: _snapshot(value) for key, value in evidence.items()}
    if type(evidence) is list:
        return [_snapshot(item) if isinstance(item, list | set) else item for item in evidence]
    return copy.copy(evidence) if isinstance(evidence, list | set | np.ndarray) else evidence


def one_each(y: Iterable[Answer], count: int) -> list[Answer]:
    """The answers as a list, which must have one for each of so many inputs."""
    if len(answers := list(y)) != count:
        raise DataError(f"there are {count} sequences but {len(answers)} lists of labels")
    return answers


def decode(block: PackedDistribution, labelling: list[Array]) -> list[Answer]:
    """Each instance's answer, from the states of a whole block."""
    layers = block.layers
    if len(layers) == 1:
        return layers[0].decode(labelling[0], block.offsets(0))
    return by_sequence(layers, [layer.decode(labelling[n], block.offsets(n)) for n, layer in enumerate(layers)])


def _decode_samples(block: PackedDistribution, samples: list[Array]) -> list[list[Answer]]:
    bounds = zip(*(pairwise(nodes.offsets.tolist()) for nodes in block.graph.nodes))
    return [
        decode_rows(block.layers, [states[:, slice(*pair)] for states, pair in zip(samples, variables)], tokens)
        for variables, tokens in zip(bounds, np.diff(block.inputs.offsets))
    ]
