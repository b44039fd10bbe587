"""File formats. This file imports nothing, because the nodes must not load the image codecs."""
