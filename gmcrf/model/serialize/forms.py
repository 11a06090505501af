"""The saved form of all that a model file holds, and the steps that bring older versions up to date.

A form's keys are the file's own. Where the code has another name for one, it is written `key=name`.
To change the keys or their meaning, append an upgrade step; docs/model-file.md shows how.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cached_property
from importlib import import_module
from typing import Any

from gmcrf.errors import ModelFileError

Values = dict[str, Any]
Upgrade = Callable[[Values], Values]  # from one version's values to the next one's, under the file's keys


def add_keys(**values: Any) -> Upgrade:
    """An upgrade step for new keys. The values are those with which an older model behaves as it did."""
    return lambda saved: saved | deepcopy(values)


def drop_keys(*keys: str) -> Upgrade:
    """An upgrade step for keys that are no longer needed."""
    return lambda saved: {key: value for key, value in saved.items() if key not in keys}


class Form:
    """The keys under which some values are saved. The first upgrade step leads from version 1 to 2, and so on.

    Other keys are refused, unless the form `is_open`. In the methods, `what` names the values in errors.
    """

    def __init__(self, keys: str = "", *upgrades: Upgrade, is_open: bool = False) -> None:
        self._keys, self.upgrades, self._is_open = keys, upgrades, is_open
        self.version = len(upgrades) + 1

    @cached_property
    def names(self) -> dict[str, str]:
        """The code's name for each key."""
        pairs = (key.partition("=") for key in self._keys.split())
        return {key: name or key for key, _, name in pairs}

    def write(self, what: str, values: Values) -> Values:
        """Put values under the keys of the present version."""
        return self._rename(what, values, {name: key for key, name in self.names.items()})

    def read(self, what: str, version: object, saved: Values) -> Values:
        """Upgrade the values of any earlier version, and put them under the code's names."""
        if type(version) is not int or version < 1:
            raise ValueError(f"{what} has the version {version!r:.20}")
        if version > self.version:
            raise ModelFileError(f"{what} has version {version!r:.20}, which needs a newer gmcrf")
        for upgrade in self.upgrades[version - 1 :]:
            saved = upgrade(saved)
        return self._rename(what, saved, self.names)

    def _rename(self, what: str, values: Values, names: dict[str, str]) -> Values:
        if self._is_open:
            return {names.get(name, name): value for name, value in values.items()}
        try:
            return {names[name]: value for name, value in values.items()}
        except KeyError as name:
            raise ValueError(f"{what} has {name!s:.60}, which is not in its saved form") from None


class Kind(Form):
    """The form of a dataclass, with a key for each field. `path` says where the class is."""

    def __init__(self, path: str, keys: str = "", *upgrades: Upgrade) -> None:
        super().__init__(keys, *upgrades)
        self.path = path

    @cached_property
    def cls(self) -> type:
        module, _, name = self.path.rpartition(".")
        return getattr(import_module(module), name)


def unknown_name(what: str, name: object) -> ValueError:
    """The error for a name that is in no table. None ever leaves a table, so it cannot be an older one."""
    if not isinstance(name, str):
        return ValueError(f"a {what} is named {name!r:.60}")
    return ModelFileError(f"it has the unknown {what} {name!r:.60}; if a newer gmcrf saved it, open it with that")


def _keep_the_engines_of_auto(saved: Values) -> Values:
    """In version 1, "auto" was the exact engines and then loopy belief propagation, which the weights suit."""
    engine = saved["engine"]
    listed = engine if isinstance(engine, list | tuple) else [engine]
    if "auto" in listed:
        engine = tuple(name for one in listed for name in (("exact", "loopy") if one == "auto" else (one,)))
    return saved | {"engine": engine, "time_limit": None}


# Classes that inherit their fields share the keys and the steps.
_LABELS = "name classes scheme"
_LABELS_STEPS: list[Upgrade] = []
_STRUCTURE = "layers templates on_words on_documents inference"
_STRUCTURE_STEPS: list[Upgrade] = []

