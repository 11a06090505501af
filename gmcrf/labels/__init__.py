"""Users' labels and the states that stand for them: span schemes, layers and evidence."""
