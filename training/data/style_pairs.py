"""Draws the two kinds of example that a style model learns from."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from mct_nodes.style import painted_over
from mct_nodes.utils.colour import to_ycc
from mct_nodes.utils.tensors import channels_first, channels_last

from ..synthesis.camera import undeveloped
from ..synthesis.colour_jitter import regrade
from ..synthesis.ops import average
from ..synthesis.sampler import RandomParams
from ..teacher.colour_priors import Palettes
from ..teacher.embeddings import SIDE
from .dataset import Data, cut_maps

CANDIDATES, CLASHING_CANDIDATES = 192, 10
SIMILAR_SHARE, CLASHING_SHARE = 0.55, 0.2  # of references; the rest are any photo


class Examples(NamedTuple):
    source: Tensor  # [examples, size, size, 3]
    reference: Tensor
    weights: Tensor  # [examples, size, size], which of the reference's pixels count
    target: Tensor  # the source under the grade that the reference was given
    subjects: Tensor  # [examples, source or reference, patches, features]

    def inputs(self) -> tuple[Tensor, Tensor]:
        return F.pad(self.source, (0, 1), value=1), torch.cat([self.reference, self.weights[..., None]], 3)


class StylePairSampler:
    def __init__(self, data: Data, subjects: Tensor, palettes: Palettes, size: int) -> None:
        self.data, self.subjects, self.palettes, self.size = data, subjects, palettes, size
        self.scenes = F.normalize(torch.cat([chunk.float().mean(1) for chunk in subjects.split(256)]))
        # People pick striking references: dark, pale, colourful or grey ones.
        sparse = torch.cat([some[:, :: size // 4, :: size // 4].flatten(1, 2) / 255 for some in data.pictures.chunks()])
        looks = torch.stack([sparse.mean((1, 2)), (sparse.amax(2) - sparse.amin(2)).mean(1)], 1)
        self.odds = 0.5 + ((looks - looks.mean(0)) / (looks.std(0) + 1e-3)).square().sum(1).clamp(max=6) / 2
        self.colours = to_ycc(sparse.mean(1))
        # Faces are a small share of the photos' area and a large share of what people look at.
        skin = torch.cat([(palettes.skin(chunk.float()) > 0.7).float().mean((1, 2)) for chunk in subjects.split(256)])
        self.source_odds = 1 + 16 * skin.clamp(max=0.25)

    def related(self, among: Tensor, count: int, generator: torch.Generator) -> Examples:
        """Two parts of one photo under different grades. The right result is known."""
        photos = among[torch.randint(len(among), (count,), generator=generator)].repeat(2)
        apart = torch.rand(count, generator=generator) < 0.65
        windows = torch.where(apart.repeat(2)[:, None], _halves(count, generator), _overlaps(count, generator))
        both = torch.cat(self._cut(photos, windows).chunk(2), 3)
        rng = RandomParams(both, generator)
        drift = rng.chance(0.5) * ~apart.view(-1, 1, 1, 1)
        wanted = regrade(both, rng, rng.chance(0.45) * rng.uniform(0.3, 1.2))
        given = rng.for_some(rng.chance(0.55), both.clone(), undeveloped)
        given = torch.lerp(given, wanted, drift)
        given = regrade(given, rng, torch.lerp(rng.uniform(0.05, 0.7), rng.uniform(0.05, 0.4), drift))
        return self._examples(given[..., : self.size], wanted, photos, windows, generator)

    def unrelated(self, among: Tensor, count: int, generator: torch.Generator) -> Examples:
        """Two photos, mostly of similar things, now and then in colours that do not suit the source."""
        sources = among[torch.multinomial(self.source_odds[among], count, True, generator=generator)]
        others = among[torch.multinomial(self.odds[among], count * CANDIDATES, True, generator=generator)]
        others = others.view(count, CANDIDATES)
        likeness = (self.scenes[others] * self.scenes[sources, None]).sum(2) - 2 * (others == sources[:, None])
        likeness += 0.5 * (self.colours[others] - self.colours[sources, None]).abs().sum(2)  # in another light
        suitable = self.palettes.plausibility(
            self.subjects[sources].float(), self.colours[others[:, :CLASHING_CANDIDATES]]
        )
        kind = torch.rand(count, generator=generator)
        chosen = torch.where(
            kind < SIMILAR_SHARE, likeness.argmax(1), suitable.mean(1).argmin(1) * (kind > 1 - CLASHING_SHARE)
        )
        photos = torch.cat([sources, others[torch.arange(count), chosen]])
        windows = torch.rand(2 * count, 5, generator=generator)
        windows[:, :2] = 1 - 0.55 * windows[:, :2] ** 2
        both = torch.cat(self._cut(photos, windows).chunk(2), 3)
        rng = RandomParams(both, generator)
        given = regrade(both[..., : self.size], rng, rng.chance(0.3) * rng.uniform(0.3, 1.3))
        wanted = regrade(both, rng, rng.chance(0.4) * rng.uniform(0.5, 1.6))
        return self._examples(given, wanted, photos, windows, generator)

    def _cut(self, photos: Tensor, windows: Tensor) -> Tensor:
        return channels_first(self.data.cut(photos, windows, self.size)[:, 0])

    def _examples(
        self, source: Tensor, wanted: Tensor, photos: Tensor, windows: Tensor, generator: torch.Generator
    ) -> Examples:
        """`wanted` holds the target and the reference side by side."""
        target, reference = wanted.chunk(2, 3)
        rng = RandomParams(reference, generator)
        field = rng.noise(2, 2) + 0.3 * rng.noise(6, 6)
        weights = ((field >= average(field)) | (rng.chance(0.9) > 0)).float()
        # As Style Reference does, so that nothing outside a mask can have a say.
        reference = painted_over(channels_last(reference), channels_last(weights))[..., :3]
        source, target = (channels_last(side).contiguous() for side in (source, target))
        subjects = _cut_patches(self.subjects[photos].float(), windows).unflatten(0, (2, -1)).transpose(0, 1)
        return Examples(source, reference, weights[:, 0], target, subjects)


def _halves(count: int, generator: torch.Generator) -> Tensor:
    """Windows for all the sources, then for their references: side by side, or one above the other."""
    split, length, place, side, mirror, upright = torch.rand(6, count, generator=generator)
    split, length, side = 0.35 + 0.3 * split, 1 - 0.3 * length**2, side.round()
    first = torch.stack([length, split, place, side, mirror], 1)
    second = torch.stack([length, 1 - split, place, 1 - side, mirror], 1)
    windows = torch.cat([first, second])
    return torch.where(upright.repeat(2)[:, None] < 0.85, windows, windows[:, [1, 0, 3, 2, 4]])


def _overlaps(count: int, generator: torch.Generator) -> Tensor:
    """As in two frames of a pan."""
    first, second = torch.rand(2, count, 5, generator=generator)
    first[:, :2] = second[:, :2] = 0.95 - 0.4 * first[:, :2]
    second[:, 2], second[:, 4] = torch.lerp(first[:, 2], second[:, 2], second[:, 4] ** 2), first[:, 4]
    return torch.cat([first, second])


def _cut_patches(subjects: Tensor, windows: Tensor) -> Tensor:
    return F.normalize(cut_maps(subjects.mT.unflatten(2, (SIDE, SIDE)), windows).flatten(2).mT, dim=2)
