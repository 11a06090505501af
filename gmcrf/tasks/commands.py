"""The work of `gmcrf train`, `tag` and `eval`: each finds the task, and hands it the options that were given."""

from collections.abc import Callable, Collection, Sequence
from inspect import signature
from typing import Any

from gmcrf.errors import DataError, OptionError
from gmcrf.io.files import FilePath, Output, Source
from gmcrf.model.crf import CRF
from gmcrf.tasks.base import DEFAULT, Fitter, Task, task_named

_FLAGS = {"earlier": "from"}  # the options whose names in Python differ


def train(
    task: str,
    sources: Sequence[Source],
    dev: Source | None = None,
    tune: bool = False,
    scheduler: str | None = None,
    **options: Any,
) -> CRF:
    """Train a model for a task. `options` are the task's and the CRF's, and None leaves one at its default."""
    cls, context = task_named(task), f"--task {task}"
    options = _select_options(cls.train, context, options, CRF().get_params())
    if "patience" in options and dev is None:
        raise OptionError("--patience needs --dev")
    if tune and "earlier" in options:
        raise OptionError("--from does not apply to --tune")
    if len(sources) > 1 and not cls.reads_several_files:
        raise OptionError(f"{context} reads one file or folder")
    grid: dict[str, list[float]] = {name: [options[name]] for name in ("c1", "c2") if name in options}
    fit = Fitter("tune", scheduler, grid) if tune else Fitter("fit", scheduler)
    return cls.train(list(sources) if len(sources) > 1 else sources[0], dev, fit=fit, **options)


def tag(model: CRF, source: Source, output: Output, **options: Any) -> None:
    """Write a file back with the model's predictions."""
    cls = _task_class(model)
    cls.tag(model, source, output, **_select_options(cls.tag, f"the task {cls.name}", options))


def evaluate(model: CRF, source: Source, **options: Any) -> dict[str, Any]:
    """Score the model against a file's gold, by its task's measure."""
    cls = _task_class(model)
    return cls.evaluate(model, source, **_select_options(cls.evaluate, f"the task {cls.name}", options))


def is_earlier_output(path: FilePath, model: CRF, source: Source, encoding: str) -> bool:
    """Tell whether a file can be what `tag` wrote earlier, so that the tagging of `source` may replace it."""
    from gmcrf.io.tagged_output import is_tagged_output
    from gmcrf.tasks.tagging.reading import layout_of

    try:
        layout = layout_of(model) if model.task_ is None else None
    except DataError:  # the model reads no column files
        layout = None
    labels = {str(label) for layer in model.fitted_.structure.layers for label in layer.classes}
    return is_tagged_output(path, source, labels, layout, encoding)


def _task_class(model: CRF) -> type[Task]:
    return task_named(DEFAULT if model.task_ is None else model.task_.name)


def _select_options(
    function: Callable[..., object], context: str, options: dict[str, Any], others: Collection[str] = ()
) -> dict[str, Any]:
    """Return the options that were given. Each must be a keyword of the function, or one of the `others`."""
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    if refused := [name for name in given if name not in (*signature(function).parameters, *others)]:
        raise OptionError(f"--{_FLAGS.get(refused[0], refused[0]).replace('_', '-')} does not apply to {context}")
    return given
