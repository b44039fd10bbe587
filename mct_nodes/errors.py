class InputError(ValueError):
    """Something the user gave cannot be used. The message says what, and what to do about it."""
