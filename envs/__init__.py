"""Environments, and the language in which rewards and metrics are written."""
