"""Errors, checks on options, threads, and the budget of time and work."""

VERSION = "0.1.0"
"""Of the package."""
