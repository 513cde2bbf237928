"""The training problem, the scheduler, and the methods of search, of proof and of the baselines."""
