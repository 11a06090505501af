"""Fitting a model. Read run.py and then training.py; the other files are steps that those call, or options."""
