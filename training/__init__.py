"""Makes weights for the MCT backbones. Start with `python -m training.train --help`."""
