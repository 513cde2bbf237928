"""Comparing trained models."""
