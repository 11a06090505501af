"""Explaining, showing and editing a fitted model."""
