"""What the layers share: their views of a distribution, their labels and their first parameters."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, NoReturn, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from gmcrf._kernels.padding import unpadded
from gmcrf.data.arrays import Array
from gmcrf.nn.autograd import uncompiled
from gmcrf.nn.batches import integers
from gmcrf.nn.distribution import Answers, Distribution
from gmcrf.nn.tensors import NO_SCRIPTS, array_of

Classes: TypeAlias = int | Iterable[Any]


class Layer(nn.Module):
    """A module whose methods are views of its `distribution`."""

    distribution: Callable[..., Distribution]

    def log_partition(self, *inputs: Any, **named: Any) -> Tensor:
        """Each row's log Z. The arguments are those of `distribution`."""
        return self._lay_out(self.distribution(*inputs, **named).log_partition)

    def decode(self, *inputs: Any, **named: Any) -> Answers:
        """Each row's most probable answer. The arguments are those of `distribution`."""
        return self._lay_out(self.distribution(*inputs, **named).best())

    def marginals(self, *inputs: Any, **named: Any) -> Tensor:
        """Probabilities in the shape of the scores, with zeros for padding. The arguments are `distribution`'s."""
        return self._lay_out(self.distribution(*inputs, **named).marginals)

    def entropy(self, *inputs: Any, **named: Any) -> Tensor:
        """Each row's entropy, in nats. The arguments are those of `distribution`."""
        return self._lay_out(self.distribution(*inputs, **named).entropy)

    def _lay_out(self, result: Answers) -> Answers:
        """A result that has its rows first, in the layout of this layer's inputs."""
        return result

    def __prepare_scriptable__(self) -> NoReturn:
        raise NotImplementedError(NO_SCRIPTS)


class LabelledLayer(Layer):
    """`labels` is a count, a list of names, or a dict of names by number, such as Hugging Face's `id2label`."""

    def __init__(self, labels: Classes) -> None:
        super().__init__()
        if isinstance(labels, Tensor | np.ndarray):  # such as tags.max() + 1
            labels = labels.tolist()
        if isinstance(labels, Mapping):
            if set(labels) != set(range(len(labels))):
                raise ValueError(f"a dict of labels must have the keys 0 to {len(labels) - 1}, not {labels!r:.60}")
            labels = [labels[number] for number in range(len(labels))]
        is_listed = isinstance(labels, Iterable) and not isinstance(labels, str | set | frozenset)
        listed: Any = range(int(labels)) if isinstance(labels, Integral) else labels if is_listed else []
        self.labels: list[Any] = list(listed)
        self.num_labels = len(self.labels)
        if not self.labels or len(set(self.labels)) < self.num_labels:
            raise ValueError(f"labels must be a positive count or a list of distinct names, not {labels!r:.60}")

    def _table(self, arity: int) -> nn.Parameter:
        return nn.Parameter(torch.zeros((self.num_labels,) * arity))

    def _guard_placeholders(self) -> None:
        """Called once the parameters exist."""
        for module in self.modules():
            for name, parameter in module._parameters.items():
                if parameter is not None and parameter.is_meta:
                    module._parameters[name] = _Placeholder(parameter.data)

    def reset_parameters(self) -> None:
        """With zeros, the layer starts as a softmax at each token, under its constraints."""
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    @uncompiled
    def names(self, paths: Tensor) -> list[Any]:
        """The labels of (..., length) paths as nested lists, without the positions that are skipped."""
        return self._name_paths(array_of(integers("paths", paths), torch.int64))

    def _name_paths(self, paths: Array) -> list[Any]:
        if paths.ndim > 2:
            return list(map(self._name_paths, paths))
        return unpadded(paths, self.labels) if paths.ndim == 2 else unpadded(paths.reshape(1, -1), self.labels)[0]

    def extra_repr(self) -> str:
        return f"{self.num_labels} labels"


class _Placeholder(nn.Parameter):
    """A parameter on the meta device that turns into zeros, rather than into whatever memory held.

    `from_pretrained` and `to_empty` make a missing parameter with `empty_like`, and then initialise only the kinds
    of module that they know.
    """

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        function = torch.zeros_like if function is torch.empty_like else function
        return nn.Parameter.__torch_function__(function, types, args, kwargs or {})  # type: ignore[no-untyped-call]
