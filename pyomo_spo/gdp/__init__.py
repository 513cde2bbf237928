"""The transformation: the bilevel training problem as a single-level GDP."""
