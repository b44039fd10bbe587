"""Draws (input, target) pairs, from folders or synthesised from plain photos."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from mct_nodes.utils.tensors import channels_first, channels_last

from ..schemes.base import SchemeContext
from ..synthesis.edge_cases import with_edge_cases
from ..synthesis.sampler import RandomParams
from ..teacher.segmentation import load_regions, with_regions
from .cache import CHUNK
from .dataset import cut_maps, random_windows

VALIDATION_DRAWS = 512


@dataclass(frozen=True)
class TaskConfig:
    sampling_weight: Callable[[Tensor], Tensor]  # how often to draw each plain photo
    synthesise: Callable[[Tensor, RandomParams], tuple[Tensor, Tensor]]  # (input, target) from plain photos
    bend_penalty: float  # on kinks along a curve, which show as bands
    patch_penalty: float  # on differences between neighbouring cells, which show as halos and blotches
    glow_penalty: float = 0.0  # on halos, where the targets may have some of their own
    needs_regions: bool = False  # the photos then have more channels, which say what each pixel shows
    free_waves: int = 0  # for lite's head
    likeness: float = 0.25  # how hard two unpaired sets pull against the synthesised pairs
    pulls_colour: bool = True  # or only brightness, where colour would come out as a cast on some pictures
    paints_target: bool = False  # the photos are its inputs; otherwise they are its targets


class Pairs:
    def __init__(self, task: TaskConfig, context: SchemeContext) -> None:
        self.task, self.data, self.size, self.device = task, context.data, context.size, context.device
        self.batch_size = context.batch_size
        self.odds, self.regions = torch.ones(len(self.data.pictures)), None
        if self.data.paired:
            return
        if task.needs_regions:
            self.regions = load_regions(self.data, context.folder, self.device)
        for indices in torch.arange(len(self.odds)).split(CHUNK):
            photos = channels_first(self.data.whole(indices, self.size)[:, 0])
            self.odds[indices] = task.sampling_weight(
                photos if self.regions is None else with_regions(photos, self.regions[indices])
            )

    def draw(self, among: Tensor, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        indices = among[torch.multinomial(self.odds[among], count, replacement=True, generator=generator)]
        windows = random_windows(count, generator)
        crops = self.data.cut(indices, windows, self.size)
        if self.data.paired:
            source, target = crops.unbind(1)
        else:
            photos = channels_first(crops[:, 0]).contiguous()
            if self.regions is not None:
                photos = with_regions(photos, cut_maps(self.regions[indices], windows))
            rng = RandomParams(photos, generator)
            source, target = (channels_last(side) for side in with_edge_cases(*self.task.synthesise(photos, rng), rng))
        return source.to(self.device), target.to(self.device)

    def held_out(self) -> Iterator[tuple[Tensor, Tensor]]:
        """The same at every call."""
        validation, chunk = self.data.validation, min(CHUNK, 2 * self.batch_size)
        draws = min(VALIDATION_DRAWS, 32 * self.batch_size)  # small batches mean a slow network
        if self.data.paired:
            for indices in validation[:: 1 + (len(validation) - 1) // draws].split(chunk):
                source, target = self.data.whole(indices, self.size).to(self.device).unbind(1)
                yield source, target
        else:
            generator = torch.Generator().manual_seed(0)
            for _ in range(0, min(draws, 4 * len(validation)), chunk):
                yield self.draw(validation, chunk, generator)
