"""Changes from curves to curves, or to a LUT."""
