"""What a solver sees of a program, and the check of what it returns: units, tightened bounds, and violations."""
