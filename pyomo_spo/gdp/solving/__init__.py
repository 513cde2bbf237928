"""Solving a transformed model: by the built-in search where it fits a Region, and else by a MILP solver."""
