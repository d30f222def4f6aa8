"""The language of rewards, metrics and the expressions in environment descriptions."""
