"""Solving a transformed model: by the engine where it fits a Region, and else by a MILP solver."""
