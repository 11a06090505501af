"""A label for each token, joined by any cliques: chains, trees, skip-chains and grids."""
