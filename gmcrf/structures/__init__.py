"""What can be predicted, one folder for each kind, and the distribution over it."""
