"""The formulations that list every decision: dominance and the tree."""
