"""What the commands need of a task on trees, and what such tasks share."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol, cast

from gmcrf.errors import DataError
from gmcrf.io.files import Output, Source
from gmcrf.model.crf import CRF
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.graph.templates import ParentChild, Siblings, Triangles

# Each task, and the options that its `train` has beside those of all.
TASKS = {"nodes": ("structure", "label"), "functions": ("structure",), "roles": ("structure",), "parse": ()}
Fit = Callable[..., CRF]  # of a model and its data, as `fitted` is


class Task(Protocol):
    """A module of this package. `train` notes in the model's `task_` its name and whatever else it must keep."""

    train: Callable[..., CRF]  # (source, dev, *, encoding, fit, **params), and the task's own options

    def tag(self, model: CRF, source: Source, output: Output, *, encoding: str = ..., confidence: bool) -> None: ...

    def evaluate(self, model: CRF, source: Source, *, encoding: str = ...) -> dict[str, Any]: ...


def task_named(name: str) -> Task:
    if name == "feeds":
        raise DataError("this model makes feeds; use it with `gmcrf feed make` or `gmcrf feed eval`")
    if name not in TASKS:
        raise DataError(f"there is no task {name!r}")
    return cast(Task, import_module(f"gmcrf.tasks.{name}"))


def task_of(model: CRF, name: str) -> dict[str, Any]:
    """What training noted in the model, which must be one of this task."""
    if model.task_ is None or model.task_["name"] != name:
        raise DataError(f"the model was not trained for the task {name}")
    return model.task_


def edges(structure: str) -> list[Cliques]:
    """The templates that join a tree's nodes."""
    choices: dict[str, list[Cliques]] = {
        "independent": [],
        "parent-child": [ParentChild()],
        "siblings": [Siblings()],
        "triangles": [ParentChild(), Triangles()],
    }
    if structure not in choices:
        raise ValueError(f"the structure of a tree model is one of {', '.join(choices)}, not {structure!r}")
    return choices[structure]


def fitted(model: CRF, *data: Any, method: str = "fit", **options: Any) -> CRF:
    """After Ctrl-C, the model with its best weights so far; its report says that it was interrupted."""
    before = vars(model).get("fitted_")
    try:
        return getattr(model, method)(*data, **options)
    except KeyboardInterrupt:
        if vars(model).get("fitted_") is before:
            raise
        return model
