"""A real language model that the design worker runs itself."""
