"""Fitting a model: from the arguments of `fit` to compiled examples, here or on a cluster, and on to weights."""
