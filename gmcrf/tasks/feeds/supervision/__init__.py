"""Training labels, from saved pages and the feeds that they should give."""
