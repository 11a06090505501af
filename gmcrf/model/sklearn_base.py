"""scikit-learn's estimator protocol, without the second that importing scikit-learn takes."""

import inspect
import sys
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, Self

from gmcrf.errors import NotFittedError

_NESTED = ("trainer", "inference")  # parameters that hold a dataclass of settings, or its name
_ROUTED = ("fit", "partial_fit", "predict", "score")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


class Estimator:
    """Its parameters are its constructor's, kept as attributes of the same names."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters.values()  # a subclass may have *args or **kwargs
        return {p.name: p.default for p in parameters if p.kind not in _VARIADIC}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's parameters, by name. `deep` adds the settings of a trainer or an `Inference` object."""
        params = {name: getattr(self, name) for name in self._defaults()}
        if deep:
            for name in _NESTED:
                params |= {f"{name}__{key}": value for key, value in _settings_of(params.get(name)).items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Change parameters of the constructor, or their settings, as in `trainer__rate` or `inference__damping`."""
        known = self._defaults()
        for name in _NESTED:
            keys = [key for key in params if key.startswith(f"{name}__")]
            if keys and name in known:
                changes = {key.removeprefix(f"{name}__"): params.pop(key) for key in keys}
                params[name] = _with_settings(name, params.get(name, getattr(self, name)), changes)
        if unknown := sorted(params.keys() - known):
            raise ValueError(f"{type(self).__name__} has no parameter {unknown[0]!r}; it has {', '.join(known)}")
        vars(self).update(params)
        return self

    def get_metadata_routing(self) -> Any:
        """The `MetadataRequest` that tells scikit-learn what to pass on. By default that is `sample_weight`."""
        from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

        if "_metadata_request" in vars(self):
            return get_routing_for_object(self._metadata_request)
        request = MetadataRequest(owner=type(self).__name__)
        for method in _ROUTED:
            for name in self._metadata_of(method):
                getattr(request, method).add_request(param=name, alias=True if name == "sample_weight" else None)
        return request

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Say which arguments scikit-learn routes to `fit`: each is True, False, None or another name."""
        return self._request("fit", requests)

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """`set_fit_request` for `partial_fit`."""
        return self._request("partial_fit", requests)

    def set_predict_request(self, **requests: bool | str | None) -> Self:
        """`set_fit_request` for `predict`."""
        return self._request("predict", requests)

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """`set_fit_request` for `score`."""
        return self._request("score", requests)

    def _request(self, method: str, requests: dict[str, bool | str | None]) -> Self:
        import sklearn

        if not sklearn.get_config()["enable_metadata_routing"]:
            raise RuntimeError(f"set_{method}_request needs sklearn.set_config(enable_metadata_routing=True)")
        if unknown := sorted(requests.keys() - self._metadata_of(method)):
            raise TypeError(f"{type(self).__name__}.{method} has no argument {unknown[0]!r}")
        request = self.get_metadata_routing()
        for name, alias in requests.items():
            getattr(request, method).add_request(param=name, alias=alias)
        self._metadata_request: Any = request  # `clone` copies the attribute of this name
        return self

    def _metadata_of(self, method: str) -> list[str]:
        """The method's arguments other than X and y."""
        if not hasattr(self, method):
            return []
        parameters = inspect.signature(getattr(self, method)).parameters.values()
        return [p.name for p in parameters if p.kind not in _VARIADIC and p.name not in ("X", "y")]

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (f"{name}={value!r}" for name, value in self.get_params(False).items() if value != defaults[name])
        return f"{type(self).__name__}({', '.join(changed)})"

    def _not_fitted(self) -> NotFittedError:
        """Whoever has imported scikit-learn can catch the error under its name too."""
        theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
        kind = NotFittedError if theirs is None else _also(theirs)
        return kind(f"this {type(self).__name__} is not fitted yet; call fit or gmcrf.load first")


def _settings_of(value: object) -> dict[str, Any]:
    """The fields of a dataclass instance. Anything else has none."""
    if not is_dataclass(value) or isinstance(value, type):
        return {}
    return {field.name: getattr(value, field.name) for field in fields(value) if field.init}


def _with_settings(name: str, value: Any, changes: dict[str, Any]) -> Any:
    """A copy of the trainer or `Inference` that the parameter `name` holds or names, with these changes."""
    from gmcrf.engines.inference import Inference
    from gmcrf.training.trainers import trainer_named

    if isinstance(value, str | None):
        value = trainer_named(value or "lbfgs") if name == "trainer" else Inference.of(value)
    known = _settings_of(value)
    if unknown := sorted(changes.keys() - known):
        raise ValueError(f"the {name} {type(value).__name__} has no setting {unknown[0]!r}; it has {', '.join(known)}")
    return replace(value, **changes)


@cache
def _also(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__reduce__": lambda e: (NotFittedError, e.args)})
