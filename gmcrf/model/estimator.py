"""scikit-learn's estimator protocol, without the second that importing scikit-learn takes."""

import inspect
import sys
from functools import cache
from typing import Any, Self

from gmcrf.errors import NotFittedError


class Estimator:
    """Its parameters are its constructor's, kept as attributes of the same names."""

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters.values()  # a subclass may have *args or **kwargs
        return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's parameters, by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change parameters of the constructor."""
        known = self._defaults()
        for name in params.keys() - known:
            raise ValueError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}")
        vars(self).update(params)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        return Tags(None, TargetTags(required=True), input_tags=InputTags(two_d_array=False))

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (f"{name}={value!r}" for name, value in self.get_params().items() if value != defaults[name])
        return f"{type(self).__name__}({', '.join(changed)})"

    def _not_fitted(self) -> NotFittedError:
        """Whoever has imported scikit-learn can catch the error under its name too."""
        theirs = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", None)
        kind = NotFittedError if theirs is None else _also(theirs)
        return kind(f"this {type(self).__name__} is not fitted yet; call fit or gmcrf.load first")


@cache
def _also(theirs: type) -> type[NotFittedError]:
    return type("NotFittedError", (NotFittedError, theirs), {"__reduce__": lambda e: (NotFittedError, e.args)})
