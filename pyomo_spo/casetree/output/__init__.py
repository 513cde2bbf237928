"""A symbolic argmin as cases, as a decision diagram, as text and as JSON."""
