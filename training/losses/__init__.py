"""Loss functions, on pictures [pictures, height, width, 3]."""
