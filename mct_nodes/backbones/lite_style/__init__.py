"""The lite network for style."""
