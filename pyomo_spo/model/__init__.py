"""From a Pyomo block to an exact program."""
