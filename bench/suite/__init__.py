"""The Python side of bench/run."""
