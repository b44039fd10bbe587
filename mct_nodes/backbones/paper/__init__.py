"""The eight base models of the paper, at their published sizes."""
