"""Existing environment classes, run unmodified."""
