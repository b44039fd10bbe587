"""Limits how many pixels the worker threads hold at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class WeightedSemaphore:
    """Makes threads wait until their amount fits. One that is larger than the whole waits until it is alone."""

    def __init__(self, whole: int) -> None:
        self._whole = self._left = whole
        self._queue, self._returned = threading.Lock(), threading.Condition()

    @contextmanager
    def taken(self, amount: int) -> Iterator[None]:
        amount = min(amount, self._whole)
        with self._queue, self._returned:  # the queue keeps small amounts from overtaking a large one for ever
            self._returned.wait_for(lambda: self._left >= amount)
            self._left -= amount
        try:
            yield
        finally:
            with self._returned:
                self._left += amount
                self._returned.notify()
