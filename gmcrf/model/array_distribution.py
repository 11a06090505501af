"""The distribution over the labels of images, networks and multi-label rows, which answers in arrays."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from gmcrf.data.array_inputs import ArrayInputs
from gmcrf.data.arrays import Array
from gmcrf.labels.layer import Labels, Loss, by_sequence
from gmcrf.labels.values import label_array
from gmcrf.structures.distribution import Answer, Distribution, ScoreBlock, Seed
from gmcrf.structures.packed import PackedDistribution


class ArrayDistribution(Distribution):
    """Answers have the shape of their input's labels, and marginals have one more axis, for the classes."""

    def __init__(self, layers: list[Labels], blocks: Sequence[ScoreBlock], inputs: ArrayInputs, threads: int) -> None:
        super().__init__(layers, blocks, inputs, threads)
        self._inputs = inputs
        self._labels = {layer.name: label_array(layer.by_state) for layer in layers}

    def best(self, loss: Loss | None = None) -> list[Answer]:
        def ask(block: PackedDistribution) -> list[Answer]:
            labelling = block.best() if loss is None else block.least_loss(loss)
            labels = [names[states] for names, states in zip(self._labels.values(), labelling)]
            return by_sequence(self._layers, [np.split(flat, block.inputs.offsets[1:])[:-1] for flat in labels])

        return [self._reshape(answer, i) for i, answer in enumerate(self._gather(ask))]

    def probabilities(self, as_arrays: bool = True) -> list[Any]:
        """The `marginals`, which are always arrays."""
        return [
            self._each_layer(rows, lambda _, rows, shape=shape: rows.reshape(*shape, rows.shape[1]))  # type: ignore[misc]
            for rows, shape in zip(super().probabilities(True), self._inputs.shapes)
        ]

    def n_best(self, n: int) -> list[list[tuple[Answer, float]]]:
        return [[(self._reshape(answer, i), p) for answer, p in listed] for i, listed in enumerate(super().n_best(n))]

    def sample(self, n: int = 1, seed: Seed = None) -> list[list[Answer]]:
        return [[self._reshape(answer, i) for answer in drawn] for i, drawn in enumerate(super().sample(n, seed))]

    def given(self, allowed: Iterable[Answer]) -> Self:
        return super().given(self._inputs.flat_answers(allowed))

    def log_probability(self, y: Iterable[Answer]) -> Array:
        return super().log_probability(self._inputs.flat_answers(y))

    def _reshape(self, answer: Answer, i: int) -> Answer:
        def reshape(layer: str, labels: Any) -> Array:
            flat = labels if isinstance(labels, np.ndarray) else np.fromiter(labels, self._labels[layer].dtype)
            return flat.reshape(self._inputs.shapes[i])

        return self._each_layer(answer, reshape)

    def _each_layer(self, answer: Answer, change: Callable[[str, Any], Array]) -> Answer:
        if isinstance(answer, dict):
            return {layer: change(layer, values) for layer, values in answer.items()}
        return change(self._layers[0].name, answer)
