"""Semantic roles on constituency and dependency trees. docs/roles.md is the guide."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from gmcrf.data.trees import Tree, Trees, WholeTrees
from gmcrf.errors import DataError
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.roles.propositions import Propositions, Syntax
from gmcrf.io.roles.role_files import read_roles
from gmcrf.io.writing import writer
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.cliques import Nodes
from gmcrf.structures.distribution import Distribution
from gmcrf.tasks.base import FIT, Fit, Task, task_of
from gmcrf.tasks.encoders import with_encoder
from gmcrf.tasks.roles.answers import Argument, Predicate, answers, packed_words
from gmcrf.tasks.roles.candidates import instances
from gmcrf.tasks.roles.columns import Lexicon, lexicon_of, mark_predicates, with_feature_columns
from gmcrf.tasks.roles.features import OF_CANDIDATES, OF_PREDICATES
from gmcrf.tasks.roles.labelling import Labeller, PredictedRoles, RoleModel, schemes_of, word_trees
from gmcrf.tasks.roles.scoring import GoldRoles, argument_f1, score, score_predicates
from gmcrf.tasks.trees import edges, pass_on_if_empty, require_trees

__all__ = ["Argument", "Predicate", "evaluate", "predict", "tag", "train"]

# Chosen on development data.
STRUCTURES = {"constituency": "siblings", "dependency": "siblings"}
TUNED: dict[str, Any] = {"c2": 0.3, "tol": 2e-2}
FINDER: dict[str, Any] = {"c2": 0.3, "tol": 1e-2}


def train(
    source: Source,
    dev: Source | None = None,
    *,
    encoding: str = "utf-8",
    structure: str | None = None,
    emitter: str | None = None,
    fine_tune: bool = False,
    device: str | None = None,
    fit: Fit = FIT,
    **params: Any,
) -> CRF:
    """Train a model of roles, with a classifier that finds predicates.

    Args:
        source: A file of CoNLL-2005, CoNLL-2012 or Universal Propositions.
        dev: Development data, scored at each iteration as `evaluate` scores it.
        encoding: The files' text encoding.
        structure: "independent", "parent-child", "siblings" or "triangles".
        emitter: A Hugging Face encoder, by its name or folder, whose vectors join the features.
        fine_tune: Train the encoder too.
        device: Where it runs in training, such as "cuda".
        fit: `gmcrf.CRF.tune` also searches for the penalties.
        params: Parameters of `gmcrf.CRF`.

    Returns:
        The fitted model.
    """
    gold = read_roles(require_trees(source), encoding, gold=True).propositions
    kind, lexicon = gold.syntax.kind, lexicon_of(gold)
    templates = [Nodes(OF_CANDIDATES[kind]), *edges(structure or STRUCTURES[kind])]
    data: tuple[Any, ...] = examples(gold, lexicon)
    if dev is not None:
        held_out = read_roles(require_trees(dev), encoding, gold=True).propositions
        if held_out.syntax.kind != kind:
            raise DataError(f"{name_of(dev)}: these are {held_out.syntax.kind} trees, but training is on {kind} trees")
        data += examples(held_out, lexicon)
    finder = _finder(gold, with_feature_columns(gold.syntax, lexicon), params.get("n_jobs"))
    schemes = {name: sorted(counts) for name, counts in schemes_of(gold.syntax).items()}
    model = with_encoder(CRF(templates, **TUNED | params), emitter, fine_tune, device, params, _with_predicate)
    model.task_ = RoleLabelling(kind, schemes, lexicon, finder)
    return fit(model, *data)


def _with_predicate(encoder: Any) -> list[Any]:
    return [encoder.at("head"), encoder.at("focus")]


def examples(gold: Propositions, lexicon: Lexicon) -> tuple[Trees, list[GoldRoles]]:
    """Return a pruned tree for each predicate, and the labels of each."""
    sentences = mark_predicates(gold.syntax, with_feature_columns(gold.syntax, lexicon), gold.predicates)
    pruned = instances(gold.syntax, sentences, gold.predicates)
    return pruned.trees, [GoldRoles(labels, n, pruned, gold) for n, labels in enumerate(pruned.labels(gold.arguments))]


def _finder(gold: Propositions, sentences: WholeTrees, n_jobs: int | None) -> FittedModel:
    trees = word_trees(gold.syntax, sentences, gold.unlabelled)
    is_predicate = np.isin(trees.kept, gold.syntax.words[gold.predicates])
    labels = [tree.tolist() for tree in np.split(is_predicate, trees.offsets[1:-1])]
    return CRF([Nodes(OF_PREDICATES[gold.syntax.kind])], n_jobs=n_jobs, **FINDER).fit(trees, labels).fitted_


def predict(
    model: CRF,
    sentences: Source | Iterable[Tree],
    predicates: Sequence[Iterable[int]] | None = None,
    *,
    encoding: str = "utf-8",
) -> list[list[Predicate]]:
    """Find each sentence's predicates and their arguments. `model.predict(sentences)` does the same.

    Args:
        model: A model of roles.
        sentences: A path or a binary file, or trees.
        predicates: Their positions in each sentence. By default they are those that the file marks, or if there are
            none, those that the model finds.
        encoding: The file's text encoding.

    Returns:
        A list of `Predicate` for each sentence.
    """
    if isinstance(sentences, str | os.PathLike) or hasattr(sentences, "read"):
        given = read_roles(cast(Source, sentences), encoding).propositions
    elif isinstance(sentences, Tree):
        raise DataError("this is one tree; pass a list of trees")
    elif trees := list(sentences):
        given = Propositions.none(Syntax.of(trees))
    else:
        return []
    if predicates is None:
        return answers(_label(model, given))
    return answers(_labeller(model, given.syntax).roles(packed_words(given.syntax, predicates)))


def _labeller(model: CRF, syntax: Syntax) -> Labeller:
    return Labeller(model, task_of(model, RoleLabelling), syntax)


def _label(model: CRF, given: Propositions) -> PredictedRoles:
    labeller = _labeller(model, given.syntax)
    return labeller.roles(given.predicates if len(given.predicates) else labeller.predicates())


def tag(model: CRF, source: Source, output: Output, *, encoding: str = "utf-8", confidence: bool = False) -> None:
    """Write the file back with predicted role columns.

    Args:
        model: A model of this task.
        source: A path or a binary file.
        output: A path, which is replaced in one step at the end, or a binary file.
        encoding: The input's text encoding.
        confidence: Whether a role reads as ARG0:0.9871 does.
    """
    with writer(output, source) as write:
        if (given := pass_on_if_empty(source, write)) is None:
            return
        file = read_roles(given, encoding)
        predicted, _, probabilities = _label(model, file.propositions)
        if confidence:
            roles = [f"{role}:{chance:.4f}" for role, chance in zip(predicted.arguments.roles, probabilities)]
            predicted = replace(predicted, arguments=predicted.arguments._replace(roles=roles))
        write(file.labelled(predicted).encode(encoding))


def evaluate(model: CRF, source: Source, *, encoding: str = "utf-8") -> dict[str, Any]:
    """Score a model against the roles of a file.

    Args:
        model: A model of this task.
        source: A path or a binary file.
        encoding: Its text encoding.

    Returns:
        The scores with the file's predicates; and with the model's own, `end_to_end_f1` and `predicate_f1`.
    """
    gold = read_roles(require_trees(source), encoding, gold=True).propositions
    labeller = _labeller(model, gold.syntax)
    unaided = labeller.roles(labeller.predicates(gold.unlabelled)).propositions
    scores = score(gold, labeller.roles(gold.predicates).propositions)
    return scores | {"end_to_end_f1": score(gold, unaided)["f1"], "predicate_f1": score_predicates(gold, unaided)}


@dataclass(frozen=True)
class RoleLabelling(RoleModel, Task):
    """The task of a model of roles."""

    name = "roles"
    train, tag, evaluate = staticmethod(train), staticmethod(tag), staticmethod(evaluate)

    def predict(self, model: CRF, X: Source | Iterable[Tree], allowed: Iterable[Any] | None) -> list[list[Predicate]]:
        if allowed is not None:
            raise DataError("a model of roles takes no `allowed`; name the predicates in gmcrf.tasks.roles.predict")
        return predict(model, X)

    def dev_score(self, fitted: FittedModel, distribution: Distribution, X: Trees, y: Sequence[GoldRoles]) -> float:
        return argument_f1(fitted, distribution, X, y)
