"""Checks a reward before it is trained: first its text, then its behaviour."""
