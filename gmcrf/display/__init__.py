"""Text for people: tables, sizes, and messages on the console."""
