"""What a fit learns from, and the structure and gold that it makes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.data.texts import Texts
from gmcrf.errors import DataError
from gmcrf.labels.layer import Labels
from gmcrf.model.evaluator import checked_sample_weight
from gmcrf.model.fit.compiling import Gold
from gmcrf.model.fit.coverage import check_coverage
from gmcrf.model.fit.hidden import hidden_layers, starting_noise
from gmcrf.model.fit.margins import without_margins
from gmcrf.model.fit.settings import Settings
from gmcrf.model.fit.shards import CorpusStore
from gmcrf.model.fitted import FittedModel
from gmcrf.model.task import Decoder
from gmcrf.structures.base import Options, Structure
from gmcrf.structures.select import structure_class
from gmcrf.training.trainers import Problem


@dataclass(frozen=True)
class TrainingData:
    """Labelled inputs, and any model to go on from. They may be read more than once."""

    batch: Sequences
    y: Sequence[Any]
    sample_weight: Sequence[float] | None = None
    dev: tuple[Sequences, Sequence[Any]] | None = None
    store: CorpusStore | None = None  # where the corpus is to be compiled, if not in this process
    earlier: FittedModel | None = None  # whose weights to start from
    anchored: bool = False  # whether also to keep its labels and features, and to penalise only the change
    finished_run: str | None = None  # the saved run that the estimator has finished, and so may replace
    task: Decoder | None = None  # whose measure the development data is scored by
    columns: Mapping[str, Any] = field(default_factory=dict)  # the options by which a table was read

    takes_margins: ClassVar[bool] = True

    def build_structure(self, settings: Settings, more_labels: Sequence[Labels] = ()) -> tuple[Structure, Gold]:
        """Choose the templates, find the labels, and encode the gold."""
        if not self.batch.size:
            raise DataError("there is no token to train on")
        templates, scheme = settings.templates_for(self.batch)
        if not (self.takes_margins and settings.objective == "likelihood" and settings.trainer_for(templates).sums):
            templates = without_margins(templates)
        kept = self.earlier.structure if self.earlier and self.anchored else None
        hidden = hidden_layers(settings.hidden_states, templates)
        labels = [*(kept.layers if kept else ()), *more_labels, *hidden]
        options = Options(settings.boundaries, scheme, earlier=labels, hidden=[layer.name for layer in hidden])
        structure, evidence = structure_class(templates).build(templates, self.batch, self.y, options)
        structure.inference = settings.inference_for(structure, any(layer.mask is not None for layer in evidence))
        if kept:
            structure.on_documents |= kept.on_documents
        else:
            derived = {layer.name for layer in structure.layers if layer.source}
            check_coverage([template for template in templates if template.layers[-1] not in derived], self.batch)
        if isinstance(self.batch, Texts) and structure.layers[0].classes == ["O"]:
            raise DataError("no text has a span to learn from")
        weights = self._instance_weights()
        unit = float(weights[weights > 0].mean())
        return structure, Gold(evidence, weights / unit, unit)

    def _instance_weights(self) -> Array:
        if self.sample_weight is None:
            return np.ones(len(self.batch))
        weights = checked_sample_weight(self.sample_weight, len(self.batch))
        if not weights.any():
            raise DataError("every sample weight is 0")
        return weights

    # Data that holds more than labels overrides the rest.

    def pairs(self, settings: Settings) -> str | int:
        """Which (feature, label) pairs get a weight."""
        return settings.pairs

    def noise(self, model: FittedModel, gold: Gold, scales: Array, seed: int) -> Array | None:
        """What to add to the starting weights, so that hidden states come to differ."""
        return starting_noise(model, gold.evidence, self.earlier, scales, seed)

    def complete(self, problem: Problem, structure: Structure) -> Problem:
        """Add to the labels' loss whatever else there is to learn from."""
        return problem

    def fingerprint(self) -> str:
        """What tells these data from others with the same inputs and labels."""
        return repr(self.dev is None)
