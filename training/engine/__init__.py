"""The training loop and what it needs: optimizer, checkpoint and data loader."""
