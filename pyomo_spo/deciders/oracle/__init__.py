"""The oracle route: decisions from HiGHS, one sample at a time."""
