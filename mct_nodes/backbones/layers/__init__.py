"""The layers of the lite networks."""
