"""Benchmarks of the engine. Run `python -m benchmarks --help`."""
