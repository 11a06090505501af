"""What you need to add an engine, a structure or a file format. docs/extending.md is the guide."""

from gmcrf.engines.array_engine import ArrayEngine, Component
from gmcrf.engines.base import Query
from gmcrf.structures.custom.definition import ArrayStructure, Parts

__all__ = ["ArrayEngine", "ArrayStructure", "Component", "Parts", "Query"]
