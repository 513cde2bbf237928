"""The trainers: methods that look for a better predictor."""
