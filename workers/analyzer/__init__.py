"""Computes facts about a trained policy and says what they point to."""
