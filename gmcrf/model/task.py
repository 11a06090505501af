"""What the estimator needs of a task. Tasks lie above it, in gmcrf.tasks."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from gmcrf.model.fitted import FittedModel
from gmcrf.structures.distribution import Answer, Distribution

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF


class Decoder(Protocol):
    """A model's `task_`: a saved dataclass that turns distributions into the task's answers, and scores those."""

    name: ClassVar[str]

    def predict(self, model: "CRF", X: Any, allowed: Iterable[Answer] | None) -> list[Answer]:
        """Return the answers that the task's command writes, for inputs of the task's own kind."""

    def dev_score(self, fitted: FittedModel, distribution: Distribution, X: Any, y: Sequence[Answer]) -> float:
        """Return the figure that `gmcrf eval` reports. `distribution` is that of the packed X under `fitted`."""
