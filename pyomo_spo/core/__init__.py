"""Errors, checks on options, threads, and the budget of time and work."""
