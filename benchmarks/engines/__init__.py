"""One program for each engine. `benchmarks.workers` starts them, and `protocol` says what they owe it."""
