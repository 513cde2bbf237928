"""One file for each MILP solver. `finding` gives each its name."""
