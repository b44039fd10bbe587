"""Sets torch's thread count for one thread."""

import torch


def use_threads(count: int) -> None:
    """For torch's operations on the calling thread."""
    torch.get_num_threads()  # a thread's first call resets its count
    torch.set_num_threads(max(1, count))
