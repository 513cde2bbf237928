"""Exact enumeration of the decisions that some cost makes optimal."""
