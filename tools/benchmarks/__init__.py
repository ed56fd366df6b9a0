"""The comparisons that tools/benchmark.py runs."""
