"""A job from preflight to export."""
