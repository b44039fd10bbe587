"""Time and memory. Run `python -m benchmarks` in the checkout, on an idle machine."""
