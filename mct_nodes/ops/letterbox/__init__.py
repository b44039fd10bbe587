"""Letterbox and pillarbox bars: finding them, predicting between them, and leaving them as they are.

The small arrays here are in numpy, whose calls take a fraction of torch's time.
"""
