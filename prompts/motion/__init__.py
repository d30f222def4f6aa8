"""The fixed motion API of the `l2r` style, and its compiler to reward code."""
