"""The single-level model on a MILP solver: relaxing it, strengthening it, and checking what the solver finds."""
