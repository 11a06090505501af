"""Checks of a distribution, or of a structure of your own, against enumeration. They need no test framework."""

from gmcrf.testing.distributions import check_distribution
from gmcrf.testing.structures import check_structure

__all__ = ["check_distribution", "check_structure"]