KINDS = {
    "network": Kind(
        "gmcrf.model.fitted.FittedModel", "structure potentials weights temperature", add_keys(temperature=1.0)
    ),
    "structure": Kind(
        "gmcrf.structures.graph.structure.GraphStructure",
        f"{_STRUCTURE} arrays",
        add_keys(arrays=None),
        *_STRUCTURE_STEPS,
    ),
    "array_form": Kind("gmcrf.data.array_inputs.ArrayForm", "kind width labels"),
    "labels": Kind("gmcrf.labels.layer.Labels", _LABELS, *_LABELS_STEPS),
    "derived_labels": Kind("gmcrf.labels.derived.DerivedLabels", f"{_LABELS} tokens", *_LABELS_STEPS),
    "layer_tokens": Kind("gmcrf.data.layer_tokens.LayerTokens", "function"),
    "parser": Kind("gmcrf.structures.constituency.structure.Parser", _STRUCTURE, *_STRUCTURE_STEPS),
    "treebank": Kind("gmcrf.structures.constituency.treebank.Treebank", f"{_LABELS} chains rules", *_LABELS_STEPS),
    "segmenter": Kind("gmcrf.structures.segments.structure.Segmenter", _STRUCTURE, *_STRUCTURE_STEPS),
    "segmented_labels": Kind(
        "gmcrf.structures.segments.structure.SegmentedLabels", f"{_LABELS} longest", *_LABELS_STEPS
    ),
    "chart_scopes": Kind("gmcrf.structures.charts.ChartScopes", "role longest"),
    "span_length": Kind("gmcrf.features.spans.Length", "bounds"),
    "span_text": Kind("gmcrf.features.spans.Joined", "field longest"),
    "span_count": Kind("gmcrf.features.spans.Count", "field most"),
    "span_in": Kind("gmcrf.features.spans.Entry", "entries"),
    "layout": Kind(
        "gmcrf.io.columns.layout.Layout",
        "format width inputs label spaces documents common_values names ids joiner prefix",
        add_keys(common_values=()),
        add_keys(names=(), ids=(), joiner="", prefix=""),
    ),
    "tokenizer": Kind("gmcrf.data.tokenizers.Tokenizer", "function for_corpus"),
    "spacing": Kind("gmcrf.data.texts.Spacing"),
    "cliques": Kind(
        "gmcrf.structures.cliques.Cliques",
        "name scopes features layers forbid symmetric both_ways",
        add_keys(both_ways=False),
    ),
    "runs": Kind("gmcrf.data.scopes.Runs", "arity"),
    "boundary": Kind("gmcrf.data.scopes.Boundary", "last"),
    "listed": Kind("gmcrf.data.scopes.Listed", "function arity"),
    "same": Kind("gmcrf.data.scopes.Same", "arity"),
    "adjacent": Kind("gmcrf.data.scopes.Adjacent", "down width"),
    "graph_edges": Kind("gmcrf.data.scopes.GraphEdges", "undirected", add_keys(undirected=False)),
    "label_pairs": Kind("gmcrf.data.label_rows.Pairs", "pairs"),
    "label_number": Kind("gmcrf.data.label_rows.LabelNumber"),
    "repeats": Kind("gmcrf.structures.graph.templates.Repeats", "key reach"),
    "inference": Kind(
        "gmcrf.engines.inference.Inference",
        "engine memory work max_iter tol damping schedule seed time_limit",
        _keep_the_engines_of_auto,
    ),
    "forward_backward": Kind("gmcrf.engines.chain.ForwardBackward"),
    "forest": Kind("gmcrf.engines.propagation.Forest"),
    "ordered_trees": Kind("gmcrf.engines.triangles.OrderedTrees", "memory"),
    "junction_tree": Kind("gmcrf.engines.junction_tree.JunctionTree", "memory work"),
    "min_cut": Kind("gmcrf.engines.cuts.MinCut"),
    "expansion": Kind("gmcrf.engines.cuts.Expansion", "max_iter"),
    "loopy": Kind("gmcrf.engines.propagation.Loopy", "max_iter tol damping schedule"),
    "tree_reweighted": Kind("gmcrf.engines.reweighted.TreeReweighted", "max_iter tol"),
    "convex": Kind("gmcrf.engines.convex.Convex"),
    "unrolled": Kind("gmcrf.engines.unrolled.Unrolled", "rounds"),
    "mean_field": Kind("gmcrf.engines.mean_field.MeanField", "max_iter tol"),
    "gibbs": Kind("gmcrf.engines.gibbs.Gibbs", "max_iter tol seed"),
    "search": Kind(
        "gmcrf.engines.search.portfolio.Search", "time_limit seed memory work max_iter tol damping schedule"
    ),
    "custom_structure": Kind("gmcrf.structures.custom.structure.CustomStructure", _STRUCTURE, *_STRUCTURE_STEPS),
    "custom_labels": Kind("gmcrf.structures.custom.labels.CustomLabels", f"{_LABELS} definition", *_LABELS_STEPS),
    "custom_scopes": Kind("gmcrf.structures.custom.definition.CustomScopes", "definition"),
    "of_labels": Kind("gmcrf.features.labels.OfLabels", "test times"),
    "computed": Kind("gmcrf.features.labels.Computed", "function"),
    "label_parts": Kind("gmcrf.features.labels.LabelParts"),
    "span_margin": Kind("gmcrf.features.labels.SpanMargin", "size"),
    "in_document": Kind("gmcrf.features.documents.InDocument", "patterns"),
    "mention_trait": Kind("gmcrf.features.documents.MentionTrait", "name"),
    "capitalised": Kind("gmcrf.features.transforms.Capitalised"),
    "tied_weights": Kind("gmcrf.potentials.tied.TiedWeights", "number table inner"),
    "computed_weight": Kind("gmcrf.potentials.tied.ComputedWeight", "shape number size"),
    "family": Kind("gmcrf.data.scopes.Family", "parent sibling"),
    "step": Kind("gmcrf.features.trees.Step", "steps field"),
    "measure": Kind("gmcrf.features.trees.Measure", "name"),
    "path": Kind("gmcrf.features.trees.Path", "field longest"),
    "each": Kind("gmcrf.features.trees.Each", "field up"),
    "xpath": Kind("gmcrf.features.xpath.Expression", "text"),
    "forbidden": Kind("gmcrf.features.labels.Forbidden", "rule field values"),
    "constraint": Kind("gmcrf.potentials.constraints.Constraint", "number forbidden"),
    "candidates": Kind("gmcrf.potentials.candidates.Candidates", "key min_count lexicon"),
    "shortlists": Kind("gmcrf.potentials.candidates.Shortlists", "number vocabulary lengths states counts limited"),
    "field": Kind("gmcrf.features.fields.Field", "source transforms offset member absolute mention dialect"),
    "conjunction": Kind("gmcrf.features.fields.Conjunction", "fields"),
    "pattern": Kind("gmcrf.features.fields.Pattern", "literals fields"),
    "numeric": Kind("gmcrf.features.fields.Numeric", "field vectors"),
    "given": Kind("gmcrf.features.fields.Given", "function of_edges"),
    "squares": Kind("gmcrf.tasks.segmentation.Squares", "function of_edges step channels"),
    "similarity": Kind("gmcrf.features.matrices.Similarity", "scales channels"),
    "lower": Kind("gmcrf.features.transforms.Lower"),
    "affix": Kind("gmcrf.features.transforms.Affix", "length"),
    "shape": Kind("gmcrf.features.transforms.Shape", "longest"),
    "matches": Kind("gmcrf.features.transforms.Matches", "pattern"),
    "mapped": Kind("gmcrf.features.transforms.Mapped", "function"),
    "wapiti_macro": Kind("gmcrf.features.pattern_files.WapitiMacro", "command regex"),
    "gazetteer": Kind("gmcrf.features.gazetteers.Gazetteer", "name entries field ignore_case"),
    "word_vectors": Kind("gmcrf.features.vectors.WordVectors", "words matrix scale name"),
    "clusters": Kind("gmcrf.features.clusters.Clusters", "field vectors centroids names"),
    "sparse_weights": Kind("gmcrf.potentials.sparse.SparseWeights", "shape vocabulary lengths cells hot"),
    "part_weights": Kind("gmcrf.potentials.parts.PartWeights", "shape vocabulary lengths cells hot part_names members"),
    "dense_weights": Kind("gmcrf.potentials.dense.DenseWeights", "shape name dimensions owners cells"),
    "shared_weights": Kind(
        "gmcrf.potentials.shared.SharedWeights", "shape names repeats owners cells forbidden on_nodes symmetric"
    ),
    "bilstm": Kind(
        "gmcrf.nn.emitters.bilstm.BiLSTM",
        "word vectors columns embedding column_embedding characters hidden layers dropout input_dropout",
    ),
    "emitter": Kind("gmcrf.nn.emitters.encoder.Emitter", "module inputs most_ids"),
    "emitter_weights": Kind(
        "gmcrf.nn.emitters.potential.EmitterWeights",
        "number emitter vocabularies states=cells width layout zeros arity hidden",
        add_keys(arity=1, hidden=0),
    ),
    "word_pieces": Kind("gmcrf.features.word_pieces.WordPieces", "description unknown"),
    "piece_vectors": Kind("gmcrf.features.piece_vectors.PieceVectors", "words matrix scale name pieces"),
    "architecture": Kind("gmcrf.nn.pretrained.checkpoint.Architecture", "name config pieces positions"),
    "frozen_network": Kind("gmcrf.nn.pretrained.frozen.FrozenNetwork", "architecture tensors layers centre length"),
    "frozen_encoder": Kind("gmcrf.nn.pretrained.frozen.FrozenEncoder", "network member steps"),
    "fine_tuned_encoder": Kind("gmcrf.nn.pretrained.fine_tuned.FineTunedEncoder", "architecture"),
    "fine_tuned_weights": Kind(
        "gmcrf.nn.pretrained.fine_tuned.FineTunedWeights",
        "number emitter vocabularies cells width layout zeros arity hidden",
    ),
}


