"""From tensors to plans and tables, and back as gradients. `plans` serves any structure; the others are fast paths."""
