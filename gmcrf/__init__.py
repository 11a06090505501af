"""Conditional random fields on a general factor-graph core.

Names are imported on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gmcrf import templates as templates
    from gmcrf.errors import ConvergenceWarning as ConvergenceWarning
    from gmcrf.errors import DataError as DataError
    from gmcrf.errors import DataWarning as DataWarning
    from gmcrf.errors import ModelFileError as ModelFileError
    from gmcrf.errors import NotFittedError as NotFittedError
    from gmcrf.formats.annotations import read_spans as read_spans
    from gmcrf.formats.attributes import read_crfsuite as read_crfsuite
    from gmcrf.formats.constituents import bracketed as bracketed
    from gmcrf.formats.constituents import read_trees as read_trees
    from gmcrf.formats.corpus import read as read
    from gmcrf.formats.dependencies import read_dependencies as read_dependencies
    from gmcrf.formats.markup import Page as Page
    from gmcrf.formats.markup import read_pages as read_pages
    from gmcrf.formats.scoring import evaluate as evaluate
    from gmcrf.graph.sequences import Document as Document
    from gmcrf.graph.tokenizers import Text as Text
    from gmcrf.graph.tokenizers import tokenize as tokenize
    from gmcrf.graph.trees import Tree as Tree
    from gmcrf.inference.factor_graph import FactorGraph as FactorGraph
    from gmcrf.inference.grammar import Grammar as Grammar
    from gmcrf.inference.posterior import Posterior as Posterior
    from gmcrf.inference.scores import infer_chain as infer_chain
    from gmcrf.inference.solver import Inference as Inference
    from gmcrf.inference.span_scores import infer_segments as infer_segments
    from gmcrf.inference.span_scores import infer_tree as infer_tree
    from gmcrf.model.charts import Brackets as Brackets
    from gmcrf.model.charts import Rules as Rules
    from gmcrf.model.charts import Segments as Segments
    from gmcrf.model.cliques import Chain as Chain
    from gmcrf.model.cliques import Cliques as Cliques
    from gmcrf.model.cliques import End as End
    from gmcrf.model.cliques import Nodes as Nodes
    from gmcrf.model.cliques import Start as Start
    from gmcrf.model.crf import CRF as CRF
    from gmcrf.model.crf import load as load
    from gmcrf.model.entities import Span as Span
    from gmcrf.model.expectations import Expect as Expect
    from gmcrf.model.hmm import from_hmm as from_hmm
    from gmcrf.model.streams import Files as Files
    from gmcrf.model.structures import Between as Between
    from gmcrf.model.structures import Edges as Edges
    from gmcrf.model.structures import ParentChild as ParentChild
    from gmcrf.model.structures import Siblings as Siblings
    from gmcrf.model.structures import Skip as Skip
    from gmcrf.model.structures import Triangles as Triangles
    from gmcrf.tasks.tagging import tagger as tagger
    from gmcrf.training.lbfgs import LBFGS as LBFGS
    from gmcrf.training.online import AROW as AROW
    from gmcrf.training.online import SGD as SGD
    from gmcrf.training.online import AdaGrad as AdaGrad
    from gmcrf.training.online import PassiveAggressive as PassiveAggressive
    from gmcrf.training.online import Perceptron as Perceptron

_PUBLIC = {
    "errors": ["ConvergenceWarning", "DataError", "DataWarning", "ModelFileError", "NotFittedError"],
    "formats.annotations": ["read_spans"],
    "formats.attributes": ["read_crfsuite"],
    "formats.corpus": ["read"],
    "formats.dependencies": ["read_dependencies"],
    "formats.markup": ["Page", "read_pages"],
    "formats.scoring": ["evaluate"],
    "graph.sequences": ["Document"],
    "graph.trees": ["Tree"],
    "graph.tokenizers": ["Text", "tokenize"],
    "inference.factor_graph": ["FactorGraph"],
    "inference.posterior": ["Posterior"],
    "inference.scores": ["infer_chain"],
    "inference.span_scores": ["infer_segments", "infer_tree"],
    "inference.grammar": ["Grammar"],
    "formats.constituents": ["bracketed", "read_trees"],
    "model.charts": ["Brackets", "Rules", "Segments"],
    "model.cliques": ["Chain", "Cliques", "End", "Nodes", "Start"],
    "model.crf": ["CRF", "load"],
    "model.structures": ["Between", "Edges", "ParentChild", "Siblings", "Skip", "Triangles"],
    "inference.solver": ["Inference"],
    "model.expectations": ["Expect"],
    "model.streams": ["Files"],
    "model.hmm": ["from_hmm"],
    "model.entities": ["Span"],
    "tasks.tagging": ["tagger"],
    "training.lbfgs": ["LBFGS"],
    "training.online": ["SGD", "AdaGrad", "Perceptron", "PassiveAggressive", "AROW"],
}
_HOMES = {name: module for module, names in _PUBLIC.items() for name in names}

__all__ = [*_HOMES, "templates"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name in ("plot", "templates"):
        return import_module(f"gmcrf.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gmcrf' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gmcrf.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