def _name_the_crfs_of_feeds(saved: Values) -> Values:
    """In version 1, the model's own network stood for a site's CRF, or else for the general one of items."""
    task, network = saved["task"], saved["network"]
    if task is None or task["name"] != "feeds":
        return saved
    return saved | {"task": task | {"site" if "items" in task else "items": network}}


# The records below are dicts, and may lack keys.
MODEL = Form("network=fitted report layout tokenizer task has_templates", _name_the_crfs_of_feeds)
REPORT = Form(
    "objective iterations weights active engine exact messages_converged stop kept history params checkpoint search",
    is_open=True,  # users may add notes to it
)
PARAMS = Form(
    "c1 c2 pairs min_count boundaries scheme objective trainer max_iter tol patience random_state "
    "hidden_states class_weight",
    add_keys(hidden_states=None, class_weight=None),
)

_DESCENT = (
    "block_tokens rate period "
    "calibration_rate calibration_factor calibration_samples calibration_candidates calibration_trials"
)
_MARGIN = "block_tokens averaging calibrate epsilon"
TRAINERS = {
    "lbfgs": Form("corrections"),
    "sgd": Form(_DESCENT),
    "adagrad": Form(_DESCENT),
    "perceptron": Form(_MARGIN),
    "passive-aggressive": Form(f"{_MARGIN} variant c error_sensitive"),
    "arow": Form(f"{_MARGIN} variance gamma"),
    "svm": Form("block_tokens loss gap averaging calibrate"),
    "adam": Form("rate decay weight_decay batch_tokens clip average bfloat16 device", add_keys(device="cpu")),
    "fine-tuning": Form("rate head_rate template_rate warm_up batch_tokens clip bfloat16 device"),
}

# The dataclass in `task_`, saved as a record. Its version also covers the meaning of the features that it computes.
TASKS = {
    "nodes": Kind("gmcrf.tasks.nodes.NodeLabelling", "label hidden"),
    "functions": Kind("gmcrf.tasks.functions.FunctionTagging"),
    "roles": Kind("gmcrf.tasks.roles.RoleLabelling", "trees schemes lexicon finder"),
    "parse": Kind("gmcrf.tasks.parse.Parsing", "tags wrapper"),
    "feeds": Kind("gmcrf.tasks.feeds.task.FeedMaking", "items fields site trust day_first linkless alignment"),
}
