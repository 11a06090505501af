"""Function tags, such as SBJ and TMP, on the phrases of constituency trees."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from gmcrf._kernels import packing
from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Column
from gmcrf.data.trees import Trees
from gmcrf.errors import DataError
from gmcrf.features.fields import bias, column, word
from gmcrf.features.trees import children, descendants, first_child, head, last_child, left, parent, position, right
from gmcrf.io.brackets.bracket_file import BracketFile, category, read_brackets
from gmcrf.io.brackets.heads import head_words
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.writing import writer
from gmcrf.metrics import tags as scoring
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.cliques import Nodes
from gmcrf.structures.distribution import Distribution
from gmcrf.tasks.base import FIT, Fit, Task, task_of
from gmcrf.tasks.encoders import with_encoder
from gmcrf.tasks.trees import distribution_of, edges, pass_on_if_empty, require_trees

__all__ = ["estimator", "evaluate", "features", "predict", "read", "scores", "tag", "train"]

UNTAGGED = "-"  # the label of a phrase without function tags
UNTAGGED_SHARE = 0.7  # of its probability counts, so that recall keeps up with precision
STRUCTURE = "independent"
TUNED: dict[str, Any] = {"c1": 0.1, "c2": 2.5, "tol": 1e-2}  # chosen on development data

_SUFFIX = re.compile(r"[-=][^-=]*")
_TAG = re.compile(r"-(?!\d+$).+")


def features() -> list[Any]:
    """The built-in features. The trees of `read` hold only bare categories, words and content heads."""
    tag, lower = column("tag"), word.lower()
    head_word, head_tag = head(lower), head(tag)
    governor, governor_tag = parent(head_word), parent(head_tag)
    complement = last_child(head_word)
    content = column("content").lower()  # such as a preposition's object, or the verb after an auxiliary
    content_shape = column("content").shape(2)
    place, headed = tag & parent(tag), tag & head_word
    surroundings: list[list[Any]] = [
        [left(tag), right(tag), left(tag) & right(tag), left(tag) & left(left(tag)), right(tag) & right(right(tag))],
        [parent(parent(tag)), parent(left(tag)), parent(right(tag)), position, first_child(tag) & last_child(tag)],
        [
            head_word,
            head_tag,
            head_word.shape(),
            head_word.prefix(4),
            head_word.suffix(3),
            left(lower) & right(lower) & head_word.shape(),
        ],
        [left(head_word), right(head_word), governor, governor_tag, parent(governor), governor & parent(governor)],
        [governor & left(tag), governor & parent(governor_tag) & head_word.suffix(3)],
        [head_word & other for other in (governor, governor_tag, left(tag), left(head_word), parent(left(head_word)))],
    ]
    companions = [
        [governor, governor_tag, parent(governor), parent(parent(left(head_word)))],
        [complement, complement.suffix(3), complement.shape(), last_child(head_tag)],
        [last_child(first_child(head_word)), last_child(complement), content, content.prefix(4), content.suffix(3)],
    ]
    return [
        [bias, tag, place, headed, head_word, complement, children(tag), children(head_word)],
        [tag & complement, tag & first_child(head_word), tag & head_word.suffix(3)],
        [content, content.prefix(4), content.prefix(6), content.suffix(3), content.suffix(4), content_shape],
        [parent(content), parent(content).prefix(5), left(content)],
        [tag & content, tag & content.prefix(4), place & content.prefix(5)],
        [place & head_word & feature for feature in (content, content_shape, column("content_tag"))],
        [descendants(field, 3) for field in (lower, lower.prefix(4), word.shape(2))],
        [descendants(field, 2) for field in (lower.suffix(3), tag)],
        [place & feature for row in surroundings for feature in row],
        [headed & feature for row in companions for feature in row],
    ]


def estimator(structure: str | None = None, **params: Any) -> CRF:
    """The CRF that `train` fits."""
    return CRF([Nodes(features()), *edges(structure or STRUCTURE)], **(TUNED | params))


def read(source: Source, *, encoding: str = "utf-8") -> tuple[Trees, list[list[str]]]:
    """The trees of a file of brackets, whose tokens are their phrases, and each phrase's tags, such as LOC-PRD."""
    return _examples(read_brackets(source, encoding))


def _examples(brackets: BracketFile) -> tuple[Trees, list[list[str]]]:
    trees, nodes = _phrases(brackets)
    types, codes = brackets.nodes.columns["label"]
    return trees, packing.take_nested([_tag_set(label) for label in types], codes[nodes], trees.offsets)


def predict(model: CRF, X: Trees) -> list[list[str]]:
    """Give each phrase its most probable set of tags, with a lean towards tagging.

    A model from `train` does this in `model.predict`. This function also does it for a model of your head_word.
    """
    return distribution_of(model, X).best(_loss)


def _loss(true: str, predicted: str) -> float:
    """A right label gains 1, unless it only says that there is no tag."""
    if predicted != true:
        return 0
    return -UNTAGGED_SHARE if true == UNTAGGED else -1


