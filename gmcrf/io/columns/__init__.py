"""Column and CoNLL-U files."""
