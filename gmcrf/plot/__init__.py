"""Pictures of models and their predictions. docs/explaining.md is the guide.

Each function returns matplotlib Axes: new ones in a figure sized to fit, or those given as `ax`.
"""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ModuleNotFoundError('pictures need matplotlib: pip install "gmcrf[plot]"', name="matplotlib")

from gmcrf.plot.graphs import graph, tree
from gmcrf.plot.heatmaps import confusion, marginals, transitions
from gmcrf.plot.series import explanation, history

__all__ = ["confusion", "explanation", "graph", "history", "marginals", "transitions", "tree"]
