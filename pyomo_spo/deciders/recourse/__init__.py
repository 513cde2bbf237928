"""The Decider for predicted right-hand sides: plan on the forecast, commit, and solve again at the observed values."""
