"""The features of a page's nodes: for items, for the fields within them, and for one site's template."""
