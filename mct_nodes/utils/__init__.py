"""Small helpers for tensors, batches, colour spaces and threads."""
