"""The public names."""

from .base import Engine as Engine
from .chain import ForwardBackward as ForwardBackward
from .gibbs import Gibbs as Gibbs
from .junction_tree import JunctionTree as JunctionTree
from .mean_field import MeanField as MeanField
from .propagation import Forest as Forest
from .propagation import Loopy as Loopy
from .reweighted import TreeReweighted as TreeReweighted
from .triangles import OrderedTrees as OrderedTrees
