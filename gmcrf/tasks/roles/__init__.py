"""Semantic roles on constituency and dependency trees. docs/roles.md is the guide."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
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
from gmcrf.tasks.recipes import Fit, edges, fitted
from gmcrf.tasks.roles.answers import Argument, Predicate, answers, packed_words
from gmcrf.tasks.roles.candidates import instances
from gmcrf.tasks.roles.columns import Lexicon, described, lexicon_of, marked
from gmcrf.tasks.roles.features import OF_CANDIDATES, OF_PREDICATES
from gmcrf.tasks.roles.labelling import Found, Labeller, schemes_of, word_trees
from gmcrf.tasks.roles.scoring import score, score_predicates
from gmcrf.tasks.sources import to_tag, with_trees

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
    fit: Fit = fitted,
    **params: Any,
) -> CRF:
    """A model of roles, with a classifier that finds predicates. `params` are those of `gmcrf.CRF`."""
    gold = read_roles(with_trees(source), encoding, gold=True).propositions
    kind, lexicon = gold.syntax.kind, lexicon_of(gold)
    templates = [Nodes(OF_CANDIDATES[kind]), *edges(structure or STRUCTURES[kind])]
    data: tuple[Any, ...] = examples(gold, lexicon)
    if dev is not None:
        held_out = read_roles(with_trees(dev), encoding, gold=True).propositions
        if held_out.syntax.kind != kind:
            raise DataError(f"{name_of(dev)}: these are {held_out.syntax.kind} trees, but training is on {kind} trees")
        data += examples(held_out, lexicon)
    finder = _finder(gold, described(gold.syntax, lexicon), params.get("n_jobs"))
    model = fit(CRF(templates, **TUNED | params), *data)
    schemes = {name: sorted(counts) for name, counts in schemes_of(gold.syntax).items()}
    model.task_ = {"name": "roles", "trees": kind, "schemes": schemes, "lexicon": lexicon, "finder": finder}
    return model


def examples(gold: Propositions, lexicon: Lexicon) -> tuple[Trees, list[list[str]]]:
    """(a pruned tree for each predicate, its labels)."""
    sentences = marked(gold.syntax, described(gold.syntax, lexicon), gold.predicates)
    found = instances(gold.syntax, sentences, gold.predicates)
    return found.trees, found.labels(gold.arguments)


def _finder(gold: Propositions, sentences: WholeTrees, n_jobs: int | None) -> FittedModel:
    trees = word_trees(gold.syntax, sentences, gold.unlabelled)
    is_predicate = np.isin(trees.kept, gold.syntax.words[gold.predicates])
    labels = [own.tolist() for own in np.split(is_predicate, trees.offsets[1:-1])]
    return CRF([Nodes(OF_PREDICATES[gold.syntax.kind])], n_jobs=n_jobs, **FINDER).fit(trees, labels).fitted_


def predict(
    model: CRF,
    sentences: Source | Iterable[Tree],
    predicates: Sequence[Iterable[int]] | None = None,
    *,
    encoding: str = "utf-8",
) -> list[list[Predicate]]:
    """Each sentence's predicates with their arguments, from a file or from trees.

    `predicates` lists their positions in each sentence. By default they are those that the file marks, or if there
    are none, those that the model finds.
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
        return answers(_found(model, given))
    return answers(Labeller(model, given.syntax).roles(packed_words(given.syntax, predicates)))


def _found(model: CRF, given: Propositions) -> Found:
    labeller = Labeller(model, given.syntax)
    return labeller.roles(given.predicates if len(given.predicates) else labeller.predicates())


def tag(model: CRF, source: Source, output: Output, *, encoding: str = "utf-8", confidence: bool = False) -> None:
    """Write the file back with predicted role columns. With `confidence`, a role reads ARG0:0.9871."""
    with writer(output, source) as write:
        if (given := to_tag(source, write)) is None:
            return
        file = read_roles(given, encoding)
        found, _, probabilities = _found(model, file.propositions)
        if confidence:
            roles = [f"{role}:{probability:.4f}" for role, probability in zip(found.arguments.roles, probabilities)]
            found = replace(found, arguments=found.arguments._replace(roles=roles))
        write(file.labelled(found).encode(encoding))


def evaluate(model: CRF, source: Source, *, encoding: str = "utf-8") -> dict[str, Any]:
    """Scores with the file's predicates; and with the model's own, `end_to_end_f1` and `predicate_f1`."""
    gold = read_roles(with_trees(source), encoding, gold=True).propositions
    labeller = Labeller(model, gold.syntax)
    own = labeller.roles(labeller.predicates(gold.unlabelled)).propositions
    scores = score(gold, labeller.roles(gold.predicates).propositions)
    return scores | {"end_to_end_f1": score(gold, own)["f1"], "predicate_f1": score_predicates(gold, own)}
