"""A small copy of frames in main memory, for the steps that the host must decide on."""

import torch
from torch import Tensor

from .resize import DEFAULT_SIZE, resize


class Preview:
    """Starts the copy from a CUDA device without waiting, so that the card can be given more work meanwhile."""

    def __init__(self, image: Tensor) -> None:
        self._image, self._copied = image.detach(), None
        if image.is_cpu:
            return
        if max(image.shape[1:3]) > DEFAULT_SIZE:
            height, width = (min(side, DEFAULT_SIZE) for side in image.shape[1:3])
            self._image = resize(self._image, height, width, visible_only=True)
        if image.is_cuda and len(image) == 1:  # for a clip, too much memory would stay pinned
            self._image = self._image.to("cpu", non_blocking=True)
            self._copied = torch.cuda.current_stream(image.device).record_event()

    @property
    def pending(self) -> bool:
        return self._copied is not None

    def result(self) -> Tensor:
        if self._copied is not None:
            self._copied.synchronize()
        return self._image.cpu()
