"""From a folder of pictures to random crops."""
