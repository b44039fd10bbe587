"""What each part of a training photo shows, according to DINOv2."""
