"""What a task is, and the table of them. The commands list the tasks, so this imports nothing heavy."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from gmcrf.errors import DataError

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF

TASKS = {
    "tag": "gmcrf.tasks.tagging:Tagging",
    "nodes": "gmcrf.tasks.nodes:NodeLabelling",
    "functions": "gmcrf.tasks.functions:FunctionTagging",
    "roles": "gmcrf.tasks.roles:RoleLabelling",
    "parse": "gmcrf.tasks.parse:Parsing",
    "feeds": "gmcrf.tasks.feeds.task:FeedMaking",
}
DEFAULT = "tag"  # also that of a model without a `task_`

Fit = Callable[..., "CRF"]  # of a model and its data, as `CRF.fit`, `CRF.tune` and a `Fitter` are
SomeTask = TypeVar("SomeTask", bound="Task")


class Task:
    """What `gmcrf train`, `tag` and `eval` do with one kind of data.

    A subclass is a dataclass of all that the task keeps from training. It is saved as the model's `task_`, and is then
    also the `gmcrf.model.task.Decoder` through which the model predicts and scores development data.

    The keywords that a function names are the options that its command accepts. Any `**params` are the CRF's.
    """

    name: ClassVar[str]
    train: ClassVar[Callable[..., "CRF"]]  # (source, dev, *, fit, ...)
    tag: ClassVar[Callable[..., None]]  # (model, source, output, ...)
    evaluate: ClassVar[Callable[..., dict[str, Any]]]  # (model, source, ...)
    reads_several_files: ClassVar[bool] = False  # whether `train` also takes a list as its source


def task_named(name: str) -> type[Task]:
    if name not in TASKS:
        raise DataError(f"there is no task {name!r}")
    return resolve_name(TASKS[name])


def task_of(model: "CRF", task: type[SomeTask]) -> SomeTask:
    """Return what a model keeps from its training, which must have been for this task."""
    if not isinstance(model.task_, task):
        raise DataError(f"the model was not trained for the task {task.name}")
    return model.task_


@dataclass(frozen=True)
class Fitter:
    """Fits a model as the command does: after Ctrl-C it has its best weights so far, and its report says so."""

    method: str = "fit"
    client: str | None = None  # a Dask scheduler's address
    grid: Mapping[str, Sequence[float]] = field(default_factory=dict)  # for the method "tune"

    def __call__(self, model: "CRF", *data: Iterable[Any] | None) -> "CRF":
        before = vars(model).get("fitted_")
        try:
            return getattr(model, self.method)(*data, client=self.client, **self.grid)
        except KeyboardInterrupt:
            if vars(model).get("fitted_") is before:
                raise
            return model


FIT = Fitter()
