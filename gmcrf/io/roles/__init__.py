"""Dependency trees, and files of semantic roles."""
