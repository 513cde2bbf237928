"""What search and proof know of the decisions: a full list, or a pool of those seen so far."""
