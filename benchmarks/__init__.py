"""Measurements. `make bench` and docs/benchmarks.md say how to run them."""
