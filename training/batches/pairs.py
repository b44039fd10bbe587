"""Batches of (input, target) pairs, from folders or synthesised from plain photos."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.utils.tensors import channels_first, channels_last

from ..data.cache import CHUNK
from ..data.dataset import Data, Sample, crop, random_windows, to_device
from ..synthesis.edge_cases import with_edge_cases, with_random_sharpness
from ..synthesis.sampler import RandomParams
from ..synthesis.task import TaskConfig
from ..teacher.segmentation import load_regions, with_regions

VALIDATION_DRAWS = 512
CANDIDATES = 8  # for each photo drawn, in sampling-importance resampling
WEIGHING_SIZE = 128  # the largest size at which sampling weights are computed
CHANGED, UNCHANGED = range(2)


class PairSample(NamedTuple):
    changed: Sample
    regions: Tensor | None  # of those: [examples, regions, rows, columns]
    unchanged: Sample | None


class PairBatch(NamedTuple):
    source: Tensor  # [examples, size, size, 3]
    target: Tensor
    changed: int  # how many of the examples, from the first. The rest have their input as their target.
    regions: Tensor | None = None  # [changed, size, size, regions]


class Pairs:
    def __init__(self, task: TaskConfig, data: Data, size: int, device: torch.device, folder: Path) -> None:
        self.task, self.data, self.size, self.device = task, data, size, device
        self.regions = load_regions(data, folder, device).cpu() if task.needs_regions and not data.paired else None
        # Sampling weights for changed and unchanged pairs. Each is computed when its photo is first a candidate.
        self._weighers = [each.sampling_weight for each in (task, task.unchanged) if each]
        self._weights = torch.full((len(self._weighers), len(data.pictures)), torch.nan, dtype=torch.float16)

    def sample(self, count: int, generator: torch.Generator, among: Tensor | None = None) -> PairSample:
        """On the CPU, from the training examples unless others are given."""
        among = self.data.training if among is None else among
        if self.data.paired:
            indices = among[torch.randint(len(among), (count,), generator=generator)]
            return PairSample(self._load(indices, generator), None, None)
        unchanged, kept = self.task.unchanged, None
        if unchanged and (spared := min(count - 1, int(count * unchanged.share + torch.rand((), generator=generator)))):
            kept, count = self._load(self._choose(among, spared, UNCHANGED, generator), generator), count - spared
        indices = self._choose(among, count, CHANGED, generator)
        return PairSample(self._load(indices, generator), None if self.regions is None else self.regions[indices], kept)

    def prepare(self, sample: PairSample, generator: torch.Generator) -> PairBatch:
        """On the sample's device."""
        changed = len(sample.changed.windows)
        if self.data.paired:
            source, target = sample.changed.cropped(self.size).unbind(1)
            return PairBatch(source, target, changed)
        photos, rng = self._photos(sample.changed, generator)
        if sample.regions is not None:
            photos = with_regions(photos, crop(sample.regions.float(), sample.changed.windows))
        source, target = with_edge_cases(*self.task.synthesise(photos, rng), rng)
        regions = None if sample.regions is None else channels_last(photos[:, 3:])
        if sample.unchanged is not None and (unchanged := self.task.unchanged):
            photos = unchanged.synthesise(*self._photos(sample.unchanged, generator))
            source, target = torch.cat([source, photos]), torch.cat([target, photos])
        return PairBatch(channels_last(source), channels_last(target), changed, regions)

    def held_out(self, batch_size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """The same at every call."""
        validation, chunk = self.data.validation, 2 * batch_size
        draws = min(VALIDATION_DRAWS, 32 * batch_size)  # small batches mean a slow network
        if self.data.paired:
            for indices in validation[:: 1 + (len(validation) - 1) // draws].split(chunk):
                source, target = self.data.whole(indices, self.size).to(self.device).unbind(1)
                yield source, target
        else:
            generator, draws = torch.Generator().manual_seed(0), min(draws, 4 * len(validation))
            for _ in range(0, draws, chunk):
                sample = to_device(self.sample(min(chunk, draws), generator, validation), self.device)
                yield self.prepare(sample, generator)[:2]

    def _photos(self, sample: Sample, generator: torch.Generator) -> tuple[Tensor, RandomParams]:
        photos = channels_first(sample.cropped(self.size)[:, 0]).contiguous()
        rng = RandomParams(photos, generator)
        return with_random_sharpness(photos, rng), rng

    def _load(self, indices: Tensor, generator: torch.Generator) -> Sample:
        return Sample(self.data.pictures[indices], random_windows(len(indices), generator))

    def _choose(self, among: Tensor, count: int, kind: int, generator: torch.Generator) -> Tensor:
        """Sampling-importance resampling, so that training starts before every photo has been decoded."""
        weights = self._weights[kind]
        candidates = among[torch.randint(len(among), (max(CHUNK, CANDIDATES * count),), generator=generator)]
        unknown = candidates[weights[candidates].isnan()].unique()
        for indices in unknown.split(CHUNK) if len(unknown) else ():
            photos = channels_first(self.data.whole(indices, min(self.size, WEIGHING_SIZE))[:, 0]).contiguous()
            if self.regions is not None:
                maps = F.interpolate(self.regions[indices].float(), photos.shape[2:], mode="bilinear")
                photos = torch.cat([photos, maps], 1)
            self._weights[:, indices] = torch.stack([weigh(photos) for weigh in self._weighers]).half()
        return candidates[torch.multinomial(weights[candidates].float(), count, replacement=True, generator=generator)]