def _write_tags(model: CRF, brackets: BracketFile) -> str:
    """Return the text with predicted function tags in place of any that its phrases had."""
    trees, nodes = _phrases(brackets)
    types, codes = brackets.nodes.columns["label"]
    pairs = list(zip(codes[nodes].tolist(), (tags for tree in predict(model, trees) for tags in tree)))
    label_of = {(code, tags): _with_tags(types[code], tags) for code, tags in set(pairs)}
    return brackets.relabelled(nodes, [label_of[pair] for pair in pairs])


def scores(model: CRF, X: Trees, y: list[list[str]]) -> dict[str, Any]:
    """Score `predict` by F1 over whole tag sets, leaving out untagged phrases. The accuracies count all phrases."""
    return _compare(y, predict(model, X))


def _compare(gold: Sequence[list[str]], predicted: Sequence[list[str]]) -> dict[str, Any]:
    """A tagged phrase is scored as a span of one token."""
    as_spans = (
        [["O" if tags == UNTAGGED else f"B-{tags}" for tags in tree] for tree in labels] for labels in (gold, predicted)
    )
    return scoring.evaluate(*as_spans, scheme="IOB2") | {"scheme": "plain", "background": [UNTAGGED]}


def _of_head(encoder: Any) -> list[Any]:
    return [encoder.at("head")]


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
    """Train a model of function tags.

    Args:
        source: A file of brackets.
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
    model = with_encoder(estimator(structure, **params), emitter, fine_tune, device, params, _of_head)
    model.task_ = FunctionTagging()
    held_out = () if dev is None else _read_gold(dev, encoding)
    return fit(model, *_read_gold(source, encoding), *held_out)


def tag(model: CRF, source: Source, output: Output, *, encoding: str = "utf-8", confidence: bool = False) -> None:
    """Write the brackets back with the predicted function tags.

    Args:
        model: A model of this task.
        source: A path or a binary file.
        output: A path, which is replaced in one step at the end, or a binary file.
        encoding: The input's text encoding.
        confidence: Refused, since brackets have no place for it.
    """
    _check(model)
    if confidence:
        raise DataError("--confidence: brackets have no place for it; use predict_marginals from Python")
    with writer(output, source) as write:
        if (given := pass_on_if_empty(source, write)) is not None:
            write(_write_tags(model, read_brackets(given, encoding)).encode())


def evaluate(model: CRF, source: Source, *, encoding: str = "utf-8") -> dict[str, Any]:
    """Score a model against a file of brackets.

    Args:
        model: A model of this task.
        source: A path or a binary file.
        encoding: Its text encoding.

    Returns:
        The table of `scores`.
    """
    _check(model)
    return scores(model, *_read_gold(source, encoding))


@dataclass(frozen=True)
class FunctionTagging(Task):
    """The task of a model of function tags."""

    name = "functions"
    train, tag, evaluate = staticmethod(train), staticmethod(tag), staticmethod(evaluate)

    def predict(self, model: CRF, X: Trees, allowed: Iterable[Any] | None) -> list[list[str]]:
        return distribution_of(model, X, allowed).best(_loss)

    def dev_score(self, fitted: FittedModel, distribution: Distribution, X: Trees, y: Sequence[list[str]]) -> float:
        return _compare(y, distribution.best(_loss))["f1"]


def _check(model: CRF) -> None:
    """A model of the user's own, fitted to what `read` gives, has no task."""
    if model.task_ is not None:
        task_of(model, FunctionTagging)


def _read_gold(source: Source, encoding: str) -> tuple[Trees, list[list[str]]]:
    brackets = read_brackets(require_trees(source), encoding)
    if all(_tag_set(label) == UNTAGGED for label in brackets.nodes.columns["label"].types):
        raise DataError(f"{name_of(source)}: no phrase has a function tag, such as the SBJ of NP-SBJ")
    return _examples(brackets)


def _phrases(brackets: BracketFile) -> tuple[Trees, Array]:
    """The trees with only their phrases as tokens, and each token's node in the text."""
    syntax, nodes = brackets.syntax(unwrap=True)
    content = head_words(syntax.parents, syntax.columns["tag"], content=True)
    for name, (types, codes) in {"content": syntax.columns["word"], "content_tag": syntax.columns["tag"]}.items():
        syntax.columns[name] = Column(types, codes[content])
    is_phrase = ~brackets.is_word[nodes]
    return Trees(syntax, is_phrase), nodes[is_phrase]


def _suffixes(label: str) -> list[str]:
    """-SBJ, -1 and =2 for NP-SBJ-1=2."""
    return _SUFFIX.findall(label, len(category(label)))


def _tag_set(label: str) -> str:
    return "-".join(sorted({suffix[1:] for suffix in _suffixes(label) if _TAG.match(suffix)})) or UNTAGGED


def _with_tags(label: str, tags: str) -> str:
    if tags == _tag_set(label):
        return label
    indices = [suffix for suffix in _suffixes(label) if not _TAG.match(suffix)]
    return "".join([category(label), f"-{tags}" * (tags != UNTAGGED), *indices])
