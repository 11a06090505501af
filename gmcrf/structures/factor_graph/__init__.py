"""Graphs whose variables and tables the user gives."""
