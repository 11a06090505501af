"""The compiled kernels, built from cython_ext/.

Plain kernels are ordinary submodules. Vectorised ones exist once per instruction set and are reached as
attributes, such as `_kernels.viterbi`, which load the chosen build on first use. NAME.pyi types every build.
"""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from gmcrf._kernels.cpu import runnable_levels

_FLOAT_LANES = {"baseline": 4, "avx2": 8, "avx512": 16}

levels: list[str] = [name for name in runnable_levels() if find_spec(f"{__name__}.viterbi_{name}")]
level = "baseline"
_loaded: set[str] = set()


def select(name: str) -> None:
    """Use the kernels of one instruction set. Call it before any model is fitted or loaded."""
    global level
    if name not in levels:
        raise ValueError(f"GMCRF_SIMD: {name!r} is not available here; choose from {', '.join(levels)}")
    level = name
    while _loaded:
        del globals()[_loaded.pop()]


def narrowest(name: str, states: int) -> Any:
    """The build of a kernel with the narrowest vectors that hold so many states, up to the chosen one."""
    fitting = (one for one in levels[: levels.index(level)] if _FLOAT_LANES[one] >= states)
    return import_module(f"{__name__}.{name}_{next(fitting, level)}")


def padded(states: int) -> int:
    """The length of a row of `states` scores, rounded up to whole vectors."""
    return states + -states % _FLOAT_LANES[level]


if TYPE_CHECKING:
    from gmcrf._kernels import binary_propagation as binary_propagation
    from gmcrf._kernels import dense_rows as dense_rows
    from gmcrf._kernels import forests as forests
    from gmcrf._kernels import forward_backward as forward_backward
    from gmcrf._kernels import gibbs as gibbs
    from gmcrf._kernels import gradient_steps as gradient_steps
    from gmcrf._kernels import inside_outside as inside_outside
    from gmcrf._kernels import junction_passes as junction_passes
    from gmcrf._kernels import lattice_filter as lattice_filter
    from gmcrf._kernels import log_chain as log_chain
    from gmcrf._kernels import mean_field as mean_field
    from gmcrf._kernels import part_sums as part_sums
    from gmcrf._kernels import piecewise as piecewise
    from gmcrf._kernels import propagation as propagation
    from gmcrf._kernels import pseudolikelihood as pseudolikelihood
    from gmcrf._kernels import quasi_newton as quasi_newton
    from gmcrf._kernels import reweighting as reweighting
    from gmcrf._kernels import semi_markov as semi_markov
    from gmcrf._kernels import span_ends as span_ends
    from gmcrf._kernels import span_trees as span_trees
    from gmcrf._kernels import sparse_rows as sparse_rows
    from gmcrf._kernels import sparse_sums as sparse_sums
    from gmcrf._kernels import sparse_viterbi as sparse_viterbi
    from gmcrf._kernels import triangles as triangles
    from gmcrf._kernels import unrolled_passes as unrolled_passes
    from gmcrf._kernels import viterbi as viterbi
else:  # hidden from type checkers, which would take any misspelt name for a kernel

    def __getattr__(name: str) -> object:
        if name.startswith("_") or not find_spec(f"{__name__}.{name}_{level}"):
            raise AttributeError(name)
        kernel = globals()[name] = import_module(f"{__name__}.{name}_{level}")
        _loaded.add(name)
        return kernel


if levels:
    select(os.environ.get("GMCRF_SIMD") or levels[-1])
