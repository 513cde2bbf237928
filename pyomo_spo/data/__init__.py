"""Users' tables and labels, the samples to train on, and saved files."""
