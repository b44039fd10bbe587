"""What each part of a training photo shows, according to DINOv2 and a linear probe on it."""
