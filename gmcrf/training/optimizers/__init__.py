"""The trainers' update rules."""
