"""Constituency parsing of tagged sentences."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, cast

from gmcrf.errors import DataError, DataWarning
from gmcrf.features.fields import column, word
from gmcrf.features.spans import span_count, span_length, span_text
from gmcrf.io.brackets.bracket_file import BracketFile, read_brackets
from gmcrf.io.brackets.constituents import Bracket, Parsed, as_evalb_counts, bracketed, has_words, to_treebank
from gmcrf.io.brackets.tagged import read_tagged
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.writing import writer
from gmcrf.metrics.brackets import bracket_scores
from gmcrf.model.crf import CRF
from gmcrf.model.fitted import FittedModel
from gmcrf.model.inputs import as_sequence
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.constituency.cky import LONGEST_PARSED
from gmcrf.structures.constituency.structure import Parser
from gmcrf.structures.constituency.templates import Brackets, Rules
from gmcrf.structures.distribution import Distribution
from gmcrf.tasks.base import FIT, Fit, Task, task_of
from gmcrf.tasks.encoders import with_encoder
from gmcrf.tasks.trees import distribution_of, pass_on_if_empty, require_trees

__all__ = ["estimator", "evaluate", "scores", "tag", "train"]

# Chosen on development data.
TUNED: dict[str, Any] = {"c1": 0.02, "c2": 0.3, "min_count": 2, "tol": 1e-2}
RATE, EPOCHS = 0.07, 6

SHORT = 40  # words; evalb reports on such sentences apart
SENTENCES_AT_ONCE = 1000
_UNDER_X = "its words are written under one X"


def _templates() -> list[Cliques]:
    """Make the built-in templates, which read words in column 0 and tags in column 1."""
    tag, lower = column(1), word.lower()
    first, last, length = tag.of(0), tag, span_length(1, 2, 3, 4, 5, 7, 10, 15, 20)
    before, after = first[-1], last[1]
    verbs, commas = span_count(tag.matches("^V|^MD"), 2), span_count(word.matches("^,$"), 2)
    whole = [
        [length, first & last, before & after, first & after, before & last, before & first & last & after],
        [
            length & first & last,
            span_text(tag, 5),
            first & verbs & commas,
            first & after & span_count(tag.matches("CC")),
        ],
        [lower.of(0) & after & length, lower.of(0)[-1] & lower.of(0) & after],
    ]
    split = [
        [tag.window(-1, 0), tag.window(-2, 1, n=2), tag.window(-2, 1, n=3)],
        [lower.window(-1, 0), lower[-1] & lower, tag[-1] & lower, lower[-1] & tag],
    ]
    return [Brackets(_of_an_end(0, -1), _of_an_end(-1, 1), whole), Rules(split)]


def _of_an_end(member: int, out: int) -> list[Any]:
    """`out` is the offset of the word beyond that end of the span."""
    tag, lower, shape = column(1).of(member), word.lower().of(member), word.shape().of(member)
    return [
        [tag.window(-1, 1), tag.window(-1, 1, n=2), tag.window(-1, 1, n=3), tag & tag[out] & tag[2 * out]],
        [lower, lower[out], [lower & other for other in tag.window(-1, 1)], lower[out] & tag],
        [lower.suffix(3) & tag, shape & shape[out]],
    ]


def _at_both_ends(encoder: Any) -> list[Any]:
    return [encoder.of(0), encoder]


def estimator(**params: Any) -> CRF:
    """The CRF that `train` fits. Its X and y are those of `gmcrf.read_treebank`."""
    from gmcrf.training.optimizers.online import AdaGrad

    if params.get("trainer", "adagrad") == "adagrad":
        params = {"max_iter": EPOCHS, **params, "trainer": AdaGrad(rate=RATE)}
    return CRF(_templates(), **(TUNED | params))


def scores(model: CRF, X: Sequence[Any], y: Sequence[Any]) -> dict[str, Any]:
    """Labelled brackets as evalb counts them with COLLINS.prm: of all sentences, and again of the "short" ones.

    The bracket around a tree never counts, whereas that file deletes it only if it is called TOP.
    """
    return compare(X, y, model.predict(X))


def compare(sentences: Sequence[Any], gold: Sequence[Any], parses: Sequence[Any]) -> dict[str, Any]:
    """The `scores` of any parser's trees."""
    true, predicted = (
        [as_evalb_counts(*pair) for pair in zip(sentences, trees, strict=True)] for trees in (gold, parses)
    )

    def over(chosen: Sequence[int]) -> dict[str, Any]:
        words = sum(len(sentences[s]) for s in chosen)
        return bracket_scores([true[s] for s in chosen], [predicted[s] for s in chosen], words)

    scored = [s for s, sentence in enumerate(sentences) if has_words(sentence)]
    short = over([s for s in scored if len(sentences[s]) <= SHORT])
    del short["labels"], short["scheme"], short["confusion"]
    return over(scored) | {"short": short | {"longest": SHORT}}


