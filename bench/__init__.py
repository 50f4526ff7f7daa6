"""Measures Ingot against other engines. bench/run is the command; see docs/benchmarks.md."""
