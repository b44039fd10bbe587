"""Batches of examples, sampled on the CPU and synthesised on the training device."""
