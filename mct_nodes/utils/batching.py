"""Works through a batch a few frames at a time."""

from collections.abc import Callable, Sized
from typing import TypeVar

import torch
from torch import Tensor

# Told (frames done, frames in all) before each chunk and at the end. It may raise to cancel the work.
Progress = Callable[[int, int], None]
Result = TypeVar("Result")

CHUNK_VALUES = 1 << 24


def is_out_of_memory(error: Exception) -> bool:
    """On Apple GPUs, in main memory, and on CUDA outside its own allocator, torch says so only in words."""
    said = "out of memory" in str(error) or "DefaultCPUAllocator" in str(error)
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (said and isinstance(error, RuntimeError))


def in_chunks(
    work: Callable[[slice], Result], frames: int, values_per_frame: int, progress: Progress | None
) -> list[Result]:
    """Calls `work` on runs of frames, and on shorter runs if the GPU's memory gives out."""
    results: list[Result] = []
    done, length = 0, max(1, CHUNK_VALUES // values_per_frame)
    while done < frames:
        if progress:
            progress(done, frames)
        length = min(length, frames - done)
        try:
            results.append(work(slice(done, done + length)))
        except RuntimeError as error:
            if length == 1 or not is_out_of_memory(error):
                raise
            length //= 2
        else:
            done += length
    if progress:
        progress(frames, frames)
    return results


def frame_count(image: Sized, *others: Sized | None) -> int:
    """The frames set the count, except that a single picture gives one result for each item of the longest other."""
    return len(image) if len(image) > 1 else max(len(batch) for batch in (image, *others) if batch is not None)


def item_for(frame: int, available: int) -> slice:
    """Frame i takes item i, and the last item repeats. A slice gives a view, and a lone frame may be huge."""
    item = min(frame, available - 1)
    return slice(item, item + 1)


def items_for(frames: slice, available: int) -> slice | list[int]:
    """The same for a run of frames."""
    if frames.stop <= available:
        return frames
    if frames.stop - frames.start == 1:
        return item_for(frames.start, available)
    return [min(frame, available - 1) for frame in range(frames.start, frames.stop)]


def items(batch: Tensor, frames: slice) -> Tensor:
    """`batch[items_for(...)]` without a list of indices, which would have to be copied to a GPU."""
    own = batch[frames]
    if (missing := frames.stop - frames.start - len(own)) == 0:
        return own
    repeated = batch[-1:].expand(missing, *batch.shape[1:])
    return torch.cat([own, repeated]) if len(own) else repeated
