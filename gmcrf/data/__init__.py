"""Inputs as packed arrays: sequences, texts, trees, and the graphs over them."""
