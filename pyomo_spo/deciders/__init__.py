"""Solving the lower level for a batch of samples: by a table, a diagram or a solver."""
