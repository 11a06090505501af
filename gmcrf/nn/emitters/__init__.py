"""Torch networks among the features of a template."""
