"""Probabilities that can be used: a temperature that makes them true, and a threshold for a wanted precision."""
