"""Timings, beside the peers' where there are any. `python -m benchmarks --help` lists them."""
