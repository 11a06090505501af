"""A fitted CRF to a file's bytes, and a file's root record to the model's state."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from gmcrf.checks import require_extra
from gmcrf.data.sequences import TokenLists
from gmcrf.errors import DataError
from gmcrf.features.emitters import Emitting
from gmcrf.io.compression import plain_name
from gmcrf.model.fitted import COLDEST, HOTTEST
from gmcrf.model.serialize import forms, storage
from gmcrf.model.serialize.checking import check_description, check_sizes
from gmcrf.model.serialize.forms import Form, Values
from gmcrf.model.serialize.state import ModelState

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF
    from gmcrf.model.task import Decoder

_REPORT_VERSION = "report_version"  # a user's own note in the report may be called "version"


def dumps(model: "CRF", format: str) -> bytes:
    """Return the bytes of a fitted model's file, in the format "gmcrf", "crfsuite" or "onnx"."""
    if format == "onnx":
        return _onnx_bytes(model)
    if format == "crfsuite":
        from gmcrf.model.serialize.foreign import crfsuite

        return crfsuite.dumps(model)
    if format != "gmcrf":
        raise ValueError(f'format must be "gmcrf", "crfsuite" or "onnx", not {format!r}')
    values = {
        "fitted": model.fitted_,
        "report": _write_report(model.report_),
        "layout": model.layout_,
        "tokenizer": model.tokenizer_,
        "task": None if model.task_ is None else _write_task(model.task_),
        "has_templates": model.templates is not None,
    }
    return storage.dumps(_write_record(forms.MODEL, "the model", values))


def format_for(path: str | os.PathLike[str], default: str) -> str:
    """Return the format that a file's name implies."""
    return "onnx" if plain_name(path).lower().endswith(".onnx") else default


def is_network(feature: object) -> bool:
    """Whether a feature is an emitter or a frozen encoder. Asking does not import torch."""
    return isinstance(feature, Emitting) or type(feature).__module__.startswith("gmcrf.nn.")


def onnx_refusal(cause: str) -> DataError:
    return DataError(f"an ONNX file holds a chain over a pretrained encoder or a BiLSTM, but this model {cause}")


def _onnx_bytes(model: "CRF") -> bytes:
    # First, since no extra would help such a model.
    if not any(is_network(feature) for template in model.fitted_.structure.templates for feature in template.features):
        raise onnx_refusal("has no emitter")
    require_extra("onnx", "exporting to ONNX", "onnx")
    return import_module("gmcrf.nn.onnx.tagger").dumps(model)


def read_state(saved: Values) -> ModelState:
    """Upgrade a file's root record, and check that its parts fit together."""
    values = _read_record(forms.MODEL, "the model", saved)
    values["report"] = _read_report(values["report"])
    values["task"] = None if values["task"] is None else _read_task(values["task"])
    state = ModelState(**values)
    if not (state.fitted.weights < np.inf).all():
        raise ValueError("a weight is not finite")
    if not COLDEST <= state.fitted.temperature <= HOTTEST:
        raise ValueError("the temperature is out of range")
    if state.layout is not None:
        state.layout.check()
    check_sizes(state.fitted)
    check_description(state.fitted, state.report)
    state.fitted.score(TokenLists([]))
    return state


def _write_task(task: "Decoder") -> Values:
    return _write_named(forms.TASKS, "task", {"name": task.name, **vars(task)})


def _read_task(saved: Values) -> "Decoder":
    values = _read_named(forms.TASKS, "task", saved)
    return forms.TASKS[values.pop("name")].cls(**values)


def _write_report(report: Values) -> Values:
    # Without its times, the same fit on as many threads gives the same bytes.
    history = [{key: value for key, value in entry.items() if key != "seconds"} for entry in report["history"]]
    params = dict(report["params"])
    if isinstance(params.get("trainer"), dict):
        trainer = params["trainer"]
        trainer = trainer | {"loss": _write_loss(trainer["loss"])} if "loss" in trainer else trainer
        params["trainer"] = _write_named(forms.TRAINERS, "trainer", trainer)
    if isinstance(params.get("class_weight"), Mapping):  # labels need not be strings, as JSON's keys must
        params["class_weight"] = list(params["class_weight"].items())
    params = _write_record(forms.PARAMS, "the list of parameters", params)
    return _write_record(forms.REPORT, "the report", report | {"history": history, "params": params}, _REPORT_VERSION)


def _read_report(saved: Values) -> Values:
    report = _read_record(forms.REPORT, "the report", saved, _REPORT_VERSION)
    params = _read_record(forms.PARAMS, "the list of parameters", report["params"])
    if isinstance(params.get("trainer"), dict):
        params["trainer"] = _read_named(forms.TRAINERS, "trainer", params["trainer"])
        if "loss" in params["trainer"]:
            params["trainer"]["loss"] = _read_loss(params["trainer"]["loss"])
    if isinstance(params.get("class_weight"), list):
        params["class_weight"] = dict(params["class_weight"])
    return report | {"params": params}


def _write_loss(loss: Any) -> Any:
    """An SVM's loss: its name, the list of its dict's items, or the name of its function in a dict."""
    from gmcrf.training.optimizers.svm import loss_name

    if isinstance(loss, Mapping):
        return list(loss.items())
    return {"name": loss_name(loss)} if callable(loss) else loss


def _read_loss(saved: Any) -> Any:
    from gmcrf.training.optimizers.svm import UnsavedLoss

    if isinstance(saved, list):
        return dict(saved)
    return UnsavedLoss(saved["name"]) if isinstance(saved, dict) else saved


def _write_record(form: Form, what: str, values: Values, version_key: str = "version") -> Values:
    """Put a dict in its saved form, with its version unless that is 1."""
    return ({version_key: form.version} if form.version > 1 else {}) | form.write(what, values)


def _read_record(form: Form, what: str, saved: Values, version_key: str = "version") -> Values:
    saved = saved.copy()
    return form.read(what, saved.pop(version_key, 1), saved)


def _write_named(table: Mapping[str, Form], what: str, values: Values) -> Values:
    """Write the record of a task or a trainer, whose "name" chooses its form."""
    values = values.copy()
    name = values.pop("name")
    if name not in table:
        raise ValueError(f"a model file cannot hold the {what} {name!r}, which has no saved form")
    return {"name": name} | _write_record(table[name], f"the {what} {name!r}", values)


def _read_named(table: Mapping[str, Form], what: str, saved: Values) -> Values:
    saved = saved.copy()
    name = saved.pop("name")
    if name not in table:
        raise forms.unknown_name(what, name)
    return {"name": name} | _read_record(table[name], f"the {what} {name!r}", saved)
