"""The inner loops of the provers: the master LP, the search for conflicts and its check, and the box bounds."""
