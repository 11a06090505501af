"""Structures that users write in numpy."""
