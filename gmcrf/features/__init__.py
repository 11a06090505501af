"""From inputs to the attributes and vectors of each clique."""
