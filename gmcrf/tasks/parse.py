"""Constituency parsing of tagged sentences."""

import warnings
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, cast

from gmcrf.errors import DataError, DataWarning
from gmcrf.features.fields import column, word
from gmcrf.features.spans import span_count, span_length, span_text
from gmcrf.io.brackets.bracket_file import BracketFile, read_brackets
from gmcrf.io.brackets.constituents import Bracket, Parsed, as_evalb_counts, bracketed, has_words, parsed
from gmcrf.io.brackets.tagged import read_tagged
from gmcrf.io.files import Output, Source, name_of
from gmcrf.io.writing import writer
from gmcrf.metrics.brackets import bracket_scores
from gmcrf.model.crf import CRF
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.constituency.cky import LONGEST_PARSED
from gmcrf.structures.constituency.structure import Parser
from gmcrf.structures.constituency.templates import Brackets, Rules
from gmcrf.tasks.recipes import Fit, fitted, task_of
from gmcrf.tasks.sources import unless_empty, with_trees

__all__ = ["estimator", "evaluate", "scores", "tag", "train"]

# Chosen on development data.
TUNED: dict[str, Any] = {"c1": 0.02, "c2": 0.3, "min_count": 2, "tol": 1e-2}
RATE, EPOCHS = 0.07, 6

SHORT = 40  # words; evalb reports on such sentences apart
SENTENCES_AT_ONCE = 1000


def _templates() -> list[Cliques]:
    """They read words in column 0 and tags in column 1."""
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


def compare(sentences: Sequence[Any], gold: Sequence[Any], found: Sequence[Any]) -> dict[str, Any]:
    """The `scores` of any parser's trees."""
    true, predicted = (
        [as_evalb_counts(*pair) for pair in zip(sentences, trees, strict=True)] for trees in (gold, found)
    )

    def over(chosen: Sequence[int]) -> dict[str, Any]:
        words = sum(len(sentences[s]) for s in chosen)
        return bracket_scores([true[s] for s in chosen], [predicted[s] for s in chosen], words)

    scored = [s for s, sentence in enumerate(sentences) if has_words(sentence)]
    short = over([s for s in scored if len(sentences[s]) <= SHORT])
    del short["labels"], short["scheme"], short["confusion"]
    return over(scored) | {"short": short | {"longest": SHORT}}


def train(
    source: Source, dev: Source | None = None, *, encoding: str = "utf-8", fit: Fit = fitted, **params: Any
) -> CRF:
    """A parser of the trees in a file of brackets. `params` are those of `gmcrf.CRF`."""
    brackets = read_brackets(with_trees(source), encoding)
    examples = _parsable(brackets, source)
    held_out = () if dev is None else _parsable(read_brackets(with_trees(dev), encoding), dev)
    model = fit(estimator(**params), *examples, *held_out)
    tags = sorted({tag for sentence in examples.sentences for _, tag in sentence})
    model.task_ = {"name": "parse", "tags": tags, "wrapper": brackets.wrapper}
    return model


def tag(model: CRF, source: Source, output: Output, *, encoding: str = "utf-8", confidence: bool = False) -> None:
    """One tree on each line. A sentence that is too long gets a flat one, so that the lines stay in step."""
    task = task_of(model, "parse")
    with writer(output, source) as write:
        if (given := unless_empty(source, write)) is None:
            return
        for sentences, places, wrapper in read_tagged(given, frozenset(task["tags"]), encoding):
            wrapper = task["wrapper"] if isinstance(wrapper, bool) else wrapper
            parsable = _without_long(model, sentences, places, "its words are written under one X")
            for begin in range(0, len(sentences), SENTENCES_AT_ONCE):
                some, usable = (own[begin : begin + SENTENCES_AT_ONCE] for own in (sentences, parsable))
                trees = model.predict(usable)
                if confidence:
                    trees = list(map(_with_confidence, trees, model.predict_marginals(usable)))
                lines = (
                    bracketed(words, tree if own or not words else [(0, len(words), "X")], wrapper) + "\n"
                    for words, own, tree in zip(some, usable, trees)
                )
                write("".join(lines).encode())


def evaluate(model: CRF, source: Source, *, encoding: str = "utf-8") -> dict[str, Any]:
    """The `scores` of the model's trees against a file of brackets."""
    task_of(model, "parse")
    brackets = read_brackets(with_trees(source), encoding)
    sentences, gold = _with_gold(brackets, source)
    usable = _without_long(model, sentences, brackets.nodes.places, "all its brackets count as missed")
    return compare(sentences, gold, model.predict(usable))


def _with_confidence(tree: list[Bracket], marginals: dict[Bracket, float]) -> list[Bracket]:
    return [(*span[:2], f"{span[2]}:{min(marginals.get(span, 0), 1):.4f}") for span in tree]


def _with_gold(brackets: BracketFile, source: Source) -> Parsed:
    found = parsed(brackets)
    if not any(found.trees):
        raise DataError(f"{name_of(source)}: the file has no trees with phrases")
    return found


def _within(sentences: Sequence[Any], limit: int, places: Callable[[int], str], outcome: str) -> list[bool]:
    for s, sentence in enumerate(sentences):
        if len(sentence) > limit:
            message = f"{places(s)}: the sentence has {len(sentence):,} words, past the limit of {limit}; {outcome}"
            warnings.warn(message, DataWarning, stacklevel=4)
    return [len(sentence) <= limit for sentence in sentences]


def _without_long(model: CRF, sentences: Sequence[Any], places: Callable[[int], str], outcome: str) -> list[Any]:
    """With an empty sentence in place of each that is too long."""
    fits = _within(sentences, cast(Parser, model.fitted_.structure).longest, places, outcome)
    return [sentence if is_short else [] for sentence, is_short in zip(sentences, fits)]


def _parsable(brackets: BracketFile, source: Source) -> Parsed:
    sentences, trees = _with_gold(brackets, source)
    fits = _within(sentences, LONGEST_PARSED, brackets.nodes.places, "it is left out")
    return Parsed(list(compress(sentences, fits)), list(compress(trees, fits)))
