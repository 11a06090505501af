"""Fully connected CRFs with Gaussian kernels."""
