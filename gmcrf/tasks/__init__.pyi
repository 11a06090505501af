"""The public recipes."""

from . import edits as edits
from . import feeds as feeds
from . import functions as functions
from . import images as images
from . import networks as networks
from . import nodes as nodes
from . import parse as parse
from . import roles as roles
from . import segmentation as segmentation
from . import sequences as sequences
from . import tables as tables
from . import tagging as tagging
