"""One input with its predicted labels, and a model, as a notebook shows them."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from gmcrf.data.arrays import Array
from gmcrf.data.sequences import Sequences
from gmcrf.display.tables import Cell, Html, element, html_table, notebook_html, printable, text_table
from gmcrf.errors import DataError
from gmcrf.labels.layer import layer_number
from gmcrf.labels.spelling import span_types
from gmcrf.model.entities import Span
from gmcrf.model.fitted import FittedModel
from gmcrf.structures.distribution import Distribution
from gmcrf.structures.packed import PackedDistribution

if TYPE_CHECKING:
    from gmcrf.model.crf import CRF

NAMING_KEYS = ("word", "w", "token", "text", "form", "tag", "name")  # of a dict, the first that holds a string
BLANKS = ("-", "_", "", "NOANN")  # what tasks give to nodes without a label
UNMARKED = ("O", *BLANKS)
MOST_NAMED = 60  # labels in a model's description


def token_names(batch: Sequences) -> list[str]:
    """What to call each token: its word if it seems to have one, and otherwise its position."""
    return [_name(token) or f"[{position}]" for position, token in enumerate(batch.tokens)]


def _name(token: Any) -> str | None:
    token = token.as_dict() if hasattr(token, "as_dict") else token
    if isinstance(token, Mapping):
        token = [*(token.get(key) for key in NAMING_KEYS), *token.values()]
    choices = token if isinstance(token, list | tuple) else [token]
    return next((one for one in choices if isinstance(one, str) and one.strip()), None)


class BestLabels(NamedTuple):
    """Per layer: each token's label in the best labelling, its probability, and the (tokens, classes) marginals."""

    labels: list[list[Any]]
    confidence: list[Array]
    marginals: list[Array]
    distribution: PackedDistribution


def prediction(fitted: FittedModel, batch: Sequences) -> BestLabels:
    if fitted.structure.shown_as is None:
        raise DataError("there is no picture of a structure of your own; use model.distribution")
    block = fitted.score(batch)
    layers, labelling = list(enumerate(block.layers)), block.best()
    return BestLabels(
        [[layer.by_state[state] for state in labelling[n].tolist()] for n, layer in layers],
        [block.confidence(labelling, n) for n, _ in layers],
        [layer.class_marginals(block.marginals(n)) for n, layer in layers],
        block,
    )


def colour_numbers(labels: Iterable[Any]) -> dict[Any, int]:
    """One for each span type, or each label that is no blank; the first part stands for NOUN+Case=Nom."""
    distinct = [label for label in dict.fromkeys(labels) if label is not None]
    types = zip(distinct, map(str, span_types(distinct)))
    kinds = {label: re.split(r"\b[|+]", kind)[0] for label, kind in types if kind not in UNMARKED}
    numbers = {kind: number for number, kind in enumerate(sorted(set(kinds.values())))}
    return {label: numbers[kind] for label, kind in kinds.items()}


def _mark(colour: int | None, probability: float) -> str:
    """Paler where the model is unsure. The golden angle keeps any number of hues apart."""
    if colour is None:
        return ""
    return f"background:hsla({(210 + 137 * colour) % 360},70%,50%,{0.08 + 0.27 * probability:.2f});border-radius:4px;"


def _tag(label: Any, probability: float, style: str) -> Html:
    text = printable(label, 60) + f" {probability:.0%}" * (probability < 0.995)
    return element("span", text, style=f"font-size:75%;opacity:.8;white-space:nowrap;{style}")


@dataclass(frozen=True, repr=False)
class MarkedText:
    text: str
    spans: list[Span]
    colours: dict[Any, int]

    def _pieces(self) -> list[tuple[str, Span | None]]:
        cuts = [0, *(offset for span in self.spans for offset in span[:2]), len(self.text)]
        spans = [*(one for span in self.spans for one in (None, span)), None]
        return [(self.text[begin:end], span) for (begin, end), span in zip(pairwise(cuts), spans)]

    def __repr__(self) -> str:
        marked = "".join(text if span is None else f"[{span.label} {text}]" for text, span in self._pieces())
        return "\n".join(printable(line, len(line)) for line in marked.splitlines())

    def _repr_html_(self) -> str:
        def piece(text: str, span: Span | None) -> str:
            if span is None:
                return text
            tag = _tag(span.label, span.probability, "font-weight:bold;margin-left:4px")
            return element(
                "span", text, tag, style=_mark(self.colours.get(span.label), span.probability) + "padding:2px 4px"
            )

        pieces = (piece(*one) for one in self._pieces())
        return notebook_html(element("div", *pieces, style="white-space:pre-wrap;line-height:1.9"))


