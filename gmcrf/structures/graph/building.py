"""From users' templates and labels to a graph's layers and templates."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

from gmcrf.data.array_inputs import ArrayInputs
from gmcrf.data.scopes import Runs
from gmcrf.data.sequences import Extents, Sequences
from gmcrf.data.texts import Texts
from gmcrf.engines.limits import check_table_size
from gmcrf.errors import DataError, DataWarning
from gmcrf.labels.derived import DerivedLabels
from gmcrf.labels.evidence import Evidence
from gmcrf.labels.layer import Labels, labels_by_layer, number_labels
from gmcrf.labels.recoding import Recoding
from gmcrf.labels.schemes import detect, misfits, scheme_named, strays
from gmcrf.labels.values import is_missing
from gmcrf.structures.base import Options
from gmcrf.structures.cliques import Chain, Cliques, End, Nodes, Start, distinct
from gmcrf.structures.components import from_state, settings_of, with_distinct_names
from gmcrf.structures.graph.sources import layer_sources

MOST_LABELS = 5000  # a chain's time and memory grow with the square of this


def build_layers(
    templates: Sequence[Cliques], batch: Sequences, y: Iterable[Any], options: Options
) -> tuple[list[Labels], list[Evidence]]:
    """The layers that the templates name, and the gold as their states."""
    names = list(dict.fromkeys(name for template in templates for name in template.layers))
    sources = layer_sources(templates)
    if sources and isinstance(batch, Texts):
        raise DataError("a layer with tokens of its own needs inputs that are lists of tokens, not raw texts")
    extents: dict[str, Extents] = {name: sources[name].extents(batch) if name in sources else batch for name in names}
    schemes = {name: "plain" if name in options.hidden else options.scheme for name in names}
    coded = [
        _layer(name, labels, extents[name], schemes[name], [layer for layer in options.earlier if layer.name == name])
        for name, labels in zip(names, labels_by_layer(y, {name: extents[name].offsets for name in names}))
    ]
    layers = [
        DerivedLabels(name, layer.classes, layer.scheme, tokens=sources[name]) if name in sources else layer
        for name, (layer, _) in zip(names, coded)
    ]
    return layers, [gold for _, gold in coded]


def complete_templates(templates: Sequence[Cliques], layers: list[Labels], boundaries: bool) -> list[Cliques]:
    """One template for each set of cliques, with the nodes first, and with those that a span scheme needs."""
    needed = [*(Nodes(layer=layer.name) for layer in layers), *with_distinct_names(tuple(templates))]
    for layer in layers:
        if layer.scheme:
            needed.append(Chain(layer=layer.name, bias=False))
        if layer.scheme or boundaries:
            needed += [Start(layer=layer.name, bias=boundaries), End(layer=layer.name, bias=boundaries)]
    return _merge(needed, {layer.name: layer for layer in layers})


def _layer(name: str, labels: list[Any], batch: Extents, wanted: str, earlier: list[Labels]) -> tuple[Labels, Evidence]:
    numbers = {label: n for n, label in enumerate(dict.fromkeys(c for layer in earlier for c in layer.classes))}
    if isinstance(batch, ArrayInputs):
        numbers = {label: n for n, label in enumerate(dict.fromkeys([*numbers, *_sorted_classes(labels)]))}
    known = number_labels(labels, numbers, batch.place, grow=True)
    classes = list(numbers)
    if not classes:
        raise DataError(f"no token has a known {name}; if that layer is hidden, give its size in hidden_states")
    if len(classes) > MOST_LABELS:
        raise DataError(
            f"there are {len(classes):,} different labels, past the limit of {MOST_LABELS:,}; "
            f"is the right column the label? The first are {classes[:5]}"
        )
    if wanted == "auto":
        scheme = _recognise_scheme(classes, known, batch, next((layer for layer in earlier if layer.scheme), None))
    else:
        scheme = None if wanted == "plain" else scheme_named(wanted)
    if scheme is None:
        return Labels(name, classes), known
    recoding = Recoding.covering(classes, known.values, batch.sentences, scheme, known.mask)
    return Labels(name, recoding.classes, scheme), Evidence(*recoding.encode(known.values, batch.sentences, known.mask))


def _sorted_classes(labels: list[Any]) -> list[Any]:
    """The distinct labels in order, or none if they are not all numbers or all strings."""
    try:
        classes = [label for label in set(labels) if not is_missing(label)]
    except TypeError:  # sets of allowed labels
        return []
    kinds = set(map(type, classes))
    return sorted(classes) if kinds <= {bool, int, float} or kinds == {str} else []


def _recognise_scheme(classes: list[Any], known: Evidence, batch: Extents, earlier: Labels | None) -> str | None:
    """The span scheme of the labels, or None for plain tags. A label that breaks with the others is an error."""

    def refuse(number: int, cause: str) -> DataError:
        uses = known.values == number if known.mask is None else known.mask[:, number] & ~known.mask.all(axis=1)
        return DataError(f"{batch.place(int(uses.argmax()))}: {cause}")

    if earlier is not None and earlier.scheme is not None:
        if not (foreign := misfits(classes, earlier.scheme)):
            return earlier.scheme
        # The first data may have shown too few letters, as IOB1 without a B passes for IO.
        scheme = detect(classes, known.values, batch.sentences)
        if scheme is None or misfits(classes, scheme):
            new = next((number for number in foreign if number >= len(earlier.classes)), len(earlier.classes))
            cause = f"{classes[new]!r} does not fit the model's {earlier.scheme} tags, such as {earlier.classes[:3]}"
            raise refuse(new, f"{cause}; correct it, or choose the right column as the label")
        return scheme
    if odd := strays(classes, known.values):
        cause = f"nearly all labels are span tags, but {classes[odd[0]]!r:.80} is not"
        raise refuse(odd[0], f"{cause}; correct it, or set the scheme to plain")
    scheme = detect(classes, known.values, batch.sentences)
    if scheme is not None and (odd := misfits(classes, scheme)):
        cause = f"the labels follow the {scheme} scheme, which has no tag such as {classes[odd[0]]!r}"
        raise refuse(odd[0], f"{cause}; correct it, or set the scheme to one that has it or to plain")
    return scheme


def _merge(templates: list[Cliques], layers: dict[str, Labels]) -> list[Cliques]:
    """One template for each set of cliques, with what it forbids spelt out."""
    alike: dict[Any, list[Cliques]] = {}
    for template in templates:
        if template.scopes == Runs(1) and (source := layers[template.layers[0]].source):
            template = from_state(Cliques, settings_of(template) | {"scopes": source})
        alike.setdefault((template.scopes, template.layers, template.symmetric), []).append(template)
    merged = []
    for same in alike.values():
        check_table_size(same[0].name, (len(layers[name].label_of) for name in same[0].layers))
        features = distinct(feature for template in same for feature in template.features)
        classes = [layers[name].classes for name in same[0].layers]
        forbid = []
        for rule in (rule for template in same for rule in template.forbid):
            if callable(rule):
                forbid += [labels for labels in product(*classes) if rule(*labels)]
            elif all(label in known for label, known in zip(rule, classes)):
                forbid.append(rule)
            else:
                message = f"{same[0].name} forbids {rule}, but the data has no such label"
                warnings.warn(message, DataWarning, stacklevel=4)
        merged.append(from_state(Cliques, settings_of(same[0]) | {"features": features, "forbid": tuple(forbid)}))
    return merged
