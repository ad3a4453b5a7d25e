"""The measurements behind the tables in docs/results/. `python -m benchmarks --help` lists them."""
