"""The training problem, the engine that solves it, its trainers and provers, and the baselines."""
