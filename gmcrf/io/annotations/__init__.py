"""Annotated raw text: the exports of annotation tools, and inline tags."""
