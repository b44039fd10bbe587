"""Makes (flawed, wanted) pairs from plain photos. Pictures here are [pictures, 3, height, width], 0..1."""
