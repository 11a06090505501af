"""Inference algorithms, one to a file."""
