"""The warm simulator: its child's program and the worker that drives it."""
