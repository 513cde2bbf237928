"""Samples that run in order, each from the state that the last one left."""
