"""One file for each way to write the lower level as disjunctions."""
