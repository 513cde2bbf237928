"""The transformation: the bilevel training problem as a single-level GDP."""

MARGIN = 1e-4
"""How far a row, scaled to at most 1 on the box, must hold. Well above solvers' integrality tolerance."""
