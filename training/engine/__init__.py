"""The training loop and what it needs: optimizer, checkpoint, data loader and processes."""
