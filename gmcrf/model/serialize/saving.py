"""A fitted CRF to a file's bytes, and back."""

import os

import numpy as np

from gmcrf.data.sequences import TokenLists
from gmcrf.data.tokenizers import Tokenizer
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import FittedModel
from gmcrf.model.serialize import forms, storage
from gmcrf.model.serialize.checking import check_description, check_sizes
from gmcrf.model.serialize.forms import Form, Values

_REPORT_VERSION = "report_version"  # a user's own note in the report may be called "version"


def dumps(model: CRF, format: str) -> bytes:
    if format == "crfsuite":
        from gmcrf.model.serialize.foreign import crfsuite

        return crfsuite.dumps(model)
    if format != "gmcrf":
        raise ValueError(f'format must be "gmcrf" or "crfsuite", not {format!r}')
    values = {
        "network": model.fitted_,
        "report": _write_report(model.report_),
        "layout": model.layout_,
        "tokenizer": model.tokenizer_,
        "task": None if model.task_ is None else _write_named(forms.TASKS, "task", model.task_),
        "has_templates": model.templates is not None,
    }
    return storage.dumps(_write_record(forms.MODEL, "the model", values))


def load(path: str | os.PathLike[str], functions: storage.Functions | None = None, *, encoding: str = "utf-8") -> CRF:
    """Open a saved model. `functions` gives back, by name, any functions of your own that it uses.

    It may also be a model of CRFsuite, CRF++ or Wapiti, trained on files in this `encoding`.
    """
    return storage.read(path, lambda data: loads(data, functions, encoding))


def loads(data: bytes, functions: storage.Functions | None = None, encoding: str = "utf-8") -> CRF:
    """`load` for a file's bytes."""
    if not data.startswith(b"PK"):
        from gmcrf.model.serialize import foreign

        if (imported := foreign.loads(data, encoding)) is not None:
            return imported
    return storage.loads(data, functions or {}, _build_model)


def holding(model: CRF, fitted: FittedModel, origin: str, size: int) -> CRF:
    """The model, with a chain whose `size` weights were not trained here."""
    model.fitted_, model.tokenizer_, model.layout_, model.task_ = fitted, Tokenizer(for_corpus=True), None, None
    model.report_ = {"objective": 0.0, "iterations": 0, "stop": origin, "history": [], "params": {"pairs": model.pairs}}
    model.report_ |= {"weights": size, "active": len(fitted.weights), "engine": "chain", "exact": True}
    return model


def _build_model(saved: Values) -> CRF:
    """Make the estimator from a file's root record, and check that its parts fit together."""
    values = _read_record(forms.MODEL, "the model", saved)
    fitted, report = values["network"], _read_report(values["report"])
    model = CRF(fitted.structure.templates if values["has_templates"] else None, **report["params"])
    model.fitted_, model.report_, model.layout_ = fitted, report, values["layout"]
    if isinstance(trainer := report["params"].get("trainer"), dict):
        from gmcrf.training.trainers import trainer_named

        model.trainer = trainer_named(**trainer)
    model.inference = fitted.structure.inference
    model.tokenizer_ = values["tokenizer"]
    model.tokenizer = model.tokenizer_.function and model.tokenizer_.function.call
    model.task_ = None if values["task"] is None else _read_named(forms.TASKS, "task", values["task"])
    if not (fitted.weights < np.inf).all():
        raise ValueError("a weight is not finite")
    if model.layout_ is not None:
        model.layout_.check()
    check_sizes(fitted)
    check_description(fitted, report)
    fitted.score(TokenLists([]))
    return model


def _write_report(report: Values) -> Values:
    # Without its times, the same fit on as many threads gives the same bytes.
    history = [{key: value for key, value in entry.items() if key != "seconds"} for entry in report["history"]]
    params = dict(report["params"])
    if isinstance(params.get("trainer"), dict):
        params["trainer"] = _write_named(forms.TRAINERS, "trainer", params["trainer"])
    params = _write_record(forms.PARAMS, "the list of parameters", params)
    return _write_record(forms.REPORT, "the report", report | {"history": history, "params": params}, _REPORT_VERSION)


def _read_report(saved: Values) -> Values:
    report = _read_record(forms.REPORT, "the report", saved, _REPORT_VERSION)
    params = _read_record(forms.PARAMS, "the list of parameters", report["params"])
    if isinstance(params.get("trainer"), dict):
        params["trainer"] = _read_named(forms.TRAINERS, "trainer", params["trainer"])
    return report | {"params": params}


def _write_record(form: Form, what: str, values: Values, version_key: str = "version") -> Values:
    """Put a dict in its saved form, with its version unless that is 1."""
    return ({version_key: form.version} if form.version > 1 else {}) | form.write(what, values)


def _read_record(form: Form, what: str, saved: Values, version_key: str = "version") -> Values:
    saved = saved.copy()
    return form.read(what, saved.pop(version_key, 1), saved)


def _write_named(table: dict[str, Form], what: str, values: Values) -> Values:
    """Write the record of a task or a trainer, whose "name" chooses its form."""
    values = values.copy()
    name = values.pop("name")
    if name not in table:
        raise ValueError(f"a model file cannot hold the {what} {name!r}, which has no saved form")
    return {"name": name} | _write_record(table[name], f"the {what} {name!r}", values)


def _read_named(table: dict[str, Form], what: str, saved: Values) -> Values:
    saved = saved.copy()
    name = saved.pop("name")
    if name not in table:
        raise forms.unknown_name(what, name)
    return {"name": name} | _read_record(table[name], f"the {what} {name!r}", saved)
