"""The public names."""

from .base import Engine as Engine
from .chain import ForwardBackward as ForwardBackward
from .convex import Convex as Convex
from .cuts import Expansion as Expansion
from .cuts import MinCut as MinCut
from .gibbs import Gibbs as Gibbs
from .junction_tree import JunctionTree as JunctionTree
from .mean_field import MeanField as MeanField
from .propagation import Forest as Forest
from .propagation import Loopy as Loopy
from .reweighted import TreeReweighted as TreeReweighted
from .search.portfolio import Search as Search
from .triangles import OrderedTrees as OrderedTrees
from .unrolled import Unrolled as Unrolled
