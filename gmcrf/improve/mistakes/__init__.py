"""Where predictions and gold differ: the errors of a tagger, and probable mistakes in the gold."""
