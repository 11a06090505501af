"""Stand-ins for other libraries' classes."""