@dataclass(frozen=True, repr=False)
class MarkedTokens:
    tokens: list[str]
    layers: list[str]
    labels: list[list[Any]]
    confidence: list[Array]
    colours: dict[Any, int]  # of the last layer's labels

    def _each(self) -> list[tuple[str, list[tuple[Any, float]]]]:
        by_layer = (zip(labels, confidence.tolist()) for labels, confidence in zip(self.labels, self.confidence))
        return [(token, tags) for token, *tags in zip(self.tokens, *by_layer)]

    def __repr__(self) -> str:
        rows = [
            [Cell(str(position)), token, *(cell for label, p in tags for cell in (label, Cell(f"{p:.1%}")))]
            for position, (token, tags) in enumerate(self._each())
        ]
        return "\n".join(text_table([["", "token", *(cell for name in self.layers for cell in (name, ""))], *rows]))

    def _repr_html_(self) -> str:
        boxes = [
            element(
                "div",
                printable(token, 40),
                *(_tag(label, p, "display:block") for label, p in tags),
                style=_mark(self.colours.get(tags[-1][0]), tags[-1][1]) + "padding:2px 5px;text-align:center",
                title=f"position {position}",
            )
            for position, (token, tags) in enumerate(self._each())
        ]
        return notebook_html(element("div", *boxes, style="display:flex;flex-wrap:wrap;gap:6px 3px"))


@dataclass(frozen=True, repr=False)
class MarkedTree:
    """A parser's answer. `brackets` are (start, end, label), outer ones first."""

    tokens: list[str]
    brackets: list[tuple[int, int, Any]]
    probabilities: dict[tuple[int, int, Any], float]  # of every likely bracket
    colours: dict[Any, int]

    def fold(self, word: Callable[[str], Any], phrase: Callable[[Any, list[Any]], Any]) -> list[Any]:
        """What `phrase(bracket, children)` makes of the whole, from the words up."""
        pending, open_now = self.brackets[::-1], [((0, -1, None), list[Any]())]
        for position, token in enumerate(self.tokens):
            while pending and pending[-1][0] == position:
                open_now.append((pending.pop(), []))
            open_now[-1][1].append(word(token))
            while open_now[-1][0][1] == position + 1:
                made = phrase(*open_now.pop())
                open_now[-1][1].append(made)
        return open_now[0][1]

    def __repr__(self) -> str:
        return " ".join(self.fold(printable, lambda bracket, inside: f"({printable(bracket[2])} {' '.join(inside)})"))

    def _repr_html_(self) -> str:
        def phrase(bracket: tuple[int, int, Any], inside: list[Html]) -> Html:
            p = self.probabilities.get(bracket, 0)
            frame = f"display:inline-block;margin:2px;padding:1px 3px;{_mark(self.colours.get(bracket[2]), p / 3)}"
            return element("div", _tag(bracket[2], p, "font-weight:bold"), *inside, style=frame)

        words = self.fold(lambda word: element("span", printable(word, 40), style="margin:0 3px"), phrase)
        return notebook_html(element("div", *words))


def is_parser(fitted: FittedModel) -> bool:
    return fitted.structure.shown_as == "brackets"


def marked_tree(fitted: FittedModel, batch: Sequences) -> MarkedTree:
    trees = Distribution.of(fitted.score(batch))
    return MarkedTree(token_names(batch), trees.best()[0], trees.probabilities()[0], colour_numbers(trees.classes))


def marked_text(model: "CRF", text: str, layer: str | None) -> MarkedText:
    reader = model.fitted_.span_readers[layer_number(model.fitted_.structure.layers, layer)]
    return MarkedText(text, model.spans(text, layer=layer), colour_numbers(reader.kinds))


def marked_sequence(fitted: FittedModel, batch: Sequences, layer: str | None = None) -> MarkedTokens | MarkedTree:
    if is_parser(fitted):
        return marked_tree(fitted, batch)
    layers, (labels, confidence, *_) = fitted.structure.layers, prediction(fitted, batch)
    chosen = layers[0 if layer is None else layer_number(layers, layer)]
    shown = [n for n, other in enumerate(layers) if other.source == chosen.source]
    return MarkedTokens(
        token_names(chosen.tokens_of(batch)),
        [layers[n].name for n in shown],
        [labels[n] for n in shown],
        [confidence[n] for n in shown],
        colour_numbers(layers[shown[-1]].classes),
    )


def training_note(report: Mapping[str, Any]) -> str:
    if not report["iterations"] and not report["objective"]:  # it was made or imported, not trained
        return report["stop"]
    return f"objective {report['objective']:.2f} after {report['iterations']} iterations ({report['stop']})"


def model_html(model: "CRF") -> str:
    if "fitted_" not in vars(model):
        return notebook_html(element("p", element("code", printable(repr(model), 400)), " is not fitted yet."))
    fitted, report = model.fitted_, model.report_
    heading = f" with {len(fitted.weights):,} weights; {training_note(report)}"
    layers = [
        element(
            "p",
            element("b", f"{printable(layer.name)} ({len(layer.classes):,}): "),
            ", ".join(map(printable, layer.classes[:MOST_NAMED])) + ", …" * (len(layer.classes) > MOST_NAMED),
        )
        for layer in fitted.structure.layers
    ]
    rows = [
        [
            template.name,
            ", ".join(template.layers),
            Cell(f"{sum(potential.size for potential in potentials):,}"),
            Cell(str(len(template.features))),
            ", ".join(map(repr, template.features[:3])) + ", …" * (len(template.features) > 3),
        ]
        for template, potentials in zip(fitted.structure.templates, fitted.potentials)
    ]
    table = html_table([["template", "layers", "weights", "features", ""], *rows])
    return notebook_html(element("p", element("b", type(model).__name__), heading), *layers, table)
