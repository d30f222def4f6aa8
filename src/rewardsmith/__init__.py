"""Rewardsmith designs reinforcement-learning rewards."""

__version__ = "0.1.0"
