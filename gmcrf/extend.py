"""What you need to add an engine, a structure or a file format. docs/extending.md is the guide."""

from gmcrf.engines.array_engine import ArrayEngine, Component
from gmcrf.engines.base import Query
from gmcrf.io.formats import register_format
from gmcrf.io.formats.base import Chunk, Format, Prediction, ReadOptions
from gmcrf.io.formats.plain import read_lines
from gmcrf.structures.custom.definition import ArrayStructure, Parts

__all__ = [
    "ArrayEngine",
    "ArrayStructure",
    "Chunk",
    "Component",
    "Format",
    "Parts",
    "Prediction",
    "Query",
    "ReadOptions",
    "read_lines",
    "register_format",
]
