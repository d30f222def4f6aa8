"""PPO for many policies at once, each in its own lane of one scene."""
