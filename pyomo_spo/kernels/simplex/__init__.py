"""The simplex method, and branch and bound on it, for many samples of one small or medium program."""
