"""Labelled segments: the semi-Markov CRF."""