def train(
    source: Source,
    dev: Source | None = None,
    *,
    encoding: str = "utf-8",
    emitter: str | None = None,
    fine_tune: bool = False,
    device: str | None = None,
    fit: Fit = FIT,
    **params: Any,
) -> CRF:
    """Train a parser.

    Args:
        source: A file of brackets.
        dev: Development data, scored at each iteration as `evaluate` scores it.
        encoding: The files' text encoding.
        emitter: A Hugging Face encoder, by its name or folder, whose vectors join the features.
        fine_tune: Train the encoder too.
        device: Where it runs in training, such as "cuda".
        fit: `gmcrf.CRF.tune` also searches for the penalties.
        params: Parameters of `gmcrf.CRF`.

    Returns:
        The fitted model.
    """
    brackets = read_brackets(require_trees(source), encoding)
    model = with_encoder(estimator(**params), emitter, fine_tune, device, params, _at_both_ends, Brackets)
    examples = _parsable(brackets, source)
    model.task_ = Parsing(sorted({tag for sentence in examples.sentences for _, tag in sentence}), brackets.wrapper)
    held_out = () if dev is None else _parsable(read_brackets(require_trees(dev), encoding), dev)
    return fit(model, *examples, *held_out)


def tag(model: CRF, source: Source, output: Output, *, encoding: str = "utf-8", confidence: bool = False) -> None:
    """Write a tree on each line. A sentence that is too long gets a flat one, so that the lines stay in step.

    Args:
        model: A model of this task.
        source: A path or a binary file.
        output: A path, which is replaced in one step at the end, or a binary file.
        encoding: The input's text encoding.
        confidence: Whether to add each bracket's probability.
    """
    task = task_of(model, Parsing)
    with writer(output, source) as write:
        if (given := pass_on_if_empty(source, write)) is None:
            return
        for sentences, places, wrapper in read_tagged(given, frozenset(task.tags), encoding):
            wrapper = task.wrapper if isinstance(wrapper, bool) else wrapper
            parsable = _without_long(model, sentences, places, _UNDER_X)
            for begin in range(0, len(sentences), SENTENCES_AT_ONCE):
                batch = slice(begin, begin + SENTENCES_AT_ONCE)
                trees = model.predict(parsable[batch])
                if confidence:
                    trees = list(map(_with_confidence, trees, model.predict_marginals(parsable[batch])))
                trees = _with_flat_trees(sentences[batch], parsable[batch], trees)
                write("".join(bracketed(*pair, wrapper) + "\n" for pair in zip(sentences[batch], trees)).encode())


def evaluate(model: CRF, source: Source, *, encoding: str = "utf-8") -> dict[str, Any]:
    """Score a parser against a file of brackets.

    Args:
        model: A model of this task.
        source: A path or a binary file.
        encoding: Its text encoding.

    Returns:
        The table of `scores`.
    """
    task_of(model, Parsing)
    brackets = read_brackets(require_trees(source), encoding)
    sentences, gold = _gold_trees(brackets, source)
    usable = _without_long(model, sentences, brackets.nodes.places, "all its brackets count as missed")
    return compare(sentences, gold, model.predict(usable))


@dataclass(frozen=True)
class Parsing(Task):
    """The task of a parser."""

    tags: list[str]  # of the training words, by which to find the tags in a file
    wrapper: str | None  # the bracket around each training tree

    name = "parse"
    train, tag, evaluate = staticmethod(train), staticmethod(tag), staticmethod(evaluate)

    def predict(self, model: CRF, X: Iterable[Any], allowed: Iterable[Any] | None) -> list[list[Bracket]]:
        if allowed is not None:
            return distribution_of(model, X, allowed).best()
        sentences = as_sequence(X)
        parsable = _without_long(model, sentences, "sequence {}".format, _UNDER_X)
        return _with_flat_trees(sentences, parsable, distribution_of(model, parsable).best())

    def dev_score(self, fitted: FittedModel, distribution: Distribution, X: Any, y: Sequence[Any]) -> float:
        return compare(X, y, distribution.best())["f1"]


def _with_flat_trees(sentences: Sequence[Any], parsable: Sequence[Any], trees: list[Any]) -> list[list[Bracket]]:
    """Put one X over each sentence that `_without_long` has taken out."""
    triples = zip(sentences, parsable, trees)
    return [tree if len(kept) == len(words) else [(0, len(words), "X")] for words, kept, tree in triples]


def _with_confidence(tree: list[Bracket], marginals: dict[Bracket, float]) -> list[Bracket]:
    return [(*span[:2], f"{span[2]}:{min(marginals.get(span, 0), 1):.4f}") for span in tree]


def _gold_trees(brackets: BracketFile, source: Source) -> Parsed:
    treebank = to_treebank(brackets)
    if not any(treebank.trees):
        raise DataError(f"{name_of(source)}: the file has no trees with phrases")
    return treebank


def _check_lengths(sentences: Sequence[Any], limit: int, places: Callable[[int], str], outcome: str) -> list[bool]:
    for s, sentence in enumerate(sentences):
        if len(sentence) > limit:
            message = f"{places(s)}: the sentence has {len(sentence):,} words, past the limit of {limit}; {outcome}"
            warnings.warn(message, DataWarning, stacklevel=4)
    return [len(sentence) <= limit for sentence in sentences]


def _without_long(model: CRF, sentences: Sequence[Any], places: Callable[[int], str], outcome: str) -> list[Any]:
    """Put an empty sentence in place of each that is too long, with a warning that tells the `outcome`."""
    fits = _check_lengths(sentences, cast(Parser, model.fitted_.structure).longest, places, outcome)
    return [sentence if is_short else [] for sentence, is_short in zip(sentences, fits)]


def _parsable(brackets: BracketFile, source: Source) -> Parsed:
    sentences, trees = _gold_trees(brackets, source)
    fits = _check_lengths(sentences, LONGEST_PARSED, brackets.nodes.places, "it is left out")
    return Parsed(list(compress(sentences, fits)), list(compress(trees, fits)))
