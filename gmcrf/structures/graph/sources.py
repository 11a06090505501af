"""Which layers have tokens of their own, and whether the other templates suit that."""

from collections.abc import Mapping, Sequence

from gmcrf.data.layer_tokens import LayerTokens
from gmcrf.data.scopes import Listed
from gmcrf.features.emitters import emitters_of
from gmcrf.features.fields import Feature
from gmcrf.structures.cliques import Cliques
from gmcrf.structures.components import with_distinct_names


def layer_sources(templates: Sequence[Cliques]) -> dict[str, LayerTokens]:
    """What gives the tokens of each layer that has its own, by the layer's name."""
    sources: dict[str, LayerTokens] = {}
    if not any(isinstance(template.scopes, LayerTokens) for template in templates):
        return sources
    for template in with_distinct_names(tuple(templates)):
        scopes, name = template.scopes, template.layers[0]
        if isinstance(scopes, LayerTokens) and sources.setdefault(name, scopes) != scopes:
            raise ValueError(f"the layer {name!r} has its tokens from two different functions")
    for template in templates:
        _check_template(template, sources)
    return sources


def _check_template(template: Cliques, sources: Mapping[str, LayerTokens]) -> None:
    name, layers = template.name, template.layers
    if any(layer in sources for layer in layers) and emitters_of(name, template.features):
        raise ValueError(f"{name}: an emitter cannot score a layer that has tokens of its own")
    is_foreign = [sources.get(layer) != sources.get(layers[-1]) for layer in layers]
    if any(is_foreign) and not isinstance(template.scopes, Listed):
        raise ValueError(
            f"{name}: the layers {list(layers)} have different tokens; join them by Cliques, with a function that "
            "lists each member's position in its own layer"
        )
    for feature in (inner for outer in template.features for inner in getattr(outer, "times", [outer])):
        if foreign := [layers[member] for member in _members_read(feature) if is_foreign[member]]:
            raise ValueError(
                f"{name}: {feature!r} reads the layer {foreign[0]!r}, but a clique's features read the tokens of its "
                f"last member's layer, {layers[-1]!r}; reorder the members, or put the value in those tokens"
            )


def _members_read(feature: Feature) -> list[int]:
    fields = [feature.field] if hasattr(feature, "field") else getattr(feature, "reads", ())
    return [field.member for field in fields]
