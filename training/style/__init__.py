"""How style models learn from plain photos."""
