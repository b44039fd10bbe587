"""What a training step minimises, for each way of learning."""
