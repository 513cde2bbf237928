"""The methods that exact training is measured against, and starts from."""
